//! Everything that calls share, put together at start from files or from flags.

mod checking;
pub mod checks;

use std::sync::Arc;

use adaptive_pg_wire as wire;

use self::checks::{Finding, Rules};
use crate::access::{Access, Principal};
use crate::base::limits::Limits;
use crate::call::audit;
use crate::config::{self, Audit, Config, Listen, Mode};
use crate::db::{Login, Neighbours, Pool, PoolSettings};
use crate::observe::{Event, emit};
use crate::tools::Tool;
use crate::tools::builtin::{Builtin, FreeSql};
use crate::tools::database::Database;

pub struct Server {
    pub(crate) databases: Vec<Arc<Database>>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) access: Access,
    pub(crate) audit: Option<Audit>,
    pub(crate) is_straza: bool,
    rules: Arc<Rules>,
    purpose: Purpose,
}

/// A server without files: one database, and one caller.
pub struct Direct {
    pub dsn: wire::Config,
    pub options: DirectOptions,
}

pub struct DirectOptions {
    pub limits: Limits,
    pub write: bool,
    pub ddl: bool,
    pub allow_superuser: bool,
    pub allow_cross_database: bool,
    pub reuse_connections: bool,
    pub max_connections: usize,
}

/// Whether more calls will follow, for which spares are worth opening.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Serve,
    Once,
}

impl Purpose {
    /// One call's output should not drown in the reports, which `check` is there to show.
    pub(crate) fn log(self, findings: &[Finding]) {
        for finding in findings {
            match finding {
                Finding::Refusal(text) => emit(Event::Refusal(text)),
                Finding::Report(text) if self == Self::Serve => emit(Event::Report(text)),
                Finding::Report(_) => {}
            }
        }
    }
}

impl Server {
    /// Connects nowhere: the checks run before the first call.
    pub fn direct(Direct { dsn, options }: Direct, purpose: Purpose) -> Self {
        let DirectOptions { limits, write, ddl, .. } = options;
        let names = vec!["read".into(), "write".into()];
        let settings = config::Database {
            name: dsn.database().into(),
            description: None,
            logins: vec![config::Login { names, dsn_env: String::new(), password_command: None }],
            allow_superuser: options.allow_superuser,
            allow_cross_database: options.allow_cross_database,
            optional: true,
            max_connections: options.max_connections,
            reuse_connections: options.reuse_connections,
        };
        let pool = pool_settings(&settings, false, purpose);
        let pools = vec![Pool::new(Login::new(dsn, None), pool, &Arc::default())];
        let databases = vec![Arc::new(Database { settings, pools, verified: Default::default() })];
        let is_served = |tool: Builtin| match tool {
            Builtin::ExecuteDdl => ddl,
            _ => !tool.writes() || write || ddl,
        };
        let rules = Rules { free_sql: FreeSql::Read, limits, catalog: Vec::new(), mode: None };
        Self {
            tools: builtin_tools(is_served, limits, &databases),
            databases,
            access: Access::local(),
            audit: None,
            is_straza: false,
            rules: Arc::new(rules),
            purpose,
        }
    }

    /// Runs every start check. The server must not serve if a finding is a refusal.
    pub(crate) async fn configured(config: Config, purpose: Purpose) -> (Self, Vec<Finding>) {
        let mut findings = checks::reports(&config);
        if let Some(Audit::File(path)) = &config.audit
            && let Err(error) = match purpose {
                Purpose::Serve => audit::open(path).map(drop),
                Purpose::Once => audit::probe(path),
            }
        {
            findings.push(Finding::Refusal(format!(
                "audit: cannot append to {}: {error}.",
                path.display()
            )));
        }
        let access = Access::new(&config.mode);
        let neighbours = Arc::default();
        let open = |settings| open(settings, &config, &access, &neighbours, purpose, &mut findings);
        let databases: Vec<_> = config.databases.iter().map(open).map(Arc::new).collect();
        let Config { free_sql, limits, catalog, audit, mode, .. } = config;
        let mut server = Self {
            tools: builtin_tools(|tool| tool.needs() <= free_sql, limits, &databases),
            databases,
            access,
            audit,
            purpose,
            is_straza: matches!(mode, Mode::Straza { .. }),
            rules: Arc::new(Rules { free_sql, limits, catalog: catalog.tools, mode: Some(mode) }),
        };
        findings.extend(server.check_all().await);
        for tool in &server.rules.catalog {
            let mut verified =
                server.databases.iter().filter_map(|database| database.verified.get());
            let types = verified.find_map(|verified| verified.parameter_types.get(&tool.name));
            server.tools.push(Tool::reviewed(tool.clone(), types.map(Vec::as_slice)));
        }
        (server, findings)
    }

    pub(crate) fn tools_of<'a>(&'a self, caller: &'a Principal) -> impl Iterator<Item = &'a Tool> {
        self.tools.iter().filter(|tool| tool.is_for(caller))
    }

    pub(crate) fn pools(&self) -> impl Iterator<Item = &Arc<Pool>> {
        self.databases.iter().flat_map(|database| &database.pools)
    }

    /// Waits until no backend of ours is left.
    pub(crate) async fn close(&self) {
        // All start to close first, so that one with a stuck backend holds up no other.
        self.pools().for_each(|pool| pool.close());
        for pool in self.pools() {
            pool.emptied().await;
        }
    }
}

/// The connection string in a variable. The error never shows it.
pub(crate) fn dsn_in(variable: &str) -> Result<wire::Config, String> {
    let dsn = std::env::var(variable).ok().filter(|dsn| !dsn.trim().is_empty());
    let dsn =
        dsn.ok_or_else(|| format!("{variable} is not set. Put the connection string in it."))?;
    // A secret made from a file ends with that file's line break.
    wire::Config::parse(dsn.trim_end_matches(['\r', '\n']))
        .map_err(|error| format!("the connection string in {variable} is not usable: {error}"))
}

/// A login without a usable connection string is refused and left out, so the rest get checked.
fn open(
    settings: &config::Database,
    config: &Config,
    access: &Access,
    neighbours: &Arc<Neighbours>,
    purpose: Purpose,
    findings: &mut Vec<Finding>,
) -> Database {
    let (mut logins, mut pools) = (Vec::new(), Vec::new());
    for login in &settings.logins {
        let callers = access.callers();
        let users = callers.iter().filter(|caller| caller.has_database(&settings.name));
        let is_shared = matches!(config.listen, Listen::Http(_)) && users.count() > 1;
        let pool = pool_settings(settings, is_shared, purpose);
        match dsn_in(&login.dsn_env) {
            Ok(dsn) => {
                logins.push(login.clone());
                pools.push(Pool::new(
                    Login::new(dsn, login.password_command.clone()),
                    pool,
                    neighbours,
                ));
            }
            Err(why) => {
                let names = login.names.join("/");
                findings.push(Finding::Refusal(format!(
                    "database {}, login {names}: {why}",
                    settings.name
                )));
            }
        }
    }
    let settings = config::Database { logins, ..settings.clone() };
    Database { settings, pools, verified: Default::default() }
}

fn builtin_tools(
    is_served: impl Fn(Builtin) -> bool,
    limits: Limits,
    databases: &[Arc<Database>],
) -> Vec<Tool> {
    let tool = |tool: Builtin| {
        let offered = databases
            .iter()
            .filter(|database| !tool.writes() || database.settings.has_login("write"));
        Tool::builtin(tool, limits, offered.map(|database| database.name().into()).collect())
    };
    Builtin::ALL.into_iter().filter(|&tool| is_served(tool)).map(tool).collect()
}

/// `is_shared`: several callers may call at once. Then none of them gets the last connection, so
/// none can starve the others.
fn pool_settings(database: &config::Database, is_shared: bool, purpose: Purpose) -> PoolSettings {
    let config::Database { max_connections, reuse_connections, .. } = *database;
    let share = (max_connections - usize::from(is_shared)).max(1);
    PoolSettings {
        max_connections,
        reuse_connections,
        share,
        keeps_spares: purpose == Purpose::Serve,
    }
}
