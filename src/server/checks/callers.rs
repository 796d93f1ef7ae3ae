//! Holds access.yaml against the databases: the tables that it names, and the roles that its
//! callers share.
//!
//! Both need every database's facts before they can be judged. A table may be in only one of a
//! caller's databases, and a role's sessions see each other across all databases of a server.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::Finding;
use super::results::CheckResults;
use super::settings::CheckSettings;
use crate::base::names::TableName;
use crate::base::nearest::nearest;
use crate::config::{Caller, Mode};
use crate::db::{Sql, Target};
use crate::schema::database::{AbsentTable, PooledLogin, RoleUse, Verified};
use crate::tools::registry::not_replaced_by;

const TABLES: &str = "SELECT nspname, relname FROM pg_class c
    JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't' ORDER BY 1, 2";

/// The callers of access.yaml that may use a database.
pub fn of_database<'a>(
    rules: &'a CheckSettings,
    database: &'a str,
) -> impl Iterator<Item = &'a Caller> {
    let callers = match &rules.mode {
        Mode::Standalone { callers } => callers.as_slice(),
        _ => &[],
    };
    callers.iter().filter(move |caller| caller.databases.iter().any(|name| name == database))
}

/// Records each item of a caller's `tables` that this database lacks.
pub async fn find_tables(
    target: &Target<'_>,
    name: &str,
    rules: &CheckSettings,
    checked: &mut CheckResults,
) {
    if of_database(rules, name).all(|caller| caller.tables.is_none()) {
        return;
    }
    let known: BTreeSet<TableName> = match target.fetch(Sql::new(TABLES)).await {
        Ok(known) => known.into_iter().collect(),
        Err(error) => return checked.skip(&format!("database {name}"), "callers' tables", error),
    };
    for caller in of_database(rules, name) {
        for wanted in caller.tables.iter().flatten().filter(|one| !known.contains(one)) {
            let near = nearest(&wanted.table, known.iter().map(|name| name.table.as_str()));
            let namesakes = known.iter().filter(|name| near.first() == Some(&name.table.as_str()));
            let nearest = namesakes.min_by_key(|name| name.schema != wanted.schema);
            checked.verified.absent_tables.push(AbsentTable {
                caller: caller.name.clone(),
                databases: caller.databases.len(),
                table: wanted.to_string(),
                nearest: nearest.map(TableName::to_string),
            });
        }
    }
}

/// Reports each table that none of its caller's databases has.
pub fn absent_tables(databases: &[(&str, &Verified)]) -> Vec<Finding> {
    let mut absences = BTreeMap::<_, BTreeMap<&str, &AbsentTable>>::new();
    for (database, verified) in databases {
        for absent in &verified.absent_tables {
            absences.entry((&absent.caller, &absent.table)).or_default().insert(database, absent);
        }
    }
    absences.retain(|_, places| places.values().all(|absent| absent.databases == places.len()));
    let report = |((caller, table), places): (_, BTreeMap<&str, &AbsentTable>)| {
        let advice = match places.values().find_map(|absent| absent.nearest.as_ref()) {
            Some(nearest) => format!("Did you mean {nearest}?"),
            None => "Write it as schema.table, in the case that Postgres stores.".into(),
        };
        let names = Vec::from_iter(places.into_keys()).join(" or ");
        Finding::Report(format!(
            "caller {caller}: table {table} does not exist in database {names}. {advice}"
        ))
    };
    absences.into_iter().map(report).collect()
}

/// Who has a tool that runs on `login`, which Postgres knows as `role` on `server`.
pub fn role_uses(
    database: &str,
    login: &PooledLogin,
    (server, role): (Option<&str>, &str),
    rules: &CheckSettings,
) -> Vec<RoleUse> {
    let builtins = not_replaced_by(&rules.catalog).filter(|tool| tool.needs <= rules.free_sql);
    let builtins = builtins.map(|tool| (tool.name, tool.login(), tool.free_sql()));
    let reviewed =
        rules.catalog.iter().filter(|tool| tool.databases.iter().any(|name| name == database));
    let tools =
        Vec::from_iter(builtins.chain(reviewed.map(|tool| (&*tool.name, &*tool.login, None))));
    let role_use = |caller: Option<&Caller>| {
        let runs_here = |(tool, named, _): &&(&str, &str, _)| {
            let used = caller.map_or(*named, |caller| caller.login(named));
            login.names.iter().any(|own| own == used)
                && caller.is_none_or(|it| it.tools.iter().any(|own| own == tool))
        };
        let free_sql = tools.iter().filter(runs_here).map(|tool| tool.2).max()?;
        Some(RoleUse {
            server: server.unwrap_or(database).into(),
            role: role.into(),
            login: login.names.join("/"),
            caller: caller.map(|caller| caller.name.clone()),
            is_many: caller.is_some_and(Caller::is_many),
            has_context: caller.is_some_and(|it| !it.context.is_empty()),
            free_sql,
        })
    };
    match rules.mode {
        Mode::Straza { .. } => role_use(None).into_iter().collect(),
        _ => of_database(rules, database).filter_map(|caller| role_use(Some(caller))).collect(),
    }
}

/// Reports each role on which one caller's free SQL can watch and stop another's calls.
pub fn shared_roles(databases: &[(&str, &Verified)]) -> Vec<Finding> {
    let mut roles = BTreeMap::<_, Vec<(&str, &RoleUse)>>::new();
    for (database, verified) in databases {
        for one in &verified.role_uses {
            roles.entry((&one.role, &one.server)).or_default().push((database, one));
        }
    }
    let report = |((role, _), uses): (_, Vec<(&str, &RoleUse)>)| {
        uses.iter().find(|(_, one)| one.free_sql.is_some())?;
        let callers: BTreeSet<_> = uses.iter().filter_map(|(_, one)| one.caller.clone()).collect();
        let (who, advice) = match callers.len() {
            0 => ("everyone behind the gateway".into(), "set free_sql: off"),
            1 if uses.iter().all(|(_, one)| !one.is_many) => return None,
            1 => (
                format!("all the people or tenants of {}", listed(callers, "")),
                "take the free SQL tools away",
            ),
            _ => (
                format!("the callers {}", listed(callers, ", ")),
                "give each `logins` with a role of its own, or take the free SQL tools away",
            ),
        };
        let logins = uses.iter().map(|(name, one)| format!("database {name}, login {}", one.login));
        Some(Finding::Report(format!(
            "{}: role {role} is shared by {who}, and has free SQL. With that, one can read the \
             others' statements in pg_stat_activity, and cancel or end their calls. If they must \
             be kept apart, {advice}.",
            listed(logins.collect(), "; ")
        )))
    };
    roles.into_iter().filter_map(report).collect()
}

/// The first few, and a count of the rest.
fn listed(items: BTreeSet<String>, separator: &str) -> String {
    const MOST: usize = 10;
    let more = items.len().saturating_sub(MOST);
    let rest = (more > 0).then(|| format!("and {more} more"));
    Vec::from_iter(items.into_iter().take(MOST).chain(rest)).join(separator)
}
