//! One configuration, ready to serve: its callers, tools, databases and audit log.

use std::path::Path;
use std::sync::Arc;

use super::audit_file;
use super::checking::Checker;
use super::checks::{self, Finding, Rules};
use super::pools::{PoolKey, Pools};
use super::purpose::Purpose;
use crate::access::{Access, Principal, Quotas};
use crate::base::error::Result;
use crate::base::files;
use crate::config::{self, Audit, CheckTiming, Config, Exports, Listen, RecordPlace, Undo};
use crate::db::{Pool, PoolSettings};
use crate::tools::Tool;
use crate::tools::database::{Database, PooledLogin, Verified};
use crate::tools::registry::{BUILTINS, why_left_out};

pub struct Snapshot {
    pub(crate) access: Access,
    pub(crate) databases: Arc<[Arc<Database>]>,
    pub(crate) audit: Option<Audit>,
    pub(crate) shows_values: bool,
    pub(crate) undo: Undo,
    pub(crate) records: RecordPlace,
    pub(crate) exports: Option<Exports>,
    /// In the order of `tools/list`.
    tools: Vec<Arc<Tool>>,
    checker: Checker,
}

impl Snapshot {
    pub(super) async fn new(
        config: Config,
        purpose: Purpose,
        pools: &Pools,
        quotas: &Quotas,
    ) -> (Self, Vec<Finding>) {
        let mut findings = checks::reports(&config);
        findings.extend(check_audit_file(&config, purpose));
        findings.extend(check_folder("undo", config.records.folder.as_deref()));
        findings.extend(check_folder("exports", config.exports.as_ref().map(|it| &*it.folder)));
        let access = Access::new(&config.mode, quotas);
        let open = |database| {
            let settings = pool_settings(database, &config.listen, &access, purpose);
            Arc::new(open_database(database, settings, pools, &mut findings))
        };
        let databases: Arc<[_]> = config.databases.iter().map(open).collect();
        let checker = Checker::new(databases.clone(), Rules::of(&config), purpose);
        if config.checks.timing == CheckTiming::AtStart {
            findings.extend(checker.check_all().await);
        }
        // The checks come first, since they learn the types of the catalog tools' parameters.
        let tools = served_tools(&config, &databases);
        let Config { audit, shows_values, undo, records, exports, .. } = config;
        (
            Self { access, databases, audit, shows_values, undo, records, exports, tools, checker },
            findings,
        )
    }

    pub(crate) fn tools_of<'a>(
        &'a self,
        caller: &'a Principal,
    ) -> impl Iterator<Item = &'a Arc<Tool>> {
        self.tools.iter().filter(|tool| tool.is_for(caller))
    }

    /// The built-in tools come first, so this costs nothing however large the catalog is.
    pub(crate) fn builtins_of<'a>(
        &'a self,
        caller: &'a Principal,
    ) -> impl Iterator<Item = &'a Arc<Tool>> {
        self.tools.iter().take_while(|tool| tool.is_builtin()).filter(|tool| tool.is_for(caller))
    }

    pub(crate) fn database(&self, name: &str) -> Option<&Arc<Database>> {
        self.databases.iter().find(|database| database.name() == name)
    }

    /// Runs a database's checks, unless they have passed.
    pub(crate) async fn verify<'a>(&self, database: &'a Arc<Database>) -> Result<&'a Verified> {
        self.checker.verify(database).await
    }

    /// Runs the checks that were put off at start, so that the first call need not wait for them.
    pub(crate) async fn check_ahead(&self) -> Result<()> {
        for database in self.databases.iter() {
            Pool::visit(&database.pools(), self.verify(database)).await?;
        }
        Ok(())
    }
}

fn check_audit_file(config: &Config, purpose: Purpose) -> Option<Finding> {
    let Some(Audit::File(path)) = &config.audit else { return None };
    let error = match purpose {
        Purpose::Serve => audit_file::open(path).err()?,
        Purpose::Once => audit_file::probe(path).err()?,
    };
    Some(Finding::Refusal(format!("audit: cannot append to {}: {error}.", path.display())))
}

fn check_folder(key: &str, folder: Option<&Path>) -> Option<Finding> {
    let error = files::probe_folder(folder?).err()?;
    Some(Finding::Refusal(format!(
        "{key}: cannot make and link files in {}: {error}.",
        folder?.display()
    )))
}

/// Where several callers may call at once, none of them gets a pool's last connection, so none can
/// starve the others.
fn pool_settings(
    database: &config::Database,
    listen: &Listen,
    access: &Access,
    purpose: Purpose,
) -> PoolSettings {
    let users = access.principals().filter(|caller| caller.grants.has_database(&database.name));
    let is_shared = matches!(listen, Listen::Http(_)) && users.count() > 1;
    PoolSettings {
        max_connections: database.max_connections,
        reuse_connections: database.reuse_connections,
        share: (database.max_connections - usize::from(is_shared)).max(1),
        keeps_spares: purpose == Purpose::Serve,
    }
}

/// A login without a usable connection string is refused and left out, so the rest get checked.
fn open_database(
    database: &config::Database,
    settings: PoolSettings,
    pools: &Pools,
    findings: &mut Vec<Finding>,
) -> Database {
    let mut logins = Vec::new();
    for login in &database.logins {
        match login.dsn.read() {
            Ok(dsn) => {
                let pool = pools.of(PoolKey {
                    database: database.name.clone(),
                    login_names: login.names.clone(),
                    dsn,
                    password_command: login.password_command.clone(),
                    settings,
                });
                logins.push(PooledLogin { names: login.names.clone(), pool });
            }
            Err(why) => {
                let (name, login) = (&database.name, login.names.join("/"));
                findings.push(Finding::Refusal(format!("database {name}, login {login}: {why}")));
            }
        }
    }
    Database {
        settings: database.clone(),
        logins,
        verified: Default::default(),
        maps: Default::default(),
    }
}

fn served_tools(config: &Config, databases: &[Arc<Database>]) -> Vec<Arc<Tool>> {
    let is_served = |name: &str| {
        why_left_out(name, config).is_none()
            && config.catalog.tools.iter().all(|tool| tool.name != name)
    };
    let builtins = BUILTINS.iter().filter(|tool| {
        tool.needs <= config.free_sql && tool.changes() <= config.may_change && is_served(tool.name)
    });
    let builtins = builtins.map(|tool| {
        let offered = databases.iter().filter(|it| it.pool(tool.login()).is_some());
        Tool::builtin(tool, config.limits, offered.map(|it| it.name().into()).collect())
    });
    let reviewed = config.catalog.tools.iter().map(|tool| {
        let mut verified = databases.iter().filter_map(|database| database.verified.get());
        let types = verified.find_map(|verified| verified.parameter_types.get(&tool.name));
        Tool::reviewed(tool.clone(), types.map(Vec::as_slice))
    });
    builtins.chain(reviewed).map(Arc::new).collect()
}
