//! Turns the flags of a server without files into the same [`Config`] that files give.

use std::path::PathBuf;

use crate::base::changes::Changes;
use crate::base::limits::Limits;
use crate::config::{
    Catalog, CheckPolicy, CheckTiming, Config, Database, Dsn, DsnSource, ExcessPower, Exports,
    FreeSql, Listen, LoginConfig, Mode, RecordPlace, SettingsAre, Undo,
};

/// The flags that go with `-dsn`, `-dsn-env` or `-dsn-file`.
#[derive(Clone)]
pub struct FlagSettings {
    pub limits: Limits,
    pub may_change: Changes,
    /// Where present, no other tool is served.
    pub tools: Option<Vec<String>>,
    pub approve_writes: bool,
    pub undo: Undo,
    pub records: RecordPlace,
    pub exports: Option<Exports>,
    pub imports: Option<PathBuf>,
    pub allow_superuser: bool,
    pub allow_cross_database: bool,
    pub reuse_connections: bool,
    pub max_connections: usize,
}

impl FlagSettings {
    /// One database with one login, served on stdio to whoever started the process.
    pub fn into_config(self, dsn: Dsn) -> Config {
        let database = Database {
            name: dsn.parsed.database().into(),
            description: None,
            logins: vec![LoginConfig {
                names: vec!["read".into(), "write".into()],
                dsn: DsnSource::Given(Box::new(dsn)),
                password_command: None,
                must_not_read: Vec::new(),
            }],
            allow_superuser: self.allow_superuser,
            allow_cross_database: self.allow_cross_database,
            optional: false,
            max_connections: self.max_connections,
            reuse_connections: self.reuse_connections,
            context_key_env: None,
        };
        Config {
            mode: Mode::Local { approve_writes: self.approve_writes, tools: self.tools },
            listen: Listen::Stdio,
            free_sql: match self.may_change {
                Changes::Nothing => FreeSql::Read,
                Changes::Rows | Changes::Structure => FreeSql::ReadWrite,
            },
            may_change: self.may_change,
            checks: CheckPolicy {
                timing: CheckTiming::BeforeFirstCall,
                excess_power: ExcessPower::RefusesFreeSql,
                settings_are: SettingsAre::Flags,
            },
            limits: self.limits,
            databases: vec![database],
            catalog: Catalog::default(),
            audit: None,
            shows_values: true,
            undo: self.undo,
            records: self.records,
            exports: self.exports,
            imports: self.imports,
            site: Default::default(),
            files: Default::default(),
        }
    }
}
