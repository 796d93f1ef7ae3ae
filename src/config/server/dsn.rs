//! Connection strings, and where a login's comes from.

use std::path::Path;

use adaptive_pg_wire::{self as wire, Secret};
use sha2::{Digest, Sha256};

use crate::config::files::Files;
use crate::config::findings::shown_path;

#[derive(Clone, Debug, PartialEq)]
pub enum DsnSource {
    /// The name of an environment variable, which is read when the login's pool is made.
    Variable(String),
    /// What `dsn_file` held when the configuration was loaded.
    File(Box<Dsn>),
    /// From a flag.
    Given(Box<Dsn>),
}

impl DsnSource {
    pub fn read(&self) -> Result<Dsn, String> {
        match self {
            Self::Variable(name) => Ok(Dsn::in_variable(name)?.0),
            Self::File(dsn) | Self::Given(dsn) => Ok(Dsn::clone(dsn)),
        }
    }
}

/// A usable connection string. No error shows its text, which may hold a password.
#[derive(Clone, Debug)]
pub struct Dsn {
    pub parsed: wire::Config,
    /// Tells two strings apart without keeping their text.
    digest: [u8; 32],
}

impl Dsn {
    /// `place` is the flag, variable or file that held the text.
    pub fn parse(text: &str, place: &str) -> Result<Self, String> {
        // psql would connect to its default database. Here the likely cause is a variable that
        // was never set, as in `-dsn "$DATABASE_URL"`.
        if text.trim().is_empty() {
            return Err(format!(
                "the connection string in {place} is empty. Give one such as postgres://USER@HOST/DATABASE."
            ));
        }
        let parsed = wire::Config::parse(text)
            .map_err(|error| format!("the connection string in {place} is not usable: {error}"))?;
        Ok(Self { parsed, digest: Sha256::digest(text).into() })
    }

    /// The string in an environment variable, and its text.
    pub fn in_variable(name: &str) -> Result<(Self, Secret), String> {
        let text = std::env::var(name)
            .map_err(|_| format!("{name} is not set. Put the connection string in it."))?;
        // A secret made from a file ends with that file's line break.
        let text = text.trim_end_matches(['\r', '\n']);
        Ok((Self::parse(text, name)?, Secret::new(text)))
    }

    /// The string in a file, and its text. The file joins `files`, even if it cannot be read.
    pub fn in_file(path: &Path, files: &mut Files) -> Result<(Self, Secret), String> {
        let place = shown_path(path);
        let text = files.read(path).map_err(|problem| format!("{place} {problem}"))?;
        Ok((Self::parse(text.trim(), &place)?, Secret::new(text.trim())))
    }
}

impl PartialEq for Dsn {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}
