//! One `name=value` of a connection string, in libpq's spelling or a framework's.

use std::fmt;

use super::error::DsnError;
use super::settings::Settings;
use super::{frameworks, keywords};

/// Stores one `name=value` of the string. A later one replaces an earlier one.
pub(super) fn store(
    settings: &mut Settings,
    name: &str,
    value: String,
    place: Place,
) -> Result<(), DsnError> {
    let known = match frameworks::resolve(name) {
        Some(keyword) => Some((keyword, value)),
        None => keywords::resolve(name, value),
    };
    let (keyword, value) = known.ok_or_else(|| {
        let plain = name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
        DsnError::new(if plain && (1..=40).contains(&name.len()) && !place.may_be_password {
            format!("\"{name}\" is not a connection keyword; remove it or fix its spelling")
        } else {
            format!("{place} has an unknown keyword; {}", place.advice)
        })
    })?;
    settings.0.insert(keyword, value);
    Ok(())
}

/// Where a setting stands, for a message that must not quote it.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// Counted from 1.
    pub(super) position: usize,
    /// It could be the tail of a password that was not quoted or escaped.
    pub(super) may_be_password: bool,
    pub(super) advice: &'static str,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "setting {} of the connection string", self.position)
    }
}
