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
//! No other session can change a row that the writer holds. So where it holds just as many as were counted, as
//! after most plain writes, the last two steps are taken at once.
//!
//! A small table is scanned. In a large one the rows are looked up, which takes one more round trip for
//! each level of a cascade. If that finds fewer than were counted, the steps are repeated: for the rows that
//! the changed ones refer to, and at last with a scan. A table for which any step fails is reported as
//! unseen, never as partly seen.
//!
//! A step of an undo mostly replaces versions that are known already. Then the second step is all it takes.

mod authors;
pub mod changes;
pub mod facts;
pub mod loaded;
pub mod locator;
pub mod queries;
pub mod row;
mod search;
mod steps;
pub mod table;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use self::authors::name_authors;
use self::changes::{CapturedTable, RowChange, Unseen, mark_handovers, pair_replaced};
use self::facts::{Facts, INPUTS_OF_POLICIES, WriterState};
use self::locator::LocatedRows;
use self::queries::{Ending, ask};
use self::row::Ctid;
pub use self::search::{KnownRows, SAMPLE_SEARCH};
use self::search::{NOT_READ, Search};
use self::steps::{
    GONE, HELD_ROWS, NEW_ROWS, OLD_ROWS, OTHER_OLD_ROWS, Questions, judge, take_steps,
};
use self::table::Table;
use crate::base::error::{Result, ToolError};
use crate::db::fault::Fault;
use crate::db::pipeline::oid_array;
use crate::db::session::exchange::Exchange;
use crate::db::session::target::Target;
use crate::db::session::{ending, opening, reply};
use crate::db::sql::Origin;
use crate::db::table_stats::TableStats;
use crate::observe::{Event, emit};

/// Writers can hold all the backends that a pooler has or that Postgres allows, while each waits for a second one. So
/// there they give up soon, and then try again one at a time, with more patience.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const WAITS_BEHIND_POOLER: [Duration; 2] = [FIRST_WAIT, Duration::from_secs(5)];
/// Each of the witness's statements has to see what has been committed by then.
const BEGIN_WITNESS: &str = "BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY";
const LOCKED_BY_WRITER: &str =
    "the write's own change of structure locks it, or its rows are too large or too slow to read";
pub const NO_WITNESS: &str = "no second connection could be had to read its old rows";

/// What is known of a write, or of one step of an undo, when its capture begins.
pub struct Changed<'c> {
    /// With their counts.
    pub tables: &'c [TableStats],
    /// The rows that its statements have located, by their tables.
    pub located: &'c HashMap<u32, LocatedRows>,
    pub state: &'c WriterState,
    /// The low half of the writer's transaction id.
    pub xid: u32,
    /// It was one `INSERT`, `UPDATE`, `DELETE` or `MERGE`, which has changed rows of its target.
    pub is_plain: bool,
    /// The tables that its statements name as their targets, if all are plain and these are known.
    pub targets: Option<&'c [u32]>,
    /// By DDL, or by a trigger of a table tool's statement.
    pub has_changed_structure: bool,
    /// It will not run again for its capture, so it waits longer for a witness.
    pub is_patient: bool,
    pub known: Option<&'c dyn KnownRows>,
    /// The known versions that the statements of a step have replaced themselves, each with its table.
    pub hits: &'c HashSet<(u32, Ctid)>,
}

pub async fn capture(
    writer: &mut Exchange<'_>,
    changed: &Changed<'_>,
    facts: &mut Facts,
) -> Result<Vec<CapturedTable>, Fault> {
    let tables = changed.tables.iter();
    let mut searches =
        Vec::from_iter(tables.map(|it| Search::new(it, changed.located.get(&it.oid), changed.xid)));
    // The witness would not know of a table or a column that the write has made.
    if changed.has_changed_structure || changed.known.is_some() || !facts.tables.is_empty() {
        ask_writer_for_facts(writer, &mut searches, facts).await?;
    }
    let mut open = Vec::from_iter(0..searches.len());
    if let Some(known) = changed.known {
        searches.iter_mut().for_each(|it| it.continue_from(known, changed.hits));
        take_steps(writer, &mut searches, &open, &[NEW_ROWS, GONE], Ending::Stay).await?;
        open.retain(|&at| searches[at].is_short_of_rows());
    }
    let mut found_before = 0;
    while !open.is_empty() {
        search_once(writer, &mut searches, &open, facts, changed).await?;
        open.retain(|&at| searches[at].is_short_of_rows());
        let found: u64 = searches.iter().flat_map(Search::found).sum();
        let leads = Vec::from_iter(open.iter().map(|&at| searches[at].leads_from(&searches)));
        if found > std::mem::replace(&mut found_before, found)
            && leads.iter().any(|it| !it.is_empty())
        {
            open.iter().zip(leads).for_each(|(&at, leads)| searches[at].follow(leads));
        } else {
            open.retain(|&at| searches[at].falls_back_to_scan());
        }
    }
    let state = changed.state;
    // Under a stricter isolation, a row that is newer than the writer's snapshot would look deleted.
    let may_have_rolled_back =
        state.is_read_committed && (state.may_have_caught || facts.write.has_triggers);
    for search in &mut searches {
        judge(search, |it| it.check_counts(may_have_rolled_back));
    }
    if changed.tables.len() > 1 {
        check_policies(writer, &mut searches, changed.tables).await?;
    }
    Ok(captured(searches, changed, facts, writer.target))
}

async fn check_policies(
    writer: &mut Exchange<'_>,
    searches: &mut [Search<'_>],
    changed: &[TableStats],
) -> Result<(), Fault> {
    let sources = Vec::from_iter(searches.iter().filter_map(Search::filtered_source));
    if sources.is_empty() {
        return Ok(());
    }
    let reply = reply::optional_rows::<(u32, Vec<u32>)>(
        writer,
        &INPUTS_OF_POLICIES,
        &[Some(&oid_array(&sources))],
    );
    let inputs = HashMap::<_, _>::from_iter(reply.read(writer).await?.unwrap_or_default());
    for search in searches {
        if let Some(source) = search.filtered_source() {
            judge(search, |it| it.check_policies(changed, inputs.get(&source).ok_or(NOT_READ)?));
        }
    }
    Ok(())
}

/// Takes the three steps for the `open` searches. A failure of the witness leaves tables unseen, and a
/// failure of the writer is the write's.
async fn search_once(
    writer: &mut Exchange<'_>,
    searches: &mut [Search<'_>],
    open: &[usize],
    facts: &mut Facts,
    changed: &Changed<'_>,
) -> Result<(), Fault> {
    let watched = Vec::from_iter(open.iter().copied().filter(|&at| searches[at].needs_witness()));
    let mut listed = None;
    while !watched.is_empty() && writer.target.pool.has_room_for_two() {
        let mut witness = match witness(writer.target, changed.is_patient).await {
            Ok(witness) => witness,
            Err(fault) => {
                report(writer.target, fault);
                break;
            }
        };
        match list_candidates(&mut witness, searches, &watched, facts, writer.pid()).await {
            Ok(()) => listed = Some(witness),
            Err(fault) if witness.was_stale(&fault) => continue,
            Err(fault) => report(writer.target, ending::fail(witness, fault).await),
        }
        break;
    }
    ask_writer_for_facts(writer, searches, facts).await?;
    let give_up = |searches: &mut [Search]| {
        watched.iter().for_each(|&at| judge(&mut searches[at], |_| Err(NO_WITNESS)))
    };
    let Some(mut witness) = listed else {
        give_up(searches);
        return take_steps(writer, searches, open, &[NEW_ROWS], Ending::Stay).await;
    };
    let ended = if changed.is_plain && watched.iter().all(|&at| searches[at].holds_as_counted()) {
        let read = read_side_by_side(writer, &mut witness, searches, open, &watched).await?;
        match read {
            Ok(()) => ending::end_after_answer(witness, ()).await,
            Err(fault) => Err(ending::fail(witness, fault).await),
        }
    } else {
        take_steps(writer, searches, open, &[NEW_ROWS, GONE], Ending::Stay).await?;
        let read = take_steps(&mut witness, searches, &watched, &[OLD_ROWS], Ending::Leave).await;
        ending::end(witness, read).await
    };
    if let Err(fault) = ended {
        report(writer.target, fault);
        give_up(searches);
    }
    Ok(())
}

/// Has the witness read the old rows while the writer reads the new ones, which saves a round trip where the
/// candidates are known to be right. The outer error is the writer's, and the inner one the witness's.
async fn read_side_by_side(
    writer: &mut Exchange<'_>,
    witness: &mut Exchange<'_>,
    searches: &mut [Search<'_>],
    open: &[usize],
    watched: &[usize],
) -> Result<Result<(), Fault>, Fault> {
    let own = Questions::of(searches, open, &[NEW_ROWS, GONE])?;
    let held = Questions::of(searches, watched, &[HELD_ROWS])?;
    let may_go_on = watched.iter().any(|&at| searches[at].has_other_candidates());
    let ending = if may_go_on { Ending::Stay } else { Ending::Leave };
    let (own, held) = tokio::join!(own.ask(writer, Ending::Stay), held.ask(witness, ending));
    own?.give_to(searches);
    let read = async {
        held?.give_to(searches);
        take_steps(witness, searches, watched, &[OTHER_OLD_ROWS], Ending::Stay).await
    };
    Ok(read.await)
}

/// The caller is told only that there was no witness, so the log has the cause.
fn report(target: Target, fault: Fault) {
    emit(Event::NoWitness(&target.explain(fault).message));
}

/// A second connection. A busy pool must not cost a write its undo, so this waits for most of the time
/// that the call has left.
async fn witness(target: Target<'_>, is_patient: bool) -> Result<Exchange<'_>, Fault> {
    let is_pooler = target.pool.login.server().is_pooler;
    let open = async {
        let mut witness = opening::open(target, Origin::Generated, BEGIN_WITNESS).await?;
        // A pooler takes any number of clients, and makes them wait for a backend only now. Its
        // last one may be the writer's.
        if is_pooler {
            witness.sync();
            witness.opened().await?;
        }
        Ok(witness)
    };
    let longest = target.deadline.left().mul_f32(0.8);
    let wait =
        if is_pooler { longest.min(WAITS_BEHIND_POOLER[usize::from(is_patient)]) } else { longest };
    let must_make_room = async {
        sleep(FIRST_WAIT).await;
        while is_patient || !target.pool.is_server_full() {
            sleep(FIRST_WAIT).await;
        }
    };
    tokio::select! {
        biased;
        witness = open => witness,
        _ = timeout(wait, must_make_room) => Err(ToolError::connection("no connection came in time.").into()),
    }
}

/// The first step. The facts come behind the lists: a table only grows while the writer holds its
/// lock, so one that is small by the facts has been scanned.
async fn list_candidates(
    witness: &mut Exchange<'_>,
    searches: &mut [Search<'_>],
    watched: &[usize],
    facts: &mut Facts,
    writer_pid: i32,
) -> Result<(), Fault> {
    let queries =
        watched.iter().map(|&at| searches[at].candidates_query()).collect::<Result<_>>()?;
    let question = facts.query(undescribed(searches), writer_pid);
    let is_first = question.is_some();
    let lists = ask(witness, queries, question.map(|sql| (&mut *facts, sql)), Ending::Stay).await?;
    learn(searches, facts);
    for (&at, answer) in watched.iter().zip(lists) {
        let search = &mut searches[at];
        search.must_list_again = is_first && answer.is_none() && search.needs_own_query();
        if !search.must_list_again {
            judge(search, |search| search.take_candidates(answer));
        }
    }
    follow_cascades(witness, searches).await
}

/// Follows foreign keys from the candidates into large tables, level by level, until no row is new.
async fn follow_cascades(
    witness: &mut Exchange<'_>,
    searches: &mut [Search<'_>],
) -> Result<(), Fault> {
    let position_of = HashMap::<_, _>::from_iter(searches.iter().map(|it| it.stats.oid).zip(0..));
    let mut followed = vec![0; searches.len()];
    loop {
        let sources = Vec::from_iter(searches.iter().map(|it| it.cascade_sources().count()));
        let (mut children, mut queries) = (Vec::new(), Vec::new());
        for child in 0..searches.len() {
            if std::mem::take(&mut searches[child].must_list_again) {
                children.push(child);
                queries.push(searches[child].candidates_query()?);
            }
            for key in searches[child].references_to_follow() {
                if let Some(&parent) = position_of.get(&key.parent)
                    && followed[parent] < sources[parent]
                {
                    children.push(child);
                    queries.push(searches[child].cascade_query(
                        key,
                        &searches[parent],
                        followed[parent],
                    )?);
                }
            }
        }
        if queries.is_empty() {
            return Ok(());
        }
        followed = sources;
        for (child, answer) in
            children.into_iter().zip(ask(witness, queries, None, Ending::Stay).await?)
        {
            judge(&mut searches[child], |search| search.take_candidates(answer));
        }
    }
}

fn undescribed<'s>(searches: &'s [Search]) -> impl Iterator<Item = u32> + 's {
    searches.iter().filter(|it| it.table.is_none() && it.status.is_ok()).map(|it| it.stats.oid)
}

async fn ask_writer_for_facts(
    writer: &mut Exchange<'_>,
    searches: &mut [Search<'_>],
    facts: &mut Facts,
) -> Result<(), Fault> {
    let question = facts.query(undescribed(searches), writer.pid());
    ask(writer, Vec::new(), question.map(|sql| (&mut *facts, sql)), Ending::Stay).await?;
    learn(searches, facts);
    Ok(())
}

fn learn(searches: &mut [Search], facts: &Facts) {
    for search in searches.iter_mut().filter(|it| it.table.is_none()) {
        judge(search, |it| it.learn(facts.tables.get(&it.stats.oid), facts.write.bytes_of_a_page));
    }
}

fn captured(
    searches: Vec<Search>,
    changed: &Changed,
    facts: &Facts,
    target: Target,
) -> Vec<CapturedTable> {
    // A trigger that changes an inserted row again leaves its own command on that row.
    let is_blurred = searches.iter().any(|it| {
        let [inserted, updated, deleted] = it.stats.counts;
        inserted > 0 && it.status.is_ok() && updated + deleted > it.found()[0]
    });
    let captured = |search: Search| {
        let TableStats { oid, name, counts, .. } = search.stats;
        let unknown = || Table::named(*oid, name.clone(), search.stats.root().clone());
        let (mut table, shown_as) = match &search.table {
            Some(table) => (table.clone(), table.name_within(target.tables)),
            None => (Arc::new(unknown()), search.stats.name_within(target.tables)),
        };
        // A dry run may have switched row security off, and its rollback switches it on again.
        if changed.has_changed_structure {
            Arc::make_mut(&mut table).access.may_have_policies = true;
        }
        let (changes, hazard) = match search.status {
            Ok(()) => {
                let (changes, hazard) = search.into_changes(&table, changed.is_plain);
                (Ok(changes), hazard)
            }
            Err(NOT_READ) if changed.has_changed_structure => {
                (Err(Unseen { why: LOCKED_BY_WRITER, counts: *counts }), None)
            }
            Err(why) => (Err(Unseen { why, counts: *counts }), None),
        };
        CapturedTable { shown_as, table, changes, hazard }
    };
    let mut tables = Vec::from_iter(searches.into_iter().map(captured));
    if changed.known.is_none() {
        name_authors(
            &mut tables,
            facts,
            changed.is_plain && !is_blurred,
            changed.targets,
            changed.located,
        );
        tables.iter_mut().for_each(|it| pair_replaced(it, RowChange::is_logged));
        mark_handovers(&mut tables);
    } else {
        tables.iter_mut().for_each(|it| pair_replaced(it, |_| true));
    }
    tables
}
