//! Goes on with a settled write in steps, each in a savepoint and each with its own capture. An undo works
//! so, and so does the rehearsal of one, which is rolled back whole.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use adaptive_pg_wire::{ServerError, SqlState};

use super::commit::Settled;
use super::commit_status::TRANSACTION;
use super::effect::{Change, first_few};
use super::guard::counters::{BASELINE, COUNT, CountReplies};
use super::guard::extensions::ExtensionsReply;
use super::guard::stats::{BaselineStats, WriteStats};
use super::guard::{deferred, rules};
use super::intent::Intent;
use super::rejection::Rejection;
use super::structure::losses::Damage;
use crate::base::error::{Result, ToolError};
use crate::base::names::TableName;
use crate::base::refusal::Refusal;
use crate::db::capture::changes::CapturedTable;
use crate::db::capture::facts::{WRITER_STATE, WriterState};
use crate::db::capture::locator::LocatedRows;
use crate::db::capture::queries::{Ending, ask, select_versions};
use crate::db::capture::row::{Ctid, RowVersion};
use crate::db::capture::table::Table;
use crate::db::capture::{Changed, KnownRows, capture};
use crate::db::fault::Fault;
use crate::db::own_xids::OwnXidsReply;
use crate::db::pipeline::{NO_JIT, Values, oid_array, send};
use crate::db::rows::keys::Keys;
use crate::db::rows::reader::Rows;
use crate::db::session::ending::drain;
use crate::db::session::exchange::{Exchange, Overflow, check_tag};
use crate::db::session::reply::{self, Reply, Statement};
use crate::db::session::row_security::{self, Among};
use crate::db::session::{binding, notices};
use crate::db::sql::{Param, Sql};
use crate::db::table_stats::TableStats;

const STALE_VIEWS: &str = include_str!("stale_views.sql");
/// How often rows are looked for again because another session has changed one before it could be locked.
const MOST_LOOKUPS: usize = 5;
/// So many trials travel together, so that neither side's buffers fill up.
const TRIALS_AT_ONCE: usize = 500;

pub struct Steps<'s, 'a> {
    pub(super) settled: &'s mut Settled<'a>,
    /// The last step's savepoint is still there, so that step can be taken back.
    is_step_open: bool,
    /// Why the deferred triggers and constraints could not be run after the last step.
    deferred_rejection: Option<Rejection>,
    /// A rehearsal gives up at this time, which leaves the write enough to commit.
    give_up_at: Option<Instant>,
}

/// Steps that will be rolled back. It holds what was pending before them.
#[must_use]
pub struct Trial(Option<Rejection>);

/// What a step has done.
pub struct Applied {
    pub tables: Vec<CapturedTable>,
    /// The versions that its statements have replaced themselves, each with its table.
    pub hits: HashSet<(u32, Ctid)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Trials {
    /// Each statement sees what the ones before it have done.
    InTurn,
    Apart,
}

/// Runs `work` within the call's timeout and its limit on blocking, and explains its fault.
macro_rules! guarded {
    ($steps:ident, $work:expr) => {{
        let target = $steps.settled.exchange.target;
        let watchdog = $steps.settled.watchdog;
        let work = $crate::db::write::structure::watchdog::BlockingWatchdog::supervise(
            watchdog,
            target,
            Box::pin($work),
        );
        let outcome = target.deadline.guard($crate::db::deadline::GRACE, work).await;
        outcome.map_err(|fault| target.explain(fault))
    }};
}
pub(super) use guarded;

impl<'a> Settled<'a> {
    /// The steps become a part of the write, by [`Steps::finish`].
    pub fn steps(&mut self) -> Steps<'_, 'a> {
        // A value of an array type can hold a null.
        send(self.exchange.outbox(), "SET LOCAL array_nulls = on");
        send(self.exchange.outbox(), NO_JIT);
        Steps { settled: self, is_step_open: false, deferred_rejection: None, give_up_at: None }
    }

    /// The steps last until [`Steps::roll_back`]. The capture has restored the call's first role and settings.
    pub fn rehearsal(&mut self) -> Steps<'_, 'a> {
        send(self.exchange.outbox(), "SAVEPOINT apm_rehearsal");
        // The undo will run in a session in which `currval` knows nothing.
        send(self.exchange.outbox(), "DISCARD SEQUENCES");
        // The write holds its own locks meanwhile.
        send(self.exchange.outbox(), "SET LOCAL lock_timeout = 500");
        ExtensionsReply::queue_setting(&mut self.exchange);
        let give_up_at = Some(Instant::now() + self.exchange.target.deadline.left() / 2);
        Steps { give_up_at, ..self.steps() }
    }
}

impl Steps<'_, '_> {
    pub fn state(&self) -> &WriterState {
        &self.settled.progress.state
    }

    pub async fn may_reach_outside(&mut self) -> Result<bool> {
        self.settled.may_reach_outside().await
    }

    pub fn deferred_rejection(&self) -> Option<&Rejection> {
        self.deferred_rejection.as_ref()
    }

    /// Each table as it is now, or `None` if it is gone.
    pub async fn tables(&mut self, oids: &[u32]) -> Result<Vec<Option<Arc<Table>>>> {
        guarded!(self, async {
            let Settled { exchange, facts, .. } = &mut *self.settled;
            let question = facts.query(oids.iter().copied(), exchange.pid());
            ask(exchange, Vec::new(), question.map(|sql| (facts, sql)), Ending::Stay).await
        })?;
        Ok(oids.iter().map(|oid| self.settled.facts.tables.get(oid).cloned()).collect())
    }

    /// For each table, the rows that meet the condition which `condition` appends for it, or `None` if they
    /// cannot be read. With `locks`, no other session can change them afterwards.
    pub async fn find(
        &mut self,
        tables: &[Arc<Table>],
        condition: impl Fn(usize, &mut Sql) -> Result<()> + Sync,
        locks: bool,
    ) -> Result<Vec<Option<Vec<RowVersion>>>> {
        guarded!(self, async {
            let exchange = &mut self.settled.exchange;
            for _ in 0..MOST_LOOKUPS {
                let mut queries = Vec::new();
                for (at, table) in tables.iter().enumerate() {
                    let mut sql = select_versions(table)?;
                    condition(at, table.append_from(&mut sql)?)?;
                    queries.push(sql);
                }
                let answers =
                    ask(exchange, queries, None, Ending::Stay).await?.into_iter().zip(tables);
                let found = Vec::from_iter(answers.map(|(answer, table)| {
                    Some(answer?.versions(table).into_iter().map(|(version, _)| version).collect())
                }));
                if !locks || lock(exchange, tables, &found).await? {
                    return Ok(found);
                }
            }
            Err(Fault::refused(
                Refusal::ConcurrentChange,
                "other sessions keep changing its rows. Try again.",
            ))
        })
    }

    /// Runs the `statements` as one step, fires what they have deferred, and captures all that has changed.
    /// Each statement returns the table and ctid of the versions that it has written, and of those that it has
    /// replaced. A step that Postgres rejects leaves nothing behind.
    pub async fn attempt(
        &mut self,
        statements: Vec<Sql>,
        known: &dyn KnownRows,
    ) -> Result<Result<Applied, Rejection>> {
        guarded!(self, self.attempt_unguarded(statements, known))
    }

    async fn attempt_unguarded(
        &mut self,
        statements: Vec<Sql>,
        known: &dyn KnownRows,
    ) -> Result<Result<Applied, Rejection>, Fault> {
        self.queue_savepoint()?;
        let exchange = &mut self.settled.exchange;
        let mut replies = Vec::new();
        for sql in statements {
            replies.push(queue(exchange, &sql).await?);
        }
        exchange.sync();
        // Deferred work may need rows that a later step brings, so its failure leaves it pending.
        let firing = queue_recoverable(
            exchange,
            &[Sql::new("SET CONSTRAINTS ALL IMMEDIATE")],
            Trials::InTurn,
        )
        .await?;
        let count = CountReplies::<TableStats>::queue(exchange.outbox(), &COUNT, &[]);
        let state = reply::pinned_rows::<WriterState>(exchange.outbox(), WRITER_STATE, &[]).one();
        let has_id = self.settled.transaction.as_ref().is_some_and(|it| it.short_id() != 0);
        let transaction = (!has_id).then(|| reply::optional_rows(exchange, &TRANSACTION, &[]));
        let own_xids = OwnXidsReply::queue(exchange);
        exchange.sync();

        let (mut located, mut hits) = (HashMap::<u32, LocatedRows>::new(), HashSet::new());
        for reply in replies {
            let mut rows = Rows::with_sink(Keys::BUDGET, Keys::default());
            if let Err(fault) = reply.read(exchange, &mut rows, Overflow::Drain).await {
                let rejection = Rejection::of(fault)?;
                self.roll_back_to("apm_step").await?;
                return Ok(Err(rejection));
            }
            let mut values =
                str::from_utf8(&rows.sink.0).unwrap_or_default().split_terminator('\0');
            let mut next =
                || Some((values.next()?.parse::<u32>().ok()?, Ctid::parse(values.next()?)?));
            while let Some(((table, written), replaced)) = next().zip(next()) {
                located.entry(table).or_default().ctids.push(written);
                hits.insert(replaced);
            }
        }
        exchange.finish_segment().await?;
        self.deferred_rejection = read_recoverable(exchange, firing).await?.err();
        let counts = count.read(exchange).await?;
        let state = state.read(exchange).await?;
        if let Some(transaction) = transaction {
            self.settled.transaction =
                transaction.read(exchange).await?.and_then(|mut rows| rows.pop());
        }
        let own_xids = own_xids.read(exchange).await?;
        exchange.catch_up().await?;
        own_xids.note(exchange);
        self.settled.progress.state = state;
        let tables = self.judge(counts, Intent::Rows).await?;

        let Settled { exchange, facts, progress, transaction, .. } = &mut *self.settled;
        let changed = Changed {
            tables: &tables,
            located: &located,
            state: &progress.state,
            xid: transaction.as_ref().map_or(0, |it| it.short_id()),
            is_plain: true,
            targets: None,
            has_changed_structure: false,
            is_patient: true,
            known: Some(known),
            hits: &hits,
        };
        let tables = capture(exchange, &changed, facts).await?;
        Ok(Ok(Applied { tables, hits }))
    }

    /// Holds a step to the rules of any write with this `intent`. Returns the tables that it has changed.
    pub(super) async fn judge(
        &mut self,
        mut tables: Vec<TableStats>,
        intent: Intent,
    ) -> Result<Vec<TableStats>, Fault> {
        let Settled { exchange, progress, .. } = &mut *self.settled;
        for table in &mut tables {
            table.subtract(progress.counters.insert(table.oid, table.counts).unwrap_or_default());
        }
        let stats = WriteStats::of_steps(intent, tables, exchange.target.tables);
        rules::check_kind(&stats)?;
        progress.extensions.leaves_shards_alone(exchange, &stats, &Damage::new()).await?;
        if stats.has_edited_large_object() {
            return Err(Fault::refused(Refusal::Undo, "a trigger would change a large object."));
        }
        Ok(stats.changed().cloned().collect())
    }

    fn queue_savepoint(&mut self) -> Result<(), Fault> {
        let exchange = &mut self.settled.exchange;
        if std::mem::replace(&mut self.is_step_open, true) {
            send(exchange.outbox(), "RELEASE apm_step");
        }
        match self.give_up_at.map(|end| end.saturating_duration_since(Instant::now()).as_millis()) {
            None => deferred::queue_timeout(exchange),
            Some(0) => {
                return Err(Fault::Server(Box::new(ServerError {
                    code: SqlState::QUERY_CANCELED,
                    ..ServerError::default()
                })));
            }
            Some(left) => send(exchange.outbox(), &format!("SET LOCAL statement_timeout = {left}")),
        }
        send(exchange.outbox(), "SAVEPOINT apm_step");
        send(exchange.outbox(), "SET CONSTRAINTS ALL DEFERRED");
        Ok(())
    }

    /// Takes the last step back.
    pub async fn discard(&mut self) -> Result<()> {
        self.deferred_rejection = None;
        guarded!(self, self.roll_back_to("apm_step"))
    }

    /// The steps from here on last until [`Steps::end_trial`], unless they are kept.
    pub fn begin_trial(&mut self) -> Trial {
        let outbox = self.settled.exchange.outbox();
        if std::mem::take(&mut self.is_step_open) {
            send(outbox, "RELEASE apm_step");
        }
        send(outbox, "SAVEPOINT apm_steps");
        Trial(self.deferred_rejection.clone())
    }

    pub async fn end_trial(&mut self, Trial(deferred_rejection): Trial) -> Result<()> {
        self.deferred_rejection = deferred_rejection;
        guarded!(self, self.roll_back_to("apm_steps"))
    }

    /// Makes the steps of a trial last.
    pub fn keep_trial(&mut self, _: Trial) {
        send(self.settled.exchange.outbox(), "RELEASE apm_steps");
        self.is_step_open = false;
    }

    /// The counters keep what a savepoint has rolled back, so they are read again.
    async fn roll_back_to(&mut self, savepoint: &str) -> Result<(), Fault> {
        let exchange = &mut self.settled.exchange;
        drain(exchange).await?;
        send(exchange.outbox(), &format!("ROLLBACK TO {savepoint}"));
        send(exchange.outbox(), &format!("RELEASE {savepoint}"));
        self.is_step_open = false;
        let baseline = CountReplies::<BaselineStats>::queue(
            exchange.outbox(),
            &BASELINE,
            &[Some("false"), Some("0")],
        );
        exchange.sync();
        self.settled
            .progress
            .counters
            .extend(baseline.read(exchange).await?.iter().map(|it| (it.oid, it.counts)));
        exchange.catch_up().await
    }

    /// Tries each statement, and tells whether it has passed and returned a row. Nothing of them remains.
    pub async fn try_each(&mut self, statements: Vec<Sql>, trials: Trials) -> Result<Vec<bool>> {
        guarded!(self, async {
            self.queue_savepoint()?;
            let (exchange, mut passed) = (&mut self.settled.exchange, Vec::new());
            for some in statements.chunks(TRIALS_AT_ONCE) {
                let mut replies = Vec::new();
                for sql in some {
                    replies.push(
                        queue_recoverable(exchange, std::slice::from_ref(sql), trials).await?,
                    );
                }
                for reply in replies {
                    passed.push(
                        read_recoverable(exchange, reply).await?.is_ok_and(|it| !it.is_empty()),
                    );
                }
            }
            exchange.sync();
            self.roll_back_to("apm_step").await.map(|()| passed)
        })
    }

    /// Ends a rehearsal, also after a step has failed.
    pub async fn roll_back(self) -> Result<()> {
        guarded!(self, async {
            let exchange = &mut self.settled.exchange;
            drain(exchange).await?;
            exchange.connection().take_notices();
            send(exchange.outbox(), "ROLLBACK TO apm_rehearsal");
            send(exchange.outbox(), "RELEASE apm_rehearsal");
            Ok(())
        })
    }

    /// Makes the steps a part of the write, whose effect is then their `changes`. Those are held to the cap.
    pub async fn finish(mut self, changes: &[CapturedTable]) -> Result<()> {
        guarded!(self, async {
            let exchange = &mut self.settled.exchange;
            let first = deferred::queue_round(exchange);
            exchange.target.tenancy.inspect(|it| it.queue_after_write(exchange.outbox(), false));
            let oids = oid_array(&Vec::from_iter(changes.iter().map(|it| it.table.oid)));
            let stale =
                reply::optional_rows::<(String, String)>(exchange, STALE_VIEWS, &[Some(&oids)]);
            let second = deferred::queue_round(exchange);
            exchange.sync();
            let first = first.read(exchange).await?;
            let stale = stale.read(exchange).await?.into_iter().flatten();
            let stale = stale
                .map(|(schema, table)| TableName { schema, table }.within(exchange.target.tables));
            let stale = Vec::from_iter(stale.filter(|it| *it != TableName::others()));
            self.settled.effect.remarks.extend((!stale.is_empty()).then(|| {
                format!(
                    "Until they are refreshed, these materialized views may be stale: {}.",
                    first_few(&stale, "views")
                )
            }));
            let (counts, _) = deferred::finish(exchange, first, second).await?;
            exchange.catch_up().await?;
            if !self.judge(counts, Intent::Rows).await?.is_empty() {
                let why =
                    "deferred triggers keep deferring more work, so its rows cannot be checked.";
                return Err(Fault::refused(Refusal::NeverSettles, why));
            }
            let exchange = &mut self.settled.exchange;
            self.settled.effect.notices = notices::take(exchange);
            if changes
                .iter()
                .any(|it| it.table.access.is_filtered || it.table.access.is_root_filtered)
            {
                self.settled.returned.report.row_security =
                    row_security::applied(exchange, Among::Written).await?;
            }
            Ok(())
        })?;
        let (effect, cap) =
            (&mut self.settled.effect, self.settled.exchange.target.limits.write_rows);
        effect.changes =
            Change::totals(changes.iter().map(|it| (it.shown_as.clone(), it.counts())));
        effect.all_changes =
            Change::totals(changes.iter().map(|it| (it.table.name.clone(), it.counts())));
        effect.rows_affected = effect.changes.iter().map(Change::total).sum();
        if effect.rows_affected > cap {
            let why = format!(
                "its triggers would change {} rows, far more than when the write was made, and over the {cap} that this allows.",
                effect.rows_affected
            );
            return Err(ToolError::refused(Refusal::Undo, why));
        }
        Ok(())
    }
}

async fn queue(exchange: &mut Exchange<'_>, sql: &Sql) -> Result<Reply<Statement>, Fault> {
    let values: Values = binding::values(exchange, sql).await?.values;
    reply::statement(exchange.outbox(), sql, &values, 0)
}

/// Queues statements whose failure leaves the transaction usable. A pipeline cannot wait to see whether they
/// have failed, so it always rolls back. But statements that have passed have moved the savepoint behind them.
pub(super) async fn queue_recoverable(
    exchange: &mut Exchange<'_>,
    statements: &[Sql],
    trials: Trials,
) -> Result<Vec<Reply<Statement>>, Fault> {
    send(exchange.outbox(), "SAVEPOINT apm_trial");
    let mut replies = Vec::new();
    for sql in statements {
        replies.push(queue(exchange, sql).await?);
    }
    if trials == Trials::InTurn {
        send(exchange.outbox(), "RELEASE apm_trial");
        send(exchange.outbox(), "SAVEPOINT apm_trial");
    }
    exchange.sync();
    send(exchange.outbox(), "ROLLBACK TO apm_trial");
    send(exchange.outbox(), "RELEASE apm_trial");
    Ok(replies)
}

/// Gives the first value of each statement that has returned a row.
pub(super) async fn read_recoverable(
    exchange: &mut Exchange<'_>,
    replies: Vec<Reply<Statement>>,
) -> Result<Result<Vec<String>, Rejection>, Fault> {
    let mut outcome = Ok(Vec::new());
    for reply in replies {
        let (Ok(values), mut rows) = (&mut outcome, Rows::with_sink(Keys::BUDGET, Keys::default()))
        else {
            break;
        };
        match reply.read(exchange, &mut rows, Overflow::Drain).await {
            Ok(tag) => {
                check_tag(&tag.unwrap_or_default())?;
                let first = rows.sink.0.split(|&byte| byte == 0).next().filter(|_| rows.count > 0);
                values.extend(first.map(|it| String::from_utf8_lossy(it).into_owned()));
            }
            Err(fault) => outcome = Err(Rejection::of(fault)?),
        }
    }
    exchange.finish_segment().await?;
    Ok(outcome)
}

/// Locks the `found` rows as far as the login may. Returns whether all are still the newest of their rows.
async fn lock(
    exchange: &mut Exchange<'_>,
    tables: &[Arc<Table>],
    found: &[Option<Vec<RowVersion>>],
) -> Result<bool, Fault> {
    deferred::queue_timeout(exchange);
    let mut replies = Vec::new();
    for (table, versions) in
        tables.iter().zip(found).filter_map(|(table, it)| Some((table, it.as_ref()?)))
    {
        let locking = table.access.may_lock.then_some(" FOR NO KEY UPDATE");
        for clause in locking.into_iter().chain([""]).filter(|_| !versions.is_empty()) {
            let mut sql = Sql::new("SELECT pg_catalog.count(*) FROM (SELECT");
            table.append_from(&mut sql)?.text("ctid OPERATOR(pg_catalog.=) ANY (");
            sql.bind(Param::array(versions.iter().map(|it| it.ctid)))
                .text("::pg_catalog.tid[])")
                .text(clause)
                .text(") found");
            let expected = clause.is_empty().then_some(versions.len());
            replies.push((queue(exchange, &sql).await?.rows::<(usize,)>().one(), expected));
        }
    }
    exchange.sync();
    let mut are_current = true;
    for (reply, expected) in replies {
        let (count,) = reply.read(exchange).await?;
        are_current &= expected.is_none_or(|expected| expected == count);
    }
    exchange.catch_up().await.map(|()| are_current)
}
