//! Writes: run, settle, judge, and only then commit, in a round trip of its own.

use std::time::Duration;

use adaptive_pg_wire::Outbox;
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use super::changes::{After, Before, Evidence, files, is_ddl, new_tables};
use super::counters::{BASELINE, COUNT, MADE, REPLACED};
use super::deadline::GRACE;
use super::exchange::{Exchange, Overflow, check_tag};
use super::fault::{Fault, GUARD, READ_ONLY, failed};
use super::pipeline::{ask, borrowed, describe, oid_array, queue_pinned, send};
use super::screen::screen;
use super::{Effect, Intent, Rows, Sql, Target};
use crate::error::{Result, ToolError};

/// How often triggers may defer themselves again.
const MAX_SETTLES: usize = 8;
/// The least that a `COMMIT` gets to answer, however little of the timeout is left.
const COMMIT_PATIENCE: Duration = Duration::from_secs(2);
/// What it gets once the call is cancelled. A server that is stopping still has to tell its caller.
const LAST_CHANCE: Duration = Duration::from_millis(1500);

pub struct Write {
    pub statements: Vec<Sql>,
    pub intent: Intent,
    /// A query of our own that travels with the first statement. A row is a reason to refuse.
    pub objection: Option<Sql>,
}

/// A write whose every effect has happened, been counted and been allowed. Only this commits.
pub struct Settled<'a> {
    exchange: Exchange<'a>,
    pub effect: Effect,
    rows: Rows,
}

impl<'a> Target<'a> {
    /// Runs a write in one transaction, which is left open only if it may commit.
    pub async fn write(&self, write: &Write) -> Result<Settled<'a>> {
        let statements = &write.statements;
        let verbatim = statements.iter().any(Sql::is_verbatim);
        let mut running = None;
        let fault = loop {
            let mut exchange = match Exchange::open(*self, verbatim, "BEGIN").await {
                Ok(exchange) => exchange,
                Err(fault) => break fault,
            };
            let work = run(&mut exchange, write, &mut running);
            match self.deadline.guard(GRACE, work).await {
                Ok((effect, rows)) => return Ok(Settled { exchange, effect, rows }),
                Err(fault) if exchange.was_stale(&fault) && fault.was_unread() => {}
                Err(fault) => break exchange.fail(fault).await,
            }
        };
        if statements.len() > 1 {
            // A list's type may have been looked up after a change that is now undone.
            self.pool.forget_types();
        }
        let mut error = match running {
            // Here it is the login or a standby that is read-only, not a rule of ours.
            _ if let Fault::Server(error) = &fault
                && error.code == READ_ONLY =>
            {
                failed(error)
            }
            Some(index) => fault.within(&statements[index]).explain(self),
            None => fault.explain(self),
        };
        if let (Some(index), 2..) = (running, statements.len()) {
            error.message = format!("statement {}: {}", index + 1, error.message);
        }
        Err(error.unapplied())
    }
}

impl Settled<'_> {
    /// Rolls back unless committed. Returns the rows that the write returned.
    pub async fn end(self) -> Rows {
        let _ = self.exchange.end(Ok(())).await;
        self.rows
    }

    pub async fn refuse(self, error: ToolError) -> ToolError {
        self.end().await;
        error.unapplied()
    }

    /// Once `COMMIT` is sent, no cancel stops it and it is never sent again.
    pub async fn commit(mut self) -> Result<Rows> {
        let target = self.exchange.target;
        if let Err(fault) = target.deadline.check() {
            return Err(self.refuse(fault.explain(&target)).await);
        }
        let exchange = &mut self.exchange;
        // The statement may have set one for the session, which would cut the reset short.
        send(exchange.outbox(), "RESET statement_timeout");
        // From Postgres 16 on, this fails any write still left for the commit itself.
        send(exchange.outbox(), "SET TRANSACTION READ ONLY");
        describe(exchange.outbox(), "COMMIT", &[], 0).expect("COMMIT can be sent");
        exchange.sync();
        exchange.queue_reset();
        exchange.sync();
        let patience = (target.deadline.left() + GRACE).max(COMMIT_PATIENCE);
        let mut no_rows = Rows::new(0, 0);
        let reply = tokio::select! {
            reply = exchange.reply(&mut no_rows, Overflow::Drain) => reply,
            () = sleep(patience) => Err(Fault::Silent),
            () = target.deadline.cancelled_for(LAST_CHANCE) => Err(Fault::Cancelled),
        };
        match reply {
            Ok(Some(tag)) if tag == "COMMIT" => Ok(self.end().await),
            Ok(_) => Err(self.refuse(ToolError::internal("COMMIT rolled back")).await),
            // Class 08 is how a pooler says that it lost the server.
            Err(Fault::Server(error)) if !error.code.starts_with("08") => {
                Err(self.refuse(Fault::Server(error).explain(&target)).await)
            }
            Err(fault) => Err(ToolError::connection(format!(
                "outcome unknown: COMMIT got no answer ({}). Read the data to see what happened \
                 before you try again.",
                fault.explain(&target).message.trim_end_matches('.')
            ))),
        }
    }
}

/// `running` is the index of the statement whose reply is awaited.
async fn run(
    exchange: &mut Exchange<'_>,
    write: &Write,
    running: &mut Option<usize>,
) -> Result<(Effect, Rows), Fault> {
    let Write { ref statements, intent, ref objection } = *write;
    exchange.check_identity().await?;
    // Those of the login and of earlier calls.
    exchange.connection().take_notices();
    let limits = exchange.target.limits;
    let (mut rows, mut tags, mut before) = (Rows::new(0, 0), Vec::new(), Vec::new());
    // Each tag is read before the next statement is sent, since the first may be a ROLLBACK.
    for (index, sql) in statements.iter().enumerate() {
        *running = Some(index);
        let values = exchange.values(sql).await?;
        if index > 0 {
            queue_timeout(exchange);
            screen(exchange, sql).await?;
        } else {
            queue_baseline(exchange, intent);
            if let Some(query) = objection {
                let values = exchange.values(query).await?;
                queue_pinned(exchange.outbox(), query.as_str(), &borrowed(&values));
            }
            if sql.is_verbatim() {
                queue_guard(exchange.outbox());
            }
        }
        exchange.queue(sql, &values, 0)?;
        let is_last = index + 1 == statements.len();
        if is_last {
            queue_settle(exchange);
            queue_settle(exchange);
        }
        exchange.sync();

        if index == 0 {
            exchange.opened().await?;
            before = read_count(exchange).await?;
            if objection.is_some()
                && let Some((why,)) = exchange.records::<(String,)>().await?.pop()
            {
                return Err(ToolError::invalid(why).into());
            }
        }
        if is_last {
            rows = Rows::new(limits.rows, limits.bytes);
        }
        let tag = exchange.reply(&mut rows, Overflow::Drain).await?.unwrap_or_default();
        check_tag(&tag)?;
        is_ddl(&tag)?;
        tags.push(tag);
    }
    *running = None;
    let after = settle(exchange).await?;
    let replaced = match intent {
        Intent::Structure => replaced(exchange, &before, &after).await?,
        _ => Vec::new(),
    };
    exchange.catch_up().await?;
    exchange.check_encoding(&rows)?;
    let notices = exchange.connection().take_notices();
    let effect =
        Evidence { tags, before, after, replaced, notices }.judge(intent, &exchange.target)?;
    if intent != Intent::Structure {
        exchange.learn_types(rows.type_oids()).await?;
    }
    Ok((effect, rows))
}

/// The rows of [`REPLACED`]. DDL may fill the tables that are new, so they must be its own.
async fn replaced(
    exchange: &mut Exchange<'_>,
    before: &[Before],
    after: &[After],
) -> Result<Vec<(u32, bool)>, Fault> {
    let (new, [tables, files]) = (new_tables(before, after), files(before));
    queue_pinned(exchange.outbox(), MADE, &[Some(&oid_array(&new))]);
    // The reset would do this unseen, and it cascades to a table of a temporary type.
    send(exchange.outbox(), "DISCARD TEMP");
    queue_pinned(exchange.outbox(), REPLACED, &[Some(&tables), Some(&files)]);
    exchange.sync();
    if exchange.record::<(usize,)>().await? != (new.len(),) {
        return Err(Fault::rejected(
            "another session made one of its tables while the statement waited. Look again, and \
             repeat the call if it still fits.",
        ));
    }
    exchange.records().await
}

/// Counts until two counts agree. Then no trigger fired in between, so none is pending.
async fn settle(exchange: &mut Exchange<'_>) -> Result<Vec<After>, Fault> {
    let mut last = read_count(exchange).await?;
    for settles in 2..=MAX_SETTLES {
        if settles > 2 {
            queue_settle(exchange);
            exchange.sync();
        }
        let count = read_count(exchange).await?;
        if count == last {
            return Ok(count);
        }
        last = count;
    }
    Err(Fault::rejected("deferred triggers keep deferring more work, so it cannot be counted."))
}

/// The reply to [`queue_count`].
async fn read_count<T: DeserializeOwned>(exchange: &mut Exchange<'_>) -> Result<Vec<T>, Fault> {
    let count = exchange.records().await?;
    let (track_counts,): (String,) = exchange.record().await?;
    if track_counts != "on" {
        return Err(Fault::rejected(
            "track_counts is off, so changed rows cannot be counted. Turn it on in Postgres.",
        ));
    }
    Ok(count)
}

fn queue_baseline(exchange: &mut Exchange, intent: Intent) {
    let is_ddl = intent == Intent::Structure;
    let fresh_pid =
        if exchange.lease.is_fresh && !is_ddl { exchange.connection().pid() } else { 0 };
    let params = [is_ddl.to_string(), fresh_pid.to_string()];
    queue_count(exchange.outbox(), BASELINE, &params.each_ref().map(|text| Some(text.as_str())));
    if is_ddl {
        // A waiting ALTER stalls everyone behind it.
        send(exchange.outbox(), "SET LOCAL lock_timeout = '2s'");
    }
}

/// A cursor that fails when a `COMMIT` runs it, and makes `PREPARE TRANSACTION` fail too.
fn queue_guard(outbox: &mut Outbox) {
    let fails = format!("pg_catalog.concat('{GUARD}', pg_catalog.random())::pg_catalog.int4");
    send(outbox, &format!("DECLARE {GUARD} CURSOR WITH HOLD FOR SELECT {fails}"));
}

/// Brings forward all that would otherwise run during `COMMIT`, uncounted and untimed.
fn queue_settle(exchange: &mut Exchange) {
    queue_timeout(exchange);
    let has_caught = exchange.has_caught.to_string();
    let outbox = exchange.outbox();
    send(outbox, "SET CONSTRAINTS ALL IMMEDIATE");
    send(outbox, "CLOSE ALL");
    queue_count(outbox, COUNT, &[Some(&has_caught)]);
}

/// With `track_counts` off, every counter would read zero.
fn queue_count(outbox: &mut Outbox, sql: &str, params: &[Option<&str>]) {
    queue_pinned(outbox, sql, params);
    ask(outbox, "SHOW track_counts", &[]);
}

/// A statement cannot stop its own timer, but it can clear the setting for what follows.
fn queue_timeout(exchange: &mut Exchange) {
    let timeout = exchange.target.deadline.statement_timeout();
    send(exchange.outbox(), &format!("SET LOCAL statement_timeout = {timeout}"));
}
