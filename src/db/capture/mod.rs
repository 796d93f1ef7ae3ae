//! Finds the rows that a write has changed, while its transaction is still open. This needs no trigger.
//!
//! The new versions are the rows that the writer sees and has written itself. The old ones are still
//! visible to a second connection, the witness, and the writer's row locks keep them from changing.
//! Each step is one round trip:
//!
//! 1. The witness lists the rows that some transaction has deleted, replaced or locked.
//! 2. The writer keeps those that it no longer sees, and reads the new versions.
//! 3. The witness reads those that it still sees. That drops what another session has changed meanwhile.
//!
//! A small table is scanned. In a large one the rows are looked up, which takes one more round trip for
//! each level of a cascade. If that finds fewer than were counted, the steps are repeated with a scan.
//! A table for which any step fails is reported as unseen, never as partly seen.

mod facts;
pub mod locator;
mod search;
pub mod versions;

use std::collections::HashMap;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::time::timeout;

use self::facts::{FACTS, Facts};
pub use self::facts::{TRANSACTION_FACTS, TransactionFacts};
pub use self::search::SAMPLE_SEARCH;
use self::search::{Candidate, Fields, NOT_READ, Search, SearchResult};
use self::versions::{Author, CapturedTable, Versions};
use crate::base::error::Result;
use crate::db::fault::Fault;
use crate::db::pipeline::PIN_PATH;
use crate::db::session::exchange::Exchange;
use crate::db::session::target::Target;
use crate::db::session::{ending, opening, optional};
use crate::db::sql::{Origin, Param, Sql};
use crate::db::table_stats::TableStats;

const LONGEST_SCAN_MS: u64 = 2000;
/// Over all tables.
const MOST_CELLS: u64 = 100_000;
const WAIT_FOR_WITNESS: Duration = Duration::from_secs(1);
/// Each of the witness's statements has to see what has been committed by then.
const BEGIN_WITNESS: &str = "BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY";
const NO_WITNESS: &str = "no second connection could be had to read its old rows";

/// Both connections have to print a value alike, whatever the write has set.
const SETTINGS: [&str; 7] = [
    PIN_PATH,
    "SET LOCAL DateStyle = ISO",
    "SET LOCAL TimeZone = UTC",
    "SET LOCAL IntervalStyle = postgres",
    "SET LOCAL extra_float_digits = 3",
    "SET LOCAL bytea_output = hex",
    "SET LOCAL lc_monetary TO DEFAULT",
];

/// What is known of a write when its capture begins.
pub struct Changed {
    /// With their counts.
    pub tables: Vec<TableStats>,
    /// It was one `INSERT`, `UPDATE`, `DELETE` or `MERGE`, which has changed rows of its target.
    pub is_plain: bool,
    /// By DDL, or by a trigger of a table tool's statement.
    pub has_changed_structure: bool,
    pub has_edited_large_object: bool,
    pub transaction_facts: TransactionFacts,
}

/// `id` is the low half of the writer's transaction id.
pub async fn capture(
    writer: &mut Exchange<'_>,
    changed: &Changed,
    id: u32,
) -> Result<Vec<CapturedTable>, Fault> {
    let located = locator::located(&changed.transaction_facts.located);
    let search = |table| {
        Search::new(
            table,
            &changed.tables,
            &located,
            &changed.transaction_facts,
            changed.is_plain,
            id,
        )
    };
    let mut searches = Vec::from_iter(changed.tables.iter().map(search));
    let pid = writer.pid().to_string();
    let oids = Param::array(changed.tables.iter().map(|table| table.oid));
    let is_narrowed = Param::Text(writer.target.tables.is_some().to_string());
    let mut facts = Some(Sql::with(&FACTS, [oids, pid.as_str().into(), is_narrowed]));
    let mut open = Vec::from_iter(&mut searches);
    // The witness would not know of a table or a column that the write has made.
    if changed.has_changed_structure {
        ask_writer_for_facts(writer, &mut open, &mut facts).await?;
    }
    while !open.is_empty() {
        search_once(writer, &mut open, &mut facts).await?;
        open.retain_mut(|search| search.conclude());
    }
    for search in &mut searches {
        judge(search, |search| search.check_policies(&changed.tables));
    }
    Ok(captured(searches, changed, writer.target))
}

/// Takes the three steps. `facts` is the query for them, until it has been asked. A failure of the
/// witness leaves tables unseen, and a failure of the writer is the write's.
async fn search_once(
    writer: &mut Exchange<'_>,
    searches: &mut [&mut Search<'_>],
    facts: &mut Option<Sql>,
) -> Result<(), Fault> {
    let mut listed = None;
    while searches.iter().any(|it| it.has_old_rows())
        && let Some(mut witness) = witness(writer.target).await
    {
        match list_candidates(&mut witness, searches, facts).await {
            Ok(()) => listed = Some(witness),
            Err(fault) if witness.was_stale(&fault) => continue,
            Err(fault) => _ = ending::fail(witness, fault).await,
        }
        break;
    }
    ask_writer_for_facts(writer, searches, facts).await?;
    let Some(mut witness) = listed else {
        give_up_old_rows(searches);
        return take_steps(writer, searches, &[NEW_ROWS], Ending::Stay).await;
    };
    take_steps(writer, searches, &[NEW_ROWS, GONE], Ending::Stay).await?;
    let read = take_steps(&mut witness, searches, &[OLD_ROWS], Ending::Leave).await;
    if ending::end(witness, read).await.is_err() {
        give_up_old_rows(searches);
    }
    Ok(())
}

fn give_up_old_rows(searches: &mut [&mut Search]) {
    for search in searches.iter_mut().filter(|it| it.has_old_rows()) {
        search.versions = Err(NO_WITNESS);
    }
}

/// A second connection, if there is one within a moment.
async fn witness(target: Target<'_>) -> Option<Exchange<'_>> {
    let open = async {
        let mut witness = opening::open(target, Origin::Generated, BEGIN_WITNESS).await.ok()?;
        // A pooler takes any number of clients, and makes them wait for a backend only now. Its
        // last one may be the writer's.
        if target.pool.login.server().is_pooler {
            witness.sync();
            witness.opened().await.ok()?;
        }
        Some(witness)
    };
    timeout(WAIT_FOR_WITNESS, target.pool.has_room_for_two().then_some(open)?).await.ok()?
}

/// The first step. The facts come behind the lists: a table only grows while the writer holds its
/// lock, so one that is small by the facts has been scanned.
async fn list_candidates(
    witness: &mut Exchange<'_>,
    searches: &mut [&mut Search<'_>],
    facts: &mut Option<Sql>,
) -> Result<(), Fault> {
    let listing = Vec::from_iter((0..searches.len()).filter(|&at| searches[at].has_old_rows()));
    let queries = listing.iter().map(|&at| searches[at].candidates_query());
    let queries = queries.chain(facts.clone().map(Ok)).collect::<Result<Vec<_>>>()?;
    let mut lists = optional::queue(witness, &queries, &SETTINGS, LONGEST_SCAN_MS).await?;
    let facts_reply =
        lists.split_off(listing.len()).into_iter().map(|reply| reply.with_row_type()).collect();
    let lists = optional::read::<Candidate>(witness, lists).await?;
    if facts.is_some() {
        learn(searches, optional::read(witness, facts_reply).await?);
        *facts = None;
    }
    for (at, rows) in listing.into_iter().zip(lists) {
        judge(searches[at], |search| search.take_candidates(rows));
    }
    follow_cascades(witness, searches).await
}

/// Follows foreign keys from the candidates into large tables, level by level, until no row is new.
async fn follow_cascades(
    witness: &mut Exchange<'_>,
    searches: &mut [&mut Search<'_>],
) -> Result<(), Fault> {
    let index_of: HashMap<_, _> = searches.iter().map(|it| it.table.oid).zip(0..).collect();
    let mut followed = vec![0; searches.len()];
    loop {
        let (mut children, mut queries) = (Vec::new(), Vec::new());
        for (child, search) in searches.iter().enumerate() {
            for key in search.references_to_follow() {
                if let Some(&parent) = index_of.get(&key.parent)
                    && followed[parent] < searches[parent].candidates()
                {
                    children.push(child);
                    queries.push(search.cascade_query(key, searches[parent], followed[parent])?);
                }
            }
        }
        if queries.is_empty() {
            return Ok(());
        }
        followed = searches.iter().map(|it| it.candidates()).collect();
        for (child, rows) in children.into_iter().zip(ask(witness, &queries, Ending::Stay).await?) {
            judge(searches[child], |search| search.take_candidates(rows));
        }
    }
}

async fn ask_writer_for_facts(
    writer: &mut Exchange<'_>,
    searches: &mut [&mut Search<'_>],
    facts: &mut Option<Sql>,
) -> Result<(), Fault> {
    if let Some(query) = facts.take() {
        learn(searches, ask(writer, &[query], Ending::Stay).await?);
    }
    Ok(())
}

fn learn(searches: &mut [&mut Search], answer: Vec<Option<Vec<Facts>>>) {
    let (mut facts, mut cells) = (answer.into_iter().flatten().flatten(), MOST_CELLS);
    for search in searches {
        let mut facts = facts.next();
        search.ancestors.extend(facts.iter_mut().flat_map(|it| it.ancestors.drain(..)));
        judge(search, |search| search.learn(facts.ok_or(NOT_READ)?, &mut cells));
    }
}

/// One query for each table that needs it.
struct TableQuery {
    is_needed: fn(&Search) -> bool,
    query: fn(&Search) -> Result<Sql>,
    take: fn(&mut Search, Vec<Fields>) -> SearchResult,
}

const NEW_ROWS: TableQuery = TableQuery {
    is_needed: |search| search.has_new_rows(),
    query: |search| search.new_rows_query(),
    take: |search, rows| search.take_new(rows),
};
const GONE: TableQuery = TableQuery {
    is_needed: |search| search.has_old_rows(),
    query: |search| search.gone_query(),
    take: |search, rows| search.take_gone(rows),
};
const OLD_ROWS: TableQuery = TableQuery {
    is_needed: |search| search.has_old_rows(),
    query: |search| search.old_rows_query(),
    take: |search, rows| search.take_old(rows),
};

/// Whether the transaction ends with a round trip's queries.
#[derive(PartialEq)]
enum Ending {
    Stay,
    Leave,
}

/// Takes the `steps` for all tables in one round trip.
async fn take_steps(
    exchange: &mut Exchange<'_>,
    searches: &mut [&mut Search<'_>],
    steps: &[TableQuery],
    ending: Ending,
) -> Result<(), Fault> {
    let pairs = steps.iter().flat_map(|step| (0..searches.len()).map(move |at| (step, at)));
    let pairs = Vec::from_iter(pairs.filter(|&(step, at)| (step.is_needed)(searches[at])));
    let queries = pairs.iter().map(|&(step, at)| (step.query)(searches[at]));
    let answers = ask(exchange, &queries.collect::<Result<Vec<_>>>()?, ending).await?;
    for ((step, at), rows) in pairs.into_iter().zip(answers) {
        judge(searches[at], |search| (step.take)(search, rows.ok_or(NOT_READ)?));
    }
    Ok(())
}

/// Gives a table up for the first reason that there is.
fn judge(search: &mut Search, step: impl FnOnce(&mut Search) -> SearchResult) {
    if search.versions.is_ok()
        && let Err(reason) = step(search)
    {
        search.versions = Err(reason);
    }
}

async fn ask<T: DeserializeOwned>(
    exchange: &mut Exchange<'_>,
    queries: &[Sql],
    ending: Ending,
) -> Result<Vec<Option<Vec<T>>>, Fault> {
    if queries.is_empty() {
        return Ok(Vec::new());
    }
    let replies = optional::queue(exchange, queries, &SETTINGS, LONGEST_SCAN_MS).await?;
    if ending == Ending::Leave {
        exchange.queue_cleanup(None);
    }
    optional::read(exchange, replies).await
}

/// Tells for each new row what has written it.
fn captured(searches: Vec<Search>, changed: &Changed, target: Target) -> Vec<CapturedTable> {
    let Changed { is_plain, has_changed_structure, .. } = *changed;
    let facts = searches.iter().find_map(|it| it.facts.as_ref());
    let (has_triggers, may_be_replaced) = facts.map_or((true, true), |it| it.triggers);
    // A plain statement writes all its rows as one command, and each trigger as a later one.
    // But a trigger that changes an inserted row again leaves its own command on it.
    let is_blurred = searches.iter().any(|Search { table, versions, .. }| {
        let [inserted, updated, deleted] = table.counts;
        inserted > 0 && versions.as_ref().is_ok_and(|it| updated + deleted > it.old.len() as u64)
    });
    let first = searches.iter().flat_map(|it| &it.commands).min().copied();
    let author = |command: &u32| match (has_triggers, is_plain && !may_be_replaced && !is_blurred) {
        (true, false) => Author::Either,
        (true, true) if Some(*command) != first => Author::Trigger,
        _ => Author::Statement,
    };
    let captured = |Search { table, versions, commands, facts, ancestors, .. }| CapturedTable {
        name: ancestors
            .into_iter()
            .find(|name| target.tables.is_some_and(|visible| visible.contains(name)))
            .unwrap_or_else(|| table.name_within(target.tables)),
        oid: table.oid,
        real_name: table.name.clone(),
        root: table.root().clone(),
        is_only_updated: table.counts[1] == table.total(),
        has_rule: facts.as_ref().is_some_and(|it| it.has_rule),
        // A dry run may have switched it off.
        may_have_policies: has_changed_structure
            || facts.as_ref().is_none_or(|it| it.may_have_policies),
        versions: versions.map(|it| Versions {
            authors: commands[..it.new.len()].iter().map(author).collect(),
            ..it
        }),
    };
    searches.into_iter().map(captured).collect()
}
