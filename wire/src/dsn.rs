//! Turns a connection string, its service and the environment into libpq's keywords and values.
//! The string may be one that was written for a framework.

mod frameworks;
mod keywords;
mod pairs;
mod scheme;
mod service;
mod url;

use std::collections::BTreeMap;
use std::fmt;

use self::scheme::Dialect;
use crate::environment::Environment;

/// Why a connection string cannot be used. Its text holds no value from the string.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DsnError(String);

impl DsnError {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

impl fmt::Display for DsnError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for DsnError {}

/// The value of each keyword that was given, still as text.
#[derive(Default)]
pub(crate) struct Settings(BTreeMap<&'static str, String>);

impl Settings {
    /// The string comes first, then its service, then the variables.
    pub(crate) fn gather(dsn: &str, environment: &Environment) -> Result<Self, DsnError> {
        let mut settings = Self::default();
        let dsn = scheme::unquoted(dsn.trim_start_matches('\u{feff}').trim_start());
        let url = scheme::split(dsn)?;
        match url {
            Some((dialect, rest)) => url::parse(rest.trim_end(), dialect, &mut settings)?,
            None => pairs::parse(dsn, &mut settings)?,
        }
        frameworks::translate(&mut settings, url.map_or(Dialect::Libpq, |(dialect, _)| dialect))?;
        let service = settings.get("service").map(str::to_owned);
        if let Some(name) = service.or_else(|| environment.variable("PGSERVICE")) {
            settings.fill(service::find(&name, environment)?);
        }
        settings.fill(keywords::from_variables(environment));
        keywords::refuse_demands(&settings)?;
        settings.refuse_strays()?;
        frameworks::complete(&mut settings);
        Ok(settings)
    }

    /// The value, unless it is empty, which for most keywords asks for the default.
    pub(crate) fn get(&self, keyword: &str) -> Option<&str> {
        self.given(keyword).filter(|value| !value.is_empty())
    }

    /// What the value stands for among `choices`.
    pub(crate) fn choice<T: Copy>(
        &self,
        keyword: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, DsnError> {
        let Some(value) = self.given(keyword) else { return Ok(None) };
        let chosen = choices.iter().find(|(name, _)| *name == value).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            DsnError(format!("{keyword} must be one of {}", names.join(", ")))
        })?;
        Ok(Some(chosen.1))
    }

    pub(crate) fn integer(&self, keyword: &str) -> Result<Option<i32>, DsnError> {
        let parsed = self.given(keyword).map(|value| value.trim().parse()).transpose();
        parsed.map_err(|_| DsnError(format!("{keyword} must be a whole number")))
    }

    fn given(&self, keyword: &str) -> Option<&str> {
        self.0.get(keyword).map(String::as_str)
    }

    /// Stores one `name=value` of the string. A later one replaces an earlier one.
    fn set(&mut self, name: &str, value: String, place: Place) -> Result<(), DsnError> {
        let known = match frameworks::resolve(name) {
            Some(keyword) => Some((keyword, value)),
            None => keywords::resolve(name, value),
        };
        let (keyword, value) = known.ok_or_else(|| {
            let plain = name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
            DsnError(if plain && (1..=40).contains(&name.len()) && !place.may_be_password {
                format!("\"{name}\" is not a connection keyword; remove it or fix its spelling")
            } else {
                format!("{place} has an unknown keyword; {}", place.advice)
            })
        })?;
        self.0.insert(keyword, value);
        Ok(())
    }

    fn fill(&mut self, defaults: impl IntoIterator<Item = (&'static str, String)>) {
        for (keyword, value) in defaults {
            self.0.entry(keyword).or_insert(value);
        }
    }

    /// Errors and logs show other values, and `user= password=x` makes the password one of them.
    fn refuse_strays(&self) -> Result<(), DsnError> {
        for (&keyword, value) in &self.0 {
            let value = value.to_ascii_lowercase();
            let holds_settings = match keyword {
                "password" => false,
                "host" | "user" | "dbname" => value.contains("password=") || value.contains("://"),
                _ => value.starts_with("password="),
            };
            if holds_settings {
                let reason = format!("{keyword} holds other settings; give it a value of its own");
                return Err(DsnError(reason));
            }
            if value.contains('\0') {
                return Err(DsnError(format!("{keyword} cannot hold a NUL character")));
            }
        }
        Ok(())
    }
}

/// Where a setting stands, for a message that must not quote it.
#[derive(Clone, Copy)]
struct Place {
    /// Counted from 1.
    position: usize,
    /// It could be the tail of a password that was not quoted or escaped.
    may_be_password: bool,
    advice: &'static str,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "setting {} of the connection string", self.position)
    }
}
