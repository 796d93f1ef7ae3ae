//! The search for one table's changed rows: the query of each step, and what its answer means.
//! Nothing here talks to Postgres.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::changes::{Author, RowChange, comparable, pair_by, pair_for_certain};
use super::locator::{LocatedRows, SMALL_TABLE};
use super::queries::{Answer, select_versions};
use super::row::{Ctid, Row, RowVersion};
use super::table::{ForeignKey, Table};
use crate::base::error::Result;
use crate::db::own_xids::IS_OURS;
use crate::db::sql::{Ident, Param, Sql};
use crate::db::table_stats::TableStats;

/// A table is scanned twice, while the write holds its locks.
const LARGEST_SCANNED: u64 = 1 << 30;
/// A row keeps the mark of the last transaction that locked it, so a busy table has many candidates.
const MOST_FALSE_CANDIDATES: u64 = 200_000;
/// Rows that a trigger has appended are looked for in so many pages at the table's end.
const LAST_PAGES: u64 = 64;

pub const SAMPLE_SEARCH: &str = include_str!("sample_search.sql");

pub const NOT_READ: &str = "it is locked, or its rows are too large or too slow to read";
pub const NOT_AS_COUNTED: &str =
    "the rows that were found do not add up to those that were counted";

/// The error is why the table stays unseen.
pub type SearchResult = Result<(), &'static str>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    /// Until the table's size is known.
    Open,
    Scan,
    /// By what the statement has located, by foreign keys, and in the last pages.
    Lookup,
    /// By what the statements of a step have returned, and in no other way.
    Returned,
}

/// The row versions that earlier steps of a transaction have come to know.
pub trait KnownRows: Sync {
    /// Those that were current after the last step. They include all that the transaction has written.
    fn current(&self, table: u32) -> Vec<&RowVersion>;
    /// The committed ones that the transaction has deleted or replaced.
    fn replaced(&self, table: u32) -> Vec<Ctid>;
}

pub struct Search<'t> {
    pub stats: &'t TableStats,
    pub table: Option<Arc<Table>>,
    pub status: SearchResult,
    /// Versions that earlier steps of the transaction have read or written. They need no witness.
    known: Vec<&'t RowVersion>,
    /// Those, and the committed versions that earlier steps have replaced. None is a candidate.
    excluded: HashSet<Ctid>,
    located: Option<&'t LocatedRows>,
    /// Committed versions that the write may have replaced, each with its `xmin`, since a ctid can be reused.
    candidates: Vec<(Ctid, u32)>,
    /// Those of the candidates whose `xmax` is the writer's own id. No other session can remove them.
    held: HashSet<Ctid>,
    /// Conditions on columns that lead to more candidates, and have not been tried yet.
    leads: Vec<Vec<(usize, Param)>>,
    /// From each version that is gone to the newest version of its row.
    successors: HashMap<Ctid, Option<Ctid>>,
    /// The candidates that are gone, and the versions that the write has made. Each has its command.
    old: Vec<(RowVersion, u32)>,
    new: Vec<(RowVersion, u32)>,
    /// The writer's transaction id.
    writer: u32,
    method: Method,
    /// The first list of candidates has failed, since it was asked for before the table was known.
    pub must_list_again: bool,
    bytes_of_a_page: u64,
}

impl<'t> Search<'t> {
    pub fn new(stats: &'t TableStats, located: Option<&'t LocatedRows>, writer: u32) -> Self {
        let is_ordinary = !stats.is_catalog() && stats.kind == "table";
        Self {
            stats,
            table: None,
            status: is_ordinary.then_some(()).ok_or("it is no ordinary table"),
            known: Vec::new(),
            excluded: HashSet::new(),
            located,
            candidates: Vec::new(),
            held: HashSet::new(),
            leads: Vec::new(),
            successors: HashMap::new(),
            old: Vec::new(),
            new: Vec::new(),
            writer,
            method: Method::Open,
            must_list_again: false,
            bytes_of_a_page: 1,
        }
    }

    pub fn continue_from(&mut self, known: &'t dyn KnownRows, hits: &HashSet<(u32, Ctid)>) {
        let oid = self.stats.oid;
        self.known = known.current(oid);
        if self.located.is_some_and(|it| it.ctids.len() as u64 == self.stats.total()) {
            // The statements have returned every row that has changed, so the others need no look.
            self.known.retain(|version| hits.contains(&(oid, version.ctid)));
            self.method = Method::Returned;
        } else {
            self.excluded =
                self.known.iter().map(|it| it.ctid).chain(known.replaced(oid)).collect();
        }
    }

    /// Whether a query would differ from one that was made before the table was known. It does for a key
    /// whose `=` is not in `pg_catalog`, and for a partition that is read through its root.
    pub fn needs_own_query(&self) -> bool {
        self.table.as_ref().is_some_and(|table| {
            table.access.reads_through_root
                || table.key.iter().any(|&at| table.columns[at].operator_schema.is_some())
        })
    }

    /// Chooses the method.
    pub fn learn(&mut self, table: Option<&Arc<Table>>, bytes_of_a_page: u64) -> SearchResult {
        let table = self.table.insert(table.ok_or(NOT_READ)?.clone());
        // A scan through the root would read every partition.
        let is_large = table.bytes > SMALL_TABLE || table.access.reads_through_root;
        self.method = if is_large { Method::Lookup } else { Method::Scan };
        self.bytes_of_a_page = bytes_of_a_page.max(1);
        table
            .access
            .sees_row_versions
            .then_some(())
            .ok_or("the login that writes may not read all of it")
    }

    /// The counters are an upper bound: they also count a second change of one row.
    fn counted(&self) -> [u64; 2] {
        let [inserted, updated, deleted] = self.stats.counts;
        [updated + deleted, inserted + updated]
    }

    /// How many old and new versions there are so far.
    pub fn found(&self) -> [u64; 2] {
        [(self.gone_of_known().count() + self.old.len()) as u64, self.new.len() as u64]
    }

    fn gone_of_known(&self) -> impl Iterator<Item = &'t RowVersion> {
        self.known.iter().copied().filter(|version| self.successors.contains_key(&version.ctid))
    }

    pub fn has_old_rows(&self) -> bool {
        self.status.is_ok() && self.counted()[0] > 0
    }

    pub fn has_new_rows(&self) -> bool {
        self.status.is_ok() && self.counted()[1] > 0
    }

    pub fn needs_witness(&self) -> bool {
        self.has_old_rows() && (self.gone_of_known().count() as u64) < self.counted()[0]
    }

    pub fn is_short_of_rows(&self) -> bool {
        self.status.is_ok() && self.method != Method::Returned && self.found() != self.counted()
    }

    /// Turns a lookup that has found too few rows into a scan. Returns whether one is to follow.
    pub fn falls_back_to_scan(&mut self) -> bool {
        let is_lookup = self.method == Method::Lookup;
        if is_lookup && self.table.as_ref().is_some_and(|table| table.bytes > LARGEST_SCANNED) {
            self.status = Err("it is over 1 GB, and not all its rows could be found by index");
        }
        self.method = Method::Scan;
        is_lookup && self.status.is_ok()
    }

    /// The search is complete if it has found as many rows as were counted. Otherwise only a scan that no
    /// policy filters proves that it has missed none, and the rows that the table has gained have to be those
    /// that were counted, unless a subtransaction that `may_have_rolled_back` explains the difference.
    pub fn check_counts(&self, may_have_rolled_back: bool) -> SearchResult {
        let ([old, new], [most_old, most_new]) = (self.found(), self.counted());
        let is_balanced = new + most_old == old + most_new;
        match () {
            () if [old, new] == [most_old, most_new] => Ok(()),
            () if self.method == Method::Returned => Err(NOT_AS_COUNTED),
            () if self.table.as_ref().is_some_and(|it| it.access.is_filtered) => {
                Err("row security may hide some of its changed rows")
            }
            () if old <= most_old && new <= most_new && (is_balanced || may_have_rolled_back) => {
                Ok(())
            }
            () => Err(NOT_AS_COUNTED),
        }
    }

    /// The table whose policies [`Search::check_policies`] has to know, if there is one.
    pub fn filtered_source(&self) -> Option<u32> {
        self.table
            .as_ref()
            .filter(|it| it.access.is_filtered && self.has_old_rows())
            .map(|it| it.source().0)
    }

    /// A row that the write has locked and then put out of a policy's sight looks deleted, and could make
    /// up in the count for a deleted row that the policy hides. That takes a change to something that the
    /// policy reads. Settings do not matter, since the capture runs under those with which the call began.
    pub fn check_policies(&self, changed: &[TableStats], inputs: &[u32]) -> SearchResult {
        let is_risky = |other: &TableStats| {
            let has_old_rows = other.counts[1] + other.counts[2] > 0;
            inputs.contains(&other.oid)
                || has_old_rows && other.oid != self.stats.oid && inputs.contains(&0)
        };
        match changed.iter().any(is_risky) {
            true => Err("the write may have changed which of its rows row security shows"),
            false => Ok(()),
        }
    }

    fn append_table<'q>(&self, sql: &'q mut Sql) -> Result<&'q mut Sql> {
        match &self.table {
            Some(table) => table.append_from(sql),
            None => Ok(sql.text(" FROM ONLY ").table(&self.stats.name)?.text(" changed WHERE ")),
        }
    }

    fn append_oid<'q>(&self, sql: &'q mut Sql) -> &'q mut Sql {
        sql.number(self.stats.oid.into()).text("::oid")
    }

    /// The condition that the last transaction to delete, replace or lock a row is ours or a later one.
    /// It misses a row that others have locked too, whose `xmax` is a multixact.
    fn append_is_recent(&self, sql: &mut Sql) {
        sql.text("age(xmax) <= age('").number(self.writer.into()).text("'::xid)");
    }

    fn append_limit(&self, sql: &mut Sql) {
        sql.text(" LIMIT ").number(self.most_candidates() + 1);
    }

    fn most_candidates(&self) -> u64 {
        self.counted()[0] + self.excluded.len() as u64 + MOST_FALSE_CANDIDATES
    }

    /// The versions that may be gone.
    fn suspects(&self) -> Param {
        Param::array(
            self.known.iter().map(|it| it.ctid).chain(self.candidates.iter().map(|it| it.0)),
        )
    }

    fn follows_updates(&self) -> bool {
        self.stats.counts[1] > 0 && self.table.as_ref().is_some_and(|it| it.access.can_follow_rows)
    }

    /// For the witness. While the table's size is not known, Postgres decides whether to scan it.
    pub fn candidates_query(&mut self) -> Result<Sql> {
        const MORE: &str = " UNION ALL SELECT ctid, concat(xmin, ' ', xmax)";
        let mut sql = Sql::new("SELECT ctid, concat(xmin, ' ', xmax)");
        self.append_table(&mut sql)?;
        // After the write has renamed a schema, the name can mean another table to the witness.
        // The query then fails.
        let (source, name) =
            self.table.as_ref().map_or((self.stats.oid, &self.stats.name), |it| it.source());
        let name = Sql::new("").table(name)?.as_str().into();
        sql.text("1 / (")
            .bind(name)
            .text("::regclass = ")
            .number(source.into())
            .text("::oid)::int4 = 1 AND ");
        match self.method {
            Method::Open => self
                .append_oid(sql.text("(SELECT pg_relation_size("))
                .text(", 'main') <= ")
                .number(SMALL_TABLE)
                .text(") AND "),
            Method::Lookup | Method::Returned => sql.text("(SELECT false) AND "),
            Method::Scan => &mut sql,
        };
        // A row that the write has only put out of a policy's sight would pass for deleted, if an old
        // lock made it a candidate.
        sql.text("xmax <> 0 AND ((SELECT NOT row_security_active(")
            .number(source.into())
            .text("::oid)) OR ");
        self.append_is_recent(&mut sql);
        sql.text(")");
        if let Some(located) = self.located.filter(|_| self.method != Method::Scan) {
            if self.stats.counts[2] > 0 {
                self.append_table(sql.text(MORE))?.text("xmax <> 0 AND ctid = ANY (");
                sql.bind(Param::array(&located.ctids)).text("::tid[])");
            }
            // What is located of an updated row is its new version, so only its key leads to the old one.
            if self.stats.counts[1] > 0 && !located.keys.is_empty() {
                self.append_table(sql.text(MORE))?.text("xmax <> 0");
                for (name, values) in &located.keys {
                    self.append_any(&mut sql, name, Param::array(values))?;
                }
            }
        }
        for lead in std::mem::take(&mut self.leads) {
            self.append_table(sql.text(MORE))?.text("xmax <> 0");
            for ((column, values), table) in lead.into_iter().zip(self.table.iter().cycle()) {
                self.append_any(&mut sql, &table.columns[column].name, values)?;
            }
        }
        self.append_limit(&mut sql);
        Ok(sql)
    }

    fn append_any(&self, sql: &mut Sql, name: &str, values: Param) -> Result<()> {
        let column =
            self.table.as_ref().and_then(|table| Some(&table.columns[table.position(name)?]));
        sql.text(" AND ").ident(&Ident::new(name.into())?);
        column
            .cloned()
            .unwrap_or_default()
            .append_equals(sql)?
            .text("ANY (")
            .bind(values)
            .text(")");
        Ok(())
    }

    /// A counter's trigger updates the row that a changed row refers to. These are the conditions for such
    /// rows of this table, by what has been found in the `others`.
    pub fn leads_from(&self, others: &[Search]) -> Vec<Vec<(usize, Param)>> {
        let Some(parent) =
            self.table.as_ref().filter(|_| self.method == Method::Lookup && self.needs_witness())
        else {
            return Vec::new();
        };
        let mut leads = Vec::new();
        for (child, table) in others.iter().filter_map(|it| Some((it, it.table.as_ref()?))) {
            let found = child.old.iter().chain(&child.new).map(|(version, _)| version);
            let rows =
                Vec::from_iter(found.chain(child.gone_of_known()).map(|version| &version.row));
            for key in
                table.foreign_keys.iter().filter(|key| parent.is_parent_in(key) && !rows.is_empty())
            {
                let values =
                    |own: usize| Param::array(rows.iter().filter_map(|row| row.cell(own).start()));
                let lead = |[own, referred]: [Vec<usize>; 2]| {
                    referred.into_iter().zip(own.into_iter().map(values)).collect()
                };
                leads.extend(key.positions(table, parent).map(lead));
            }
        }
        leads
    }

    pub fn follow(&mut self, leads: Vec<Vec<(usize, Param)>>) {
        self.leads = leads;
    }

    /// The foreign keys along which a cascade may have reached rows that are still missing.
    pub fn references_to_follow(&self) -> &[ForeignKey] {
        let is_short = self.needs_witness() && (self.candidates.len() as u64) < self.counted()[0];
        let table = self.table.as_ref().filter(|_| is_short && self.method == Method::Lookup);
        table.map_or(&[], |table| &table.foreign_keys)
    }

    /// The committed versions from which a cascade can have started. More are only ever appended.
    pub fn cascade_sources(&self) -> impl Iterator<Item = Ctid> {
        self.gone_of_known().map(|it| it.ctid).chain(self.candidates.iter().map(|it| it.0))
    }

    /// For the witness: the rows that refer by `key` to the sources in `parent`, from the `first` on.
    pub fn cascade_query(&self, key: &ForeignKey, parent: &Search, first: usize) -> Result<Sql> {
        let side = |side: usize| -> Result<Vec<_>> {
            key.columns.iter().map(|pair| Ident::new(pair[side].clone())).collect()
        };
        let mut sql = Sql::new("SELECT ctid, concat(xmin, ' ', xmax)");
        self.append_table(&mut sql)?.each(["xmax <> 0 AND (", ", "], &side(0)?, Sql::ident);
        sql.each([") IN (SELECT ", ", "], &side(1)?, Sql::ident);
        let sources = Param::array(parent.cascade_sources().skip(first));
        parent.append_table(&mut sql)?.text("ctid = ANY (").bind(sources).text("::tid[]) AND ");
        self.append_is_recent(&mut sql);
        self.append_limit(sql.text(")"));
        Ok(sql)
    }

    /// `None` is a query that has failed. Only a scan has to succeed, since a lookup is counted.
    pub fn take_candidates(&mut self, answer: Option<Answer>) -> SearchResult {
        let Some(answer) = answer else {
            return if self.method == Method::Lookup { Ok(()) } else { Err(NOT_READ) };
        };
        let mut listed = HashSet::<_>::from_iter(self.candidates.iter().copied());
        let ids = |ids: &str| {
            ids.split_once(' ').and_then(|(a, b)| a.parse().ok().zip(b.parse::<u32>().ok()))
        };
        for (ctid, (xmin, xmax)) in answer.pairs().filter_map(|(ctid, it)| Some((ctid, ids(it)?))) {
            if !self.excluded.contains(&ctid) && listed.insert((ctid, xmin)) {
                self.candidates.push((ctid, xmin));
                self.held.extend((self.writer == xmax).then_some(ctid));
            }
        }
        let is_whole = answer.pairs().count() as u64 <= self.most_candidates();
        is_whole.then_some(()).ok_or("too many of its rows have been locked")
    }

    pub fn has_suspects(&self) -> bool {
        self.has_old_rows() && self.known.len() + self.candidates.len() > 0
    }

    /// For the writer: the suspects that it no longer sees, each with the newest version of its row.
    pub fn gone_query(&self) -> Result<Sql> {
        let mut sql = Sql::with("SELECT old, ", [self.suspects()]);
        match self.follows_updates() {
            true => self.append_oid(sql.text("currtid2((SELECT ")).text("::regclass::text), old)"),
            false => sql.text("NULL"),
        };
        self.append_table(sql.text(" FROM (SELECT unnest($1::tid[]) EXCEPT SELECT ctid"))?;
        sql.text("ctid = ANY ($1::tid[])) gone (old)");
        Ok(sql)
    }

    pub fn take_gone(&mut self, answer: Answer) -> SearchResult {
        self.successors = answer.pairs().map(|(old, newest)| (old, Ctid::parse(newest))).collect();
        self.candidates.retain(|(ctid, _)| self.successors.contains_key(ctid));
        Ok(())
    }

    /// For the writer.
    pub fn new_rows_query(&self, table: &Table) -> Result<Sql> {
        let mut sql = select_versions(table)?;
        self.append_table(&mut sql)?.text("ctid = ANY (ARRAY((SELECT ");
        if self.method == Method::Scan {
            self.append_table(sql.text("ctid"))?.text(&IS_OURS);
        } else {
            let located = self.located.map_or(&[][..], |it| &it.ctids);
            sql.text("unnest(").bind(Param::array(located)).text("::tid[])");
            let has_others = (located.len() as u64) < self.stats.total();
            if has_others && self.follows_updates() {
                // `currtid2` follows a row from an old version to its newest.
                self.append_oid(sql.text(" UNION ALL SELECT currtid2((SELECT "))
                    .text("::regclass::text), unnest(");
                sql.bind(self.suspects()).text("::tid[]))");
            }
            if has_others && self.stats.counts[0] > 0 {
                let page = (table.bytes / self.bytes_of_a_page).saturating_sub(LAST_PAGES);
                self.append_table(sql.text(" UNION ALL SELECT ctid"))?
                    .text("ctid >= '(")
                    .number(page);
                sql.text(",0)'::tid AND").text(&IS_OURS);
            }
        }
        sql.text(")");
        if !self.known.is_empty() {
            sql.text(" EXCEPT SELECT unnest(")
                .bind(Param::array(self.known.iter().map(|it| it.ctid)))
                .text("::tid[])");
        }
        sql.text("))");
        if self.method != Method::Scan {
            sql.text(" AND").text(&IS_OURS);
        }
        sql.text(" LIMIT ").number(self.counted()[1] + 1);
        Ok(sql)
    }

    pub fn take_new(&mut self, answer: Answer) -> SearchResult {
        self.new = answer.versions(self.table.as_ref().ok_or(NOT_READ)?);
        Ok(())
    }

    pub fn has_candidates(&self) -> bool {
        self.has_old_rows() && !self.candidates.is_empty()
    }

    /// Whether the writer holds exactly as many candidates as it has replaced or deleted rows. They are then
    /// almost surely those rows.
    pub fn holds_as_counted(&self) -> bool {
        self.has_old_rows() && self.held.len() as u64 == self.counted()[0]
    }

    /// Whether there is a candidate that [`Search::held_rows_query`] does not read.
    pub fn has_other_candidates(&self) -> bool {
        self.has_old_rows() && self.candidates.iter().any(|it| !self.held.contains(&it.0))
    }

    /// For the witness. It need not wait for [`Search::gone_query`].
    pub fn held_rows_query(&self, table: &Table) -> Result<Sql> {
        self.rows_query(table, Param::array(&self.held))
    }

    /// For the witness.
    pub fn old_rows_query(&self, table: &Table) -> Result<Sql> {
        self.rows_query(table, Param::array(self.candidates.iter().map(|it| it.0)))
    }

    fn rows_query(&self, table: &Table, ctids: Param) -> Result<Sql> {
        let mut sql = select_versions(table)?;
        self.append_table(&mut sql)?.text("ctid = ANY (").bind(ctids);
        sql.text("::tid[]) LIMIT ").number(self.counted()[0] + 1);
        Ok(sql)
    }

    pub fn take_old(&mut self, answer: Answer) -> SearchResult {
        self.old = answer.versions(self.table.as_ref().ok_or(NOT_READ)?);
        let is_whole = self.old.len() as u64 <= self.counted()[0];
        let gone = HashSet::<_>::from_iter(self.candidates.iter().copied());
        self.old.retain(|(version, _)| gone.contains(&(version.ctid, version.xmin)));
        is_whole.then_some(()).ok_or(NOT_AS_COUNTED)
    }

    /// Pairs each old version with the new one of its row. The second result says why an undo could lose
    /// values, or leave them on the wrong rows.
    pub fn into_changes(
        mut self,
        table: &Table,
        is_plain: bool,
    ) -> (Vec<RowChange>, Option<&'static str>) {
        let known = Vec::from_iter(self.gone_of_known().map(|version| (version.clone(), u32::MAX)));
        self.old.extend(known);
        let [_, updated, deleted] = self.stats.counts;
        let mut hazard = None;
        if !table.access.can_follow_rows {
            self.follow_by_key(table);
            // Two rows can swap their keys only under a deferrable key, or by way of a third statement.
            let may_have_swapped = self.old.len() > 1
                && (table.has_deferrable_key || !is_plain && updated > self.old.len() as u64);
            let updates_hidden =
                table.columns.iter().any(|column| column.is_hidden && column.may_update);
            let is_unpaired = self.old.iter().any(|(old, _)| self.successors[&old.ctid].is_none());
            let risks_hidden_values = table.has_hidden_column()
                && (deleted > 0
                    || updated > 0 && updates_hidden
                    || may_have_swapped
                    || is_unpaired);
            let unpaired = self.successors.values().filter(|it| it.is_none()).count() as u64;
            let has_changed_keys = !table.key.is_empty()
                && updated > 0
                && (unpaired > deleted || table.has_deferrable_key && may_have_swapped);
            if risks_hidden_values {
                hazard = Some("rows have values in hidden columns, which no undo could put back");
            } else if has_changed_keys
                && !self.follow_by_values()
                && unpaired < self.old.len() as u64
            {
                hazard = Some(
                    "rows may have taken over each other's keys, which the login cannot follow",
                );
            }
        }
        let positions =
            HashMap::<_, _>::from_iter(self.new.iter().map(|(version, _)| version.ctid).zip(0..));
        let mut new = Vec::from_iter(self.new.into_iter().map(Some));
        let mut changes = Vec::with_capacity(self.old.len().max(new.len()));
        for (before, first) in self.old {
            let successor = self.successors[&before.ctid].and_then(|ctid| positions.get(&ctid));
            let (after, last) = successor.and_then(|&at: &usize| new[at].take()).unzip();
            let command = first.min(last.unwrap_or(first));
            changes.push(RowChange {
                before: Some(before),
                after,
                author: Author::Statement,
                command,
            });
        }
        let inserted = |(after, command)| RowChange {
            before: None,
            after: Some(after),
            author: Author::Statement,
            command,
        };
        changes.extend(new.into_iter().flatten().map(inserted));
        (pair_by(changes, &Vec::from_iter(0..table.columns.len())), hazard)
    }

    /// Where keys have changed, the other values have to do. Returns whether they tell all rows apart.
    fn follow_by_values(&mut self) -> bool {
        let [old, new] =
            [&self.old, &self.new].map(|side| Vec::from_iter(side.iter().map(|it| &it.0.row)));
        let pairs = pair_for_certain(&old, &new);
        let is_whole = pairs.len() == old.len();
        for (old, new) in pairs.into_iter().filter(|_| is_whole) {
            self.successors.insert(self.old[old].0.ctid, Some(self.new[new].0.ctid));
        }
        is_whole
    }

    /// Where the login cannot follow a row's versions, its key has to do. A lone updated row needs none.
    fn follow_by_key(&mut self, table: &Table) {
        let is_lone = self.stats.counts[1] == self.stats.total()
            && [self.old.len(), self.new.len()] == [1, 1];
        let key = |row: &Row| match is_lone {
            true => Some(Vec::new()),
            false => comparable(table, row, &table.key).filter(|key| !key.is_empty()),
        };
        let holders = HashMap::<_, _>::from_iter(
            self.new.iter().filter_map(|(it, _)| Some((key(&it.row)?, it.ctid))),
        );
        for (old, _) in &self.old {
            self.successors
                .insert(old.ctid, key(&old.row).and_then(|key| holders.get(&key).copied()));
        }
    }
}
