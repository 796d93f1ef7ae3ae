//! Gives a tool that changes something its [`Transactor`], and ties that to the call's audit line.

use std::pin::Pin;

use crate::base::error::Result;
use crate::base::refusal::Refusal;
use crate::call::audit::AuditLines;
use crate::call::request::Request;
use crate::change::{AuditTrail, Grant, NoUndo, Policy, RunMode, Transactor};
use crate::db::Effect;
use crate::tools::{Context, Response, arguments};

pub async fn act(
    request: &Request<'_>,
    context: &Context<'_>,
    lines: &mut AuditLines,
    mode: RunMode,
) -> Result<Response> {
    let Request { server, snapshot, caller, tool, arguments, .. } = request;
    lines.entry.dry_run = !mode.commits();
    let no_undo = match tool.takes_no_undo() {
        false => NoUndo::NotAsked,
        true if arguments.optional("no_undo", arguments::flag)? == Some(true) => NoUndo::Given,
        true => NoUndo::Withheld,
    };
    lines.entry.no_undo = no_undo == NoUndo::Given;
    let grant_of = |name: &str| match snapshot.tools_of(caller).find(|tool| tool.name == name) {
        Some(tool) if tool.is_builtin() => Grant::Builtin,
        Some(_) => Grant::Catalog,
        None => Grant::None,
    };
    let catalog_sql = || snapshot.catalog_sql(context.permit.database());
    let mut transactor = Transactor {
        journal: context.journal(),
        policy: Policy {
            tool: &tool.name,
            undo: snapshot.undo,
            has_undo_tool: context.toolbox.can_undo(),
            no_undo,
            grant_of: &grant_of,
            catalog_sql: &catalog_sql,
            needs_approval: caller.approve_writes,
            is_gateway: caller.is_gateway(),
            is_remote: request.origin.is_some(),
            outlives_call: server.outlives_a_call(),
        },
        mode,
        login: &tool.login,
        expected_rows: arguments.optional("expect_rows", arguments::count)?,
        audit: &mut Trail { request, lines },
    };
    let response = tool.act(context, arguments, &mut transactor).await;
    if lines.entry.replaced.is_some() {
        server.forget_types();
    }
    response
}

struct Trail<'a> {
    request: &'a Request<'a>,
    lines: &'a mut AuditLines,
}

impl AuditTrail for Trail<'_> {
    fn note_effect(&mut self, effect: &Effect) {
        self.lines.entry.changes.clone_from(&effect.all_changes);
        self.lines.entry.replaced.clone_from(&effect.replaced);
    }

    fn note_sql(&mut self, sql: String) {
        self.lines.entry.sql = Some(sql);
    }

    fn note_undo_id(&mut self, id: Option<String>) {
        self.lines.entry.undo = id;
    }

    fn note_refusal(&mut self, refusal: Option<Refusal>) {
        self.lines.entry.reason = refusal;
    }

    fn log_committing(&mut self) -> Pin<Box<dyn Future<Output = Result<()>> + Send + '_>> {
        Box::pin(self.lines.announce_commit(self.request))
    }
}
