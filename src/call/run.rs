//! Leads an admitted call through its steps.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use serde_json::json;
use serde_json::value::RawValue;

use crate::base::cancel::Cancel;
use crate::base::error::{Category, Result, ToolError};
use crate::base::json::{Json, Object};
use crate::base::limits::Limits;
use crate::base::random;
use crate::base::refusal::Refusal;
use crate::call::admit::Admission;
use crate::call::audit::AuditLines;
use crate::call::request::Request;
use crate::call::{act::act, permit};
use crate::change::{Approved, Proposal, RunMode};
use crate::db::activity::naming_lock_holder;
use crate::db::{Deadline, Status};
use crate::observe::{Event, emit, metrics};
use crate::server::Server;
use crate::tools::jobs::handles::Job;
use crate::tools::{Answer, Context, Overview, ResolvedTable, Response, Tool, Toolbox};

const BEHIND: &str = "This ran on a replica that is behind your last write, so that write may not show \
    yet. Do not repeat the write: read again in a moment.";

/// What the transport and the protocol add to a call.
pub struct Envelope<'a> {
    /// The id that the database must have, if a gateway has decided on the call by that id.
    pub object_id: Option<&'a str>,
    pub status: &'a Status,
    pub origin: Option<&'a str>,
    pub trace_id: Option<String>,
    pub cancel: Cancel,
}

/// How a call goes on as a job.
pub struct JobTerms {
    pub answer_within: Duration,
    /// It ends with the call's id in the audit log.
    pub id: String,
    /// The same for an identical call.
    pub call: String,
}

pub struct Call<'a> {
    pub admission: &'a Admission,
    pub tool: &'a Tool,
    pub limits: Limits,
    pub cancel: Cancel,
    request: Request<'a>,
    /// What is wrong with the arguments. The audit log shows what they asked for all the same.
    fault: Option<ToolError>,
    lines: AuditLines,
    /// The file that an export has made.
    exported: Option<String>,
    /// The running job of an identical call, for which this one only waits.
    joined: Option<Arc<Job>>,
}

impl<'a> Call<'a> {
    /// `sent` is an object, if there are arguments.
    pub fn new(
        server: &'a Server,
        admission: &'a Admission,
        sent: Option<&'a RawValue>,
        Envelope { object_id, status, origin, trace_id, cancel }: Envelope<'a>,
    ) -> Self {
        let Admission { snapshot, caller, tool } = admission;
        let mut lines = AuditLines::start();
        lines.entry.trace_id = trace_id;
        lines.entry.arguments =
            sent.filter(|_| snapshot.site.audit_arguments).map(RawValue::to_owned);
        let lacks = caller.lacks.as_ref().map(|why| {
            ToolError::refused(
                Refusal::NoContext,
                format!("the call has no context: {why}. No argument can supply that."),
            )
        });
        let arguments = sent.map_or(Some(Object::new()), |raw| Json::borrow(raw).object());
        let repeats =
            arguments.is_none().then(|| ToolError::invalid("an argument is given twice."));
        let (arguments, fault) = tool.read_arguments(arguments.unwrap_or_default());
        let resolved_table = ResolvedTable::default();
        let mut call = Self {
            joined: None,
            admission,
            tool,
            limits: tool.limits(caller),
            cancel,
            request: Request {
                id: random::id::<8>(),
                server,
                snapshot,
                caller,
                tool,
                toolbox: Toolbox(snapshot.builtins_of(caller).map(|it| &*it.name).collect()),
                arguments,
                object_id,
                resolved_table,
                status,
                origin,
            },
            fault: lacks.or(repeats).or(fault),
            lines,
            exported: None,
        };
        call.joined = call.job_terms().and_then(|it| server.jobs.running(&caller.id, &it.call));
        call
    }

    /// The database that it works in, if it is a job.
    pub fn job_database(&self) -> Option<String> {
        self.tool.is_job().then(|| Some(permit::of(&self.request).ok()?.database().to_owned()))?
    }

    /// `None` if it has to run to its end before it answers.
    pub fn job_terms(&self) -> Option<JobTerms> {
        let Request { id, server, caller, toolbox, arguments, object_id, .. } = &self.request;
        let (answer_within, database) = (self.tool.answer_within(caller)?, self.job_database()?);
        let call = json!([self.tool.name, database, object_id, arguments.canonical("database")])
            .to_string();
        (server.outlives_a_call() && toolbox.can_wait_for_jobs() && self.fault.is_none())
            .then(|| JobTerms { answer_within, id: format!("j_{id}"), call })
    }

    /// A dry run changes nothing, and faulty arguments fail before anything runs.
    pub fn needs_approval(&self) -> bool {
        let is_real = || self.request.is_dry_run().is_ok_and(|is_dry| !is_dry);
        let runs = self.tool.acts() && self.joined.is_none();
        self.request.caller.approve_writes && runs && self.fault.is_none() && is_real()
    }

    /// Runs the call. A write that [`Call::needs_approval`] commits only with the approved effect.
    pub async fn run(&mut self, approved: Option<Approved>) -> Result<Answer> {
        let deadline = self.start()?;
        if let Some(job) = &self.joined {
            return Box::pin(job.wait(self.limits.answer_within.unwrap_or_default(), &self.cancel))
                .await;
        }
        self.request.status.begin();
        let Self { request, lines, limits, cancel, .. } = self;
        let Request { server, snapshot, caller, tool, arguments, .. } = &*request;
        if !tool.takes_database() {
            let overview = Overview {
                databases: &snapshot.databases,
                caller,
                limits: *limits,
                deadline: &deadline,
                cancel,
                jobs: &server.jobs,
            };
            let answer = tool.overview(&overview, arguments).await?;
            if let Answer::Objects(page) = &answer {
                lines.entry.row_count = page["objects"].as_array().map_or(0, Vec::len) as u32;
            }
            return Ok(answer);
        }
        let context = permit::context(request, *limits, &deadline).await?;
        let open = permit::open_tables(tool, &context).await?;
        let context = Context { db: context.within(open.as_deref()), ..context };
        // This comes before the read, since the standby may catch up while that runs.
        let is_behind = !tool.writes && context.target.is_behind(&context.database.pools()).await;
        let work = async {
            if !tool.acts() {
                return tool.read(&context, arguments).await;
            }
            let is_dry_run = request.is_dry_run()?;
            let mode = if is_dry_run { RunMode::DryRun } else { RunMode::Commit(approved) };
            // Boxed, or every read would carry the large state of a write.
            Box::pin(act(request, &context, lines, mode)).await.and_then(Response::into_output)
        };
        let output = naming_lock_holder(request.status, limits.timeout, work).await;
        let mut output =
            output.map_err(|error| if is_behind { error.and(BEHIND) } else { error })?;
        if is_behind {
            output.add_note(BEHIND.into());
        }
        lines.entry.row_count = output.row_count;
        self.exported = output.file.as_ref().map(|file| file.path.clone());
        Ok(Answer::Rows(Box::new(output)))
    }

    /// Says in the audit log how far its approval has come.
    pub fn note_approval(&mut self, state: &'static str) {
        self.lines.entry.approval = Some(state);
    }

    /// The line before a question is sent in the middle of a call, since the question shows rows.
    pub async fn log_question(&mut self) -> Result<()> {
        self.note_approval("asked");
        self.lines.log(&self.request, "ok").await.map_err(ToolError::unapplied)
    }

    /// Whether the configuration that is in force now would still let it do the same.
    pub fn is_current(&self) -> bool {
        self.admission.holds_under(&self.request.server.snapshot())
    }

    /// Dry-runs the write.
    pub async fn propose(&mut self) -> Result<Proposal> {
        let deadline = self.start()?;
        let context = permit::context(&self.request, self.limits, &deadline).await?;
        let open = permit::open_tables(self.tool, &context).await?;
        let context = Context { db: context.within(open.as_deref()), ..context };
        let work = act(&self.request, &context, &mut self.lines, RunMode::Proposal);
        let response = naming_lock_holder(self.request.status, self.limits.timeout, work).await;
        context.target.announce("Waiting for a person's approval");
        response?.into_proposal()
    }

    /// Logs the call, and moves the detail of an internal error to the log. Returns the duration, or
    /// the error that has to take the place of the call's answer, whatever that was.
    pub async fn finish(mut self, error: Option<&mut ToolError>) -> Result<u64> {
        let mut outcome = "ok";
        if let Some(error) = error {
            (outcome, self.lines.entry.reason) = (error.category.name(), error.refusal);
            // Only a lost connection leaves the fate of a write open, and that error says so itself.
            let is_certain =
                !matches!(error.category, Category::ConnectionFailed | Category::InternalError);
            error.is_unapplied |= self.tool.can_roll_back() && is_certain && self.joined.is_none();
            if let Some(advice) = self.tool.after_refusal(error, &self.request.toolbox) {
                *error = error.clone().and(&advice);
            }
            // A failed write changed nothing, so its audit line drops the counts. After a lost
            // connection the write may have committed, so there the counts stay.
            if error.category != Category::ConnectionFailed {
                (self.lines.entry.changes, self.lines.entry.replaced) = Default::default();
                self.lines.entry.undo = None;
            }
            // A caller that may be on another machine is told nothing of hosts and logins.
            let in_place = match error.category {
                Category::InternalError => Some("the server failed"),
                _ => error.for_strangers.filter(|_| self.request.origin.is_some()),
            };
            if let Some(summary) = in_place {
                let id = &self.request.id;
                emit(Event::CallFailed { id, tool: &self.tool.name, detail: &error.message });
                error.message =
                    format!("{summary}; the server's log has the detail under call {id}.");
            }
        }
        // A write that has logged `committing` has left its trace, and its caller must learn its fate.
        let is_traced =
            self.lines.log(&self.request, outcome).await.is_ok() || self.lines.has_announced;
        let time = self.lines.elapsed();
        if !is_traced {
            metrics::count_call(&self.tool.name, Category::InternalError.name(), time, 0);
            return Err(self.withhold());
        }
        metrics::count_call(&self.tool.name, outcome, time, self.lines.entry.row_count);
        Ok(time.as_millis() as u64)
    }

    /// Without a line in the audit log nothing may leave: no row, no file, and no error, which can quote a value.
    fn withhold(&self) -> ToolError {
        if let Some(path) = &self.exported {
            let _ = std::fs::remove_file(path);
        }
        let why = format!(
            "the audit log cannot be written, so the answer is withheld until the operator mends that; \
             the server's log has the detail under call {}.",
            self.request.id
        );
        ToolError::new(Category::InternalError, why).with(|it| it.is_unapplied = self.tool.writes)
    }

    /// Each run has the whole timeout, so the wait for an approval costs none of it.
    fn start(&self) -> Result<Deadline> {
        match &self.fault {
            Some(fault) => Err(fault.clone()),
            None => Ok(Deadline::start(self.limits.timeout, self.cancel.clone())),
        }
    }
}

/// Turns a panic into an internal error. Unwinding closes the call's connection.
pub async fn catching<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut work = pin!(work);
    std::future::poll_fn(|context| {
        catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(context))).unwrap_or_else(|_| {
            Poll::Ready(Err(ToolError::internal("it panicked; see the line above")))
        })
    })
    .await
}
