//! The settings of a connection, under libpq's keywords.

use std::collections::BTreeMap;

use super::error::DsnError;

/// The value of each keyword that was given, still as text.
#[derive(Default)]
pub(crate) struct Settings(pub(super) BTreeMap<&'static str, String>);

impl Settings {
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
            DsnError::new(format!("{keyword} must be one of {}", names.join(", ")))
        })?;
        Ok(Some(chosen.1))
    }

    pub(crate) fn integer(&self, keyword: &str) -> Result<Option<i32>, DsnError> {
        let parsed = self.given(keyword).map(|value| value.trim().parse()).transpose();
        parsed.map_err(|_| DsnError::new(format!("{keyword} must be a whole number")))
    }

    pub(super) fn given(&self, keyword: &str) -> Option<&str> {
        self.0.get(keyword).map(String::as_str)
    }

    pub(super) fn fill(&mut self, defaults: impl IntoIterator<Item = (&'static str, String)>) {
        for (keyword, value) in defaults {
            self.0.entry(keyword).or_insert(value);
        }
    }

    /// Refuses a value that has swallowed a password. In `user= password=x` the user is
    /// `password=x`, and errors and logs would show it.
    pub(super) fn refuse_strays(&self) -> Result<(), DsnError> {
        for (&keyword, value) in &self.0 {
            let value = value.to_ascii_lowercase();
            let holds_settings = match keyword {
                "password" => false,
                "host" | "user" | "dbname" => value.contains("password=") || value.contains("://"),
                _ => value.starts_with("password="),
            };
            if holds_settings {
                let reason = format!("{keyword} holds other settings; give it a value of its own");
                return Err(DsnError::new(reason));
            }
            if value.contains('\0') {
                return Err(DsnError::new(format!("{keyword} cannot hold a NUL character")));
            }
        }
        Ok(())
    }
}
