//! Runs a write's statements between two counts.
//!
//! An ordinary write takes one round trip here, so each step has two halves: one queues its
//! questions, and one reads their replies. Postgres answers in order, so the two halves of a step
//! have to name the same things in the same order.

use std::ops::Range;

use super::capture::{TRANSACTION_FACTS, TransactionFacts};
use super::commit_status::{TRANSACTION, TransactionId};
use super::counters::{BASELINE, COUNT};
use super::evidence::{self, Before, Evidence, Touched, is_ddl, lasting_rows};
use super::extensions::Extensions;
use super::intent::{Intent, Write};
use super::own_xids::OwnXids;
use super::progress::Progress;
use super::screen::Screened;
use super::steps::{Meter, StepReport};
use super::structure::Files;
use super::tags::tagged_rows;
use super::{brake, settle};
use crate::base::error::ToolError;
use crate::db::fault::{Fault, GUARD};
use crate::db::pipeline::{borrowed, queue_pinned, send};
use crate::db::report::{Report, Returned};
use crate::db::rows::reader::Rows;
use crate::db::session::binding;
use crate::db::session::exchange::{Exchange, Overflow, check_tag, command};
use crate::db::session::notices;
use crate::db::session::opening::IDENTITY;
use crate::db::session::row_security::{self, Among, Watch};
use crate::db::sql::Origin;

/// What is learnt while the statements run.
pub struct Ran<'a> {
    pub evidence: Evidence<'a>,
    pub before: Vec<Before>,
    /// The tables' files before the write, if it may change structure.
    pub files: Option<Files>,
    pub returned: Returned,
    /// Unless the login may not ask for it.
    pub transaction: Option<TransactionId>,
    pub transaction_facts: TransactionFacts,
    pub steps: Vec<StepReport>,
    pub extensions: Extensions,
    /// A parameter that looks like a list and was bound as one text.
    pub list_as_text: Option<usize>,
}

pub async fn execute<'a>(
    exchange: &mut Exchange<'a>,
    write: &Write,
    screened: Vec<Screened<'_>>,
    captures: bool,
    progress: &mut Progress,
) -> Result<Ran<'a>, Fault> {
    let mut execution = Execution::queue_start(exchange, write, screened, progress).await?;
    execution.transaction_facts = captures.then(TransactionFacts::default);
    let mut group = execution.queue_group(0).await?;
    let (before, files) = execution.read_start().await?;
    loop {
        execution.read_group(group.clone(), &before).await?;
        if group.end == write.statements.len() {
            break;
        }
        execution.exchange.catch_up().await?;
        group = execution.queue_group(group.end).await?;
    }
    let (touched, report) = execution.read_end().await?;

    let Execution {
        tags,
        subtotals,
        rows,
        list_as_text,
        transaction,
        transaction_facts,
        meter,
        extensions,
        ..
    } = execution;
    let touched = evidence::since(&before, touched);
    let tagged: u64 = tags.iter().filter_map(|tag| Some(tagged_rows(tag)?.1)).sum();
    let uncounted = match &meter {
        Some(meter) => meter.uncounted,
        None => tagged.saturating_sub(lasting_rows(&touched)),
    };
    let (intent, visible) = (write.intent, exchange.target.tables);
    let evidence = Evidence { intent, tags, touched, uncounted, subtotals, visible };
    Ok(Ran {
        evidence,
        before,
        files,
        returned: Returned { rows, report },
        transaction,
        transaction_facts: transaction_facts.unwrap_or_default(),
        steps: meter.map(|it| it.steps).unwrap_or_default(),
        extensions,
        list_as_text,
    })
}

/// What the steps share.
struct Execution<'e, 'a, 's> {
    exchange: &'e mut Exchange<'a>,
    write: &'e Write,
    screened: Vec<Screened<'s>>,
    progress: &'e mut Progress,
    watch: Watch,
    /// The command tag of each statement that has run.
    tags: Vec<String>,
    /// Whether the batch has both plain statements and others, whose rows only a count can tell apart.
    is_mixed: bool,
    subtotals: Vec<(usize, u64)>,
    extensions: Extensions,
    /// The rows of the last statement. Those of the others are dropped.
    rows: Rows,
    list_as_text: Option<usize>,
    transaction: Option<TransactionId>,
    /// Present if the write's rows will be captured.
    transaction_facts: Option<TransactionFacts>,
    /// Present for a change of structure, once its start has been read.
    meter: Option<Meter>,
}

impl<'e, 'a, 's> Execution<'e, 'a, 's> {
    /// Queues the questions about the state before the write, and then the guard and the brake.
    async fn queue_start(
        exchange: &'e mut Exchange<'a>,
        write: &'e Write,
        screened: Vec<Screened<'s>>,
        progress: &'e mut Progress,
    ) -> Result<Self, Fault> {
        // Whatever the login or an earlier step made Postgres say is not about these statements.
        exchange.connection().take_notices();
        let objection = match &write.objection {
            Some(query) => Some((query, binding::values(exchange, query).await?.values)),
            None => None,
        };
        let watch = Watch::queue(exchange);
        progress.sequences.queue_before(exchange);
        Extensions::queue(exchange);
        queue_baseline(exchange, write.intent);
        if let Some((query, values)) = &objection {
            queue_pinned(exchange.outbox(), query.as_str(), &borrowed(values));
        }
        if Origin::of(&write.statements) == Origin::Verbatim {
            queue_guard(exchange);
        }
        if screened.iter().any(|statement| !statement.extended.is_empty()) {
            brake::queue_start(exchange);
        }
        let (tags, rows) = (Vec::new(), Rows::new(0, 0));
        Ok(Self {
            is_mixed: screened.windows(2).any(|pair| pair[0].is_plain != pair[1].is_plain),
            subtotals: Vec::new(),
            extensions: Extensions::default(),
            exchange,
            write,
            screened,
            progress,
            watch,
            tags,
            rows,
            list_as_text: None,
            transaction: None,
            transaction_facts: None,
            meter: None,
        })
    }

    /// Reads the counters and files as they were before the write, and refuses on an objection.
    async fn read_start(&mut self) -> Result<(Vec<Before>, Option<Files>), Fault> {
        self.progress.statement = None;
        self.exchange.opened().await?;
        self.watch.read(self.exchange).await?;
        self.progress.sequences.read_before(self.exchange).await?;
        self.extensions = Extensions::read(self.exchange).await?;
        let before: Vec<Before> = settle::read_count(self.exchange).await?;
        let mut files = None;
        if self.write.intent != Intent::Rows {
            files = Some(Files::read(self.exchange).await?);
        }
        if let Some(files) = files.as_ref().filter(|_| self.write.intent.is_structural()) {
            let counts = before.iter().map(|it| (it.oid, it.counts.iter().sum())).collect();
            self.meter = Some(Meter::read_start(self.exchange, counts, files.relations()).await?);
        }
        if self.write.objection.is_some()
            && let Some((why,)) = self.exchange.records::<(String,)>().await?.pop()
        {
            return Err(ToolError::invalid(why).into());
        }
        Ok((before, files))
    }

    /// Queues the statements from `first` on, which travel together, and returns their indices. A
    /// group ends before a statement whose values cannot be bound until those before it have run.
    async fn queue_group(&mut self, first: usize) -> Result<Range<usize>, Fault> {
        let count = self.write.statements.len();
        let end = (first + 1..count).find(|&index| self.screened[index].bound.is_none());
        let group = first..end.unwrap_or(count);
        for index in group.clone() {
            self.queue_statement(index).await?;
        }
        if group.end == count {
            self.queue_end();
        }
        self.exchange.sync();
        Ok(group)
    }

    async fn queue_statement(&mut self, index: usize) -> Result<(), Fault> {
        self.progress.statement = Some(index);
        let (sql, screened) = (&self.write.statements[index], &self.screened[index]);
        let bound = match &screened.bound {
            Some(bound) => bound,
            None => &binding::values(self.exchange, sql).await?,
        };
        self.list_as_text = self.list_as_text.or(bound.lists_as_text.first().copied());
        // The opening has the guard for the first statement.
        if let Some(tenancy) = self.exchange.target.tenancy.filter(|_| index > 0) {
            tenancy.queue_guard(self.exchange.outbox());
        }
        let is_measured = self.write.intent.is_structural();
        if is_measured {
            Meter::queue_before(self.exchange);
        } else if index > 0 {
            settle::queue_timeout(self.exchange);
        }
        self.exchange.queue(screened.extended.last().unwrap_or(sql), &bound.values, 0)?;
        if is_measured {
            settle::queue_timeout(self.exchange);
            Meter::queue_after(self.exchange);
        }
        if self.has_subtotal_after(index) {
            settle::queue_timeout(self.exchange);
            settle::queue_count(self.exchange.outbox(), COUNT, &[]);
        }
        Ok(())
    }

    fn has_subtotal_after(&self, index: usize) -> bool {
        let is_plain = |index| self.screened.get(index).map(|it: &Screened| it.is_plain);
        self.is_mixed && is_plain(index) != is_plain(index + 1)
    }

    /// Only the capture and the search for damaged columns ask which rows are ours.
    fn needs_own_xids(&self) -> bool {
        self.transaction_facts.is_some() || self.write.intent != Intent::Rows
    }

    /// Reads each statement's reply, and refuses by its tag a command that no write tool takes.
    async fn read_group(&mut self, group: Range<usize>, before: &[Before]) -> Result<(), Fault> {
        for index in group {
            self.progress.statement = Some(index);
            if index + 1 == self.write.statements.len() {
                let limits = self.exchange.target.limits;
                self.rows = Rows::new(limits.rows, limits.bytes);
                self.rows.hidden_columns = self.screened[index].extended.len();
            }
            if let Some(meter) = &mut self.meter {
                let step =
                    format!("Running statement {} of {}", index + 1, self.write.statements.len());
                self.exchange.target.status.inspect(|status| status.doing(step));
                meter.read_before(self.exchange).await?;
            }
            let tag = self.exchange.reply(&mut self.rows, Overflow::Drain).await;
            // Only parsing gives an error a position, and the statement alone has been parsed.
            self.progress.has_unfit_clause = !self.screened[index].extended.is_empty()
                && matches!(&tag, Err(Fault::Server(error)) if error.position.is_some());
            let tag = tag?.unwrap_or_default();
            check_tag(&tag)?;
            if let Some(meter) = &mut self.meter {
                meter.read_after(self.exchange, &tag).await?;
            }
            // These have a use only for the statements that follow them.
            if self.write.intent != Intent::Migration
                || !matches!(command(&tag), "SET" | "RESET" | "LOCK")
            {
                is_ddl(&tag)?;
                self.tags.push(tag);
            }
            if self.has_subtotal_after(index) {
                let touched = evidence::since(before, settle::read_count(self.exchange).await?);
                self.subtotals.push((self.tags.len(), lasting_rows(&touched)));
            }
        }
        Ok(())
    }

    /// Queues two rounds of settling. A deferred trigger may use a sequence or a table too, so the
    /// questions about those come after the first round.
    fn queue_end(&mut self) {
        settle::queue_round(self.exchange);
        if let Some(tenancy) = self.exchange.target.tenancy {
            tenancy.queue_after_write(self.exchange.outbox(), self.write.intent.is_structural());
        }
        self.progress.sequences.queue_after(self.exchange);
        self.watch.queue_after(self.exchange);
        self.exchange.queue_optional(TRANSACTION, &[]);
        if self.transaction_facts.is_some() {
            queue_pinned(self.exchange.outbox(), TRANSACTION_FACTS, &[]);
            self.exchange.queue_optional(IDENTITY, &[]);
        }
        if self.needs_own_xids() {
            OwnXids::queue(self.exchange);
        }
        settle::queue_round(self.exchange);
    }

    /// Settles the write. Returns the final count, and what the caller has to know besides.
    async fn read_end(&mut self) -> Result<(Vec<Touched>, Report), Fault> {
        let needs_own_xids = self.needs_own_xids();
        let exchange = &mut *self.exchange;
        self.progress.statement = None;
        let first_count = settle::read_count(exchange).await?;
        self.progress.sequences.read_after(exchange).await?;
        // Whether a policy's function got to read its table could tell of another tenant's row.
        let among = if exchange.target.has_context() { Among::Written } else { Among::Used };
        let row_security = self.watch.read_after(exchange, among).await?;
        self.transaction = exchange.optional_records().await?.and_then(|mut rows| rows.pop());
        if let Some(transaction_facts) = &mut self.transaction_facts {
            *transaction_facts = exchange.record().await?;
            let identity = exchange.optional_records::<(String,)>().await?;
            transaction_facts.database_id = identity.and_then(|mut rows| Some(rows.pop()?.0));
        }
        let mut own_xids = if needs_own_xids { Some(OwnXids::read(exchange).await?) } else { None };
        let (touched, had_settled) = settle::finish(exchange, first_count).await?;
        if needs_own_xids && !had_settled {
            exchange.catch_up().await?;
            OwnXids::queue(exchange);
            own_xids = Some(OwnXids::read(exchange).await?);
        }
        exchange.catch_up().await?;
        own_xids.inspect(|it| it.note(exchange));
        exchange.check_encoding(&self.rows)?;
        let notices = notices::take(exchange);
        let remarks = self.progress.sequences.remarks(exchange).await?;
        let row_security = match row_security {
            Some(tables) => tables,
            None => row_security::applied(exchange, among).await?,
        };
        Ok((touched, Report { row_security, notices, remarks }))
    }
}

/// Queues the questions about the counters and, if structure may change, the tables' files.
fn queue_baseline(exchange: &mut Exchange, intent: Intent) {
    let is_ddl = intent.is_structural();
    let is_unused = exchange.lease.is_fresh && !is_ddl;
    let unused_pid = if is_unused { exchange.connection().pid() } else { 0 };
    let params = [is_ddl.to_string(), unused_pid.to_string()];
    settle::queue_count(exchange.outbox(), BASELINE, &[Some(&params[0]), Some(&params[1])]);
    if intent != Intent::Rows {
        Files::queue(exchange, is_ddl);
    }
    if is_ddl {
        Meter::queue_start(exchange);
    }
}

/// A cursor that fails when a `COMMIT` runs it, and makes `PREPARE TRANSACTION` fail too.
fn queue_guard(exchange: &mut Exchange) {
    let fails = format!("pg_catalog.concat('{GUARD}', pg_catalog.random())::pg_catalog.int4");
    send(exchange.outbox(), &format!("DECLARE {GUARD} CURSOR WITH HOLD FOR SELECT {fails}"));
}
