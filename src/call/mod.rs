//! One tool call, from its arguments to its line in the audit log.

mod admit;
mod advice;
pub mod audit;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::Poll;
use std::time::Instant;

use sha2::{Digest, Sha256};

pub use self::admit::Admission;
use self::audit::{COMMITTING, Entry};
use crate::access::{Permit, Principal};
use crate::base::calendar;
use crate::base::cancel::Cancel;
use crate::base::error::{Category, Result, ToolError};
use crate::base::json::Object;
use crate::base::limits::Limits;
use crate::base::random;
use crate::base::refusal::Refusal;
use crate::db::{self, Deadline, Effect, ScratchOwner, Settled, Sql, Target};
use crate::observe::{Event, emit};
use crate::server::{Server, Snapshot};
use crate::tools::arguments::{self, Arguments};
use crate::tools::{self, Answer, Context, Output, Tool, WritePlan};

pub struct Call<'a> {
    server: &'a Server,
    snapshot: &'a Snapshot,
    pub caller: &'a Principal,
    pub tool: &'a Tool,
    pub limits: Limits,
    arguments: Arguments<'a>,
    /// What is wrong with them. The audit log shows what they asked for all the same.
    fault: Option<ToolError>,
    /// The id that the database must have.
    object_id: Option<&'a str>,
    pub cancel: Cancel,
    /// The caller is not on this machine, and so is told nothing of hosts and logins.
    pub is_remote: bool,
    started: Instant,
    entry: Entry,
}

/// A write that was tried and rolled back, for a person to approve.
pub struct Proposal {
    pub database: String,
    pub statements: Vec<Sql>,
    pub effect: Effect,
}

/// A digest of the effect that a person approved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Approved(pub [u8; 32]);

impl Approved {
    /// Estimates are left out, since they move by themselves.
    pub fn of(effect: &Effect) -> Self {
        let replaced = effect.replaced.iter().flatten();
        let replaced: Vec<_> =
            replaced.map(|table| (&table.schema, &table.table, table.effect)).collect();
        let json =
            serde_json::json!([effect.rows_affected, effect.changes, replaced, effect.destroyed]);
        Self(Sha256::digest(json.to_string()).into())
    }
}

impl<'a> Call<'a> {
    pub fn new(
        server: &'a Server,
        admission: &'a Admission,
        arguments: Option<Object<'a>>,
        object_id: Option<&'a str>,
        cancel: Cancel,
    ) -> Self {
        let Admission { snapshot, caller, tool } = admission;
        let repeats =
            arguments.is_none().then(|| ToolError::invalid("an argument is given twice."));
        let (arguments, fault) = tool.read_arguments(arguments.unwrap_or_default());
        let (fault, started, entry) = (repeats.or(fault), Instant::now(), Entry::default());
        let limits = tool.limits;
        Self {
            server,
            snapshot,
            caller,
            tool,
            limits,
            arguments,
            fault,
            object_id,
            cancel,
            is_remote: false,
            started,
            entry,
        }
    }

    /// A dry run changes nothing, and faulty arguments fail before anything runs.
    pub fn needs_approval(&self) -> bool {
        let is_real = || is_dry_run(&self.arguments).is_ok_and(|is_dry| !is_dry);
        self.caller.approve_writes && self.tool.writes && self.fault.is_none() && is_real()
    }

    /// Runs the call. A write that [`Call::needs_approval`] commits only with the approved effect.
    pub async fn run(&mut self, approved: Option<Approved>) -> Result<Answer> {
        let (arguments, deadline) = self.start()?;
        if !self.tool.takes_database() {
            let (databases, limits) = (&self.snapshot.databases, self.limits);
            let list = tools::list_databases(databases, self.caller, &arguments, limits, &deadline);
            let page = Box::pin(list).await?;
            self.entry.row_count = page["objects"].as_array().map_or(0, Vec::len) as u32;
            return Ok(Answer::Objects(page));
        }
        let context = self.context(&arguments, &deadline).await?;
        let output = match self.tool.writes {
            true => Box::pin(self.write(&context, &arguments, approved)).await?,
            false => self.tool.read(&context, &arguments).await?,
        };
        self.entry.row_count = output.row_count;
        Ok(Answer::Rows(Box::new(output)))
    }

    /// Dry-runs the write.
    pub async fn propose(&mut self) -> Result<Proposal> {
        let (arguments, deadline) = self.start()?;
        let context = self.context(&arguments, &deadline).await?;
        self.entry.dry_run = true;
        let (plan, settled) = self.settle(&context, &arguments).await?;
        let effect = settled.effect.clone();
        settled.end().await;
        Ok(Proposal {
            database: context.permit.database().into(),
            statements: plan.write.statements,
            effect,
        })
    }

    /// Logs the call, and moves the detail of an internal error to the log. Returns the duration.
    pub async fn finish(mut self, error: Option<&mut ToolError>) -> u64 {
        let mut outcome = "ok";
        if let Some(error) = error {
            (outcome, self.entry.reason) = (error.category.name(), error.refusal);
            // Only a lost connection leaves the fate of a write open, and that error says so itself.
            let is_certain =
                !matches!(error.category, Category::ConnectionFailed | Category::InternalError);
            error.is_unapplied |= self.tool.writes && is_certain;
            let has =
                |name: &str| self.snapshot.tools_of(self.caller).any(|tool| tool.name == name);
            if let Some(advice) =
                error.refusal.and_then(|it| advice::after(it, &self.tool.name, has))
            {
                *error = error.clone().and(&advice);
            }
            // They stay where the write may have been applied.
            if error.category != Category::ConnectionFailed {
                (self.entry.changes, self.entry.replaced) = Default::default();
            }
            let in_place = match error.category {
                Category::InternalError => Some("the server failed"),
                _ => error.for_strangers.filter(|_| self.is_remote),
            };
            if let Some(summary) = in_place {
                let id = self.id().to_owned();
                emit(Event::CallFailed { id: &id, tool: &self.tool.name, detail: &error.message });
                error.message =
                    format!("{summary}; the server's log has the detail under call {id}.");
            }
        }
        if let Err(error) = self.audit(outcome).await {
            emit(Event::AuditFailed { id: self.id(), error: &error });
        }
        self.started.elapsed().as_millis() as u64
    }

    /// Each run has the whole timeout, so the wait for an approval costs none of it.
    fn start(&self) -> Result<(Arguments<'a>, Deadline)> {
        let deadline = Deadline::start(self.limits.timeout, self.cancel.clone());
        self.fault.clone().map_or(Ok((self.arguments.clone(), deadline)), Err)
    }

    /// Finds the database, checks that the caller may use it, and that it has passed its checks.
    async fn context<'c>(
        &self,
        arguments: &Arguments<'_>,
        deadline: &'c Deadline,
    ) -> Result<Context<'c>>
    where
        'a: 'c,
    {
        let (server, tool) = (self.snapshot, self.tool);
        let permit = self.permit(arguments)?;
        let name = permit.database();
        let database = server.database(name);
        let Some((database, pool)) =
            database.and_then(|found| Some((found, found.pool(&tool.login)?)))
        else {
            return Err(ToolError::internal(format!("{name} has no login {}", tool.login)));
        };
        let identity = |id: &'c str| id.strip_suffix(name)?.strip_suffix(':');
        let target = Target {
            pool,
            caller: Some(permit.principal()),
            limits: self.limits,
            deadline,
            identity: self
                .object_id
                .map(|id| identity(id).ok_or_else(db::other_database))
                .transpose()?,
            tables: permit.tables(),
        };
        let verified = match database.verified.get() {
            Some(verified) => verified,
            None => match Box::pin(target.in_time(server.verify(database))).await {
                Err(error) if tool.writes => return Err(error.unapplied()),
                verified => verified?,
            },
        };
        match &verified.free_sql_refusal {
            Some(why) if tool.needs_free_sql() => {
                Err(ToolError::refused(Refusal::FreeSqlRefused, why))
            }
            _ => Ok(Context { permit, target, verified }),
        }
    }

    fn permit(&self, arguments: &Arguments) -> Result<Permit<'a>> {
        let (caller, offers) = (self.caller, &self.tool.databases);
        if let Some(name) = arguments.optional("database", arguments::text)? {
            return Permit::new(caller, &name, offers);
        }
        let mut own =
            self.snapshot.databases.iter().filter(|known| caller.grants.has_database(known.name()));
        match (own.next(), own.next()) {
            (Some(only), None) if !self.caller.is_gateway() => {
                Permit::new(caller, only.name(), offers)
            }
            _ => Err(ToolError::invalid(
                "database is required. The tool's schema lists the choices.",
            )),
        }
    }

    /// The one path to a commit.
    async fn write(
        &mut self,
        context: &Context<'_>,
        arguments: &Arguments<'_>,
        approved: Option<Approved>,
    ) -> Result<Output> {
        let dry_run = is_dry_run(arguments)?;
        self.entry.dry_run = dry_run;
        let (_, settled) = self.settle(context, arguments).await?;
        let effect = settled.effect.clone();
        let rows = if dry_run {
            settled.end().await
        } else if self.caller.approve_writes && approved != Some(Approved::of(&effect)) {
            let why =
                "the counts have moved since they were approved. Call again for a new approval.";
            return Err(settled.refuse(ToolError::refused(Refusal::ApprovalOutdated, why)).await);
        } else if let Err(error) = self.audit(COMMITTING).await {
            let why = format!("cannot write the audit log: {error}");
            return Err(settled.refuse(ToolError::internal(why)).await);
        } else {
            settled.commit().await?
        };
        if effect.replaced.is_some() {
            self.server.forget_types();
        }
        let output = Output::of(&context.target, rows, "The write itself was not cut.").await;
        Ok(output.of_write(effect, dry_run))
    }

    async fn settle<'c>(
        &mut self,
        context: &Context<'c>,
        arguments: &Arguments<'_>,
    ) -> Result<(WritePlan, Settled<'c>)> {
        let expected = arguments.optional("expect_rows", arguments::count)?;
        let plan = self.tool.plan(context, arguments).await?;
        // Behind the gateway all agents are one caller, so no table is any one agent's own.
        let owner = (!self.caller.is_gateway()).then(|| ScratchOwner {
            caller: self.caller.name.clone(),
            database: context.permit.database().into(),
        });
        let settled = match context.target.write(&plan.write, owner).await {
            Ok(settled) => settled,
            Err(error) => return Err(self.tool.advise(context, &plan, error).await),
        };
        let affected = settled.effect.rows_affected;
        if let Some(expected) = expected.filter(|expected| *expected != affected) {
            let why = format!("expect_rows is {expected}, but rowsAffected would be {affected}.");
            return Err(settled.refuse(ToolError::refused(Refusal::ExpectRows, why)).await);
        }
        self.entry.changes.clone_from(&settled.effect.all_changes);
        self.entry.replaced.clone_from(&settled.effect.replaced);
        Ok((plan, settled))
    }

    async fn audit(&mut self, outcome: &'static str) -> std::io::Result<()> {
        let Some(log) = &self.snapshot.audit else { return Ok(()) };
        self.id();
        let permit = self.permit(&self.arguments).ok().filter(|_| self.tool.takes_database());
        let entry = &mut self.entry;
        entry.database = permit.map(|permit| permit.database().into());
        (entry.time, entry.outcome) = (calendar::now(), outcome);
        (entry.caller, entry.tool) = (self.caller.name.clone(), self.tool.name.clone());
        entry.duration_ms = self.started.elapsed().as_millis() as u64;
        (entry.table, entry.sql) = self.tool.subject(&self.arguments);
        audit::append(log, entry).await
    }

    /// Made on first use, as most calls never need one.
    fn id(&mut self) -> &str {
        if self.entry.call_id.is_empty() {
            self.entry.call_id = random::id::<8>();
        }
        &self.entry.call_id
    }
}

fn is_dry_run(arguments: &Arguments) -> Result<bool> {
    Ok(arguments.optional("dry_run", arguments::flag)?.unwrap_or(false))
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
