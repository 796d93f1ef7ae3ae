//! The catalog: statements from `.sql` files, published as tools by the tools.yaml beside them.

pub mod folders;
pub mod statements;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use regex_lite::Regex;
use serde_json::Number;

use self::folders::Folder;
use self::statements::{Statement, TOOL_NAME, is_tool_name};
use crate::base::decimal::Decimal;
use crate::base::limits::Limits;
use crate::base::text::printable;
use crate::config::access::context;
use crate::config::builtins::RESERVED_ARGUMENTS;
use crate::config::findings::{Findings, choices, shown, shown_path};
use crate::config::limits;
use crate::config::server::databases::{self, Database};
use crate::config::yaml::reader::{Document, Field};

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// Sorted by name.
    pub tools: Vec<CatalogTool>,
    /// `file: name` of each statement that no tools.yaml lists.
    pub unlisted: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct CatalogTool {
    pub name: String,
    pub description: Box<str>,
    pub writes: bool,
    pub databases: Vec<String>,
    /// Each of `databases` has a login of this name.
    pub login: String,
    pub sql: String,
    pub source: Box<Source>,
    /// In the order of `$1`, `$2`, ….
    pub params: Box<[Parameter]>,
    /// Merged with server.yaml's.
    pub limits: Limits,
}

/// Where a statement is written.
#[derive(Clone, Debug)]
pub struct Source {
    /// The path, fit to be shown.
    pub file: String,
    /// The line on which the statement starts.
    pub line: usize,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub description: String,
    pub required: bool,
    /// The key `enum`: each value as it was spelt, since only Postgres knows its type.
    pub allowed: Option<Vec<String>>,
    pub pattern: Option<Regex>,
    pub minimum: Option<Number>,
    pub maximum: Option<Number>,
    pub max_length: Option<usize>,
    /// The part of the caller's context that gives its value. It is then no argument.
    pub from: Option<String>,
}

const TOOL_KEYS: [&str; 6] = ["description", "mode", "databases", "login", "params", "limits"];
const PARAMETER_KEYS: [&str; 9] = [
    "name",
    "description",
    "required",
    "enum",
    "pattern",
    "minimum",
    "maximum",
    "maxLength",
    "from",
];

pub fn load(root: &Path, databases: &[Database], limits: Limits, findings: &Findings) -> Catalog {
    let folders = folders::walk(root, findings);
    let mut loader =
        Loader { databases, limits, findings, homes: HashMap::new(), catalog: Catalog::default() };
    for folder in &folders {
        loader.folder(folder);
    }
    loader.catalog.tools.sort_by(|a, b| a.name.cmp(&b.name));
    loader.catalog
}

struct Loader<'a> {
    databases: &'a [Database],
    limits: Limits,
    findings: &'a Findings,
    /// The file of each statement seen so far, by name.
    homes: HashMap<String, &'a Path>,
    catalog: Catalog,
}

impl<'a> Loader<'a> {
    fn folder(&mut self, folder: &'a Folder) {
        let mut statements = BTreeMap::new();
        let mut is_complete = true;
        for file in &folder.sql_files {
            match self.findings.read(file).and_then(|text| statements::statements(&text)) {
                Ok(found) => {
                    found.iter().for_each(|one| self.claim(&one.name, file));
                    statements.extend(found.into_iter().map(|one| (one.name.clone(), one)));
                }
                Err(problem) => {
                    self.findings.add(file, problem);
                    is_complete = false;
                }
            }
        }
        if let Some(path) = &folder.tools_yaml {
            self.publish(path, &mut statements, is_complete);
        }
        let unlisted = statements
            .keys()
            .map(|name| printable(&format!("{}: {name}", shown_path(self.homes[name]))));
        self.catalog.unlisted.extend(unlisted);
    }

    fn claim(&mut self, name: &str, file: &'a Path) {
        if let Some(first) = self.homes.insert(name.to_owned(), file) {
            let first = shown_path(first);
            let problem = format!("the name `{name}` is used twice, first in {first}; rename one");
            self.findings.add(file, problem);
        }
    }

    /// Takes the statements that a tools.yaml lists. Unless they are complete, a missing one may
    /// stand in a file that did not load.
    fn publish(
        &mut self,
        tools_yaml: &Path,
        statements: &mut BTreeMap<String, Statement>,
        is_complete: bool,
    ) -> Option<()> {
        let document = Document::open(tools_yaml, self.findings)?;
        let keys = document.keys(&["version", "tools"])?;
        let tools = keys.required("tools", "it with an entry for each statement to publish")?;
        for (name, field) in tools.entries()? {
            let statement = statements.remove(name);
            if !is_tool_name(name) {
                field.fault(format_args!("needs {TOOL_NAME}"));
            } else if statement.is_none() && is_complete {
                field.fault(format_args!(
                    "has no statement; add `-- name: {}` and its SQL to a .sql file in this folder",
                    shown(name)
                ));
            }
            let tool = self.tool(name, statement, &field);
            self.catalog.tools.extend(tool);
        }
        Some(())
    }

    fn tool(&self, name: &str, statement: Option<Statement>, field: &Field) -> Option<CatalogTool> {
        let keys = field.keys(&TOOL_KEYS)?;
        let description = keys
            .required("description", "a sentence that tells an agent what the tool does")
            .and_then(Field::prose);
        let writes = keys
            .required("mode", "`mode: read` or `mode: write`")
            .and_then(|field| field.choice(&[("read", false), ("write", true)]));
        let databases = keys
            .required("databases", "a list of the databases that it runs on")
            .and_then(|field| databases::references(field.filled()?, self.databases))
            .unwrap_or_default();
        let login = keys
            .required("login", "`login: read`, `write`, or an extra login's name")
            .and_then(|field| self.login(field, &databases));
        let params = keys.optional("params").and_then(parameters).unwrap_or_default();
        let limits =
            keys.optional("limits").and_then(|field| limits::overridden(self.limits, field));
        let Statement { sql, line, .. } = statement?;
        Some(CatalogTool {
            name: name.to_owned(),
            description: description?.into(),
            writes: writes?,
            databases,
            login: login?,
            sql,
            source: Box::new(Source { file: printable(&shown_path(self.homes[name])), line }),
            params: params.into(),
            limits: limits.unwrap_or(self.limits),
        })
    }

    fn login(&self, field: &Field, databases: &[String]) -> Option<String> {
        let login = field.name()?;
        for database in self.databases.iter().filter(|known| databases.contains(&known.name)) {
            let known: Vec<&str> =
                database.logins.iter().flat_map(|login| &login.names).map(String::as_str).collect();
            if !known.is_empty() && !known.contains(&login.as_str()) {
                field.fault(format_args!(
                    "names `{}`, which is not among the logins of `{}` in server.yaml; {}",
                    shown(&login),
                    database.name,
                    choices(&login, &known)
                ));
            }
        }
        Some(login)
    }
}

fn parameters(field: &Field) -> Option<Vec<Parameter>> {
    let mut names = HashSet::new();
    field.list(|field| {
        let parameter = parameter(field)?;
        if RESERVED_ARGUMENTS.contains(&parameter.name.as_str()) {
            field.fault("has the name of an argument that the server takes itself; rename it");
        } else if !names.insert(parameter.name.clone()) {
            field.fault("has the name of an earlier parameter; rename one");
        }
        Some(parameter)
    })
}

fn parameter(field: &Field) -> Option<Parameter> {
    let keys = field.keys(&PARAMETER_KEYS)?;
    let name = keys.required("name", "the name of the argument").and_then(|field| {
        field.parse(TOOL_NAME, |name| is_tool_name(name).then(|| name.to_owned()))
    });
    let from = keys.optional("from").and_then(|field| field.parse(context::NAME, context::name));
    let description = match keys.optional("from") {
        Some(_) => Some(String::new()),
        None => keys
            .required("description", "a few words that tell an agent what to pass")
            .and_then(Field::prose),
    };
    let required = keys.flag("required");
    let allowed = keys.optional("enum").and_then(|field| field.filled_list(Field::text));
    let pattern = keys.optional("pattern").and_then(pattern);
    let [minimum, maximum] = ["minimum", "maximum"].map(|key| {
        keys.optional(key)?.parse("a number of at most 15 digits, such as 24 or 0.5", |text| {
            // JSON's grammar keeps an integer exact, but lacks YAML's `.5` and `5.`.
            let text = text.trim_start_matches('+');
            let number = text.parse().ok().or_else(|| Number::from_f64(text.parse().ok()?))?;
            (Decimal::parse(text) == Decimal::parse(&number.to_string())).then_some(number)
        })
    });
    if let (Some(minimum), Some(maximum)) = (&minimum, &maximum)
        && minimum.as_f64() > maximum.as_f64()
    {
        field.fault("has a `minimum` above its `maximum`; swap them");
    }
    let max_length = keys.optional("maxLength").and_then(Field::positive);
    Some(Parameter {
        name: name?,
        description: description?,
        required,
        allowed,
        pattern,
        minimum,
        maximum,
        max_length,
        from,
    })
}

fn pattern(field: &Field) -> Option<Regex> {
    let text = field.parse("a regular expression in single quotes", Some)?;
    // To the library they are word boundaries, and to a client that reads the schema, brackets.
    if text.split(r"\\").any(|part| part.contains(r"\<") || part.contains(r"\>")) {
        return field.refuse("must write < and > without a backslash");
    }
    // The library's messages are fixed phrases, without the pattern.
    Regex::new(text)
        .map_err(|error| field.fault(format_args!("does not compile: {error}; correct it")))
        .ok()
}
