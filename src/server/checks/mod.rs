//! The start checks of a database: what refuses to serve it, and what its owner should know.

mod callers;
mod catalog;
mod files;
mod identity;
mod login;
mod partitions;
mod rights;

use std::fmt;

use crate::base::error::{Category, ToolError};
use crate::base::limits::Limits;
use crate::config::{CatalogTool, Mode};
use crate::tools::builtin::FreeSql;
use crate::tools::database::{Database, Verified};

pub use files::reports;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Refusal(String),
    Report(String),
}

impl Finding {
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Refusal(_))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refusal(text) => write!(f, "refusal: {text}"),
            Self::Report(text) => write!(f, "report: {text}"),
        }
    }
}

/// What the checks hold a database against.
pub struct Rules {
    pub free_sql: FreeSql,
    pub limits: Limits,
    pub catalog: Vec<CatalogTool>,
    /// Who calls. A server without files has none.
    pub mode: Option<Mode>,
}

impl Rules {
    /// Without files, too much power refuses only the free SQL tools, and flags override.
    pub fn has_files(&self) -> bool {
        self.mode.is_some()
    }
}

#[derive(Default)]
pub struct Checked {
    pub findings: Vec<Finding>,
    /// Each login that could not connect, and why.
    pub unreachable: Vec<String>,
    pub verified: Verified,
}

/// A silent `optional` database must not hold up the start: a client waits 10 s for its handshake.
pub async fn at_start(database: &Database, rules: &Rules) -> Checked {
    if database.settings.optional
        && rules.has_files()
        && let Some(why) = login::silence(database, rules).await
    {
        return Checked { unreachable: vec![why], ..Checked::default() };
    }
    self::database(database, rules).await
}

pub async fn database(database: &Database, rules: &Rules) -> Checked {
    let mut checked = Checked::default();
    let reached = login::check_all(database, rules, &mut checked).await;
    catalog::check_all(database, rules, &reached, &mut checked).await;
    checked
}

/// What shows only when the databases that have been checked are put side by side.
pub fn disagreements(catalog: &[CatalogTool], databases: &[(&str, &Verified)]) -> Vec<Finding> {
    let mut findings = catalog::disagreements(catalog, databases);
    findings.extend(callers::absent_tables(databases));
    findings.extend(callers::shared_roles(databases));
    findings
}

impl Checked {
    fn refuse(&mut self, subject: &str, text: impl fmt::Display) {
        self.findings.push(Finding::Refusal(format!("{subject}: {text}")));
    }

    fn report(&mut self, subject: &str, text: impl fmt::Display) {
        self.findings.push(Finding::Report(format!("{subject}: {text}")));
    }

    /// Records that `what` was not checked. It could only have given a report, so a catalog that
    /// the login may not read is no reason to refuse the database.
    fn skip(&mut self, subject: &str, what: &str, error: ToolError) {
        self.report(subject, format!("{what} could not be checked: {}", error.message));
    }

    /// Records that `what` could not be done.
    fn fail(&mut self, subject: &str, what: &str, error: ToolError) {
        match error.category {
            Category::ConnectionFailed => {
                self.unreachable.push(format!("{subject}: {}", error.message))
            }
            _ => self.refuse(subject, format!("{what}: {}", error.message)),
        }
    }
}
