//! Where the configuration comes from. Files and flags end as the same [`Config`].

use std::path::PathBuf;

use adaptive_pg_wire::Secret;

use super::flag_config::FlagSettings;
use crate::config::{self, Config, Dsn};
use crate::server::checks::Finding;
use crate::tools::registry;

pub enum Source {
    File(PathBuf),
    Flags(DsnFlag, Box<FlagSettings>),
}

impl Source {
    pub fn load(self) -> Result<Config, Vec<Finding>> {
        let config = match self {
            Self::File(path) => {
                config::load(&path, &registry::for_config()).map_err(|it| it.sentences)
            }
            Self::Flags(dsn, settings) => {
                dsn.read().map(|dsn| settings.into_config(dsn)).map_err(|why| vec![why])
            }
        };
        config.map_err(|refusals| refusals.into_iter().map(Finding::Refusal).collect())
    }
}

pub enum DsnFlag {
    Text(Secret),
    Variable(String),
}

impl DsnFlag {
    /// For a string that [`DsnFlag::read`] has accepted.
    pub fn text(&self) -> Secret {
        match self {
            Self::Variable(name) => {
                Secret::new(std::env::var(name).unwrap_or_default().trim_end_matches(['\r', '\n']))
            }
            Self::Text(text) => text.clone(),
        }
    }

    pub fn read(&self) -> Result<Dsn, String> {
        match self {
            Self::Variable(name) => Dsn::in_variable(name),
            Self::Text(text) => Dsn::parse(text.expose(), "-dsn"),
        }
    }
}
