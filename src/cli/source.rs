//! Where the configuration comes from. Files and flags end as the same [`Config`].

use std::path::PathBuf;

use adaptive_pg_wire::Secret;

use super::flag_config::FlagSettings;
use crate::config::{self, Config, Dsn, Faults, Files};
use crate::server::checks::Finding;
use crate::tools::registry;

#[derive(Clone)]
pub enum Source {
    File(PathBuf),
    Flags(DsnFlag, Box<FlagSettings>),
}

impl Source {
    pub fn load(&self) -> Result<Config, Faults> {
        match self {
            Self::File(path) => config::load(path, &registry::for_config()),
            Self::Flags(dsn, settings) => {
                let mut files = Files::default();
                match dsn.read_noting(&mut files) {
                    Ok((dsn, _)) => Ok(Config { files, ..settings.clone().into_config(dsn) }),
                    Err(why) => Err(Faults { sentences: vec![why], files }),
                }
            }
        }
    }
}

pub fn refusals(faults: Faults) -> Vec<Finding> {
    faults.sentences.into_iter().map(Finding::Refusal).collect()
}

#[derive(Clone)]
pub enum DsnFlag {
    Text(Secret),
    Variable(String),
    File(PathBuf),
}

impl DsnFlag {
    /// The connection string and its text. Both come at once, since a pipe can be read only once.
    pub fn read(&self) -> Result<(Dsn, Secret), String> {
        self.read_noting(&mut Files::default())
    }

    fn read_noting(&self, files: &mut Files) -> Result<(Dsn, Secret), String> {
        match self {
            Self::Text(text) => Ok((Dsn::parse(text.expose(), "-dsn")?, text.clone())),
            Self::Variable(name) => Dsn::in_variable(name),
            Self::File(path) => Dsn::in_file(path, files),
        }
    }
}
