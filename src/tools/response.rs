//! Turns a change into what its caller, or the person who approves it, is shown.

use crate::base::error::{Result, ToolError};
use crate::base::text::shortened;
use crate::change::undo::refusal;
use crate::change::{Approved, NoUndo, Outcome, Proposal, Recording, RunMode, Transactor};
use crate::db::Sql;
use crate::tools::advice::safer_ways;
use crate::tools::context::Context;
use crate::tools::output::Output;

/// The characters that a dry run shows of the SQL of an undo.
const LONGEST_SCRIPT: usize = 10_000;

/// What a tool that acts has to say. That is a proposal exactly where the transactor's mode asks for one.
pub enum Response {
    Output(Box<Output>),
    Proposal(Box<Proposal>),
}

impl Response {
    pub async fn of(context: &Context<'_>, transactor: &Transactor<'_>, outcome: Outcome) -> Self {
        let mut remarks = outcome.remarks();
        remarks.append(&mut safer_ways(&outcome.effect.steps, context.toolbox));
        if transactor.mode == RunMode::Proposal {
            if transactor.policy.no_undo == NoUndo::Given {
                remarks.push(
                    "The call has no_undo, so it commits even if it cannot be undone.".into(),
                );
            }
            let proposal = outcome.into_proposal(context.permit.database(), remarks);
            return Self::Proposal(Box::new(proposal));
        }
        let is_dry_run = !transactor.mode.commits();
        let diff = outcome.diff(is_dry_run);
        let Outcome {
            returned, effect, readable, recording, id, undid, script, differences, ..
        } = outcome;
        let mut output =
            Output::of(&context.target, returned, "The write itself was not cut.").await;
        output.differs = differences.map(|it| refusal::shown(it, &readable));
        output.undid = undid;
        output.script = (is_dry_run && !script.is_empty())
            .then(|| shortened(&script.join(";\n"), LONGEST_SCRIPT));
        output.undo = match recording {
            _ if !transactor.policy.has_undo_tool => None,
            Recording::Recorded(_) => (!is_dry_run).then_some(id),
            Recording::Irreversible(_) => Some(None),
            Recording::NotNeeded => None,
        };
        if matches!(output.undo, Some(Some(_))) && context.store.lacks_state_folder() {
            let remark = "The undo id ends with this server process, which has no state folder.";
            remarks.push(remark.into());
        }
        (output.skipped, output.next_cursor) = (outcome.skipped, outcome.next_cursor);
        let mut output = output.of_write(effect, is_dry_run);
        remarks.into_iter().for_each(|remark| output.add_note(remark));
        Self::Output(Box::new(output.with_diff(&context.target, diff)))
    }

    pub fn into_output(self) -> Result<Output> {
        let Self::Output(output) = self else { return Err(wrong_kind()) };
        Ok(*output)
    }

    pub fn into_proposal(self) -> Result<Proposal> {
        let Self::Proposal(proposal) = self else { return Err(wrong_kind()) };
        Ok(*proposal)
    }

    /// For work that has no dry run, whose approval shows its `statements` and binds those. Gives the
    /// proposal if that is all that the call is for, and `None` if the work may go ahead.
    pub fn before_running(transactor: &Transactor, statements: &[Sql]) -> Result<Option<Self>> {
        let approved = Approved::NOTHING.and(script(statements).as_bytes());
        transactor.check_approval(|| approved)?;
        Ok((transactor.mode == RunMode::Proposal).then(|| {
            Self::Proposal(Box::new(Proposal {
                database: transactor.journal.db.permit.database().into(),
                approved,
                statements: statements.into(),
                effect: None,
                diff: Vec::new(),
                remarks: Vec::new(),
            }))
        }))
    }
}

fn wrong_kind() -> ToolError {
    ToolError::internal("the tool's response does not fit the mode that it ran in")
}

pub fn script(statements: &[Sql]) -> String {
    Vec::from_iter(statements.iter().map(Sql::as_str)).join(";\n")
}
