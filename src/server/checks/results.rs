//! What the checks of one database have found so far.

use std::fmt;

use super::finding::Finding;
use crate::base::error::{Category, ToolError};
use crate::schema::database::Verified;

#[derive(Default)]
pub struct CheckResults {
    pub findings: Vec<Finding>,
    /// Each login that could not connect, and why.
    pub unreachable: Vec<String>,
    pub verified: Verified,
}

impl CheckResults {
    pub(super) fn refuse(&mut self, subject: &str, text: impl fmt::Display) {
        self.findings.push(Finding::Refusal(format!("{subject}: {text}")));
    }

    pub(super) fn report(&mut self, subject: &str, text: impl fmt::Display) {
        self.findings.push(Finding::Report(format!("{subject}: {text}")));
    }

    /// Records that `what` was not checked. It could only have given a report, so a catalog that
    /// the login may not read is no reason to refuse the database.
    pub(super) fn skip(&mut self, subject: &str, what: &str, error: ToolError) {
        self.report(subject, format!("{what} could not be checked: {}", error.message));
    }

    /// Records that `what` could not be done.
    pub(super) fn fail(&mut self, subject: &str, what: &str, error: ToolError) {
        self.fail_as(Finding::Refusal, subject, what, error);
    }

    /// Like [`CheckResults::fail`], where the subject is a catalog tool.
    pub(super) fn fail_tool(&mut self, subject: &str, what: &str, error: ToolError) {
        self.fail_as(Finding::CatalogRefusal, subject, what, error);
    }

    fn fail_as(
        &mut self,
        refusal: fn(String) -> Finding,
        subject: &str,
        what: &str,
        error: ToolError,
    ) {
        let why = &error.message;
        match error.category {
            Category::ConnectionFailed => self.unreachable.push(format!("{subject}: {why}")),
            _ => self.findings.push(refusal(format!("{subject}: {what}: {why}"))),
        }
    }
}
