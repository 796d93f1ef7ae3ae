//! One configuration, ready to serve: its callers, tools, databases and audit log.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::audit_file;
use super::checking::Checker;
use super::checks::{self, CheckSettings, Finding};
use super::pools::{PoolKey, Pools};
use super::purpose::Purpose;
use crate::access::{Access, Principal, Quotas};
use crate::base::error::Result;
use crate::base::files;
use crate::base::recheck::Recheck;
use crate::config::{
    self, Audit, CheckTiming, Config, Exports, Files, Listen, RecordPlace, Site, Undo,
};
use crate::db::{ContextKey, Pool, PoolSettings};
use crate::observe::Event;
use crate::schema::database::{Database, PooledLogin, Verified};
use crate::tools::Tool;
use crate::tools::registry::{not_replaced_by, why_left_out};

/// Free SQL can read its own signature, and then guess at the key for as long as it likes.
const SHORTEST_KEY: usize = 32;

#[derive(Clone)]
pub struct Snapshot {
    pub(crate) access: Access,
    pub(crate) databases: Arc<[Arc<Database>]>,
    pub(crate) audit: Option<Audit>,
    pub(crate) shows_values: bool,
    pub(crate) undo: Undo,
    pub(crate) records: RecordPlace,
    pub(crate) exports: Option<Exports>,
    pub(crate) imports: Option<PathBuf>,
    pub(crate) site: Site,
    pub(crate) listen: Listen,
    pub(crate) files: Files,
    /// In the order of `tools/list`.
    tools: Vec<Arc<Tool>>,
    checker: Checker,
}

impl Snapshot {
    /// `before` is the snapshot that it is to replace.
    pub(super) async fn new(
        config: Config,
        purpose: Purpose,
        pools: &Pools,
        quotas: &Arc<Quotas>,
        before: Option<&Self>,
    ) -> (Self, Vec<Finding>) {
        let mut findings = checks::reports(&config);
        findings.extend(check_audit_file(&config, purpose));
        findings.extend(check_folder("undo", config.records.named_folder()));
        findings.extend(check_folder("exports", config.exports.as_ref().map(|it| &*it.folder)));
        findings.extend(config.imports.as_deref().and_then(check_imports));
        let access = Access::new(&config, quotas.clone(), before.map(|it| &it.access));
        let open = |database| {
            let settings = pool_settings(database, &config.listen, &access, purpose);
            Arc::new(open_database(database, settings, pools, &mut findings))
        };
        // A revocation needs no check, so it does not wait for Postgres and holds even while that is down.
        let kept = before.filter(|before| {
            config.files.differ_only_in_callers(&before.files)
                && access.only_revokes(&before.access)
        });
        let databases = kept
            .map_or_else(|| config.databases.iter().map(open).collect(), |it| it.databases.clone());
        let checker = Checker::new(Arc::clone(&databases), CheckSettings::of(&config), purpose);
        if config.checks.timing == CheckTiming::AtStart && kept.is_none() {
            let (of_databases, of_issuer) =
                tokio::join!(checker.check_all(), check_issuer(&access));
            findings.extend(of_databases.into_iter().chain(of_issuer));
        } else if access.issuer.as_ref().is_some_and(|it| it.settings.jwks.is_some()) {
            findings.extend(check_issuer(&access).await);
        }
        // The checks come first, since they learn the types of the catalog tools' parameters.
        let tools = served_tools(&config, &databases);
        let Config {
            audit,
            shows_values,
            undo,
            records,
            exports,
            imports,
            site,
            listen,
            files,
            ..
        } = config;
        (
            Self {
                access,
                databases,
                audit,
                shows_values,
                undo,
                records,
                exports,
                imports,
                site,
                listen,
                files,
                tools,
                checker,
            },
            findings,
        )
    }

    pub(crate) fn tools_of<'a>(
        &'a self,
        caller: &'a Principal,
    ) -> impl Iterator<Item = &'a Arc<Tool>> {
        self.tools.iter().filter(|tool| tool.is_for(caller))
    }

    /// The name and the SQL of each catalog tool on a database, whoever may call it.
    pub(crate) fn catalog_sql(&self, database: &str) -> Vec<(String, String)> {
        let tools = self.tools.iter().filter(|tool| tool.databases.iter().any(|it| it == database));
        tools.filter_map(|tool| Some((tool.name.clone(), tool.reviewed_sql()?.into()))).collect()
    }

    /// The built-in tools come first, so this costs nothing however large the catalog is.
    pub(crate) fn builtins_of<'a>(
        &'a self,
        caller: &'a Principal,
    ) -> impl Iterator<Item = &'a Arc<Tool>> {
        self.tools.iter().take_while(|tool| tool.is_builtin()).filter(|tool| tool.is_for(caller))
    }

    pub(crate) fn has_catalog_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| !tool.is_builtin() && tool.name == name)
    }

    pub(crate) fn database(&self, name: &str) -> Option<&Arc<Database>> {
        self.databases.iter().find(|database| database.name() == name)
    }

    /// A call may leave out `database` if its caller has only one. A gateway may not, since it decides
    /// on each call by that argument.
    pub(crate) fn default_database(&self, caller: &Principal) -> Option<&str> {
        let names = self.databases.iter().map(|database| database.name());
        let mut own = names.filter(|name| caller.grants.has_database(name));
        own.next().filter(|_| own.next().is_none() && !caller.is_gateway())
    }

    /// Runs a database's checks, unless they have passed.
    pub(crate) async fn verify<'a>(&self, database: &'a Arc<Database>) -> Result<&'a Verified> {
        self.checker.verify(database).await
    }

    /// Starts the check of a login's `must_not_read`, if it has that key and the check is due.
    pub(crate) fn recheck(
        &self,
        database: &Arc<Database>,
        login: &str,
    ) -> Option<impl Future<Output = Result<()>> + use<>> {
        self.checker.recheck(database, login)
    }

    /// Runs the checks that were put off at start, so that the first call need not wait for them.
    pub(crate) async fn check_ahead(&self) -> Result<()> {
        for database in self.databases.iter() {
            Pool::visit(&database.pools(), self.verify(database)).await?;
        }
        Ok(())
    }
}

/// An issuer that is down stops only those who sign in, and only until it is back. A file does not mend itself.
async fn check_issuer(access: &Access) -> Option<Finding> {
    let issuer = access.issuer.as_ref()?;
    Some(match issuer.fetch().await {
        Ok(count) => Finding::Report(format!("oidc: keys of the issuer: {count}.")),
        Err(why) if issuer.settings.jwks.is_some() => Finding::Refusal(format!(
            "oidc.jwks_file: {why}. Give it the JSON that the issuer serves at its jwks_uri."
        )),
        Err(why) => Finding::Report(Event::NoKeys(&why).to_string()),
    })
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

/// The server only reads there, so the folder may be mounted read-only.
fn check_imports(folder: &Path) -> Option<Finding> {
    let error = files::make_private_folder(folder).and_then(|()| folder.read_dir()).err()?;
    Some(Finding::Refusal(format!(
        "imports: cannot read the folder {}: {error}.",
        folder.display()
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
    let is_shared = matches!(listen, Listen::Http(_)) && access.is_shared(&database.name);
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
    let context_key = database.context_key_env.as_ref().and_then(|name| {
        let key = std::env::var(name).ok().filter(|key| key.trim().len() >= SHORTEST_KEY);
        findings.extend(key.is_none().then(|| Finding::Refusal(format!(
            "database {}: {name} must hold a key of at least {SHORTEST_KEY} characters, as from openssl rand -hex 32.", database.name
        ))));
        key.map(|key| ContextKey(key.trim().into()))
    });
    for login in &database.logins {
        match login.dsn.read() {
            Ok(dsn) => {
                let pool = pools.of(PoolKey {
                    database: database.name.clone(),
                    login_names: login.names.clone(),
                    dsn,
                    password_command: login.password_command.clone(),
                    context_key: context_key.clone(),
                    settings,
                });
                logins.push(PooledLogin {
                    names: login.names.clone(),
                    pool,
                    maps: Default::default(),
                    must_not_read: Recheck::passed(),
                    is_made_by_setup: Default::default(),
                });
            }
            Err(why) => {
                let (name, login) = (&database.name, login.names.join("/"));
                findings.push(Finding::Refusal(format!("database {name}, login {login}: {why}")));
            }
        }
    }
    Database { settings: database.clone(), logins, verified: Default::default() }
}

fn served_tools(config: &Config, databases: &[Arc<Database>]) -> Vec<Arc<Tool>> {
    let builtins = not_replaced_by(&config.catalog.tools).filter(|tool| {
        tool.needs <= config.free_sql
            && tool.changes() <= config.may_change
            && why_left_out(tool.name, config).is_none()
    });
    let served = Vec::from_iter(builtins);
    let builtins = served.iter().map(|tool| {
        let offered = databases.iter().filter(|it| it.pool(tool.login()).is_some());
        Tool::builtin(tool, config.limits, offered.map(|it| it.name().into()).collect(), &served)
    });
    let reviewed = config.catalog.tools.iter().map(|tool| {
        let mut verified = databases.iter().filter_map(|database| database.verified.get());
        let types = verified.find_map(|verified| verified.parameter_types.get(&tool.name));
        Tool::reviewed(tool.clone(), config.limits, types.map(Vec::as_slice))
    });
    builtins.chain(reviewed).map(Arc::new).collect()
}
