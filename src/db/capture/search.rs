//! The search for one table's changed rows: the query of each step, and what its answer means.
//! Nothing here talks to Postgres.

use std::collections::{HashMap, HashSet};

use super::facts::{Facts, Reference, TransactionFacts};
use super::locator::{LocatedRow, SMALL_TABLE};
use super::versions::{Cell, Row, Versions};
use crate::base::error::Result;
use crate::base::names::TableName;
use crate::db::own_xids::IS_OURS;
use crate::db::rows::types::oid;
use crate::db::sql::{Ident, Param, Sql};
use crate::db::table_stats::TableStats;

/// A table is scanned twice, while the write holds its locks.
const LARGEST_SCANNED: u64 = 128 << 20;
/// A row keeps the mark of the last transaction that locked it, so a busy table has many candidates.
const MOST_CANDIDATES: usize = 200_000;
/// Rows that a trigger has appended are looked for in so many pages at the table's end.
const LAST_PAGES: u64 = 64;
/// Of a value with more bytes than the first, only so many characters as the second are kept.
const LONGEST_VALUE: [u64; 2] = [1 << 20, 200];

pub const SAMPLE_SEARCH: &str = include_str!("sample_search.sql");

pub const NOT_READ: &str = "it is locked, or its rows are too large or too slow to read";
const MORE_THAN_COUNTED: &str = "more rows were found than were counted";

pub type SearchResult = Result<(), &'static str>;
/// A row's ctid and `xmin`. A ctid alone could be reused.
pub type Candidate = (String, String);
/// A row's ctid, `xmin` and command, and then its values as [`cell`] reads them.
pub type Fields = Vec<Option<String>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    /// Until the table's size is known.
    Open,
    Scan,
    /// By what the statement has noted, by foreign keys, and in the last pages.
    Lookup,
}

pub struct Search<'t> {
    pub table: &'t TableStats,
    pub versions: Result<Versions, &'static str>,
    /// The number, within the transaction, of the command that wrote each new row and then each old one.
    pub commands: Vec<u32>,
    pub facts: Option<Facts>,
    /// From the facts, and kept even where the table is given up.
    pub ancestors: Vec<TableName>,
    /// The rows that may be old versions.
    candidates: Vec<Candidate>,
    /// From the ctid of an old version to that of its newest.
    successors: HashMap<String, Option<String>>,
    /// From the ctid of a new version to its position among them.
    new_ctids: HashMap<String, usize>,
    located: Vec<&'t LocatedRow>,
    /// The writer's transaction id.
    writer: u32,
    method: Method,
    /// It is a partition, and another one has lost or gained rows, which an update may have moved.
    may_have_moved_rows: bool,
    /// The write was one plain statement.
    is_plain: bool,
}

impl<'t> Search<'t> {
    pub fn new(
        table: &'t TableStats,
        all: &[TableStats],
        located: &'t [LocatedRow],
        transaction_facts: &TransactionFacts,
        is_plain: bool,
        writer: u32,
    ) -> Self {
        let versions = match () {
            () if table.is_catalog() || table.kind != "table" => Err("it is no ordinary table"),
            // The writer would not see a row that is newer than its snapshot, and take it for deleted.
            () if !transaction_facts.is_read_committed && table.counts[1] + table.counts[2] > 0 => {
                Err("the write's isolation is stricter than READ COMMITTED")
            }
            () => Ok(Versions { seconds: transaction_facts.seconds.clone(), ..Default::default() }),
        };
        let located = located.iter().filter(|row| row.table == table.oid).collect();
        let (commands, candidates, successors, new_ctids) = Default::default();
        Self {
            table,
            versions,
            commands,
            facts: None,
            ancestors: Vec::new(),
            candidates,
            successors,
            new_ctids,
            located,
            writer,
            is_plain,
            method: Method::Open,
            may_have_moved_rows: table.lineage.is_some()
                && all.iter().any(|other| {
                    other.oid != table.oid
                        && other.counts[0] + other.counts[2] > 0
                        && other.root() == table.root()
                }),
        }
    }

    /// Chooses the method, and takes the table's share of the `cells`.
    pub fn learn(&mut self, facts: Facts, cells: &mut u64) -> SearchResult {
        if !facts.is_readable {
            return Err("the login that writes may not read all of it");
        }
        let needed =
            (self.new_rows() + self.old_rows()).saturating_mul(facts.columns.len() as u64 + 2);
        *cells = cells.checked_sub(needed).ok_or("too many of its values have changed")?;
        let versions = self.versions.as_mut().map_err(|reason| *reason)?;
        versions.columns = facts.columns.iter().map(|(column, _)| column.clone()).collect();
        versions.key = versions.positions(facts.key.as_deref().unwrap_or_default());
        versions.references = facts.references.iter().map(|key| key.parent).collect();
        self.method = if facts.bytes > SMALL_TABLE { Method::Lookup } else { Method::Scan };
        self.facts = Some(facts);
        Ok(())
    }

    /// The counters are an upper bound: they also count a second change of one row.
    fn old_rows(&self) -> u64 {
        self.table.counts[1] + self.table.counts[2]
    }

    fn new_rows(&self) -> u64 {
        self.table.counts[0] + self.table.counts[1]
    }

    pub fn has_old_rows(&self) -> bool {
        self.versions.is_ok() && self.old_rows() > 0
    }

    pub fn has_new_rows(&self) -> bool {
        self.versions.is_ok() && self.new_rows() > 0
    }

    /// Only a scan that no policy filters proves by itself that it has missed no row. Otherwise as many
    /// rows as were counted have to be found. Returns whether a scan is now to follow.
    pub fn conclude(&mut self) -> bool {
        let (Ok(versions), Some(facts)) = (&mut self.versions, &self.facts) else { return false };
        let found = [versions.old.len() as u64, versions.new.len() as u64];
        let [inserted, updated, deleted] = self.table.counts;
        if found == [updated + deleted, inserted + updated] {
            return false;
        }
        if self.method == Method::Lookup && facts.bytes <= LARGEST_SCANNED {
            (versions.old, versions.new, self.commands, self.candidates) = Default::default();
            self.method = Method::Scan;
            return true;
        }
        if self.method == Method::Lookup {
            self.versions = Err("it is over 128 MB, and not all its rows could be found by index");
        } else if facts.is_filtered {
            self.versions = Err("row security may hide some of its changed rows");
        }
        false
    }

    /// A row that the write has locked and then put out of a policy's sight looks deleted, and could make
    /// up in the count for a deleted row that the policy hides. That takes a change to something that the
    /// policy reads. A block could change a setting, which leaves no trace, so there it is enough that a
    /// cascade may have reached hidden rows.
    pub fn check_policies(&self, changed: &[TableStats]) -> SearchResult {
        let Some(facts) = self.facts.as_ref().filter(|it| it.is_filtered && self.has_old_rows())
        else {
            return Ok(());
        };
        let is_risky = |other: &TableStats| {
            let has_old_rows = other.counts[1] + other.counts[2] > 0;
            facts.policy_inputs.contains(&other.oid)
                || has_old_rows && other.oid != self.table.oid && facts.policy_inputs.contains(&0)
                || has_old_rows
                    && !self.is_plain
                    && facts.references.iter().any(|it| it.parent == other.oid)
        };
        match changed.iter().any(is_risky) {
            true => Err("the write may have changed which of its rows row security shows"),
            false => Ok(()),
        }
    }

    fn append_table<'q>(&self, sql: &'q mut Sql) -> Result<&'q mut Sql> {
        let name = &self.table.name;
        sql.text(" FROM ONLY ").ident(&Ident::new(name.schema.clone())?).text(".");
        Ok(sql.ident(&Ident::new(name.table.clone())?).text(" changed WHERE "))
    }

    /// The condition that the last transaction to delete, replace or lock a row is ours or a later one.
    /// It misses a row that others have locked too, which bears a multixact id.
    fn append_is_recent(&self, sql: &mut Sql) {
        sql.text("age(xmax) <= age('").number(self.writer.into()).text("'::xid)");
    }

    fn follows_updates(&self) -> bool {
        self.table.counts[1] > 0 && self.facts.as_ref().is_some_and(|it| it.can_follow_rows)
    }

    fn ctids(&self) -> Param {
        Param::array(self.candidates.iter().map(|(ctid, _)| ctid))
    }

    /// For the witness. While the table's size is not known, Postgres decides whether to scan it.
    pub fn candidates_query(&self) -> Result<Sql> {
        let mut sql = Sql::new("SELECT ctid, xmin");
        self.append_table(&mut sql)?;
        // After the write has renamed a schema, the name can mean another table to the witness.
        // The query then fails.
        let TableName { schema, table } = self.table.name.clone();
        let name = format!("{}.{}", Ident::new(schema)?.quoted(), Ident::new(table)?.quoted());
        sql.text("1 / (").bind(Param::Text(name)).text("::regclass = ");
        sql.number(self.table.oid.into()).text("::oid)::int4 = 1 AND ");
        if self.method == Method::Open {
            sql.text("(SELECT pg_relation_size(").number(self.table.oid.into());
            sql.text("::oid, 'main') <= ").number(SMALL_TABLE).text(") AND ");
        }
        // A row that the write has only put out of a policy's sight would pass for deleted, if an old
        // lock made it a candidate.
        sql.text("xmax <> 0 AND ((SELECT NOT row_security_active(").number(self.table.oid.into());
        self.append_is_recent(sql.text("::oid)) OR "));
        sql.text(")");
        // What is noted of an updated row is its new ctid, so only its key leads to the old one.
        let located = self.located.iter().filter(|_| self.method == Method::Open);
        let (by_ctid, by_key): (Vec<&LocatedRow>, Vec<&LocatedRow>) =
            located.partition(|row| row.key.is_empty() || self.table.counts[1] == 0);
        if !by_ctid.is_empty() {
            let ctids = Param::array(by_ctid.iter().map(|row| &row.ctid));
            self.append_table(sql.text(" UNION ALL SELECT ctid, xmin"))?.text("xmax <> 0");
            sql.text(" AND ctid = ANY (").bind(ctids).text("::tid[])");
        }
        if let Some(first) = by_key.first() {
            self.append_table(sql.text(" UNION ALL SELECT ctid, xmin"))?.text("xmax <> 0");
            for column in first.key.keys() {
                let values = Param::array(by_key.iter().filter_map(|row| row.key.get(column)));
                sql.text(" AND ").ident(&Ident::new(column.clone())?);
                sql.text(" = ANY (").bind(values).text(")");
            }
        }
        sql.text(" LIMIT ").number(MOST_CANDIDATES as u64 + 1);
        Ok(sql)
    }

    /// The foreign keys along which a cascade may have reached rows that are still missing.
    pub fn references_to_follow(&self) -> &[Reference] {
        let is_short = self.has_old_rows() && (self.candidates.len() as u64) < self.old_rows();
        let facts = self.facts.as_ref().filter(|_| is_short && self.method == Method::Lookup);
        facts.map_or(&[], |facts| &facts.references)
    }

    pub fn candidates(&self) -> usize {
        self.candidates.len()
    }

    /// For the witness: the rows that refer by `key` to the candidates of `parent`, from the `first` on.
    pub fn cascade_query(&self, key: &Reference, parent: &Search, first: usize) -> Result<Sql> {
        let side = |side: usize| -> Result<Vec<_>> {
            key.columns.iter().map(|pair| Ident::new(pair[side].clone())).collect()
        };
        let mut sql = Sql::new("SELECT ctid, xmin");
        self.append_table(&mut sql)?.each(["xmax <> 0 AND (", ", "], &side(0)?, Sql::ident);
        sql.each([") IN (SELECT ", ", "], &side(1)?, Sql::ident);
        let ctids = Param::array(parent.candidates[first..].iter().map(|(ctid, _)| ctid));
        parent.append_table(&mut sql)?.text("ctid = ANY (").bind(ctids).text("::tid[]) AND ");
        self.append_is_recent(&mut sql);
        sql.text(") LIMIT ").number(MOST_CANDIDATES as u64 + 1);
        Ok(sql)
    }

    /// `None` is a query that has failed. Only a scan has to succeed, since a lookup is counted.
    pub fn take_candidates(&mut self, rows: Option<Vec<Candidate>>) -> SearchResult {
        let Some(rows) = rows else {
            return if self.method == Method::Lookup { Ok(()) } else { Err(NOT_READ) };
        };
        let is_cut = rows.len() > MOST_CANDIDATES;
        let mut known: HashSet<_> = self.candidates.iter().cloned().collect();
        self.candidates.extend(rows.into_iter().filter(|row| known.insert(row.clone())));
        (!is_cut).then_some(()).ok_or("too many of its rows have been locked")
    }

    /// For the writer: the candidates that it no longer sees, each with the ctid of its newest version.
    pub fn gone_query(&self) -> Result<Sql> {
        let mut sql = Sql::with("SELECT place", [self.ctids()]);
        if self.follows_updates() {
            sql.text(", currtid2(")
                .number(self.table.oid.into())
                .text("::oid::regclass::text, place)");
        }
        self.append_table(sql.text(" FROM (SELECT unnest($1::tid[]) EXCEPT SELECT ctid"))?;
        sql.text("ctid = ANY ($1::tid[])) gone (place)");
        Ok(sql)
    }

    pub fn take_gone(&mut self, rows: Vec<Fields>) -> SearchResult {
        let rows = rows.into_iter().map(|fields| fields.into_iter().flatten());
        self.successors = rows.filter_map(|mut it| Some((it.next()?, it.next()))).collect();
        self.candidates.retain(|(ctid, _)| self.successors.contains_key(ctid));
        Ok(())
    }

    /// For the writer.
    pub fn new_rows_query(&self) -> Result<Sql> {
        let mut sql = self.rows_query()?;
        if let Some(facts) = self.facts.as_ref().filter(|_| self.method == Method::Lookup) {
            let ctids = Param::array(self.located.iter().map(|row| &row.ctid));
            sql.text("ctid = ANY (").bind(ctids).text("::tid[]");
            let has_others = (self.located.len() as u64) < self.table.total();
            if has_others && self.follows_updates() {
                // `currtid2` follows a row from an old version to its newest.
                sql.text(" || ARRAY(SELECT currtid2(").number(self.table.oid.into());
                sql.text("::oid::regclass::text, unnest(").bind(self.ctids()).text("::tid[])))");
            }
            if has_others && self.table.counts[0] > 0 {
                let page = (facts.bytes / facts.bytes_of_a_page).saturating_sub(LAST_PAGES);
                self.append_table(sql.text(" || ARRAY(SELECT ctid"))?
                    .text("ctid >= '(")
                    .number(page);
                sql.text(",0)'::tid AND").text(&IS_OURS).text(")");
            }
            sql.text(") AND");
        }
        sql.text(&IS_OURS).text(" LIMIT ").number(self.new_rows() + 1);
        Ok(sql)
    }

    pub fn take_new(&mut self, rows: Vec<Fields>) -> SearchResult {
        if rows.len() as u64 > self.new_rows() {
            return Err(MORE_THAN_COUNTED);
        }
        self.commands.extend(rows.iter().map(command));
        self.new_ctids = rows.iter().filter_map(|fields| fields[0].clone()).zip(0..).collect();
        let versions = self.versions.as_mut().map_err(|reason| *reason)?;
        if versions.columns.iter().any(|column| column.is_hidden) {
            versions.xmins = rows.iter().filter_map(|it| it[1].as_ref()?.parse().ok()).collect();
        }
        versions.new = rows.into_iter().map(row).collect();
        Ok(())
    }

    /// For the witness.
    pub fn old_rows_query(&self) -> Result<Sql> {
        let mut sql = self.rows_query()?;
        sql.text("ctid = ANY (")
            .bind(self.ctids())
            .text("::tid[]) LIMIT ")
            .number(self.old_rows() + 1);
        Ok(sql)
    }

    pub fn take_old(&mut self, mut rows: Vec<Fields>) -> SearchResult {
        if rows.len() as u64 > self.old_rows() {
            return Err(MORE_THAN_COUNTED);
        }
        let gone: HashSet<_> =
            self.candidates.iter().map(|(ctid, xmin)| (Some(&**ctid), Some(&**xmin))).collect();
        rows.retain(|fields| gone.contains(&(fields[0].as_deref(), fields[1].as_deref())));
        self.commands.extend(rows.iter().map(command));
        let successor = |fields: &Fields| {
            self.new_ctids.get(self.successors.get(fields[0].as_ref()?)?.as_ref()?).copied()
        };
        let mut successors = Vec::from_iter(rows.iter().map(successor));
        let versions = self.versions.as_mut().map_err(|reason| *reason)?;
        versions.old = rows.into_iter().map(row).collect();
        if let Some(facts) = self.facts.as_ref().filter(|it| !it.can_follow_rows) {
            let [_, updated, deleted] = self.table.counts;
            successors = versions.successors_by_key(updated == self.table.total());
            // Two rows can swap their keys only under a deferrable key, or by way of a third statement.
            let may_have_swapped = versions.old.len() > 1
                && (facts.has_deferrable_key
                    || !self.is_plain && updated > versions.old.len() as u64);
            versions.risks_hidden_values = deleted > 0
                || facts.updates_hidden_column
                || may_have_swapped
                || successors.contains(&None);
        }
        let mut referred_to = self.facts.iter().flat_map(|it| &it.referred_to);
        versions.has_shifted_keys = versions
            .are_keys_shifted(&successors, self.may_have_moved_rows)
            || referred_to
                .any(|key| versions.is_handed_over(&versions.positions(key), &successors));
        Ok(())
    }

    /// A query for [`Fields`], up to its condition. A long value is cut in Postgres, so that it is never
    /// read into memory.
    fn rows_query(&self) -> Result<Sql> {
        let mut sql = Sql::new("SELECT ctid, xmin, cmin");
        for (column, is_short) in self.facts.iter().flat_map(|it| &it.columns) {
            if column.is_hidden {
                sql.text(", NULL");
                continue;
            }
            let name = Ident::new(column.name.clone())?;
            sql.text(", CASE WHEN num_nulls(changed.").ident(&name).text(") = 0 THEN ");
            if *is_short {
                sql.text("concat('=', changed.").ident(&name).text(") END");
                continue;
            }
            sql.text("(SELECT CASE WHEN octet_length(printed) <= ").number(LONGEST_VALUE[0]);
            sql.text(
                " THEN '=' || printed ELSE concat(encode(sha256(textsend(printed)), 'hex'), ' ',",
            );
            sql.text(" octet_length(printed), ' ', left(printed, ").number(LONGEST_VALUE[1]);
            // The output of `xml` drops a declaration, and its cast does not.
            sql.text(")) END FROM concat(changed.").ident(&name);
            sql.text(if column.type_oid == oid::XML { "::text" } else { "" })
                .text(") printed) END");
        }
        self.append_table(&mut sql)?;
        Ok(sql)
    }
}

/// `cmin` and `cmax` share one field, which holds the last command to have written the row.
fn command(fields: &Fields) -> u32 {
    fields[2].as_ref().and_then(|text| text.parse().ok()).unwrap_or(u32::MAX)
}

fn row(fields: Fields) -> Row {
    fields.into_iter().skip(3).map(|field| field.map(|text| cell(&text))).collect()
}

/// `=` and a whole value, or a long one's digest, size and start.
fn cell(text: &str) -> Cell {
    if let Some(whole) = text.strip_prefix('=') {
        return Cell::Whole(whole.into());
    }
    let mut parts = text.splitn(3, ' ');
    let [digest, bytes, start] = [(); 3].map(|()| parts.next().unwrap_or_default());
    Cell::Long {
        start: start.into(),
        bytes: bytes.parse().unwrap_or_default(),
        digest: digest.into(),
    }
}
