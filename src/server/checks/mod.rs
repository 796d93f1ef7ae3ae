//! The start checks of a database: what refuses to serve it, and what its owner should know.

mod callers;
mod catalog;
mod coverage;
mod files;
mod finding;
mod hidden;
mod identity;
mod login;
mod partitions;
mod results;
mod rights;
mod settings;
mod tenants;

use crate::config::{CatalogTool, HiddenColumn};
use crate::db::Target;
use crate::schema::database::{Database, PooledLogin, Verified};

pub use files::reports;
pub use finding::Finding;
pub use results::CheckResults;
pub use settings::CheckSettings;

/// A silent `optional` database must not hold up the start: a client waits 10 s for its handshake.
pub async fn at_start(database: &Database, rules: &CheckSettings) -> CheckResults {
    if database.settings.optional
        && let Some(why) = login::silence(database, rules).await
    {
        return CheckResults { unreachable: vec![why], ..CheckResults::default() };
    }
    self::database(database, rules).await
}

pub async fn database(database: &Database, rules: &CheckSettings) -> CheckResults {
    let mut checked = CheckResults::default();
    let reached = login::check_all(database, rules, &mut checked).await;
    coverage::check(database, rules, &mut checked).await;
    catalog::check_all(database, rules, &reached, &mut checked).await;
    checked
}

pub fn hidden_columns<'d>(database: &'d Database, login: &PooledLogin) -> &'d [HiddenColumn] {
    let settings = database.settings.logins.iter().find(|it| it.names == login.names);
    settings.map_or(&[], |settings| &settings.must_not_read)
}

/// That one check alone, for a login that is in use.
pub async fn must_not_read(
    database: &Database,
    login: &PooledLogin,
    subject: &str,
    rules: &CheckSettings,
) -> CheckResults {
    let ((limits, deadline), mut checked) = (login::limits(rules), CheckResults::default());
    let target = Target::own(&login.pool, limits, &deadline);
    hidden::check(&target, hidden_columns(database, login), subject, &mut checked).await;
    checked
}

/// What shows only when the databases that have been checked are put side by side.
pub fn across_databases(catalog: &[CatalogTool], databases: &[(&str, &Verified)]) -> Vec<Finding> {
    let mut findings = catalog::differing_types(catalog, databases);
    findings.extend(callers::absent_tables(databases));
    findings.extend(callers::shared_roles(databases));
    findings
}
