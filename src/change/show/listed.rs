//! What a list of committed writes says of each, as far as the caller may read that now.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sha2::{Digest, Sha256};
use tokio::time::timeout;

use crate::base::names::TableName;
use crate::base::random::hex;
use crate::base::text::shortened;
use crate::change::journal::Journal;
use crate::change::journal::format::{FirstRows, Header};
use crate::change::journal::records::Part;
use crate::change::show::diff;
use crate::change::show::readable::{PATIENCE_FOR_READER, Readable};
use crate::change::show::values::{self, Length};
use crate::db::{CapturedTable, Cell, Row, RowChange};
use crate::schema::DatabaseContext;

const MOST_KEYS: usize = 3;
const MOST_COLUMNS: usize = 10;
const MOST_UNDONE_IDS: usize = 20;
/// So many of a row's first columns stand in for a key that the table lacks, or that the caller may not read.
const COLUMNS_FOR_A_KEY: usize = 3;
/// The characters that are shown of a key's value. A UUID fits.
const LONGEST_KEY: usize = 40;
/// A page holds the first rows of a hundred writes, so a value of more bytes is kept as its digest.
const LONGEST_KEPT: usize = 20_000;
const NO_ANSWER: &str = "Keys are left out, since the login that reads gave no answer.";

/// The counts of a write, the writes that it has taken back, and where its job goes on. It names only the
/// `visible` tables.
pub fn summary(header: &Header, visible: Option<&[TableName]>) -> String {
    let mut summary = within(&header.summary, visible);
    if !header.undid.is_empty() {
        summary = format!("took back {}: {summary}", first_of(&header.undid, MOST_UNDONE_IDS));
    }
    summary.extend(header.cursor.iter().map(|cursor| format!("; nextCursor: {cursor}")));
    summary
}

/// A stored summary is a list such as `public.books: 1 inserted; more tables`. A record without rows names its
/// tables nowhere else, so they are read from this text.
fn within(summary: &str, visible: Option<&[TableName]>) -> String {
    let Some(visible) = visible else { return summary.into() };
    let (mut shown, mut item) = (String::new(), String::new());
    for piece in summary.split_inclusive("; ") {
        // A table's name can hold the separator too, so an item ends only with its counts.
        item += piece;
        let Some((name, counts)) = item.rsplit_once(": ").filter(|it| is_counts(it.1)) else {
            continue;
        };
        match visible.iter().any(|table| table.to_string() == name) {
            true => shown += &item,
            false => shown += &format!("{}: {counts}", TableName::others()),
        }
        item.clear();
    }
    shown + &item
}

fn is_counts(text: &str) -> bool {
    let text = text.trim_end_matches("; ");
    text.starts_with(|first: char| first.is_ascii_digit())
        && [" inserted", " updated", " deleted", " rows done"].iter().any(|it| text.ends_with(it))
}

/// Collects for each write of a page its statement, or else its first keys and its changed columns.
#[derive(Default)]
pub struct Details {
    /// By the id of the write.
    texts: HashMap<String, String>,
    /// The rows that Postgres has yet to be asked about, each with its write's id, by the login that wrote.
    pending: BTreeMap<String, Vec<(String, FirstRows)>>,
}

impl Details {
    /// The writes have to come the newest first.
    pub async fn add(&mut self, journal: &Journal<'_>, part: &Part, header: &Header) {
        // A statement would name the table that the caller has lost.
        let has_all_tables = within(&header.summary, journal.db.permit.tables()) == header.summary;
        if let Some(statement) = header.statement.as_ref().filter(|_| has_all_tables) {
            self.texts.insert(header.id.clone(), statement.clone());
        } else if journal.db.visibility.rows
            && let Some(mut rows) = part.first_rows(journal, MOST_KEYS).await
        {
            rows.has_more |= part.number > 0;
            for change in rows.table.changes.iter_mut().flatten() {
                let versions = change.before.iter_mut().chain(&mut change.after);
                versions.for_each(|version| version.row = without_long_values(&version.row));
            }
            self.pending.entry(header.login.clone()).or_default().push((header.id.clone(), rows));
        }
    }

    /// The texts by the id of their write, and a remark if some are missing by accident.
    pub async fn finish(
        mut self,
        context: &DatabaseContext<'_>,
    ) -> (HashMap<String, String>, Option<&'static str>) {
        for (login, mut writes) in self.pending {
            let mut tables = Vec::new();
            writes.retain(|(_, rows)| merge(&mut tables, &rows.table));
            let asked = timeout(PATIENCE_FOR_READER, Readable::of_stored(context, &login, &tables));
            match asked.await {
                Ok(None) => {}
                Ok(Some(readable)) if !readable.has_failed => self.texts.extend(
                    writes.into_iter().filter_map(|(id, it)| Some((id, describe(&readable, &it)?))),
                ),
                _ => return (self.texts, Some(NO_ANSWER)),
            }
        }
        (self.texts, None)
    }
}

fn without_long_values(row: &Row) -> Row {
    let about = |cell| match cell {
        Cell::Text(text) if text.len() > LONGEST_KEPT => {
            let digest = hex(&Sha256::digest(text));
            Some(format!("{digest} {} {}", text.len(), shortened(text, LONGEST_KEY)))
        }
        _ => None,
    };
    let abouts = Vec::from_iter(row.cells().map(about));
    row.cells()
        .zip(&abouts)
        .map(|(cell, about)| about.as_deref().map_or(cell, Cell::Long))
        .collect()
}

/// Adds a write's rows to those of the same table, so that one question covers them all. Returns false if a
/// later write has found the table with other names, since the answer then says nothing of these rows.
fn merge(tables: &mut Vec<CapturedTable>, own: &CapturedTable) -> bool {
    fn names(it: &CapturedTable) -> ([&TableName; 3], Vec<&String>) {
        let columns = it.table.columns.iter().map(|column| &column.name).collect();
        ([&it.shown_as, &it.table.name, &it.table.root], columns)
    }
    match tables.iter_mut().find(|known| known.table.oid == own.table.oid) {
        None => tables.push(own.clone()),
        Some(known) if names(known) != names(own) => return false,
        Some(known) => {
            known.changes.iter_mut().for_each(|all| all.extend(own.real_changes().cloned()))
        }
    }
    true
}

/// Such as `orders id=7,8,9,… set status,total`. The table is named where the summary has several.
fn describe(readable: &Readable, rows: &FirstRows) -> Option<String> {
    let (captured, table) = (&rows.table, &*rows.table.table);
    let columns = readable
        .columns(captured)
        .filter(|it| !readable.is_reshaped(captured) && !diff::lacks_values(table, it))?;
    let is_readable = |at: &usize| columns.contains(&table.columns[*at].name);
    let name = |at: &usize| table.columns[*at].name.clone();
    let changes =
        Vec::from_iter(captured.real_changes().filter(|it| readable.has_change(captured, it)));
    let key = match !table.key.is_empty() && table.key.iter().all(is_readable) {
        true => table.key.clone(),
        false => (0..table.columns.len()).filter(is_readable).take(COLUMNS_FOR_A_KEY).collect(),
    };
    if changes.is_empty() || key.is_empty() {
        return None;
    }
    let key_of = |change: &&RowChange| {
        let row = change.old_row().or(change.new_row())?;
        Some(tuple(key.iter().map(|&at| {
            let value = values::one(table.columns[at].type_oid, row.cell(at), Length::Clipped);
            shortened(value.get().trim_matches('"'), LONGEST_KEY)
        })))
    };
    let mut keys = Vec::from_iter(changes.iter().filter_map(key_of));
    let has_more = rows.has_more || changes.len() < captured.real_changes().count();
    keys.extend(has_more.then(|| "…".into()));
    let mut words = Vec::from_iter((!rows.is_only_table).then(|| readable.name(captured).table));
    words.push(format!("{}={}", tuple(key.iter().map(name)), keys.join(",")));
    let updated = changes.iter().flat_map(|it| it.updated_columns()).filter(is_readable);
    let updated = Vec::from_iter(BTreeSet::from_iter(updated).iter().map(name));
    words
        .extend((!updated.is_empty()).then(|| format!("set {}", first_of(&updated, MOST_COLUMNS))));
    Some(words.join(" "))
}

fn tuple(items: impl Iterator<Item = String>) -> String {
    match &Vec::from_iter(items)[..] {
        [one] => one.clone(),
        several => format!("({})", several.join(",")),
    }
}

fn first_of(items: &[String], most: usize) -> String {
    items[..most.min(items.len())].join(",") + if items.len() > most { ",…" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_names_only_the_visible_tables() {
        let visible = [TableName::new("s", "a"), TableName::new("s", "b; c: d")];
        let cases = [
            ("s.a: 1 inserted, 2 deleted; more tables", None),
            ("s.b; c: d: 1 updated; a change of structure", None),
            ("(other tables): 1 updated", None),
            ("s.a: 1 updated; s.x: 2 updated", Some("s.a: 1 updated; (other tables): 2 updated")),
            ("s.a: x; y: 5 of 9 rows done", Some("(other tables): 5 of 9 rows done")),
        ];
        for (stored, shown) in cases {
            assert_eq!(within(stored, Some(&visible)), shown.unwrap_or(stored));
        }
    }
}
