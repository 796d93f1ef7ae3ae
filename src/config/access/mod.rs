//! access.yaml: who may call, and with which tools, databases and tables.

pub mod context;
pub mod revocations;
pub mod shared;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use self::context::ContextSource;
use self::shared::Shared;
use crate::base::calendar;
use crate::base::limits::Limits;
use crate::base::names::{SharedName, TableName};
use crate::config::builtins::BuiltinTool;
use crate::config::findings::{Findings, shown};
use crate::config::limits;
use crate::config::names::table_name;
use crate::config::server::databases::{self, Database};
use crate::config::server::policy::FreeSql;
use crate::config::yaml::reader::{Document, Field, Keys};

#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    pub name: String,
    pub proof: Proof,
    /// The first second, since 1970, at which it is no longer let in.
    pub expires: Option<i64>,
    /// Names that no served tool has are left for the start checks to report.
    pub tools: Vec<String>,
    pub databases: Vec<String>,
    /// Schema and table. `None` allows every table.
    pub tables: Option<Vec<TableName>>,
    pub calls_per_minute: Option<u32>,
    pub approve_writes: bool,
    /// The login that tools name, and the one that takes its place for this caller.
    pub logins: Vec<(String, String)>,
    /// Merged with server.yaml's.
    pub limits: Option<Limits>,
    pub context: Vec<(String, ContextSource)>,
    pub shared: Shared,
}

/// How a request shows that it is this caller's.
#[derive(Clone, Debug, PartialEq)]
pub enum Proof {
    Token(TokenHash),
    /// A person who is in any of the groups, or is any of the subjects.
    SignIn {
        groups: Vec<String>,
        subjects: Vec<String>,
    },
}

impl Caller {
    /// Whether it stands for several people or tenants, who are kept apart.
    pub fn is_many(&self) -> bool {
        let varies = |(_, source): &(_, ContextSource)| !matches!(source, ContextSource::Value(_));
        matches!(self.proof, Proof::SignIn { .. }) || self.context.iter().any(varies)
    }

    /// What its tenants have in common, if it has a context that keeps tenants apart.
    pub fn shared_among_tenants(&self) -> Option<&[SharedName]> {
        match &self.shared {
            Shared::Only(names) if !self.context.is_empty() => Some(names),
            _ => None,
        }
    }

    /// The login that serves it where a tool names `login`.
    pub fn login<'a>(&'a self, login: &'a str) -> &'a str {
        self.logins.iter().find(|(named, _)| named == login).map_or(login, |(_, own)| own)
    }
}

/// What server.yaml has said, and the callers have to fit.
pub struct ServerSettings<'a> {
    pub databases: &'a [Database],
    pub builtins: &'a [BuiltinTool],
    pub limits: Limits,
    pub has_oidc: bool,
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

pub(super) const CALLER_KEYS: [&str; 13] = [
    "name",
    "token_sha256",
    "oidc",
    "expires",
    "tools",
    "databases",
    "tables",
    "calls_per_minute",
    "approve_writes",
    "logins",
    "limits",
    "context",
    "shared",
];

pub fn load(path: &Path, settings: &ServerSettings, findings: &Findings) -> Option<Vec<Caller>> {
    let document = Document::open(path, findings)?;
    let keys = document.keys(&["version", "callers"])?;
    let mut names = HashSet::new();
    let mut owners = HashMap::new();
    entries(keys.required("callers", "a list of callers")?, |field| {
        let caller = caller(&field.keys(&CALLER_KEYS)?, settings)?;
        if !names.insert(caller.name.clone()) {
            field.fault("has the `name` of an earlier caller; rename one");
        }
        if let Proof::Token(token) = caller.proof
            && let Some(owner) = owners.insert(token, caller.name.clone())
        {
            field.fault(format_args!(
                "has the same `token_sha256` as `{}`; give each caller its own token",
                shown(&owner)
            ));
        }
        Some(caller)
    })
}

/// Deleting the last entry leaves a bare `callers:`, which lists nobody.
pub(super) fn entries(
    callers: &Field,
    read: impl FnMut(&Field) -> Option<Caller>,
) -> Option<Vec<Caller>> {
    if callers.is_null() { Some(Vec::new()) } else { callers.list(read) }
}

pub(super) fn caller(keys: &Keys, settings: &ServerSettings) -> Option<Caller> {
    let name = keys.required("name", "the caller's name for the logs").and_then(Field::name);
    let proof = proof(keys, settings.has_oidc);
    let tools = keys
        .required("tools", "a list of the tools that it may use")
        .and_then(|field| field.list(Field::name))
        .unwrap_or_default();
    let databases = keys
        .required("databases", "a list of the databases that it may use")
        .and_then(|field| databases::references(field, settings.databases))
        .unwrap_or_default();
    let own = Vec::from_iter(settings.databases.iter().filter(|it| databases.contains(&it.name)));
    let free_sql =
        settings.builtins.iter().filter(|tool| tool.needs != FreeSql::Off).map(|tool| tool.name);
    let free_sql =
        Vec::from_iter(free_sql.filter(|name| tools.iter().any(|tool| tool == name))).join(", ");
    let tables = keys.optional("tables").and_then(|field| tables(field, &free_sql));
    let context = keys.optional("context").and_then(|field| {
        if let Some(unsigned) = own.iter().find(|it| it.context_key_env.is_none() && !free_sql.is_empty()) {
            field.fault(format_args!(
                "could be overwritten with {free_sql}; give the database `{}` a `context_key_env`, or take that from `tools`",
                unsigned.name
            ));
        }
        context::read(field, keys.optional("oidc").is_some())
    });
    let has_context = keys.optional("context").is_some();
    let shared = keys.optional("shared").and_then(|field| shared::read(field, has_context));
    let logins = keys.optional("logins").and_then(|field| logins(field, &own));
    let limits =
        keys.optional("limits").and_then(|field| limits::of_caller(settings.limits, field));
    let expires = keys
        .optional("expires")
        .and_then(|field| field.parse("a date, such as 2027-06-30", end_of_day));
    Some(Caller {
        calls_per_minute: keys.optional("calls_per_minute").and_then(Field::positive),
        approve_writes: keys.flag("approve_writes"),
        name: name?,
        proof: proof?,
        expires,
        tools,
        databases,
        tables,
        logins: logins.unwrap_or_default(),
        limits,
        context: context.unwrap_or_default(),
        shared: shared.unwrap_or(Shared::Only(Vec::new())),
    })
}

pub(super) fn proof(keys: &Keys, has_oidc: bool) -> Option<Proof> {
    let Some(field) = keys.optional("oidc") else {
        let field =
            keys.required("token_sha256", "the hash that `adaptive-pg-mcp token` prints")?;
        return TokenHash::read(field).map(Proof::Token);
    };
    if keys.optional("token_sha256").is_some() {
        field.fault("cannot stand beside `token_sha256`; keep one of the two");
    } else if !has_oidc {
        field.fault("needs `oidc` in server.yaml; add that, with the issuer");
    }
    let keys = field.keys(&["groups", "subjects"])?;
    let [groups, subjects] = ["groups", "subjects"].map(|key| keys.optional(key));
    if groups.or(subjects).is_none() {
        field.fault("lets nobody in; add `groups` or `subjects`");
    }
    let [groups, subjects] = [groups, subjects]
        .map(|field| field.and_then(|it| it.one_or_more(Field::prose)).unwrap_or_default());
    Some(Proof::SignIn { groups, subjects })
}

fn logins(field: &Field, databases: &[&Database]) -> Option<Vec<(String, String)>> {
    let pair = |(named, field): &(&str, Field)| {
        let own = field.name()?;
        for (database, login) in databases.iter().flat_map(|it| [(it, *named), (it, &own)]) {
            if !database.logins.is_empty() && !database.has_login(login) {
                field.fault(format_args!(
                    "needs a login `{}` in the database `{}`; add it in server.yaml",
                    shown(login),
                    database.name
                ));
            }
        }
        Some((named.to_string(), own))
    };
    field.entries()?.iter().map(pair).collect()
}

/// In UTC, as seconds since 1970.
fn end_of_day(date: &str) -> Option<i64> {
    let parts: Vec<u16> = date.split('-').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let [year, month, day] =
        <[u16; 3]>::try_from(parts).ok().filter(|it| it[0] >= 1000)?.map(i64::from);
    let start = [year, month, day, 0, 0, 0];
    (calendar::split(calendar::join(start)) == start).then(|| calendar::join(start) + calendar::DAY)
}

fn tables(field: &Field, free_sql: &str) -> Option<Vec<TableName>> {
    if !free_sql.is_empty() {
        field.fault(format_args!(
            "cannot narrow {free_sql}, since free SQL reaches every table of its login; remove `tables` \
             or take that from `tools`"
        ));
    }
    let what = "one table as schema.table, with no wildcard, and double quotes around a part that \
                holds a dot";
    field.list(|item| item.parse(what, table_name))
}
