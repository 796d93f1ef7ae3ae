//! Leads an admitted call through its steps.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::Poll;

use crate::access::Principal;
use crate::base::cancel::Cancel;
use crate::base::error::{Category, Result, ToolError};
use crate::base::json::Object;
use crate::base::limits::Limits;
use crate::call::admit::Admission;
use crate::call::approval::{Approved, Proposal};
use crate::call::audit::Record;
use crate::call::request::Request;
use crate::call::{errand, permit, writing};
use crate::db::{Deadline, Status};
use crate::observe::{Event, emit};
use crate::server::Server;
use crate::tools::{Answer, Overview, ResolvedTable, Tool};

/// What the transport and the protocol add to a call.
pub struct Envelope<'a> {
    /// The id that the database must have, if a gateway has decided on the call by that id.
    pub object_id: Option<&'a str>,
    pub status: Option<&'a Status>,
    pub origin: Option<&'a str>,
    pub cancel: Cancel,
}

pub struct Call<'a> {
    pub caller: &'a Principal,
    pub tool: &'a Tool,
    pub limits: Limits,
    pub cancel: Cancel,
    request: Request<'a>,
    /// What is wrong with the arguments. The audit log shows what they asked for all the same.
    fault: Option<ToolError>,
    record: Record,
}

impl<'a> Call<'a> {
    /// `arguments` is `None` if a key repeats in them.
    pub fn new(
        server: &'a Server,
        admission: &'a Admission,
        arguments: Option<Object<'a>>,
        Envelope { object_id, status, origin, cancel }: Envelope<'a>,
    ) -> Self {
        let Admission { snapshot, caller, tool } = admission;
        let repeats =
            arguments.is_none().then(|| ToolError::invalid("an argument is given twice."));
        let (arguments, fault) = tool.read_arguments(arguments.unwrap_or_default());
        let resolved_table = ResolvedTable::default();
        Self {
            caller,
            tool,
            limits: tool.limits,
            cancel,
            request: Request {
                server,
                snapshot,
                caller,
                tool,
                arguments,
                object_id,
                resolved_table,
                status,
                origin,
            },
            fault: repeats.or(fault),
            record: Record::start(),
        }
    }

    /// A dry run changes nothing, and faulty arguments fail before anything runs.
    pub fn needs_approval(&self) -> bool {
        let is_real = || self.request.is_dry_run().is_ok_and(|is_dry| !is_dry);
        self.caller.approve_writes
            && (self.tool.writes || self.tool.has_errands())
            && self.fault.is_none()
            && is_real()
    }

    /// Runs the call. A write that [`Call::needs_approval`] commits only with the approved effect.
    pub async fn run(&mut self, approved: Option<Approved>) -> Result<Answer> {
        let deadline = self.start()?;
        self.request.status.inspect(|status| status.begin());
        let Self { request, record, limits, .. } = self;
        let Request { snapshot, caller, tool, arguments, .. } = &*request;
        if !tool.takes_database() {
            let overview = Overview {
                databases: &snapshot.databases,
                caller,
                limits: *limits,
                deadline: &deadline,
            };
            let page = tool.overview(&overview, arguments).await?;
            record.entry.row_count = page["objects"].as_array().map_or(0, Vec::len) as u32;
            return Ok(Answer::Objects(page));
        }
        let context = permit::context(request, *limits, &deadline).await?;
        let mut output = match tool.writes {
            // Boxed, or every read would carry the large state of a write.
            _ if tool.has_errands() => {
                Box::pin(errand::run(request, &context, record, approved)).await?
            }
            true => Box::pin(writing::write(request, &context, record, approved)).await?,
            false => tool.read(&context, arguments).await?,
        };
        if output.truncated && tool.is_builtin() && matches!(&*tool.name, "query_sql" | "read_rows")
        {
            request
                .toolbox()
                .offer("To hand all rows over in a file", &["export"])
                .into_iter()
                .for_each(|it| output.add_note(it));
        }
        record.entry.row_count = output.row_count;
        Ok(Answer::Rows(Box::new(output)))
    }

    /// Dry-runs the write.
    pub async fn propose(&mut self) -> Result<Proposal> {
        let deadline = self.start()?;
        let context = permit::context(&self.request, self.limits, &deadline).await?;
        let proposal = match self.tool.has_errands() {
            true => errand::propose(&self.request, &context, &mut self.record).await,
            false => writing::propose(&self.request, &context, &mut self.record).await,
        };
        context.target.announce("Waiting for a person's approval");
        proposal
    }

    /// Logs the call, and moves the detail of an internal error to the log. Returns the duration.
    pub async fn finish(mut self, error: Option<&mut ToolError>) -> u64 {
        let mut outcome = "ok";
        if let Some(error) = error {
            (outcome, self.record.entry.reason) = (error.category.name(), error.refusal);
            // Only a lost connection leaves the fate of a write open, and that error says so itself.
            let is_certain =
                !matches!(error.category, Category::ConnectionFailed | Category::InternalError);
            error.is_unapplied |= self.tool.writes && !self.tool.has_errands() && is_certain;
            if let Some(advice) =
                error.refusal.and_then(|it| self.tool.after_refusal(it, &self.request.toolbox()))
            {
                *error = error.clone().and(&advice);
            }
            // A failed write changed nothing, so its audit line drops the counts. After a lost
            // connection the write may have committed, so there the counts stay.
            if error.category != Category::ConnectionFailed {
                (self.record.entry.changes, self.record.entry.replaced) = Default::default();
            }
            // A caller that may be on another machine is told nothing of hosts and logins.
            let in_place = match error.category {
                Category::InternalError => Some("the server failed"),
                _ => error.for_strangers.filter(|_| self.request.origin.is_some()),
            };
            if let Some(summary) = in_place {
                let id = self.record.id().to_owned();
                emit(Event::CallFailed { id: &id, tool: &self.tool.name, detail: &error.message });
                error.message =
                    format!("{summary}; the server's log has the detail under call {id}.");
            }
        }
        if let Err(error) = self.record.log(&self.request, outcome).await {
            emit(Event::AuditFailed { id: self.record.id(), error: &error });
        }
        self.record.elapsed_ms()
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
