//! Loads server.yaml, access.yaml and the catalog into checked types. Touches no database.
//!
//! `text` and `yaml` turn a file into a tree, `reader` takes typed values out of the tree, and
//! `server`, `databases`, `access` and `catalog` hold the rules of each format.
//!
//! Loading goes on after a fault, so that one run shows them all. A function here that returns
//! `None` has recorded a finding, and any finding fails the load. So the stand-in that a caller
//! uses for a faulty value never reaches a `Config`.

mod access;
mod builtins;
mod catalog;
mod context;
mod databases;
mod dsn;
mod files;
mod findings;
mod folders;
mod limits;
mod mode;
mod names;
mod policy;
mod reader;
pub mod revocations;
mod server;
mod shared;
mod site;
mod statements;
#[cfg(test)]
mod tests;
mod text;
mod yaml;

use std::path::Path;

pub use access::{Caller, Proof, TokenHash};
pub use builtins::{BuiltinTool, IGNORED_ARGUMENTS};
pub use catalog::{Catalog, CatalogTool, Parameter};
pub use context::ContextSource;
pub use databases::{
    DEFAULT_MAX_CONNECTIONS, Database, HiddenColumn, LoginConfig, is_variable_name,
};
pub use dsn::{Dsn, DsnSource};
pub use files::{Files, Stamp};
pub use findings::is_credential;
pub use limits::parse_duration;
pub use names::column_name;
pub use policy::{
    CheckPolicy, CheckTiming, ExcessPower, Exports, FreeSql, RecordPlace, SettingsAre, Storage,
    Undo,
};
pub use server::{Audit, Config, Http, Listen, Mode, TlsFiles};
pub use shared::Shared;
pub use site::{Oidc, Site, private_url};
pub use statements::split_statements;

/// Loads `server_yaml` and the files that it names.
pub fn load(server_yaml: &Path, builtins: &[BuiltinTool]) -> Result<Config, Faults> {
    let findings = findings::Findings::default();
    let config = server::load(server_yaml, builtins, &findings);
    let (files, sentences) = (findings.files.take(), findings.into_sentences());
    config.filter(|_| sentences.is_empty()).ok_or(Faults { sentences, files })
}

#[derive(Debug)]
pub struct Faults {
    /// Every finding, each with the file, the key and the fix.
    pub sentences: Vec<String>,
    /// Those in which the fix will be made.
    pub files: Files,
}
