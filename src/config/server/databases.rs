//! The `databases` of server.yaml, and references to them from the other files.

use crate::base::names::TableName;
use crate::config::findings::{choices, is_credential, shown};
use crate::config::names::column_name;
use crate::config::server::dsn::{Dsn, DsnSource};
use crate::config::server::mode::ModeName;
use crate::config::yaml::reader::{Field, Keys, NAME, is_name};
use crate::db::PasswordCommand;

#[derive(Clone, Debug)]
pub struct Database {
    pub name: String,
    pub description: Option<String>,
    /// Distinct: names with the same settings share one login.
    pub logins: Vec<LoginConfig>,
    pub allow_superuser: bool,
    pub allow_cross_database: bool,
    pub optional: bool,
    /// Per login.
    pub max_connections: usize,
    pub reuse_connections: bool,
    /// The variable with the key that signs each call's context.
    pub context_key_env: Option<String>,
}

#[derive(Clone, Debug)]
pub struct LoginConfig {
    /// `read`, `write` or extra ones.
    pub names: Vec<String>,
    pub dsn: DsnSource,
    pub password_command: Option<PasswordCommand>,
    pub must_not_read: Vec<HiddenColumn>,
}

pub type HiddenColumn = (TableName, String);

impl Database {
    pub fn has_login(&self, name: &str) -> bool {
        self.logins.iter().flat_map(|login| &login.names).any(|known| known == name)
    }
}

pub const DEFAULT_MAX_CONNECTIONS: usize = 10;
const KEYS: [&str; 9] = [
    "login",
    "logins",
    "description",
    "allow_superuser",
    "allow_cross_database",
    "optional",
    "max_connections",
    "reuse_connections",
    "context_key_env",
];

pub fn read(field: &Field, mode: Option<ModeName>) -> Option<Vec<Database>> {
    let entries = field.entries()?;
    if entries.is_empty() {
        return field.refuse("is empty; add a database with its `login`");
    }
    let databases: Vec<_> =
        entries.iter().map(|(name, field)| database(name, field, mode)).collect();
    databases.into_iter().collect()
}

fn database(name: &str, field: &Field, mode: Option<ModeName>) -> Option<Database> {
    check_key(name, field)?;
    let keys = field.keys(&KEYS)?;
    let reuse_connections = keys.flag("reuse_connections");
    if reuse_connections && mode == Some(ModeName::Straza) {
        keys.optional("reuse_connections")?.fault(
            "is refused in straza mode, where everyone behind the gateway is one caller; remove it",
        );
    }
    let description = keys.optional("description").and_then(Field::text);
    Some(Database {
        name: name.to_owned(),
        description: description.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()),
        logins: logins(&keys).unwrap_or_default(),
        allow_superuser: keys.flag("allow_superuser"),
        allow_cross_database: keys.flag("allow_cross_database"),
        optional: keys.flag("optional"),
        max_connections: keys
            .optional("max_connections")
            .and_then(Field::positive)
            .unwrap_or(DEFAULT_MAX_CONNECTIONS),
        reuse_connections,
        context_key_env: keys.optional("context_key_env").and_then(|field| {
            let what =
                "the name of the environment variable that holds the key, and not the key itself";
            field.parse(what, |name| {
                (is_variable_name(name) && shown(name) == name).then(|| name.to_owned())
            })
        }),
    })
}

fn logins(keys: &Keys) -> Option<Vec<LoginConfig>> {
    match keys.optional("logins") {
        Some(field) if keys.optional("login").is_some() => {
            field.refuse("cannot stand beside `login`; keep one of the two")
        }
        Some(field) => named_logins(field),
        None if keys.is_misspelt("logins") => None,
        None => {
            let example = "`login: { dsn_env: VARIABLE }`, or `logins` with `read` and `write`";
            Some(vec![login(&["read", "write"], keys.required("login", example)?)?])
        }
    }
}

fn named_logins(field: &Field) -> Option<Vec<LoginConfig>> {
    let entries = field.entries()?;
    if !entries.iter().any(|(name, _)| *name == "read") {
        return field.refuse("has no `read` login; add `read: { dsn_env: VARIABLE }`");
    }
    let named: Vec<_> = entries
        .iter()
        .map(|(name, field)| check_key(name, field).and_then(|()| login(&[name], field)))
        .collect();
    let mut logins: Vec<LoginConfig> = Vec::new();
    for login in named {
        let login = login?;
        let is_same = |other: &&mut LoginConfig| {
            other.dsn == login.dsn && other.password_command == login.password_command
        };
        match logins.iter_mut().find(is_same) {
            Some(same) => {
                same.names.extend(login.names);
                same.must_not_read.extend(login.must_not_read);
            }
            None => logins.push(login),
        }
    }
    Some(logins)
}

/// Whether `name` is fit to name an environment variable, and to be shown in a message.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !is_credential(name)
}

fn login(names: &[&str], field: &Field) -> Option<LoginConfig> {
    let keys = field.keys(&["dsn_env", "dsn_file", "password_command", "must_not_read"])?;
    let column = |item: &Field| item.parse("one column as schema.table.column", column_name);
    let must_not_read = keys.optional("must_not_read").and_then(|field| field.list(column));
    let password_command = keys.optional("password_command").and_then(password_command);
    Some(LoginConfig {
        names: names.iter().map(|&name| name.into()).collect(),
        dsn: dsn(&keys)?,
        password_command,
        must_not_read: must_not_read.unwrap_or_default(),
    })
}

fn dsn(keys: &Keys) -> Option<DsnSource> {
    match keys.optional("dsn_file") {
        Some(field) if keys.optional("dsn_env").is_some() => {
            field.refuse("cannot stand beside `dsn_env`; keep one of the two")
        }
        Some(field) => {
            let path = field.existing("file", |path| !path.is_dir())?;
            let read = Dsn::in_file(&path, &mut field.files());
            match read {
                Ok((dsn, _)) => Some(DsnSource::File(Box::new(dsn))),
                Err(why) => field.refuse(format_args!("gives no connection string: {why}")),
            }
        }
        None if keys.is_misspelt("dsn_file") => None,
        None => {
            let what = "the name of the environment variable that holds the connection string, \
                        such as SHOP_DSN, with no `$`, and not the string itself";
            keys.required("dsn_env", &format!("`dsn_file`, or {what}"))?.parse(what, |name| {
                is_variable_name(name).then(|| DsnSource::Variable(name.into()))
            })
        }
    }
}

fn password_command(field: &Field) -> Option<PasswordCommand> {
    let words = field.filled_list(Field::text)?;
    let (program, arguments) = words.split_first()?;
    if program.is_empty() {
        return field.refuse("must start with a program");
    }
    let Ok(folder) = std::path::absolute(field.resolve(".")) else {
        return field.refuse("needs a working folder that exists");
    };
    // A bare name is looked up in PATH.
    let is_path = program.contains(std::path::is_separator);
    let program = if is_path { folder.join(program) } else { program.into() };
    Some(PasswordCommand { program, arguments: arguments.into(), folder })
}

fn check_key(name: &str, field: &Field) -> Option<()> {
    if is_name(name) { Some(()) } else { field.refuse(format_args!("needs {NAME}")) }
}

/// Reads a list of database names. `known` is empty if server.yaml's did not load.
pub fn references(field: &Field, known: &[Database]) -> Option<Vec<String>> {
    let mut names = field.list(|item| {
        let name = item.name()?;
        if known.is_empty() || known.iter().any(|database| database.name == name) {
            return Some(name);
        }
        let known: Vec<&str> = known.iter().map(|database| database.name.as_str()).collect();
        field.refuse(format_args!(
            "names `{}`, which is not among the databases of server.yaml; {}",
            shown(&name),
            choices(&name, &known)
        ))
    })?;
    let mut seen = std::collections::HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    Some(names)
}
