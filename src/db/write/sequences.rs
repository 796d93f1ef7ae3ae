//! Watches sequences, which no rollback restores.
//!
//! After `SELECT setval('orders_id_seq', 1)` the next insert is a duplicate, even if that call was
//! a dry run. So the sequences that the login may set are read before a caller's statement. One
//! that the statement has set back is reported if the write commits, and put back if it does not.

use std::time::Duration;

use adaptive_pg_wire::SqlState;
use serde::Deserialize;

use super::effect::first_few;
use crate::base::cancel::Cancel;
use crate::db::deadline::Deadline;
use crate::db::deadline::GRACE;
use crate::db::fault::Fault;
use crate::db::pipeline::{oid_array, queue_pinned};
use crate::db::session::ending;
use crate::db::session::exchange::Exchange;
use crate::db::session::opening;
use crate::db::session::target::Target;
use crate::db::sql::Origin;

/// Reading many more would slow every write down.
const MOST: usize = 1000;
/// Each query locks the sequences that it reads until it ends, and all sessions share the room
/// for locks.
const PER_QUERY: usize = 100;
/// Putting sequences back has a timeout of its own, since the call's may have passed.
const TIME_TO_RESTORE: Duration = Duration::from_secs(5);
/// Sequences are listed and then read by name, which fails if another session has dropped one in
/// between. Both steps are then repeated, this many times at most.
pub const TRIES: usize = 6;

/// The sequences that the login may set, among `$1` unless that is null. One that cycles goes back
/// by itself. One that another session is dropping would make us wait.
pub const SETTABLE: &str = "SELECT seqrelid::int8, seqrelid::regclass::text, relfilenode::int8,
      seqincrement::text,
      has_sequence_privilege(seqrelid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE'),
      has_sequence_privilege(seqrelid, 'USAGE') IS TRUE
    FROM pg_sequence, LATERAL (
      SELECT relnamespace, relpersistence, relfilenode FROM pg_class WHERE oid = seqrelid LIMIT 1) c
    WHERE ($1::oid[] IS NULL OR seqrelid = ANY ($1::oid[])) AND NOT seqcycle
      AND relpersistence <> 't' AND has_sequence_privilege(seqrelid, 'UPDATE')
      AND seqrelid NOT IN (SELECT relation FROM pg_locks
        WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock' AND pid <> pg_backend_pid()
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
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
    /// `ALTER SEQUENCE … RESTART` makes a new file, and `setval` does not.
    file: u32,
    increment: String,
    may_select: Option<bool>,
    may_use: bool,
}

/// Where a sequence stands: its last value, and whether that has been handed out.
#[derive(Clone, Copy)]
struct Position(i128, bool);

/// A sequence as it was `before` the statement, and where it stands `now`, if that can be seen.
struct SetBack<'s> {
    sequence: &'s Sequence,
    before: Position,
    now: Option<Position>,
    is_restarted: bool,
}

/// The sequences of one write.
#[derive(Default)]
pub struct Sequences {
    watched: Vec<Sequence>,
    /// Where each stood before the statement. It is empty until the statement may have run, and
    /// keeps only those that the statement may have set back once that is known.
    before: Vec<(Sequence, Position)>,
    /// Why some that the login may set are not watched.
    unchecked: Option<&'static str>,
    /// One of them was gone before it could be read, so the statement has not run.
    pub is_outdated: bool,
}

impl Sequences {
    pub fn queue_list(exchange: &mut Exchange) {
        exchange.queue_optional(SETTABLE, &[None]);
    }

    pub async fn read_list(exchange: &mut Exchange<'_>) -> Result<Self, Fault> {
        let Some(mut watched) = exchange.optional_records::<Sequence>().await? else {
            let unchecked = Some("this login may not read pg_sequence");
            return Ok(Self { unchecked, ..Self::default() });
        };
        let settable = watched.len();
        watched.retain(|it| settable <= MOST && (it.may_select == Some(true) || it.may_use));
        let unchecked = (watched.len() < settable).then_some(match settable {
            ..=MOST => "this login may set some that it may not read",
            _ => "this login may set over 1,000",
        });
        Ok(Self { watched, unchecked, ..Self::default() })
    }

    /// Flushes, so that the positions arrive even if the statement behind them never ends.
    pub fn queue_before(&self, exchange: &mut Exchange) {
        if !self.watched.is_empty() {
            queue_positions(exchange, &self.watched);
            exchange.outbox().flush();
        }
    }

    pub async fn read_before(&mut self, exchange: &mut Exchange<'_>) -> Result<(), Fault> {
        let positions = read_positions(exchange, &self.watched).await;
        self.is_outdated = positions.as_ref().is_err_and(is_gone);
        self.before = positions?;
        Ok(())
    }

    pub fn queue_after(&self, exchange: &mut Exchange) {
        if !self.watched.is_empty() {
            let oids = Vec::from_iter(self.watched.iter().map(|it| it.oid));
            queue_pinned(exchange.outbox(), USED, &[Some(&oid_array(&oids))]);
        }
    }

    /// Forgets the sequences that the statement has not used, or has only moved ahead. If one of
    /// those goes back, another session has done it.
    pub async fn read_after(&mut self, exchange: &mut Exchange<'_>) -> Result<(), Fault> {
        if !self.watched.is_empty() {
            let used: Vec<(u32, Option<String>)> = exchange.records().await?;
            self.before.retain(|(sequence, before)| {
                used.iter().filter(|(oid, _)| *oid == sequence.oid).any(|(_, last)| {
                    let last = last.as_deref().and_then(|last| last.parse().ok());
                    last.is_none_or(|last| sequence.is_behind(Position(last, true), *before))
                })
            });
        }
        Ok(())
    }

    /// What the result of a write has to say about sequences.
    pub async fn remarks(&self, exchange: &mut Exchange<'_>) -> Result<Vec<String>, Fault> {
        let describe = |SetBack { sequence, before, now, .. }: &SetBack| {
            let to = now.map(|now| format!(" to {}", now.0)).unwrap_or_default();
            format!("{}, at {}, is set back{to}", sequence.name, before.0)
        };
        let set_back = Vec::from_iter(self.set_back(exchange).await?.iter().map(describe));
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
    /// Returns a sentence if it did so, or could not make sure.
    pub async fn restore(&self, target: &Target<'_>) -> Option<String> {
        if self.before.is_empty() {
            return self.caveat();
        }
        let deadline = Deadline::start(TIME_TO_RESTORE, Cancel::NEVER);
        let target = Target { deadline: &deadline, ..*target };
        for _ in 0..TRIES {
            // The transaction is rolled back like any other, which `setval` outlasts.
            let Ok(mut exchange) = opening::open(target, Origin::Generated, "BEGIN").await else {
                break;
            };
            let outcome = deadline.guard(GRACE, self.put_back(&mut exchange)).await;
            match ending::end(exchange, outcome).await {
                Ok(0) => return self.caveat(),
                Ok(_) => {
                    return Some("Sequences that were set back are put where they were.".into());
                }
                Err(fault) if is_gone(&fault) => {}
                Err(_) => break,
            }
        }
        Some("Sequences could not be checked: one that setval has set back stays so.".into())
    }

    /// Returns how many it has put back. A restart of ours has been rolled back by now, so one that
    /// shows is another session's, and stays.
    async fn put_back(&self, exchange: &mut Exchange<'_>) -> Result<usize, Fault> {
        let mut set_back = self.set_back(exchange).await?;
        set_back.retain(|it| !it.is_restarted);
        for SetBack { sequence, before: Position(last, is_called), .. } in &set_back {
            let set = format!("SELECT setval({}, '{last}', {is_called})", sequence.oid);
            queue_pinned(exchange.outbox(), &set, &[]);
        }
        exchange.sync();
        exchange.catch_up().await?;
        Ok(set_back.len())
    }

    /// Those of `before` that are behind it now. They are listed again, since they may have been
    /// renamed or dropped.
    async fn set_back(&self, exchange: &mut Exchange<'_>) -> Result<Vec<SetBack<'_>>, Fault> {
        if self.before.is_empty() {
            return Ok(Vec::new());
        }
        let oids = Vec::from_iter(self.before.iter().map(|(sequence, _)| sequence.oid));
        queue_pinned(exchange.outbox(), SETTABLE, &[Some(&oid_array(&oids))]);
        exchange.sync();
        exchange.opened().await?;
        let current: Vec<Sequence> = exchange.records().await?;
        queue_positions(exchange, &current);
        exchange.sync();
        let positions = read_positions(exchange, &current).await?;
        let set_back = self.before.iter().filter_map(|(sequence, before)| {
            let is_restarted =
                current.iter().find(|it| it.oid == sequence.oid)?.file != sequence.file;
            let now = positions.iter().find(|(it, _)| it.oid == sequence.oid).map(|(_, now)| *now);
            let is_behind = now.is_none_or(|now| sequence.is_behind(now, *before));
            is_behind.then_some(SetBack { sequence, before: *before, now, is_restarted })
        });
        Ok(set_back.collect())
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
            Some(true) => format!("SELECT {oid}::int8, last_value::text, is_called FROM {name}"),
            _ => format!("SELECT {oid}::int8, pg_sequence_last_value({oid})::text, true"),
        }
    }
}

/// Whether a sequence, or its schema, no longer exists under the name or OID that was listed.
fn is_gone(fault: &Fault) -> bool {
    matches!(fault, Fault::Server(error) if matches!(error.code, SqlState::UNDEFINED_TABLE | SqlState::UNKNOWN_SCHEMA | SqlState::INTERNAL_ERROR))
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
