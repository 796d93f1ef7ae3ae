//! All that there is to say about a built-in tool.

use std::pin::Pin;

use serde_json::Value;

use crate::base::changes::Changes;
use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::change::Transactor;
use crate::config::FreeSql;
use crate::db::Write;
use crate::tools::arguments::Arguments;
use crate::tools::context::{Context, Overview};
use crate::tools::output::{Answer, Output};
use crate::tools::response::Response;
use crate::tools::schema::Argument;
use crate::tools::toolbox::Toolbox;

/// No field has a default, so a tool that leaves out a guard does not compile.
pub struct Definition {
    pub name: &'static str,
    /// Agents pay for every byte of this and of the arguments, in every conversation. What holds
    /// for several tools, such as a limit, belongs in the instructions.
    pub description: &'static str,
    /// Besides `database`, `dry_run` and `expect_rows`, which follow from `work`.
    pub arguments: fn() -> Vec<Argument>,
    pub instruction: Option<Instruction>,
    /// The least `free_sql` under which it is served. A caller that is narrowed to some `tables`
    /// can have only tools that need `Off`.
    pub needs: FreeSql,
    pub sql_author: SqlAuthor,
    pub tenant_guard: TenantGuard,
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

/// How a tool keeps a tenant away from the relations that row security does not cover.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TenantGuard {
    /// The call first lists the open tables, which then stand in for the caller's `tables`. That is right for any tool.
    ListsOpenTables,
    /// Each of its statements has a guard sent ahead, which saves the round trip for that list.
    GuardsItsStatements,
}

pub enum Work {
    /// Names no database, and answers with a list of objects.
    Overview(for<'a> fn(&'a Overview<'a>, &'a Arguments<'a>) -> Pending<'a, Result<Value>>),
    /// Names no database, and is served to whoever has a tool that can answer with a handle.
    AboutJobs(for<'a> fn(&'a Overview<'a>, &'a Arguments<'a>) -> Pending<'a, Result<Answer>>),
    /// Runs on the `read` login.
    Read(for<'a> fn(&'a Context<'a>, &'a Arguments<'a>) -> Pending<'a, Result<Output>>),
    /// Runs on the `write` login, and takes `dry_run`, `expect_rows` and `no_undo`.
    WriteRows(Writing),
    /// Runs on the `write` login, and takes `dry_run` and `no_undo`.
    WriteStructure(Writing),
    /// As `WriteStructure`, under `job_timeout`.
    Migration(Writing),
    /// Anything else that leaves a trace, and so may need a person's approval.
    Action(Action),
}

pub struct Action {
    /// A tool that changes nothing in the database runs on the `read` login. One that changes rows
    /// takes `expect_rows`.
    pub changes: Changes,
    /// Whether it takes `dry_run`, and applies nothing if it fails.
    pub can_roll_back: bool,
    /// Whether it runs under `job_timeout`.
    pub is_job: bool,
    pub run: for<'a> fn(
        &'a Context<'a>,
        &'a Arguments<'a>,
        &'a mut Transactor<'_>,
    ) -> Pending<'a, Result<Response>>,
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
        match &self.work {
            Work::Overview(_) | Work::AboutJobs(_) | Work::Read(_) => Changes::Nothing,
            Work::WriteRows(_) => Changes::Rows,
            Work::WriteStructure(_) | Work::Migration(_) => Changes::Structure,
            Work::Action(action) => action.changes,
        }
    }

    pub fn can_roll_back(&self) -> bool {
        if let Work::Action(action) = &self.work { action.can_roll_back } else { self.writes() }
    }

    /// What it may change, if the caller writes its SQL.
    pub fn free_sql(&self) -> Option<Changes> {
        (self.sql_author == SqlAuthor::Caller).then(|| self.changes())
    }

    pub fn writes(&self) -> bool {
        self.changes() != Changes::Nothing
    }

    pub fn is_job(&self) -> bool {
        matches!(self.work, Work::Migration(_) | Work::Action(Action { is_job: true, .. }))
    }

    pub fn takes_database(&self) -> bool {
        !matches!(self.work, Work::Overview(_) | Work::AboutJobs(_))
    }

    pub fn login(&self) -> &'static str {
        if self.writes() { "write" } else { "read" }
    }
}
