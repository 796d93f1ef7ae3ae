//! Watches sequences, which no rollback restores.
//!
//! After `SELECT setval('orders_id_seq', 1)` the next insert is a duplicate, even if that call was
//! a dry run. So the sequences that the login may set are read before a caller's statement. One
//! that the statement has set back is reported if the write commits, and put back if it does not.

use std::time::Duration;

use adaptive_pg_wire::SqlState;
use serde::Deserialize;

use crate::base::cancel::Cancel;
use crate::db::deadline::Deadline;
use crate::db::deadline::GRACE;
use crate::db::fault::Fault;
use crate::db::pipeline::oid_array;
use crate::db::session::ending;
use crate::db::session::exchange::Exchange;
use crate::db::session::opening;
use crate::db::session::reply::{self, Optional, Reply};
use crate::db::session::target::Target;
use crate::db::sql::{Origin, QuotedName, Sql};
use crate::db::write::effect::first_few;

/// The most sequences that are watched. Reading many more would slow every write down.
const MOST_WATCHED: usize = 1000;
/// Each query locks the sequences that it reads until it ends, and all sessions share the room
/// for locks.
const PER_QUERY: usize = 100;
/// Putting sequences back has a timeout of its own, since the call's may have passed.
const TIME_TO_RESTORE: Duration = Duration::from_secs(5);
/// Sequences are listed and then read by name, which fails if another session has dropped one in
/// between. Both steps are then repeated, this many times at most.
pub const TRIES: usize = 6;

pub const SETTABLE: &str = include_str!("settable_sequences.sql");

const USED: &str = include_str!("used_sequences.sql");
const SET: &str = "SELECT setval($1::oid::regclass, $2::int8, $3::bool) IS NOT NULL";

/// A row of [`SETTABLE`].
#[derive(Clone, Deserialize)]
pub struct Sequence {
    oid: u32,
    /// The sequence's name with its schema, as Postgres has quoted it.
    name: QuotedName,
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

/// A sequence's OID, its last value and `is_called`.
type PositionRow = (u32, Option<String>, bool);
/// A sequence's OID and its last value.
type UsedRow = (u32, Option<String>);

/// One reply for each [`PER_QUERY`] sequences.
pub struct PositionReplies(Vec<Reply<Vec<PositionRow>>>);

/// The reply to [`USED`], unless no sequence is watched.
pub struct UsedReply(Option<Reply<Vec<UsedRow>>>);

/// The sequences of one write.
#[derive(Default)]
pub struct Sequences {
    watched: Vec<Sequence>,
    /// Where each sequence stood before the statement. The list is empty until the statement may have run,
    /// and keeps only those that the statement may have set back once that is known.
    before: Vec<(Sequence, Position)>,
    /// Why some sequences that the login may set are not watched.
    unchecked: Option<&'static str>,
    /// Whether a sequence was gone before it could be read, so the statement has not run.
    pub is_outdated: bool,
}

impl Sequences {
    pub fn queue_list(exchange: &mut Exchange) -> Reply<Optional<Sequence>> {
        reply::optional_rows(exchange, SETTABLE, &[None])
    }

    pub async fn read_list(
        exchange: &mut Exchange<'_>,
        list: Reply<Optional<Sequence>>,
    ) -> Result<Self, Fault> {
        let Some(mut watched) = list.read(exchange).await? else {
            let unchecked = Some("this login may not read pg_sequence");
            return Ok(Self { unchecked, ..Self::default() });
        };
        let settable = watched.len();
        watched
            .retain(|it| settable <= MOST_WATCHED && (it.may_select == Some(true) || it.may_use));
        let unchecked = (watched.len() < settable).then_some(match settable {
            ..=MOST_WATCHED => "this login may set some that it may not read",
            _ => "this login may set over 1,000",
        });
        Ok(Self { watched, unchecked, ..Self::default() })
    }

    /// Flushes, so that the positions arrive even if the statement behind them never ends.
    pub fn queue_before(&self, exchange: &mut Exchange) -> PositionReplies {
        let replies = queue_positions(exchange, &self.watched);
        if !self.watched.is_empty() {
            exchange.outbox().flush();
        }
        replies
    }

    pub async fn read_before(
        &mut self,
        exchange: &mut Exchange<'_>,
        replies: PositionReplies,
    ) -> Result<(), Fault> {
        let positions = read_positions(exchange, &self.watched, replies).await;
        self.is_outdated = positions.as_ref().is_err_and(is_gone);
        self.before = positions?;
        Ok(())
    }

    /// Asks which of the watched sequences the write has used.
    pub fn queue_used(&self, exchange: &mut Exchange) -> UsedReply {
        UsedReply((!self.watched.is_empty()).then(|| {
            let oids = Vec::from_iter(self.watched.iter().map(|it| it.oid));
            reply::pinned_rows(exchange.outbox(), USED, &[Some(&oid_array(&oids))])
        }))
    }

    /// Forgets the sequences that the statement has not used, or has only moved ahead. If one of
    /// those goes back, another session has done it.
    pub async fn read_used(
        &mut self,
        exchange: &mut Exchange<'_>,
        used: UsedReply,
    ) -> Result<(), Fault> {
        if let UsedReply(Some(used)) = used {
            let used = used.read(exchange).await?;
            self.before.retain(|(sequence, before)| {
                used.iter().filter(|(oid, _)| *oid == sequence.oid).any(|(_, last)| {
                    let last = last.as_deref().and_then(|last| last.parse().ok());
                    last.is_none_or(|last| sequence.is_behind(Position(last, true), *before))
                })
            });
        }
        Ok(())
    }

    /// The sequences that the statement may have set back: each OID and name, and the last value before it.
    pub fn last_values(&self) -> impl Iterator<Item = (u32, &str, i64)> {
        let called = self.before.iter().filter(|(_, Position(_, is_called))| *is_called);
        called.filter_map(|(it, Position(last, _))| {
            Some((it.oid, it.name.as_str(), (*last).try_into().ok()?))
        })
    }

    /// What the result of a write has to say about sequences.
    pub async fn remarks(&self, exchange: &mut Exchange<'_>) -> Result<Vec<String>, Fault> {
        let describe = |SetBack { sequence, before, now, .. }: &SetBack| {
            let to = now.map(|now| format!(" to {}", now.0)).unwrap_or_default();
            format!("{}, at {}, is set back{to}", sequence.name.as_str(), before.0)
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

    /// Returns how many sequences it has put back. A restart of ours has been rolled back by now, so one
    /// that shows is another session's, and stays.
    async fn put_back(&self, exchange: &mut Exchange<'_>) -> Result<usize, Fault> {
        let mut set_back = self.set_back(exchange).await?;
        set_back.retain(|it| !it.is_restarted);
        let set = |SetBack { sequence, before: Position(last, is_called), .. }: &SetBack| {
            let values = [sequence.oid.to_string(), last.to_string(), is_called.to_string()];
            let values = values.each_ref().map(|value| Some(value.as_str()));
            reply::pinned_rows::<(bool,)>(exchange.outbox(), SET, &values)
        };
        let replies = Vec::from_iter(set_back.iter().map(set));
        exchange.sync();
        for reply in replies {
            reply.read(exchange).await?;
        }
        exchange.catch_up().await?;
        Ok(set_back.len())
    }

    /// The sequences that are now behind their position in `before`. They are listed again, since they may
    /// have been renamed or dropped.
    async fn set_back(&self, exchange: &mut Exchange<'_>) -> Result<Vec<SetBack<'_>>, Fault> {
        if self.before.is_empty() {
            return Ok(Vec::new());
        }
        let oids = Vec::from_iter(self.before.iter().map(|(sequence, _)| sequence.oid));
        let current = reply::pinned_rows(exchange.outbox(), SETTABLE, &[Some(&oid_array(&oids))]);
        exchange.sync();
        exchange.opened().await?;
        let current: Vec<Sequence> = current.read(exchange).await?;
        let replies = queue_positions(exchange, &current);
        exchange.sync();
        let positions = read_positions(exchange, &current, replies).await?;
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

    /// Appends a query for the sequence's position. Selecting from the sequence is better than
    /// `pg_sequence_last_value`, whose lock lasts until the transaction ends.
    fn append_position_query<'q>(&self, sql: &'q mut Sql) -> &'q mut Sql {
        sql.text("SELECT ").number(self.oid.into()).text("::int8, ");
        match self.may_select {
            Some(true) => sql.text("last_value::text, is_called FROM ").quoted_name(&self.name),
            _ => sql.text("pg_sequence_last_value(").number(self.oid.into()).text(")::text, true"),
        }
    }
}

/// Whether a sequence, or its schema, no longer exists under the name or OID that was listed.
fn is_gone(fault: &Fault) -> bool {
    matches!(fault, Fault::Server(error) if matches!(error.code, SqlState::UNDEFINED_TABLE | SqlState::UNKNOWN_SCHEMA | SqlState::INTERNAL_ERROR))
}

fn queue_positions(exchange: &mut Exchange, sequences: &[Sequence]) -> PositionReplies {
    let queue = |some: &[Sequence]| {
        let mut query = Sql::new("");
        query.each(["", " UNION ALL "], some, |sql, sequence| sequence.append_position_query(sql));
        reply::pinned_rows(exchange.outbox(), query.as_str(), &[])
    };
    PositionReplies(sequences.chunks(PER_QUERY).map(queue).collect())
}

/// Leaves out a sequence whose position this login cannot see.
async fn read_positions(
    exchange: &mut Exchange<'_>,
    sequences: &[Sequence],
    PositionReplies(replies): PositionReplies,
) -> Result<Vec<(Sequence, Position)>, Fault> {
    let mut positions = Vec::new();
    for (some, reply) in sequences.chunks(PER_QUERY).zip(replies) {
        for (oid, last, is_called) in reply.read(exchange).await? {
            let sequence = some.iter().find(|sequence| sequence.oid == oid).cloned();
            let last = last.and_then(|last| last.parse().ok());
            positions.extend(sequence.zip(last.map(|last| Position(last, is_called))));
        }
    }
    Ok(positions)
}
