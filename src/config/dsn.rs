//! Connection strings, and where a login's comes from.

use adaptive_pg_wire as wire;
use sha2::{Digest, Sha256};

#[derive(Clone, Debug, PartialEq)]
pub enum DsnSource {
    /// The name of an environment variable, which is read when the login's pool is made.
    Variable(String),
    Given(Box<Dsn>),
}

impl DsnSource {
    pub fn read(&self) -> Result<Dsn, String> {
        match self {
            Self::Variable(name) => Dsn::in_variable(name),
            Self::Given(dsn) => Ok(Dsn::clone(dsn)),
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
    /// `place` is the flag or the variable that held the text.
    pub fn parse(text: &str, place: &str) -> Result<Self, String> {
        let parsed = wire::Config::parse(text)
            .map_err(|error| format!("the connection string in {place} is not usable: {error}"))?;
        Ok(Self { parsed, digest: Sha256::digest(text).into() })
    }

    pub fn in_variable(name: &str) -> Result<Self, String> {
        let text = std::env::var(name).ok().filter(|text| !text.trim().is_empty());
        let text =
            text.ok_or_else(|| format!("{name} is not set. Put the connection string in it."))?;
        // A secret made from a file ends with that file's line break.
        Self::parse(text.trim_end_matches(['\r', '\n']), name)
    }
}

impl PartialEq for Dsn {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}
