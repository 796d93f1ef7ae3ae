//! The bytes of an undo record. docs/undo-records.md describes them, and every later release has to read them.
//! So these types are the format, and are kept apart from those that the rest of the code uses.

use std::borrow::Cow;
use std::io::{self, BufRead, Write};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::version_1;
use crate::base::names::TableName;
use crate::base::random::hex;
use crate::change::undo::rules::roles::Roles;
use crate::db::{
    Author, CapturedTable, Cell, Column, Ctid, Row, RowChange, RowVersion, StructureRecord, Table,
    TransactionId,
};

const VERSION: u32 = 2;
const DAMAGED: &str = "its record is damaged or cut short";

/// One transaction of a write.
pub struct Record {
    pub header: Header,
    /// Empty unless it can be undone.
    pub tables: Vec<CapturedTable>,
    pub roles: Roles,
    /// The stages of a change of structure, which has no `tables`. Only an undo has more than one.
    pub structure: Vec<StructureRecord>,
}

/// The start of what a write has done to the table that its statement is about.
pub struct FirstRows {
    pub table: CapturedTable,
    /// The write has changed more rows of this table.
    pub has_more: bool,
    /// The write has changed no other table.
    pub is_only_table: bool,
}

/// The first line, which is all that most of a listing reads.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub id: String,
    pub time: String,
    pub caller: String,
    /// A random mark of the server process that has made the write.
    #[serde(default)]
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
    /// The start of its SQL, if the caller wrote that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub statement: Option<String>,
    /// By this, Postgres can say whether the write has committed.
    pub transaction: Option<TransactionId>,
    /// If not, the record holds no rows.
    pub undoable: bool,
    /// How many rows the rehearsal of its undo has changed. Version 1 knows no rehearsal.
    #[serde(default)]
    pub rehearsed_rows: Option<u64>,
    /// All its statements were `UPDATE`s, so a row that has left one partition has gone to another.
    #[serde(default)]
    pub only_updates: bool,
    /// For an undo, the writes that it has taken back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undid: Vec<String>,
    /// For an undo, the tools that made those writes. To undo it is to make them again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undid_tools: Vec<String>,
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

/// The second line.
#[derive(Deserialize, Serialize)]
struct Contents {
    tables: Vec<StoredTable>,
    /// The position of the statement's own table. Its rows come first, so that a listing need not read past
    /// those of a cascade.
    #[serde(default)]
    first: usize,
    roles: Roles,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    structure: Vec<StructureRecord>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct StoredTable {
    name: [String; 2],
    shown_as: [String; 2],
    root: [String; 2],
    oid: u32,
    ancestors: Vec<u32>,
    filenode: u32,
    columns: Vec<StoredColumn>,
    key: Vec<usize>,
    /// How many lines its rows take.
    rows: usize,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct StoredColumn {
    name: String,
    number: i16,
    r#type: u32,
    modifier: i32,
    xmin: u32,
    generated: bool,
    hidden: bool,
}

/// The author, the command, and the row before and after, each with its `xmin`.
#[derive(Deserialize, Serialize)]
struct StoredChange<'a>(
    StoredAuthor,
    u32,
    #[serde(borrow)] Option<StoredRow<'a>>,
    #[serde(borrow)] Option<StoredRow<'a>>,
);

type StoredRow<'a> = (u32, Vec<StoredCell<'a>>);

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
enum StoredAuthor {
    Statement,
    Trigger,
    Either,
}

#[derive(Deserialize, Serialize)]
#[serde(untagged)]
enum StoredCell<'a> {
    Text(#[serde(borrow)] Cow<'a, str>),
    /// `true` for the same value as before the write, and `false` for one that is not known.
    Flag(bool),
    Null,
    Long([Cow<'a, str>; 1]),
}

impl Header {
    /// The tools whose work the record stands for.
    pub fn tools(&self) -> &[String] {
        if self.undid_tools.is_empty() {
            std::slice::from_ref(&self.tool)
        } else {
            &self.undid_tools
        }
    }
}

/// Writes line by line, so that no copy of the rows is made. The last line is the SHA-256 of the others.
pub fn write(
    header: &Header,
    tables: &[CapturedTable],
    roles: &Roles,
    structure: &[StructureRecord],
    out: &mut dyn Write,
) -> io::Result<()> {
    let (mut hash, mut line) = (Sha256::new(), Vec::new());
    let mut put = |fill: &dyn Fn(&mut Vec<u8>) -> serde_json::Result<()>| {
        line.clear();
        fill(&mut line)?;
        line.push(b'\n');
        hash.update(&line);
        out.write_all(&line)
    };
    put(&|line| serde_json::to_writer(line, &Versioned { version: VERSION, rest: header }))?;
    let mut tables = Vec::from_iter(tables.iter().filter(|it| it.real_changes().next().is_some()));
    let contents = Contents {
        tables: tables.iter().copied().map(stored_table).collect(),
        first: own_table(tables.iter().copied()),
        roles: roles.clone(),
        structure: structure.to_vec(),
    };
    put(&|line| serde_json::to_writer(line, &contents))?;
    tables.get_mut(..=contents.first).into_iter().for_each(|front| front.rotate_right(1));
    for change in tables.into_iter().flat_map(CapturedTable::real_changes) {
        put(&|line| serde_json::to_writer(line, &stored_change(change)))?;
    }
    writeln!(out, "{}", hex(&hash.finalize()))
}

/// The position of the table that a write's statement is about. Its rows have changed first. Where a record
/// does not tell the order, a cascade is mostly larger than its cause.
fn own_table<'t>(tables: impl Iterator<Item = &'t CapturedTable>) -> usize {
    let rank = |table: &CapturedTable| {
        let origins = table.real_changes().map(|it| (it.author == Author::Trigger, it.command));
        (origins.clone().min().unwrap_or((true, u32::MAX)), origins.count())
    };
    tables.enumerate().min_by_key(|(_, table)| rank(table)).map_or(0, |(at, _)| at)
}

impl FirstRows {
    /// Reads no further than it takes to get `most` rows, and so does not check the last line. `None` if the
    /// record has no rows, or is damaged.
    pub fn read(source: &mut dyn BufRead, most: usize) -> Option<Self> {
        let mut lines = Lines::new(source);
        let (version, header) = versioned_header(lines.next().ok()?).ok()?;
        let (table, rows, tables) = if version == 1 {
            // All its rows are in one line, but they are at most 2,000.
            let tables = version_1::tables(lines.parse().ok()?, &header.transaction)?;
            let own = tables.get(own_table(tables.iter()))?;
            let changes = Ok(own.real_changes().take(most).cloned().collect());
            let (shown_as, table) = (own.shown_as.clone(), own.table.clone());
            let start = CapturedTable { shown_as, table, changes, hazard: None };
            (start, own.real_changes().count(), tables.len())
        } else {
            let Contents { tables, first, .. } = lines.parse().ok()?;
            let (count, own) = (tables.len(), tables.into_iter().nth(first)?);
            let rows = own.rows;
            (read_table(StoredTable { rows: rows.min(most), ..own }, &mut lines).ok()?, rows, count)
        };
        Some(Self { table, has_more: rows > most, is_only_table: tables == 1 })
    }
}

impl Record {
    /// The error completes "the write cannot be undone:".
    pub fn read(source: &mut dyn BufRead) -> Result<Self, &'static str> {
        let mut lines = Lines::new(source);
        let (version, header) = versioned_header(lines.next()?)?;
        let (tables, roles, structure) = match version {
            1 => (
                version_1::tables(lines.parse()?, &header.transaction).ok_or(DAMAGED)?,
                Roles::default(),
                Vec::new(),
            ),
            _ => {
                let Contents { tables, first, roles, structure } = lines.parse()?;
                (read_tables(tables, first, &mut lines)?, roles, structure)
            }
        };
        let seal = hex(&lines.hash.clone().finalize()) + "\n";
        let is_whole = lines.next()? == seal.as_bytes() && lines.next()?.is_empty();
        is_whole.then_some(Self { header, tables, roles, structure }).ok_or(DAMAGED)
    }

    /// Roughly the bytes that it takes.
    pub fn size(tables: &[CapturedTable]) -> usize {
        let changes = tables.iter().flat_map(CapturedTable::real_changes);
        let rows = changes.flat_map(|change| change.old_row().into_iter().chain(change.new_row()));
        1000 + rows.map(|row| 30 + row.size()).sum::<usize>()
    }
}

struct Lines<'s> {
    source: &'s mut dyn BufRead,
    line: Vec<u8>,
    hash: Sha256,
}

impl<'s> Lines<'s> {
    fn new(source: &'s mut dyn BufRead) -> Self {
        Self { source, line: Vec::new(), hash: Sha256::new() }
    }

    fn next(&mut self) -> Result<&[u8], &'static str> {
        self.line.clear();
        self.source.read_until(b'\n', &mut self.line).or(Err(DAMAGED))?;
        self.hash.update(&self.line);
        Ok(&self.line)
    }

    fn parse<T: DeserializeOwned>(&mut self) -> Result<T, &'static str> {
        serde_json::from_slice(self.next()?).or(Err(DAMAGED))
    }
}

/// The last line of a file that starts with `bytes`.
pub fn seal(bytes: &[u8]) -> Vec<u8> {
    (hex(&Sha256::digest(bytes)) + "\n").into()
}

/// Reads only the first line.
pub fn header(source: &mut dyn BufRead) -> Result<Header, &'static str> {
    Ok(versioned_header(Lines::new(source).next()?)?.1)
}

fn versioned_header(line: &[u8]) -> Result<(u32, Header), &'static str> {
    #[derive(Deserialize)]
    struct Nothing {}
    match serde_json::from_slice::<Versioned<Nothing>>(line).or(Err(DAMAGED))?.version {
        version @ 1..=VERSION => Ok((version, serde_json::from_slice(line).or(Err(DAMAGED))?)),
        _ => Err("its record is of a later version of this server"),
    }
}

fn stored_table(captured: &CapturedTable) -> StoredTable {
    let (table, parts) =
        (&captured.table, |name: &TableName| [name.schema.clone(), name.table.clone()]);
    let column = |column: &Column| StoredColumn {
        name: column.name.clone(),
        number: column.number,
        r#type: column.type_oid,
        modifier: column.type_modifier,
        xmin: column.xmin,
        generated: column.is_generated,
        hidden: column.is_hidden,
    };
    StoredTable {
        name: parts(&table.name),
        shown_as: parts(&captured.shown_as),
        root: parts(&table.root),
        oid: table.oid,
        ancestors: table.lineage.iter().skip(1).map(|(oid, _)| *oid).collect(),
        filenode: table.filenode,
        columns: table.columns.iter().map(column).collect(),
        key: table.key.clone(),
        rows: captured.real_changes().count(),
    }
}

fn stored_change(change: &RowChange) -> StoredChange<'_> {
    fn stored<'a>(version: &'a RowVersion, before: Option<&'a Row>) -> StoredRow<'a> {
        let mut before = before.into_iter().flat_map(Row::cells);
        let cell = |cell| match cell {
            _ if before.next() == Some(cell) => StoredCell::Flag(true),
            Cell::Null => StoredCell::Null,
            Cell::Text(text) => StoredCell::Text(Cow::Borrowed(text)),
            Cell::Long(about) => StoredCell::Long([Cow::Borrowed(about)]),
            Cell::Unknown => StoredCell::Flag(false),
        };
        (version.xmin, version.row.cells().map(cell).collect())
    }
    let author = match change.author {
        Author::Statement => StoredAuthor::Statement,
        Author::Trigger => StoredAuthor::Trigger,
        Author::Either => StoredAuthor::Either,
    };
    let before = change.before.as_ref().map(|it| stored(it, None));
    StoredChange(
        author,
        change.command,
        before,
        change.after.as_ref().map(|it| stored(it, change.old_row())),
    )
}

/// The tables keep the order in which the undo was rehearsed, whichever has its rows first.
fn read_tables(
    mut stored: Vec<StoredTable>,
    first: usize,
    lines: &mut Lines,
) -> Result<Vec<CapturedTable>, &'static str> {
    if stored.is_empty() {
        return Ok(Vec::new());
    }
    stored.get_mut(..=first).ok_or(DAMAGED)?.rotate_right(1);
    let mut tables: Vec<_> =
        stored.into_iter().map(|it| read_table(it, lines)).collect::<Result<_, _>>()?;
    tables[..=first].rotate_left(1);
    Ok(tables)
}

fn read_table(stored: StoredTable, lines: &mut Lines) -> Result<CapturedTable, &'static str> {
    let (width, name) =
        (stored.columns.len(), |[schema, table]: [String; 2]| TableName { schema, table });
    let mut changes = Vec::new();
    for _ in 0..stored.rows {
        let change = serde_json::from_slice(lines.next()?).or(Err(DAMAGED))?;
        changes.push(read_change(change, width).ok_or(DAMAGED)?);
    }
    let column = |column: StoredColumn| Column {
        name: column.name,
        number: column.number,
        type_oid: column.r#type,
        type_modifier: column.modifier,
        xmin: column.xmin,
        is_generated: column.generated,
        is_hidden: column.hidden,
        ..Column::default()
    };
    let lineage =
        [stored.oid].into_iter().chain(stored.ancestors).map(|oid| (oid, TableName::default()));
    let mut table = Table::named(stored.oid, name(stored.name), name(stored.root));
    (table.lineage, table.filenode) = (lineage.collect(), stored.filenode);
    (table.columns, table.key) = (stored.columns.into_iter().map(column).collect(), stored.key);
    let fits = table.key.iter().all(|&at| at < width);
    let captured = CapturedTable {
        shown_as: name(stored.shown_as),
        table: Arc::new(table),
        changes: Ok(changes),
        hazard: None,
    };
    fits.then_some(captured).ok_or(DAMAGED)
}

fn read_change(
    StoredChange(author, command, before, after): StoredChange,
    width: usize,
) -> Option<RowChange> {
    let version = |(xmin, cells): StoredRow, before: Option<&RowVersion>| {
        let mut before = before.into_iter().flat_map(|it| it.row.cells());
        let row = Row::from_iter(cells.iter().map(|cell| match (cell, before.next()) {
            (StoredCell::Null, _) => Cell::Null,
            (StoredCell::Text(text), _) => Cell::Text(text),
            (StoredCell::Long([about]), _) => Cell::Long(about),
            (StoredCell::Flag(true), Some(same)) => same,
            (StoredCell::Flag(_), _) => Cell::Unknown,
        }));
        // A zero byte in a value would end it early.
        (cells.len() == width && row.cells().count() == width).then_some(RowVersion {
            row,
            ctid: Ctid::default(),
            xmin,
        })
    };
    let before = match before {
        Some(row) => Some(version(row, None)?),
        None => None,
    };
    let after = match after {
        Some(row) => Some(version(row, before.as_ref())?),
        None => before.as_ref().map(|_| None)?,
    };
    let author = match author {
        StoredAuthor::Statement => Author::Statement,
        StoredAuthor::Trigger => Author::Trigger,
        StoredAuthor::Either => Author::Either,
    };
    Some(RowChange { before, after, author, command })
}
