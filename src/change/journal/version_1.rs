//! Reads the rows of a record of the format's first version. It kept a table's old and new rows in two lists,
//! so which row became which has to be worked out.

use std::sync::Arc;

use serde::Deserialize;

use crate::base::names::TableName;
use crate::db::{
    Author, CapturedTable, Cell, Column, Ctid, Row, RowChange, RowVersion, Table, TransactionId,
    pair_by, pair_nearest,
};

type Values = Vec<Option<String>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredTable {
    name: TableName,
    shown_as: TableName,
    root: TableName,
    oid: u32,
    only_updated: bool,
    columns: Vec<StoredColumn>,
    key: Vec<usize>,
    old: Vec<Values>,
    new: Vec<(StoredAuthor, Values)>,
}

#[derive(Deserialize)]
struct StoredColumn {
    name: String,
    r#type: u32,
    modifier: i32,
    generated: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
enum StoredAuthor {
    Statement,
    Trigger,
    Either,
}

/// `None` if a table's parts do not fit each other.
pub fn tables(
    stored: Vec<StoredTable>,
    transaction: &Option<TransactionId>,
) -> Option<Vec<CapturedTable>> {
    let xid = transaction.as_ref().map_or(0, TransactionId::short_id);
    stored.into_iter().map(|it| table(it, xid)).collect()
}

fn table(stored: StoredTable, xid: u32) -> Option<CapturedTable> {
    let width = stored.columns.len();
    let version = |values: &Values, xmin| {
        let row = Row::from_iter(
            values.iter().map(|value| value.as_deref().map_or(Cell::Null, Cell::Text)),
        );
        (values.len() == width && row.cells().count() == width).then_some(RowVersion {
            row,
            ctid: Ctid::default(),
            xmin,
        })
    };
    let mut changes = Vec::new();
    for values in &stored.old {
        changes.push(RowChange {
            before: Some(version(values, 0)?),
            after: None,
            author: Author::Statement,
            command: 0,
        });
    }
    let mut authors = std::collections::HashMap::new();
    for (author, values) in &stored.new {
        let after = version(values, xid)?;
        authors.insert(after.row.clone(), *author);
        changes.push(RowChange {
            before: None,
            after: Some(after),
            author: Author::Statement,
            command: 0,
        });
    }
    if stored.key.iter().any(|&at| at >= width) {
        return None;
    }
    let mut changes = pair_by(
        changes,
        &if stored.key.is_empty() { (0..width).collect() } else { stored.key.clone() },
    );
    if stored.only_updated {
        pair_changed_keys(&mut changes);
    }
    for change in &mut changes {
        (change.author, change.command) = match change.new_row().and_then(|row| authors.get(row)) {
            Some(StoredAuthor::Trigger) => (Author::Trigger, 1),
            Some(StoredAuthor::Either) => (Author::Either, 0),
            Some(StoredAuthor::Statement) | None => (Author::Statement, 0),
        };
    }
    let column = |column: StoredColumn| Column {
        name: column.name,
        type_oid: column.r#type,
        type_modifier: column.modifier,
        is_generated: column.generated,
        ..Column::default()
    };
    let mut table = Table::named(stored.oid, stored.name, stored.root);
    (table.columns, table.key) = (stored.columns.into_iter().map(column).collect(), stored.key);
    Some(CapturedTable {
        shown_as: stored.shown_as,
        table: Arc::new(table),
        changes: Ok(changes),
        hazard: None,
    })
}

/// Where every change was an update, a row that seems deleted has only got another key, or has none.
fn pair_changed_keys(changes: &mut Vec<RowChange>) {
    let mut inserts = Vec::from_iter(changes.extract_if(.., |it| it.before.is_none()));
    let deleted = Vec::from_iter((0..changes.len()).filter(|&at| changes[at].after.is_none()));
    let old = Vec::from_iter(deleted.iter().filter_map(|&at| changes[at].old_row()));
    let new = Vec::from_iter(inserts.iter().filter_map(RowChange::new_row));
    for (old, new) in pair_nearest(&old, &new) {
        changes[deleted[old]].after = inserts[new].after.take();
    }
    changes.extend(inserts.into_iter().filter(|it| it.after.is_some()));
}
