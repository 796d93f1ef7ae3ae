//! The bytes of an undo record. docs/undo.md describes them, and every later release has to read them.
//! So these types are the format, and are kept apart from those that the rest of the code uses.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::base::names::TableName;
use crate::base::random::hex;
use crate::db::{Author, CapturedTable, Cell, Column, Row, TransactionId, Versions};

const VERSION: u32 = 1;
const DAMAGED: &str = "its record is damaged or cut short";

/// The first line, which is all that a listing reads.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub id: String,
    pub time: String,
    pub caller: String,
    /// A random mark of the server process that has made the write.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<String>,
    pub database: String,
    /// A copy of a database has the same tables, and may come to have the same name.
    pub database_id: Option<String>,
    /// A digest of the hosts and ports by which the write reached its database. A physical copy has the same
    /// `database_id`, so only this tells the two apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoints: Option<String>,
    pub login: String,
    pub tool: String,
    /// Its cap on changed rows.
    pub write_rows: u64,
    pub summary: String,
    /// By this, Postgres can say whether the write has committed.
    pub transaction: Option<TransactionId>,
    /// If not, the record holds no rows.
    pub undoable: bool,
    /// Where a bulk change goes on after this batch, unless it is the last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    rest: T,
}

type Values<'a> = Vec<Option<Cow<'a, str>>>;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Table<'a> {
    name: [String; 2],
    shown_as: [String; 2],
    root: [String; 2],
    oid: u32,
    only_updated: bool,
    columns: Vec<StoredColumn>,
    key: Vec<usize>,
    references: Vec<u32>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    xmins: BTreeSet<u32>,
    old: Vec<Values<'a>>,
    new: Vec<(StoredAuthor, Values<'a>)>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct StoredColumn {
    name: String,
    r#type: u32,
    modifier: i32,
    generated: bool,
    always_identity: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    hidden: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
enum StoredAuthor {
    Statement,
    Trigger,
    Either,
}

/// Three lines: the header, the tables, and the SHA-256 of those two.
pub fn encode(header: &Header, tables: &[CapturedTable]) -> Vec<u8> {
    let tables = Vec::from_iter(tables.iter().filter(|_| header.undoable).filter_map(stored));
    let mut bytes = line(&Versioned { version: VERSION, rest: header });
    bytes.append(&mut line(&tables));
    bytes.extend(seal(&bytes));
    bytes
}

fn line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("a record serialises");
    line.push(b'\n');
    line
}

/// The last line of a record that starts with `bytes`.
pub fn seal(bytes: &[u8]) -> Vec<u8> {
    (hex(&Sha256::digest(bytes)) + "\n").into()
}

/// Reads the first line. The error completes "the write cannot be undone:".
pub fn header(bytes: &[u8]) -> Result<Header, &'static str> {
    #[derive(Deserialize)]
    struct Nothing {}
    let line = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
    match serde_json::from_slice::<Versioned<Nothing>>(line).or(Err(DAMAGED))?.version {
        VERSION => serde_json::from_slice(line).or(Err(DAMAGED)),
        _ => Err("its record is of a later version of this server"),
    }
}

pub fn decode(bytes: &[u8]) -> Result<(Header, Vec<CapturedTable>), &'static str> {
    let header = header(bytes)?;
    let lines = Vec::from_iter(bytes.splitn(3, |&byte| byte == b'\n'));
    let [_, tables, last] = lines[..] else { return Err(DAMAGED) };
    if last != seal(&bytes[..bytes.len() - last.len()]) {
        return Err(DAMAGED);
    }
    let tables: Vec<Table> = serde_json::from_slice(tables).or(Err(DAMAGED))?;
    Ok((header, tables.into_iter().map(restored).collect::<Option<_>>().ok_or(DAMAGED)?))
}

fn stored(table: &CapturedTable) -> Option<Table<'_>> {
    fn values(row: &Row) -> Values<'_> {
        row.iter().map(|cell| cell.as_ref().map(|it| it.start().into())).collect()
    }
    let versions = table.versions.as_ref().ok()?;
    let parts = |name: &TableName| [name.schema.clone(), name.table.clone()];
    let column = |column: &Column| StoredColumn {
        name: column.name.clone(),
        r#type: column.type_oid,
        modifier: column.type_modifier,
        generated: column.is_generated,
        always_identity: column.is_always_identity,
        hidden: column.is_hidden,
    };
    let author = |author: &Author| match author {
        Author::Statement => StoredAuthor::Statement,
        Author::Trigger => StoredAuthor::Trigger,
        Author::Either => StoredAuthor::Either,
    };
    Some(Table {
        name: parts(&table.real_name),
        shown_as: parts(&table.name),
        root: parts(&table.root),
        oid: table.oid,
        only_updated: table.is_only_updated,
        columns: versions.columns.iter().map(column).collect(),
        key: versions.key.clone(),
        references: versions.references.clone(),
        xmins: versions.xmins.clone(),
        old: versions.old.iter().map(values).collect(),
        new: versions.authors.iter().map(author).zip(versions.new.iter().map(values)).collect(),
    })
}

/// `None` if its parts do not fit each other.
fn restored(table: Table) -> Option<CapturedTable> {
    let width = table.columns.len();
    let rows = table.old.iter().chain(table.new.iter().map(|(_, row)| row));
    if rows.map(Vec::len).any(|it| it != width) || table.key.iter().any(|&at| at >= width) {
        return None;
    }
    let name = |[schema, table]: [String; 2]| TableName { schema, table };
    let row = |values: Values| -> Row {
        values.into_iter().map(|value| value.map(|text| Cell::Whole(text.into()))).collect()
    };
    let column = |column: StoredColumn| Column {
        name: column.name,
        type_oid: column.r#type,
        type_modifier: column.modifier,
        is_generated: column.generated,
        is_always_identity: column.always_identity,
        is_hidden: column.hidden,
    };
    let author = |author| match author {
        StoredAuthor::Statement => Author::Statement,
        StoredAuthor::Trigger => Author::Trigger,
        StoredAuthor::Either => Author::Either,
    };
    let (authors, new) =
        table.new.into_iter().map(|(by, values)| (author(by), row(values))).unzip();
    Some(CapturedTable {
        name: name(table.shown_as),
        oid: table.oid,
        real_name: name(table.name),
        root: name(table.root),
        is_only_updated: table.only_updated,
        has_rule: false,
        // That may have changed since, so whoever shows these rows has to find out.
        may_have_policies: true,
        versions: Ok(Versions {
            columns: table.columns.into_iter().map(column).collect(),
            key: table.key,
            old: table.old.into_iter().map(row).collect(),
            new,
            authors,
            references: table.references,
            xmins: table.xmins,
            ..Versions::default()
        }),
    })
}
