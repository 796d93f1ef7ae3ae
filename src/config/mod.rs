//! Loads server.yaml, access.yaml and the catalog into checked types. Touches no database.
//!
//! `yaml` turns a file into a tree and takes typed values out of it. `server`, `access` and `catalog`
//! hold the rules of each format.
//!
//! Loading goes on after a fault, so that one run shows them all. A function here that returns
//! `None` has recorded a finding, and any finding fails the load. So the stand-in that a caller
//! uses for a faulty value never reaches a `Config`.

mod access;
mod builtins;
mod catalog;
mod files;
mod findings;
mod limits;
mod names;
mod server;
#[cfg(test)]
mod tests;
mod yaml;

use std::path::Path;

pub use access::context::ContextSource;
pub use access::shared::Shared;
pub use access::{Caller, Proof, TokenHash, revocations};
pub use builtins::{BuiltinTool, IGNORED_ARGUMENTS};
pub use catalog::statements::split_statements;
pub use catalog::{Catalog, CatalogTool, Parameter};
pub use files::{Files, Stamp};
pub use findings::is_credential;
pub use names::column_name;
pub use server::databases::{
    DEFAULT_MAX_CONNECTIONS, Database, HiddenColumn, LoginConfig, is_variable_name,
};
pub use server::dsn::{Dsn, DsnSource};
pub use server::policy::{
    CheckPolicy, CheckTiming, ExcessPower, Exports, FreeSql, RecordPlace, SettingsAre, Storage,
    Undo,
};
pub use server::site::{Oidc, Site, private_url};
pub use server::{Audit, Config, Http, Listen, Mode, TlsFiles};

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
