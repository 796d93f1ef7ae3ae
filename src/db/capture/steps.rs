//! The steps of a search, and how those of all tables share a round trip.

use super::queries::{Answer, Ending, ask};
use super::search::{NOT_READ, Search, SearchResult};
use super::table::Table;
use crate::base::error::Result;
use crate::db::fault::Fault;
use crate::db::session::exchange::Exchange;
use crate::db::sql::Sql;

type Take = fn(&mut Search, Answer) -> SearchResult;

/// One query for each table that needs it.
pub struct SearchStep {
    is_needed: fn(&Search) -> bool,
    query: fn(&Search, &Table) -> Result<Sql>,
    take: Take,
}

pub const NEW_ROWS: SearchStep = SearchStep {
    is_needed: |search| search.has_new_rows(),
    query: |search, table| search.new_rows_query(table),
    take: |search, answer| search.take_new(answer),
};
pub const GONE: SearchStep = SearchStep {
    is_needed: |search| search.has_suspects(),
    query: |search, _| search.gone_query(),
    take: |search, answer| search.take_gone(answer),
};
pub const OLD_ROWS: SearchStep = SearchStep {
    is_needed: |search| search.has_candidates(),
    query: |search, table| search.old_rows_query(table),
    take: |search, answer| search.take_old(answer),
};
/// It may be asked beside [`GONE`], and its answer has to be taken after that one's.
pub const HELD_ROWS: SearchStep =
    SearchStep { query: |search, table| search.held_rows_query(table), ..OLD_ROWS };
/// It follows [`HELD_ROWS`], for a table where that has not read all.
pub const OTHER_OLD_ROWS: SearchStep =
    SearchStep { is_needed: |search| search.has_other_candidates(), ..OLD_ROWS };

/// The queries of one round trip, each with the search that takes its answer.
pub struct Questions(Vec<Sql>, Vec<(Take, usize)>);

pub struct Answers(Vec<Option<Answer>>, Vec<(Take, usize)>);

impl Questions {
    pub fn of(searches: &[Search], open: &[usize], steps: &[SearchStep]) -> Result<Self> {
        let (mut queries, mut takers) = (Vec::new(), Vec::new());
        for (step, &at) in steps.iter().flat_map(|step| open.iter().map(move |at| (step, at))) {
            let search = &searches[at];
            if let Some(table) = search.table.as_ref().filter(|_| (step.is_needed)(search)) {
                queries.push((step.query)(search, table)?);
                takers.push((step.take, at));
            }
        }
        Ok(Self(queries, takers))
    }

    pub async fn ask(self, exchange: &mut Exchange<'_>, ending: Ending) -> Result<Answers, Fault> {
        Ok(Answers(ask(exchange, self.0, None, ending).await?, self.1))
    }
}

impl Answers {
    pub fn give_to(self, searches: &mut [Search]) {
        for (answer, (take, at)) in self.0.into_iter().zip(self.1) {
            judge(&mut searches[at], |search| take(search, answer.ok_or(NOT_READ)?));
        }
    }
}

/// Takes the `steps` for the `open` searches in one round trip.
pub async fn take_steps(
    exchange: &mut Exchange<'_>,
    searches: &mut [Search<'_>],
    open: &[usize],
    steps: &[SearchStep],
    ending: Ending,
) -> Result<(), Fault> {
    Questions::of(searches, open, steps)?.ask(exchange, ending).await?.give_to(searches);
    Ok(())
}

/// Gives a table up for the first reason that there is.
pub fn judge(search: &mut Search, step: impl FnOnce(&mut Search) -> SearchResult) {
    if search.status.is_ok() {
        search.status = step(search);
    }
}
