//! The part of the configuration that the checks hold a database against.

use crate::base::limits::Limits;
use crate::config::{CatalogTool, CheckPolicy, Config, FreeSql, Mode};

pub struct CheckSettings {
    pub free_sql: FreeSql,
    pub limits: Limits,
    pub catalog: Vec<CatalogTool>,
    pub mode: Mode,
    pub policy: CheckPolicy,
}

impl CheckSettings {
    pub fn of(config: &Config) -> Self {
        Self {
            free_sql: config.free_sql,
            limits: config.limits,
            catalog: config.catalog.tools.clone(),
            mode: config.mode.clone(),
            policy: config.checks,
        }
    }
}
