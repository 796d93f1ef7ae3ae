//! The settings that a caller asks for, for one read.

use adaptive_pg_wire::Outbox;

use crate::base::error::{Result, ToolError};
use crate::base::text::quoted;
use crate::db::fault::Fault;
use crate::db::session::target::Target;

const MOST_SETTINGS: usize = 50;
const SET: &str = "SELECT pg_catalog.set_config($1, $2, true) /* adaptive-pg-mcp */";

/// What the server sets itself, and what would take away a guard or the report on row security.
const REFUSED: [&str; 8] = [
    "application_name",
    "array_nulls",
    "client_connection_check_interval",
    "client_encoding",
    "datestyle",
    "extra_float_digits",
    "row_security",
    "session_authorization",
];

/// Only [`CallSettings::new`] makes any, so each has been checked. The names are in lower case.
#[derive(Clone, Default)]
pub struct CallSettings(Vec<(String, String)>);

impl CallSettings {
    pub fn new(target: &Target, mut settings: Vec<(String, String)>) -> Result<Self> {
        if settings.len() > MOST_SETTINGS {
            return Err(ToolError::invalid(format!("expected at most {MOST_SETTINGS}.")));
        }
        for (name, _) in &mut settings {
            // Postgres ignores the case of the ASCII letters in a name, and nothing else.
            name.make_ascii_lowercase();
            if let Some(why) = objection(target, name) {
                return Err(ToolError::invalid(format!(
                    "{} cannot be set, since {why}. Leave it out.",
                    quoted(name)
                )));
            }
        }
        // The other role may not be allowed to make the rest.
        settings.sort_by_key(|(name, _)| name == "role");
        Ok(Self(settings))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(in crate::db) fn time_zone(&self) -> Option<&str> {
        self.0.iter().rfind(|(name, _)| name == "timezone").map(|(_, zone)| zone.as_str())
    }

    /// They have to follow the opening, whose snapshot fixes the transaction as read-only.
    pub(in crate::db) fn queue(&self, outbox: &mut Outbox) -> Result<(), Fault> {
        for (name, value) in &self.0 {
            outbox.statement(SET, &[Some(name), Some(value)])?;
        }
        Ok(())
    }
}

fn objection(target: &Target, name: &str) -> Option<&'static str> {
    let mut context = target.caller.into_iter().flat_map(|caller| caller.context());
    if REFUSED.contains(&name)
        || ["transaction_", "apm."].iter().any(|start| name.starts_with(start))
        || name.ends_with("_timeout")
        || name == "search_path" && target.pool.login.search_path().is_some()
    {
        Some("the server decides it")
    } else if name.ends_with("_cost") && target.limits.cost.is_some() {
        Some("it would get round the limit on cost")
    } else if name == "role" && target.has_context()
        || context.any(|(own, _)| own.eq_ignore_ascii_case(name))
    {
        Some("your context decides it")
    } else {
        None
    }
}
