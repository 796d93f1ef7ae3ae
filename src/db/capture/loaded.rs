//! Finds the rows of an import, whose statements return none, a page at a time.
//!
//! They bear the transaction's own id. Most lie at their table's end, so its blocks are read from there backwards,
//! until as many rows have been found as were counted.

use std::collections::HashMap;

use super::changes::{CapturedTable, Unseen};
use super::facts::Facts;
use super::locator::LocatedRows;
use super::queries::{Ending, ask};
use super::row::Ctid;
use super::search::NOT_AS_COUNTED;
use super::table::Table;
use crate::base::error::Result;
use crate::db::fault::Fault;
use crate::db::session::exchange::Exchange;
use crate::db::sql::{Ident, Sql};
use crate::db::table_stats::TableStats;

/// It is more than a table has that a capture scans, so such a table's rows are all on one page.
const BLOCKS_IN_A_STEP: u64 = 128;
/// An import of up to so many rows is captured at once, like any other write.
const MOST_AT_ONCE: u64 = 30_000;
const ROWS_ON_A_PAGE: u64 = 8_000;

/// How far the search has come.
pub struct LoadedRows {
    /// The table that was loaded, or its partitions. Each has the counts of the rows that are still to be found, and the
    /// block below which they lie.
    open: Vec<(TableStats, u64)>,
    /// A page is captured by itself only where its undo can go by itself too.
    has_pages: bool,
    is_first: bool,
}

pub enum Found {
    Page(Page),
    /// Hints for one capture of the whole write, which can do without them.
    All(HashMap<u32, LocatedRows>),
    /// The rows of a later page are not as they were counted.
    Unseen(Vec<CapturedTable>),
}

/// Some of an import's rows.
#[derive(Default)]
pub struct Page {
    /// With the counts of these rows alone.
    pub tables: Vec<TableStats>,
    pub located: HashMap<u32, LocatedRows>,
}

impl LoadedRows {
    /// `changed` are all tables of the write, which has loaded `rows` into the one with this `name`.
    pub async fn new(
        writer: &mut Exchange<'_>,
        changed: &[TableStats],
        (name, rows): (&str, u64),
        facts: &mut Facts,
    ) -> Result<Self, Fault> {
        let question = facts.query(changed.iter().map(|it| it.oid), writer.pid());
        ask(writer, Vec::new(), question.map(|sql| (&mut *facts, sql)), Ending::Stay).await?;
        let own = changed.iter().filter_map(|it| Some((it, facts.tables.get(&it.oid)?)));
        let own = own.filter(|(_, table)| table.lineage.iter().any(|(_, it)| it.table == name));
        let refers_to_itself =
            own.clone().any(|(_, it)| it.foreign_keys.iter().any(|key| it.is_parent_in(key)));
        let blocks = |table: &Table| table.bytes / facts.write.bytes_of_a_page.max(1);
        let open = Vec::from_iter(own.map(|(stats, table)| (stats.clone(), blocks(table))));
        let is_alone = open.len() == changed.len()
            && changed.iter().map(TableStats::total).sum::<u64>() == rows;
        Ok(Self {
            open,
            has_pages: rows > MOST_AT_ONCE && is_alone && !refers_to_itself,
            is_first: true,
        })
    }

    pub async fn next(
        &mut self,
        writer: &mut Exchange<'_>,
        facts: &Facts,
        xid: u32,
    ) -> Result<Found, Fault> {
        let (page, is_first) =
            (self.page(writer, facts, xid).await?, std::mem::take(&mut self.is_first));
        let unseen = |(left, _): (TableStats, u64)| CapturedTable {
            shown_as: left.name_within(writer.target.tables),
            table: facts.tables[&left.oid].clone(),
            changes: Err(Unseen { why: NOT_AS_COUNTED, counts: left.counts }),
            hazard: None,
        };
        let Some(page) = page else {
            let rest = self.open.drain(..).map(unseen).collect();
            return Ok(if is_first { Found::All(HashMap::new()) } else { Found::Unseen(rest) });
        };
        Ok(if self.has_pages { Found::Page(page) } else { Found::All(page.located) })
    }

    /// Gives all rows that are left, unless there are pages. `None` if they could not be found as they were counted.
    async fn page(
        &mut self,
        writer: &mut Exchange<'_>,
        facts: &Facts,
        xid: u32,
    ) -> Result<Option<Page>, Fault> {
        let (mut page, mut rows) = (Page::default(), 0);
        while let Some((left, end)) = self.open.last_mut()
            && (!self.has_pages || rows < ROWS_ON_A_PAGE)
        {
            let (table, start) = (&facts.tables[&left.oid], end.saturating_sub(BLOCKS_IN_A_STEP));
            let has_updates = left.counts[1] > 0;
            let query = query(table, [start, std::mem::replace(end, start)], xid, has_updates)?;
            let Some(answer) = ask(writer, vec![query], None, Ending::Stay).await?.pop().flatten()
            else {
                return Ok(None);
            };
            if page.tables.last().is_none_or(|it| it.oid != left.oid) {
                page.tables.push(TableStats { counts: [0; 3], ..left.clone() });
            }
            let (found, located) = (
                page.tables.last_mut().expect("it was just added"),
                page.located.entry(left.oid).or_default(),
            );
            if has_updates && located.keys.is_empty() {
                located.keys.extend(
                    table.key.iter().map(|&at| (table.columns[at].name.clone(), Vec::new())),
                );
            }
            let mut values = answer.values();
            while let Some((ctid, is_updated)) =
                values.next().and_then(Ctid::parse).zip(values.next())
            {
                let kind = usize::from(is_updated == "t");
                let Some(rest) = left.counts[kind].checked_sub(1) else { return Ok(None) };
                (left.counts[kind], found.counts[kind], rows) =
                    (rest, found.counts[kind] + 1, rows + 1);
                located.ctids.push(ctid);
                for ((_, keys), value) in
                    located.keys.iter_mut().filter(|_| has_updates).zip(&mut values)
                {
                    keys.extend((kind == 1).then(|| value.to_owned()));
                }
            }
            if left.total() == 0 {
                self.open.pop();
            } else if start == 0 {
                return Ok(None);
            }
        }
        page.tables.retain(|it| it.total() > 0);
        Ok(Some(page))
    }

    pub fn has_more(&self) -> bool {
        !self.open.is_empty()
    }
}

/// `ON CONFLICT` locks a row before it updates it, and the new version keeps that mark. Only the key leads to the old one.
fn query(table: &Table, [start, end]: [u64; 2], xid: u32, has_updates: bool) -> Result<Sql> {
    let mut sql = Sql::new("SELECT ctid, ");
    sql.text(if has_updates { "xmax <> 0" } else { "false" });
    for &at in table.key.iter().filter(|_| has_updates) {
        sql.text(", concat(changed.").ident(&Ident::new(table.columns[at].name.clone())?).text(")");
    }
    table.append_from(&mut sql)?.text("ctid >= '(").number(start).text(",0)'::tid AND ctid < '(");
    sql.number(end).text(",0)'::tid AND xmin = '").number(xid.into()).text("'::xid");
    Ok(sql)
}
