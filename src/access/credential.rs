//! What a request has shown of its sender. A reload finds the sender again by this.

use serde_json::Value;

use super::oidc::Person;
use crate::base::names::Settings;
use crate::config::{ContextSource, TokenHash};

/// No tenant's name is longer, and each call sends its context to Postgres.
const LONGEST_VALUE: usize = 1024;

pub(super) struct Credential {
    pub shown: Shown,
    /// Those that any caller's context is taken from.
    pub headers: Settings,
}

pub(super) enum Shown {
    /// It has started a server without files.
    Nothing,
    Token(TokenHash),
    Person(Person),
}

impl Credential {
    pub fn person(&self) -> Option<&Person> {
        if let Shown::Person(person) = &self.shown { Some(person) } else { None }
    }

    /// One value of the context, or else where it should have come from.
    pub fn value(&self, source: &ContextSource) -> Result<String, String> {
        let fit = |text: &str| {
            ((1..=LONGEST_VALUE).contains(&text.len()) && !text.contains(char::is_control))
                .then(|| text.to_owned())
        };
        match source {
            ContextSource::Value(value) => Ok(value.clone()),
            ContextSource::Header(name) => {
                let value = self.headers.iter().find(|(known, _)| known == name);
                value
                    .and_then(|(_, value)| fit(value))
                    .ok_or_else(|| format!("the request needs the header {name} once"))
            }
            ContextSource::Claim(path) => match self.person().and_then(|it| it.claim(path)) {
                Some(Value::String(text)) => fit(text),
                // A fraction, or a number too large to be exact, could turn into another tenant's.
                Some(Value::Number(number)) if !number.is_f64() => Some(number.to_string()),
                Some(Value::Bool(flag)) => Some(flag.to_string()),
                _ => None,
            }
            .ok_or_else(|| format!("the token needs the claim {}", path.join(" / "))),
        }
    }
}
