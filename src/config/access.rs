//! access.yaml: who may call, and with which tools, databases and tables.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::builtins::BuiltinTool;
use super::databases::{self, Database};
use super::findings::{Findings, is_credential, shown};
use super::policy::FreeSql;
use super::reader::{Document, Field};
use crate::base::names::TableName;

#[derive(Clone, Debug)]
pub struct Caller {
    pub name: String,
    pub token: TokenHash,
    /// Names that no served tool has are left for the start checks to report.
    pub tools: Vec<String>,
    pub databases: Vec<String>,
    /// Schema and table. `None` allows every table.
    pub tables: Option<Vec<TableName>>,
    pub calls_per_minute: Option<u32>,
    pub approve_writes: bool,
}

/// The SHA-256 of a token. `==` is for loading; requests are matched in constant time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TokenHash(pub [u8; 32]);

impl TokenHash {
    pub(super) fn read(field: &Field) -> Option<Self> {
        let what = "the 64 hex digits that `adaptive-pg-mcp token` prints as token_sha256, and \
                    not the token itself";
        let hash = field.parse(what, |text| {
            let digits: Vec<u32> = text.chars().map(|c| c.to_digit(16)).collect::<Option<_>>()?;
            let digits: [u32; 64] = digits.try_into().ok()?;
            Some(Self(std::array::from_fn(|i| (digits[2 * i] << 4 | digits[2 * i + 1]) as u8)))
        })?;
        // `printf %s "$UNSET" | sha256sum` makes this one.
        if hash.0 == <[u8; 32]>::from(<sha2::Sha256 as sha2::Digest>::digest("")) {
            return field.refuse("is the hash of an empty token; use `adaptive-pg-mcp token`");
        }
        Some(hash)
    }
}

const CALLER_KEYS: [&str; 7] =
    ["name", "token_sha256", "tools", "databases", "tables", "calls_per_minute", "approve_writes"];

pub fn load(
    path: &Path,
    databases: &[Database],
    builtins: &[BuiltinTool],
    findings: &Findings,
) -> Option<Vec<Caller>> {
    let document = Document::open(path, findings)?;
    let keys = document.keys(&["version", "callers"])?;
    let mut names = HashSet::new();
    let mut owners = HashMap::new();
    keys.required("callers", "a list of callers")?.list(|field| {
        let caller = caller(field, databases, builtins)?;
        if !names.insert(caller.name.clone()) {
            field.fault("has the `name` of an earlier caller; rename one");
        }
        if let Some(owner) = owners.insert(caller.token, caller.name.clone()) {
            field.fault(format_args!(
                "has the same `token_sha256` as `{}`; give each caller its own token",
                shown(&owner)
            ));
        }
        Some(caller)
    })
}

fn caller(field: &Field, known: &[Database], builtins: &[BuiltinTool]) -> Option<Caller> {
    let keys = field.keys(&CALLER_KEYS)?;
    let name = keys.required("name", "the caller's name for the logs").and_then(Field::name);
    let token = keys
        .required("token_sha256", "the hash that `adaptive-pg-mcp token` prints")
        .and_then(TokenHash::read);
    let tools = keys
        .required("tools", "a list of the tools that it may use")
        .and_then(|field| field.list(Field::name))
        .unwrap_or_default();
    let databases = keys
        .required("databases", "a list of the databases that it may use")
        .and_then(|field| databases::references(field, known))
        .unwrap_or_default();
    let tables = keys.optional("tables").and_then(|field| tables(field, &tools, builtins));
    let calls_per_minute = keys.optional("calls_per_minute").and_then(Field::positive);
    let approve_writes = keys.flag("approve_writes");
    Some(Caller {
        name: name?,
        token: token?,
        tools,
        databases,
        tables,
        calls_per_minute,
        approve_writes,
    })
}

fn tables(field: &Field, tools: &[String], builtins: &[BuiltinTool]) -> Option<Vec<TableName>> {
    let unconfined: Vec<&str> = builtins
        .iter()
        .filter(|tool| tool.needs != FreeSql::Off)
        .map(|tool| tool.name)
        .filter(|name| tools.iter().any(|tool| tool == name))
        .collect();
    if !unconfined.is_empty() {
        field.fault(format_args!(
            "cannot narrow {}, since free SQL reaches every table of its login; remove `tables` \
             or take that from `tools`",
            unconfined.join(", ")
        ));
    }
    let what = "one table as schema.table, with no wildcard, and double quotes around a part that \
                holds a dot";
    field.list(|item| item.parse(what, table_name))
}

/// Case is kept, as in the tools' arguments.
fn table_name(text: &str) -> Option<TableName> {
    if is_credential(text) {
        return None;
    }
    match name_part(text)? {
        (table, "") => Some(TableName::new("public", table)),
        (schema, rest) => {
            let (table, rest) = name_part(rest.strip_prefix('.')?)?;
            rest.is_empty().then(|| TableName::new(schema, table))
        }
    }
}

/// Splits a name, quoted or not, from what follows it.
fn name_part(text: &str) -> Option<(String, &str)> {
    let Some(mut rest) = text.strip_prefix('"') else {
        let (name, rest) = text.split_at(text.find('.').unwrap_or(text.len()));
        return (!name.is_empty() && !name.contains('*')).then(|| (name.to_owned(), rest));
    };
    let mut name = String::new();
    loop {
        let (part, after) = rest.split_once('"')?;
        name.push_str(part);
        let Some(more) = after.strip_prefix('"') else {
            return (!name.is_empty()).then_some((name, after));
        };
        name.push('"');
        rest = more;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn table_names_split_at_the_dot_outside_quotes() {
        let cases = [
            ("public.books", Some(("public", "books"))),
            ("books", Some(("public", "books"))),
            ("Sales.Order Lines", Some(("Sales", "Order Lines"))),
            (r#"public."Order""#, Some(("public", "Order"))),
            (r#""a.b"."c""d""#, Some(("a.b", "c\"d"))),
            ("library.public.books", None),
            ("public.*", None),
            ("public.", None),
            (".books", None),
            (r#""open"#, None),
            (r#""a"b"#, None),
            (r#""""#, None),
        ];
        for (text, expected) in cases {
            let expected = expected.map(|(schema, table)| super::TableName::new(schema, table));
            assert_eq!(super::table_name(text), expected, "{text}");
        }
    }
}
