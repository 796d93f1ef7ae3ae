//! Measures what each step of a change of structure locks, scans and rewrites. A step is one statement, or
//! in a long migration a run of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::base::names::TableName;
use crate::db::catalog;
use crate::db::fault::Fault;
use crate::db::session::exchange::Exchange;
use crate::db::session::reply::{self, One, Reply};
use crate::db::sql::Sql;
use crate::db::write::tags::tagged_rows;

/// Each list in a step's report has at most this many entries. A change to a thousand partitions must not flood its result.
const MOST_LISTED: usize = 20;

/// A measurement reads all the locks that are held by then. One after each statement would make the time of a
/// migration grow with the square of its length.
const MOST_MEASURED: usize = 200;

/// A report with more steps than this is condensed.
const MOST_REPORTED: usize = 50;

/// So many steps that have held others up stay apart in a condensed report.
const MOST_KEPT_APART: usize = 5;

const CLOCK: &str = "SELECT pg_catalog.date_part('epoch', pg_catalog.clock_timestamp())";

static BEFORE: LazyLock<String> = LazyLock::new(|| expand(include_str!("relations_before.sql")));

static HELD: LazyLock<String> = LazyLock::new(|| expand(include_str!("held_locks.sql")));

fn expand(file: &str) -> String {
    catalog::expand_with(file, &[("reads", include_str!("reads.sql"))])
}

/// The lock modes, from the weakest to the strongest.
const MODES: [&str; 8] = [
    "AccessShareLock",
    "RowShareLock",
    "RowExclusiveLock",
    "ShareUpdateExclusiveLock",
    "ShareLock",
    "ShareRowExclusiveLock",
    "ExclusiveLock",
    "AccessExclusiveLock",
];

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StepReport {
    /// The line of the script on which the step starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    #[serde(skip_serializing_if = "is_one")]
    pub statements: usize,
    pub duration_ms: u64,
    /// The locks by which this step blocks more than the steps before it did, the strongest first.
    pub locks: Vec<Lock>,
    pub rewrote: Vec<String>,
    pub scanned: Vec<String>,
    /// How many locks were left out of `locks`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more: Option<usize>,
    /// The locks by which the transaction blocks others after this step, the strongest first.
    #[serde(skip)]
    pub held: Vec<Lock>,
    /// The command tag of its last statement.
    #[serde(skip)]
    pub tag: String,
    /// A table that the step has scanned or rewritten under a lock that blocks others.
    #[serde(skip)]
    pub held_up: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Lock {
    pub schema: String,
    pub table: String,
    pub mode: &'static str,
    pub blocks: &'static str,
}

fn is_one(count: &usize) -> bool {
    *count == 1
}

/// For each statement, whether a step ends with it.
///
/// Dropping or emptying a table takes its counters along, and rows that were written to it in the same step
/// would count against `write_rows`. So a step ends in between. A mistake in reading the text only refuses a call.
pub fn step_ends(statements: &[Sql]) -> Vec<bool> {
    let length = statements.len().div_ceil(MOST_MEASURED);
    if length == 1 {
        return vec![true; statements.len()];
    }
    let commands = Vec::from_iter(statements.iter().map(|sql| sql.keywords().into_iter().next()));
    let command = |index: usize| commands.get(index).and_then(Option::as_deref).unwrap_or_default();
    let mut has_written = false;
    let ends = |index: usize| {
        has_written |= matches!(command(index), "INSERT" | "UPDATE" | "DELETE" | "MERGE" | "WITH");
        let ends = (index + 1).is_multiple_of(length)
            || index + 1 == statements.len()
            || command(index) == "TRUNCATE"
            || has_written && matches!(command(index + 1), "DROP" | "TRUNCATE");
        has_written &= !ends;
        ends
    };
    (0..statements.len()).map(ends).collect()
}

impl StepReport {
    /// Makes one step of this one and the `next`.
    fn absorb(&mut self, next: Self) {
        let mut more = self.more.unwrap_or(0) + next.more.unwrap_or(0);
        for (names, later) in [(&mut self.rewrote, next.rewrote), (&mut self.scanned, next.scanned)]
        {
            let all = BTreeSet::from_iter(names.drain(..).chain(later));
            more += all.len().saturating_sub(MOST_LISTED);
            names.extend(all.into_iter().take(MOST_LISTED));
        }
        self.locks.retain(|lock| next.locks.iter().all(|later| later.name() != lock.name()));
        self.locks.extend(next.locks);
        self.locks.sort_by_key(|lock| Reverse(MODES.iter().position(|mode| *mode == lock.mode)));
        more += self.locks.len().saturating_sub(MOST_LISTED);
        self.locks.truncate(MOST_LISTED);
        self.statements += next.statements;
        self.duration_ms += next.duration_ms;
        self.more = (more > 0).then_some(more);
        self.held_up = self.held_up.take().or(next.held_up);
        (self.held, self.tag) = (next.held, next.tag);
    }

    /// Whether others have to wait for `table` once this step has run.
    pub fn blocks(&self, table: &str) -> bool {
        self.held.iter().any(|lock| lock.name() == table)
    }
}

impl Lock {
    fn name(&self) -> String {
        format!("{}.{}", self.schema, self.table)
    }
}

/// What a lock keeps other sessions from doing, if anything.
fn blocks(mode: usize) -> Option<&'static str> {
    match mode {
        ..4 => None,
        4..7 => Some("writes"),
        _ => Some("reads and writes"),
    }
}

#[derive(Deserialize)]
struct HeldLock {
    oid: u32,
    table: Option<u32>,
    mode: String,
    /// The relation's data file, or `None` once the relation is dropped.
    file: Option<u32>,
    reads: u64,
    changed_rows: u64,
}

/// What was there before the write, and how it stood after the last step.
#[derive(Default)]
pub struct StatementProfiler {
    names: HashMap<u32, TableName>,
    files: HashMap<u32, u32>,
    reads: HashMap<u32, u64>,
    changed_rows: HashMap<u32, u64>,
    /// The strongest mode of each table that an earlier step has blocked.
    blocked: HashMap<TableName, usize>,
    relations: HashSet<u32>,
    started: f64,
    /// The first line of the step that is running, and the tags of its statements so far.
    line: Option<usize>,
    tags: Vec<String>,
    /// The rows that the steps' tags report beyond those that the counters saw. That is measured for each
    /// step, since a later one may drop or empty a table, and its counters with it.
    pub uncounted: u64,
    steps: Vec<StepReport>,
}

/// A row of [`BEFORE`].
#[derive(Deserialize)]
pub struct Relation {
    oid: u32,
    /// The table's name. An index has none.
    name: Option<TableName>,
    file: u32,
    reads: u64,
}

/// The server's time, in seconds.
pub type ClockReply = Reply<One<(f64,)>>;

/// The replies to the questions that follow a step.
pub struct ProfileReplies {
    ended: ClockReply,
    held: Reply<Vec<HeldLock>>,
}

impl StatementProfiler {
    pub fn queue_start(exchange: &mut Exchange) -> Reply<Vec<Relation>> {
        reply::pinned_rows(exchange.outbox(), &BEFORE, &[])
    }

    /// `changed_rows` are the counters before the write, and `relations` all that were there.
    pub async fn read_start(
        exchange: &mut Exchange<'_>,
        before: Reply<Vec<Relation>>,
        changed_rows: HashMap<u32, u64>,
        relations: HashSet<u32>,
    ) -> Result<Self, Fault> {
        let mut profiler = Self { changed_rows, relations, ..Self::default() };
        for Relation { oid, name, file, reads } in before.read(exchange).await? {
            profiler.names.extend(name.map(|name| (oid, name)));
            profiler.files.insert(oid, file);
            profiler.reads.insert(oid, reads);
        }
        Ok(profiler)
    }

    pub fn queue_clock(exchange: &mut Exchange) -> ClockReply {
        reply::row(exchange.outbox(), CLOCK, &[])
    }

    /// Asks for the time and the locks at the end of a step.
    pub fn queue_step_end(exchange: &mut Exchange) -> ProfileReplies {
        let ended = Self::queue_clock(exchange);
        ProfileReplies { ended, held: reply::pinned_rows(exchange.outbox(), &HELD, &[]) }
    }

    pub async fn read_before(
        &mut self,
        exchange: &mut Exchange<'_>,
        clock: ClockReply,
        line: Option<usize>,
    ) -> Result<(), Fault> {
        self.line = line;
        (self.started,) = clock.read(exchange).await?;
        Ok(())
    }

    pub fn note_tag(&mut self, tag: &str) {
        self.tags.push(tag.into());
    }

    pub async fn read_step_end(
        &mut self,
        exchange: &mut Exchange<'_>,
        replies: ProfileReplies,
    ) -> Result<(), Fault> {
        let (ended,) = replies.ended.read(exchange).await?;
        let step = self.step(replies.held.read(exchange).await?, ended - self.started);
        self.steps.push(step);
        Ok(())
    }

    /// A long report keeps apart only the first steps that have held others up, and joins those around them.
    pub fn into_report(self) -> Vec<StepReport> {
        if self.steps.len() <= MOST_REPORTED {
            return self.steps;
        }
        let (mut report, mut kept_apart, mut was_apart) = (Vec::<StepReport>::new(), 0, false);
        for step in self.steps {
            let is_apart = step.held_up.is_some() && kept_apart < MOST_KEPT_APART;
            match report.last_mut().filter(|_| !is_apart && !was_apart) {
                Some(last) => last.absorb(step),
                None => report.push(step),
            }
            kept_apart += usize::from(is_apart);
            was_apart = is_apart;
        }
        report
    }

    /// Tables go by the names that others still know them under. One that the write has made holds
    /// nobody up, and is left out.
    fn step(&mut self, held: Vec<HeldLock>, seconds: f64) -> StepReport {
        let (mut modes, mut rewrote, mut scanned) =
            (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
        let mut tags = std::mem::take(&mut self.tags);
        let mut uncounted: u64 = tags.iter().filter_map(|tag| Some(tagged_rows(tag)?.1)).sum();
        for HeldLock { oid, table, mode, file, reads, changed_rows } in held {
            let earlier = self.changed_rows.insert(oid, changed_rows).unwrap_or(0);
            uncounted = uncounted.saturating_sub(changed_rows.saturating_sub(earlier));
            // Nobody else sees an index that we have made.
            if !self.relations.contains(&oid) {
                continue;
            }
            let Some(name) = self.names.get(&table.unwrap_or(oid)) else { continue };
            let Some(mode) = MODES.iter().position(|known| *known == mode) else { continue };
            // Every query of a table opens its indexes, so a lock on one holds the table up as well.
            let strongest = modes.entry(name).or_insert(mode);
            *strongest = mode.max(*strongest);
            if self.reads.insert(oid, reads).unwrap_or(0) < reads {
                scanned.insert(name);
            }
            if let Some(file) = file.filter(|_| table.is_none())
                && self.files.insert(oid, file) != Some(file)
            {
                rewrote.insert(name);
            }
        }
        self.uncounted += uncounted;
        modes.retain(|_, mode| blocks(*mode).is_some());
        let held_up = rewrote.iter().chain(&scanned).find(|name| modes.contains_key(*name));
        let held_up = held_up.map(ToString::to_string);
        let mut modes = Vec::from_iter(modes);
        modes.sort_by_key(|(_, mode)| Reverse(*mode));
        let mut taken = modes.clone();
        taken.retain(|&(name, mode)| self.blocked.insert(name.clone(), mode) < Some(mode));
        let more = [taken.len(), rewrote.len(), scanned.len()]
            .map(|it| it.saturating_sub(MOST_LISTED))
            .iter()
            .sum();
        let locks = |modes: Vec<(&TableName, usize)>| {
            let lock = |(name, mode): (&TableName, usize)| {
                let TableName { schema, table } = name.clone();
                Some(Lock { schema, table, mode: MODES[mode], blocks: blocks(mode)? })
            };
            modes.into_iter().take(MOST_LISTED).filter_map(lock).collect()
        };
        let listed = |names: BTreeSet<&TableName>| {
            names.iter().take(MOST_LISTED).map(ToString::to_string).collect()
        };
        StepReport {
            line: self.line,
            statements: tags.len(),
            duration_ms: (seconds * 1000.0).round() as u64,
            locks: locks(taken),
            held: locks(modes),
            rewrote: listed(rewrote),
            scanned: listed(scanned),
            more: (more > 0).then_some(more),
            tag: tags.pop().unwrap_or_default(),
            held_up,
        }
    }
}
