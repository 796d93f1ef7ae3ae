//! Watches sequences, which no rollback restores.
//!
//! After `SELECT setval('orders_id_seq', 1)` the next insert is a duplicate, even if that call was
//! a dry run. So the sequences that the login may set are read before a caller's statement. One
//! that the statement has set back is reported if the write commits, and put back if it does not.

use std::time::Duration;

use serde::Deserialize;

use super::effect::first_few;
use crate::db::deadline::GRACE;
use crate::db::exchange::Exchange;
use crate::db::fault::Fault;
use crate::db::pipeline::{oid_array, queue_pinned};
use crate::db::{Cancel, Deadline, Target};

/// Reading many more would slow every write down.
const MOST: usize = 1000;
/// Each query locks the sequences that it reads until it ends, and all sessions share the room
/// for locks.
const PER_QUERY: usize = 100;
/// Putting sequences back has a timeout of its own, since the call's may have passed.
const TIME_TO_RESTORE: Duration = Duration::from_secs(5);

/// A sequence that cycles goes back by itself. One that another session is dropping would make us
/// wait.
const SETTABLE: &str = "SELECT seqrelid::int8, seqrelid::regclass::text, seqincrement::text,
      has_sequence_privilege(seqrelid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE'),
      has_sequence_privilege(seqrelid, 'USAGE')
    FROM pg_sequence, LATERAL (SELECT relnamespace, relpersistence FROM pg_class WHERE oid = seqrelid LIMIT 1) c
    WHERE NOT seqcycle AND relpersistence <> 't' AND has_sequence_privilege(seqrelid, 'UPDATE')
      AND seqrelid NOT IN (SELECT relation FROM pg_locks
        WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock')
    LIMIT 1001";

/// Those of the sequences `$1` that this transaction has used, each with its last value. That is
/// null after `setval(…, false)`.
const USED: &str = "WITH used AS MATERIALIZED (
      SELECT DISTINCT relation FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation'
        AND mode <> 'AccessShareLock' AND relation = ANY ($1::oid[]))
    SELECT relation::int8, pg_sequence_last_value(relation)::text FROM used
    WHERE has_sequence_privilege(relation, 'SELECT, USAGE')";

/// A row of [`SETTABLE`].
#[derive(Clone, Deserialize)]
struct Sequence {
    oid: u32,
    /// Quoted by Postgres, with its schema.
    name: String,
    increment: String,
    may_select: bool,
    may_use: bool,
}

/// Where a sequence stands: its last value, and whether that has been handed out.
#[derive(Clone, Copy)]
struct Position(i128, bool);

/// The sequences of one write.
#[derive(Default)]
pub struct Sequences {
    watched: Vec<Sequence>,
    /// Where each stood before the statement. It is empty until the statement may have run.
    before: Vec<(Sequence, Position)>,
    /// Why some that the login may set are not watched.
    unchecked: Option<&'static str>,
}

impl Sequences {
    pub fn queue_list(exchange: &mut Exchange) {
        queue_pinned(exchange.outbox(), SETTABLE, &[]);
    }

    pub async fn read_list(exchange: &mut Exchange<'_>) -> Result<Self, Fault> {
        let mut watched: Vec<Sequence> = exchange.records().await?;
        let settable = watched.len();
        watched.retain(|it| settable <= MOST && (it.may_select || it.may_use));
        let unchecked = (watched.len() < settable).then_some(match settable {
            ..=MOST => "this login may set some that it may not read",
            _ => "this login may set over 1,000",
        });
        Ok(Self { watched, before: Vec::new(), unchecked })
    }

    /// Flushes, so that the positions arrive even if the statement behind them never ends.
    pub fn queue_before(&self, exchange: &mut Exchange) {
        if !self.watched.is_empty() {
            queue_positions(exchange, &self.watched);
            exchange.outbox().flush();
        }
    }

    pub async fn read_before(&mut self, exchange: &mut Exchange<'_>) -> Result<(), Fault> {
        self.before = read_positions(exchange, &self.watched).await?;
        Ok(())
    }

    pub fn queue_after(&self, exchange: &mut Exchange) {
        if !self.watched.is_empty() {
            let oids = Vec::from_iter(self.watched.iter().map(|it| it.oid));
            queue_pinned(exchange.outbox(), USED, &[Some(&oid_array(&oids))]);
        }
    }

    /// Describes the sequences that the statement has set back.
    pub async fn read_after(&self, exchange: &mut Exchange<'_>) -> Result<Vec<String>, Fault> {
        let mut used: Vec<(u32, Option<String>)> = Vec::new();
        if !self.watched.is_empty() {
            used = exchange.records().await?;
        }
        let mut set_back = Vec::new();
        for (sequence, before) in &self.before {
            let Some((_, last)) = used.iter().find(|(oid, _)| *oid == sequence.oid) else {
                continue;
            };
            let change = match last.as_deref().and_then(|last| last.parse().ok()) {
                Some(last) if sequence.is_behind(Position(last, true), *before) => {
                    format!("set back to {last}")
                }
                None if before.1 => "restarted".into(),
                _ => continue,
            };
            set_back.push(format!("{}, at {}, is {change}", sequence.name, before.0));
        }
        let named = match exchange.target.tables {
            Some(_) => "one is set back".into(),
            None => first_few(&set_back, "sequences"),
        };
        let remark = (!set_back.is_empty()).then(|| {
            format!("Sequences: {named}. Later inserts can repeat values that are in use.")
        });
        Ok(remark.into_iter().chain(self.caveat()).collect())
    }

    fn caveat(&self) -> Option<String> {
        self.unchecked.map(|why| format!("Sequences were not checked for setval, since {why}."))
    }

    /// After a write that was not applied, puts back each sequence that is behind where it was.
    /// Returns a sentence if that is in doubt.
    pub async fn restore(&self, target: &Target<'_>) -> Option<String> {
        if self.before.is_empty() {
            return self.caveat();
        }
        let deadline = Deadline::start(TIME_TO_RESTORE, Cancel::NEVER);
        let target = Target { deadline: &deadline, ..*target };
        let restored = async {
            // The transaction is rolled back like any other, which `setval` outlasts.
            let mut exchange = Exchange::open(target, false, "BEGIN").await?;
            let outcome = deadline.guard(GRACE, self.put_back(&mut exchange)).await;
            exchange.end(outcome).await
        };
        let doubt = "Sequences could not be checked: one that setval has set back stays so.";
        restored.await.err().map(|_| doubt.into()).or_else(|| self.caveat())
    }

    async fn put_back(&self, exchange: &mut Exchange<'_>) -> Result<(), Fault> {
        let sequences = Vec::from_iter(self.before.iter().map(|(sequence, _)| sequence.clone()));
        queue_positions(exchange, &sequences);
        exchange.sync();
        exchange.opened().await?;
        let now = read_positions(exchange, &sequences).await?;
        for (sequence, before) in &self.before {
            let now = now.iter().find(|(known, _)| known.oid == sequence.oid);
            if now.is_none_or(|(_, now)| sequence.is_behind(*now, *before)) {
                let set = format!("SELECT setval({}, '{}', {})", sequence.oid, before.0, before.1);
                queue_pinned(exchange.outbox(), &set, &[]);
            }
        }
        exchange.sync();
        exchange.catch_up().await
    }
}

impl Sequence {
    /// Whether the sequence would hand out values at `now` that it was past at `before`.
    fn is_behind(&self, now: Position, before: Position) -> bool {
        let step: i128 = self.increment.parse().unwrap_or(1);
        let next = |Position(last, is_called)| last + if is_called { step } else { 0 };
        next(now) * step.signum() < next(before) * step.signum()
    }

    /// Selecting is better than the function, whose lock lasts until the transaction ends.
    fn position_query(&self) -> String {
        let Self { oid, name, .. } = self;
        match self.may_select {
            true => format!("SELECT {oid}::int8, last_value::text, is_called FROM {name}"),
            false => format!("SELECT {oid}::int8, pg_sequence_last_value({oid})::text, true"),
        }
    }
}

fn queue_positions(exchange: &mut Exchange, sequences: &[Sequence]) {
    for some in sequences.chunks(PER_QUERY) {
        let query = Vec::from_iter(some.iter().map(Sequence::position_query)).join(" UNION ALL ");
        queue_pinned(exchange.outbox(), &query, &[]);
    }
}

/// Leaves out a sequence whose position this login cannot see.
async fn read_positions(
    exchange: &mut Exchange<'_>,
    sequences: &[Sequence],
) -> Result<Vec<(Sequence, Position)>, Fault> {
    let mut positions = Vec::new();
    for some in sequences.chunks(PER_QUERY) {
        for (oid, last, is_called) in exchange.records::<(u32, Option<String>, bool)>().await? {
            let sequence = some.iter().find(|sequence| sequence.oid == oid).cloned();
            let last = last.and_then(|last| last.parse().ok());
            positions.extend(sequence.zip(last.map(|last| Position(last, is_called))));
        }
    }
    Ok(positions)
}
