//! All that there is to say about a built-in tool.

use std::pin::Pin;

use serde_json::Value;

use crate::base::changes::Changes;
use crate::base::error::{Result, ToolError};
use crate::base::limits::Limits;
use crate::base::refusal::Refusal;
use crate::config::FreeSql;
use crate::db::Write;
use crate::tools::advice::Toolbox;
use crate::tools::arguments::Arguments;
use crate::tools::context::{Context, Overview};
use crate::tools::output::Output;
use crate::tools::schema::Argument;

/// No field has a default, so a tool that leaves out a guard does not compile.
pub struct Definition {
    pub name: &'static str,
    /// Agents pay for every byte of this and of the arguments, in every conversation.
    pub description: fn(&Limits) -> String,
    /// Besides `database`, `dry_run` and `expect_rows`, which follow from `work`.
    pub arguments: fn() -> Vec<Argument>,
    pub instruction: Option<Instruction>,
    /// The least `free_sql` under which it is served. A caller that is narrowed to some `tables`
    /// can have only tools that need `Off`.
    pub needs: FreeSql,
    pub sql_author: SqlAuthor,
    pub work: Work,
    /// What to try after a guard has refused this tool, where the advice for all tools has nothing.
    pub after_refusal: fn(Refusal, &Toolbox) -> Option<String>,
    /// Whether a person would want to see its results. Those that only help an agent find its way would
    /// clutter the conversation.
    pub has_view: bool,
    /// What the audit log says that a call was about.
    pub subject: fn(&Arguments) -> Option<Subject>,
}

/// A line of the server's instructions, for the callers that have the tool.
#[derive(Clone, Copy)]
pub struct Instruction {
    /// Lines with a lower rank come first.
    pub rank: u8,
    pub line: &'static str,
}

/// Who writes the statements that a tool runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SqlAuthor {
    Server,
    Caller,
}

pub enum Work {
    /// Names no database, and answers with a list of objects.
    Overview(for<'a> fn(&'a Overview<'a>, &'a Arguments<'a>) -> Pending<'a, Result<Value>>),
    /// Runs on the `read` login.
    Read(for<'a> fn(&'a Context<'a>, &'a Arguments<'a>) -> Pending<'a, Result<Output>>),
    /// Runs on the `write` login, and takes `dry_run` and `expect_rows`.
    WriteRows(Writing),
    /// Runs on the `write` login, and takes `dry_run`.
    WriteStructure(Writing),
    /// As `WriteStructure`, under `job_timeout`. So are the three that follow.
    Migration(Writing),
    /// Changes rows in many transactions.
    Bulk,
    /// Runs on the `write` login, in no transaction, and so has no dry run.
    Maintenance,
    /// Runs on the `read` login, and writes a file.
    Export,
    /// Takes an earlier write back, on the login of that write. Takes `dry_run` and `expect_rows`.
    Undo,
}

pub struct Writing {
    pub plan: for<'a> fn(&'a Context<'a>, &'a Arguments<'a>) -> Pending<'a, Result<Write>>,
    /// Adds to the error of a planned write what an agent needs to get the next call right.
    pub advise: for<'a> fn(&'a Context<'a>, &'a Write, ToolError) -> Pending<'a, ToolError>,
}

pub type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

pub enum Subject {
    Table(String),
    Sql(String),
}

impl Definition {
    pub fn changes(&self) -> Changes {
        match self.work {
            Work::Overview(_) | Work::Read(_) | Work::Export => Changes::Nothing,
            Work::WriteRows(_) | Work::Bulk | Work::Undo => Changes::Rows,
            Work::WriteStructure(_) | Work::Migration(_) | Work::Maintenance => Changes::Structure,
        }
    }

    /// What it may change, if the caller writes its SQL.
    pub fn free_sql(&self) -> Option<Changes> {
        (self.sql_author == SqlAuthor::Caller).then(|| self.changes())
    }

    pub fn writes(&self) -> bool {
        self.changes() != Changes::Nothing
    }

    pub fn is_job(&self) -> bool {
        matches!(self.work, Work::Migration(_) | Work::Bulk | Work::Maintenance | Work::Export)
    }

    pub fn takes_database(&self) -> bool {
        !matches!(self.work, Work::Overview(_))
    }

    pub fn login(&self) -> &'static str {
        if self.writes() { "write" } else { "read" }
    }
}
