//! The statements of a bulk change: one that finds its rows, and one for each batch of them.

use adaptive_pg_wire::SqlState;
use sha2::{Digest, Sha256};

use crate::base::error::{Result, ToolError};
use crate::base::random;
use crate::base::refusal::Refusal;
use crate::db::{Budget, Ident, Intent, Keys, Locator, Param, Rows, Sql, Target, Write};
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::sql::statement;
use crate::tools::table::resolved::Table;

pub const ACTIONS: [&str; 2] = ["update", "delete"];
const MOST_BYTES_OF_KEYS: usize = 1 << 30;
/// What a batch fails with if a row's key has changed.
const MARK: &str = "apm_key";

pub struct Bulk {
    pub oid: u32,
    /// With its schema, and without. These and the key's columns are quoted.
    table: String,
    alias: String,
    key: Vec<String>,
    condition: String,
    set: Option<String>,
    /// `None` where a rule could redirect the statement, or where it has to check that no key changes.
    locator: Option<Locator>,
    /// A transaction that is adding a user's first order holds that user's row, but does not change it. A
    /// delete that had waited for the row would not see the order, so its rows are locked beforehand.
    locks_first: bool,
}

/// The rows that matched, in the order of their keys. Each has its `xmin`, which tells whether it has
/// changed since, and then its key, as [`Keys`] holds them.
pub struct Found(pub String);

/// Some of those rows.
pub struct Batch<'f> {
    /// The values of each column.
    columns: Vec<Vec<&'f str>>,
    /// Where the next row starts.
    pub end: usize,
}

impl Bulk {
    /// Postgres parses each piece of the caller's at the end of a whole statement. So it closes no bracket
    /// that it has not opened and leaves no comment or string open, and cannot reach into our own text.
    pub async fn new(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Self> {
        let target = &context.target;
        let action = arguments.required("action", |value| arguments::choice(value, &ACTIONS))?;
        let (condition, set) = (
            arguments.required("where", arguments::text)?,
            arguments.optional("set", arguments::text)?,
        );
        if set.is_some() != (action == "update") {
            return Err(ToolError::invalid("update needs set, and delete takes none."));
        }
        let table = Table::find(context, arguments).await?;
        let Some(key) = table.facts.key.as_ref().filter(|_| table.facts.shows_row_versions())
        else {
            return Err(ToolError::refused(
                Refusal::BulkKey,
                "a bulk change goes by a primary key, or a unique key without nulls, of a table that the login may read \
                 whole and that no other inherits from. This table is not such a one.",
            ));
        };
        let (oid, alias) = (table.facts.oid, table.names()[1]);
        let question = Sql::with(
            include_str!("bulk_key.sql"),
            [Param::Text(oid.to_string()), Param::array(&key.columns)],
        );
        let (may_move_key, is_nested, is_referenced) =
            target.fetch::<(bool, bool, bool)>(question).await?.pop().unwrap_or_default();
        if is_nested {
            return Err(ToolError::refused(
                Refusal::BulkKey,
                "a bulk change cannot go by a key that holds an array or a row.",
            ));
        }
        let may_move_key = may_move_key && set.is_some();
        let key = key
            .columns
            .iter()
            .map(|column| Ident::new(column.clone()))
            .collect::<Result<Vec<_>>>()?;
        let locator = (table.facts.is_ordinary && !may_move_key)
            .then(|| Locator { alias: alias.clone(), key: key.clone() });
        let (alias, key) = (alias.quoted(), key.iter().map(Ident::quoted).collect());
        let locks_first = is_referenced && set.is_none();
        let bulk =
            Self { oid, table: table.quoted(), alias, key, condition, set, locator, locks_first };
        let parse = async |name: &str, text: String| match target.parameter_types(&text).await {
            Ok(types) if types.is_empty() => Ok(()),
            Ok(_) => Err(ToolError::invalid(format!(
                "{name}: there are no params, so write each value in."
            ))),
            Err(error) => {
                let error = error.about(name);
                Err(statement::advise(context, &[Sql::free(text, Vec::new())], error).await)
            }
        };
        parse("where", format!("SELECT FROM {} WHERE {}", bulk.table, bulk.condition)).await?;
        parse("where", format!("SELECT FROM {} WHERE ({}\n)", bulk.table, bulk.condition)).await?;
        if let Some(set) = &bulk.set {
            let update = format!("UPDATE {} SET {set}", bulk.table);
            parse("set", update.clone()).await?;
            // Postgres takes no two assignments to one column, which tells whether `set` has one.
            let with_key =
                String::from_iter(bulk.key.iter().map(|column| format!("\n, {column} = DEFAULT")));
            match target.parameter_types(&(update + &with_key)).await {
                Err(error) if error.sqlstate == SqlState::SYNTAX_ERROR => return Err(changes_key()),
                parsed => parsed?,
            };
        }
        Ok(bulk)
    }

    /// The same for the same change, however it is spaced: a model that sends a call again may type it anew.
    pub fn fingerprint(&self) -> String {
        self.digest_of(&unspaced(&self.condition), self.set.as_deref().map(unspaced).as_deref())
    }

    /// The cursors in the first release's records have a digest of the text as it was typed.
    pub fn has_fingerprint(&self, fingerprint: &str) -> bool {
        fingerprint == self.fingerprint()
            || fingerprint == self.digest_of(&self.condition, self.set.as_deref())
    }

    fn digest_of(&self, condition: &str, set: Option<&str>) -> String {
        let parts = serde_json::json!([self.oid, self.key, condition, set]);
        random::hex(&Sha256::digest(parts.to_string())[..8])
    }

    fn opening(&self) -> String {
        match &self.set {
            Some(set) => format!("UPDATE {} SET {set}\n", self.table),
            None => format!("DELETE FROM {}\n", self.table),
        }
    }

    /// The whole change as one statement, for a person to read.
    pub fn as_one(&self) -> Sql {
        Sql::free(format!("{}WHERE {}", self.opening(), self.condition), Vec::new())
    }

    /// `range` has a key after which to start, and the last to take.
    pub async fn find(&self, target: &Target<'_>, range: Option<[&[String]; 2]>) -> Result<Found> {
        let key = self.key.join(", ");
        let mut text =
            format!("SELECT xmin, {key} FROM {} WHERE ({}\n)", self.table, self.condition);
        let params = Vec::from_iter(
            range.into_iter().flatten().flatten().map(|value| value.as_str().into()),
        );
        for (operator, first) in range.iter().flat_map(|_| [(">", 1), ("<=", 1 + self.key.len())]) {
            let bounds =
                Vec::from_iter((first..).take(self.key.len()).map(|number| format!("${number}")));
            text += &format!(" AND ({key}) {operator} ({})", bounds.join(", "));
        }
        let most = target.limits.bulk_rows;
        let mut rows = Rows::with_sink(
            Budget { max_rows: most as u32, max_bytes: MOST_BYTES_OF_KEYS },
            Keys::default(),
        );
        target
            .read_into(Sql::verbatim(format!("{text} ORDER BY {key}"), params), &mut rows)
            .await?;
        if rows.cut.is_some() {
            let why = format!(
                "more rows match than the bulk_rows limit of {most}, or their keys take over 1 GB. Narrow where, or have \
                 the operator raise bulk_rows."
            );
            return Err(ToolError::refused(Refusal::BulkRows, why));
        }
        Ok(Found(String::from_utf8_lossy(&rows.sink.0).into_owned()))
    }

    pub fn count(&self, found: &Found) -> u64 {
        (found.0.bytes().filter(|&byte| byte == 0).count() / (1 + self.key.len())) as u64
    }

    /// Up to `rows` of them, from the byte `start` on.
    pub fn batch<'f>(&self, found: &'f Found, start: usize, rows: u64) -> Batch<'f> {
        let mut batch = Batch { columns: vec![Vec::new(); 1 + self.key.len()], end: start };
        let values =
            found.0[start..].split_terminator('\0').take(rows as usize * batch.columns.len());
        for (value, column) in values.zip((0..=self.key.len()).cycle()) {
            batch.columns[column].push(value);
            batch.end += value.len() + 1;
        }
        batch
    }

    /// How many rows there are up to and including the one with `key`, if that is among them. The empty
    /// key stands before the first row.
    pub fn rows_up_to(&self, found: &Found, key: &[String]) -> Option<u64> {
        let (mut values, mut rows) = (found.0.split_terminator('\0'), 0);
        let mut is_reached = key.is_empty();
        while !is_reached {
            let _xmin = values.next()?;
            is_reached = Vec::from_iter(values.by_ref().take(self.key.len())) == key;
            rows += 1;
        }
        Some(rows)
    }

    /// The key of the last row that was found.
    pub fn last_key(&self, found: &Found) -> Vec<String> {
        let mut key =
            Vec::from_iter(found.0.rsplit_terminator('\0').take(self.key.len()).map(String::from));
        key.reverse();
        key
    }

    /// A digest of which rows were found, whatever has happened to them since.
    pub fn digest(&self, found: &Found) -> Vec<u8> {
        let values = found.0.split_inclusive('\0').zip((0..=self.key.len()).cycle());
        values
            .filter(|(_, column)| *column > 0)
            .fold(Sha256::new(), |hash, (value, _)| hash.chain_update(value))
            .finalize()
            .to_vec()
    }

    /// The keys of a batch as an item of `FROM`, and the condition that joins them to the table. The range
    /// of keys adds nothing, but keeps the planner from scanning the whole table for each batch.
    fn join(&self, batch: &Batch) -> Join {
        let Self { table, alias, .. } = self;
        let each = |part: &dyn Fn(&String, usize) -> String| {
            Vec::from_iter(self.key.iter().zip(2..).map(|(it, number)| part(it, number))).join(", ")
        };
        // The second argument gives the parameter its type.
        let array = |column: &String, number| {
            format!("coalesce(${number}, ARRAY[(NULL::{table}).{column}])")
        };
        let (key, found) = (
            each(&|column, _| format!("{alias}.{column}")),
            each(&|_, number| format!("apm_{number}")),
        );
        let [first, last] = [1, batch.len()]
            .map(|at| each(&|column, number| format!("({})[{at}]", array(column, number))));
        let arrays =
            each(&|column, number| format!("pg_catalog.unnest({})", array(column, number)));
        Join {
            keys: format!(
                "ROWS FROM (pg_catalog.unnest($1::pg_catalog.xid[]), {arrays}) \"bulk keys\" (apm_1, {found})
                WHERE ({key}) = ({found}) AND ({key}) >= ({first}) AND ({key}) <= ({last})"
            ),
            has_moved: format!("({key}) <> ({found})"),
            params: batch.columns.iter().map(Param::array).collect(),
        }
    }

    /// A delete checks every row against the condition again. An update checks only a row that has changed
    /// since it was found, because its own batches may have moved what the condition means, such as an average.
    pub fn write(&self, batch: &Batch) -> Write {
        let Self { table, alias, condition, .. } = self;
        let (Join { keys, has_moved, params }, opening) = (self.join(batch), self.opening());
        let mut text = match self.set {
            Some(_) => {
                format!("{opening}FROM {keys} AND ({alias}.xmin = apm_1 OR ({condition}\n))")
            }
            None => format!("{opening}USING {keys} AND ({condition}\n)"),
        };
        if self.set.is_some() && self.locator.is_none() {
            text += &format!(
                " RETURNING CASE WHEN {has_moved} THEN pg_catalog.concat('{MARK}', pg_catalog.random())::pg_catalog.int4 END"
            );
        }
        let row_locks = self.locks_first.then(|| {
            let text = format!(
                "SELECT pg_catalog.count(*) FROM (SELECT FROM {table}, {keys} FOR UPDATE OF {alias}) locked"
            );
            Sql::verbatim(text, params.clone())
        });
        let write = Write::new(vec![Sql::free(text, params)], Intent::Rows);
        Write { locator: self.locator.clone(), row_locks, ..write }
    }

    /// How many rows a batch has skipped because they were gone, once it has `changed` the others.
    pub async fn count_gone(
        &self,
        target: &Target<'_>,
        batch: &Batch<'_>,
        changed: u64,
    ) -> Option<u64> {
        let Join { keys, params, .. } = self.join(batch);
        let count = Sql::verbatim(
            format!("SELECT pg_catalog.count(*) FROM {}, {keys}", self.table),
            params,
        );
        let (present,) = target.fetch_optional::<(u64,)>(&[count]).await.ok()?.pop()??.pop()?;
        let deleted = if self.set.is_some() { 0 } else { changed };
        Some(batch.len().saturating_sub(present + deleted))
    }
}

/// Drops the white space outside of quotes.
fn unspaced(sql: &str) -> String {
    let mut is_quoted = false;
    let keeps = |character: &char| {
        is_quoted ^= matches!(character, '\'' | '"');
        is_quoted || !character.is_whitespace()
    };
    sql.chars().filter(keeps).collect()
}

/// The parts of a statement on one batch.
struct Join {
    keys: String,
    /// Whether a row's key is no longer the one that it was found by.
    has_moved: String,
    params: Vec<Param>,
}

/// The rows that a job has found and not changed.
#[derive(Default)]
pub struct Skipped {
    gone: u64,
    unmatched: u64,
    /// Those of batches after which the server could not look.
    either: u64,
}

impl Skipped {
    pub fn add(&mut self, rows: u64, gone: Option<u64>) {
        match gone.map(|gone| gone.min(rows)) {
            Some(gone) => {
                (self.gone, self.unmatched) = (self.gone + gone, self.unmatched + rows - gone)
            }
            None => self.either += rows,
        }
    }

    pub fn total(&self) -> u64 {
        self.gone + self.unmatched + self.either
    }

    pub fn note(&self) -> Option<String> {
        let causes = [
            (
                self.unmatched,
                "no longer matched where (if that reads this table, the job's own batches can be the cause: then list the keys in it), or were held back by a trigger or policy",
            ),
            (self.gone, "were gone, deleted by a cascade or another session"),
            (self.either, "were gone or no longer matched where"),
        ];
        let causes = causes.iter().filter(|(rows, _)| *rows > 0);
        let causes = Vec::from_iter(causes.map(|(rows, why)| format!("{rows} {why}")));
        (self.total() > 0).then(|| {
            format!(
                "{} of the rows were skipped: by their turn {}.",
                self.total(),
                causes.join("; ")
            )
        })
    }
}

impl Batch<'_> {
    pub fn len(&self) -> u64 {
        self.columns[0].len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn last_key(&self) -> Vec<String> {
        self.columns[1..].iter().filter_map(|values| Some(values.last()?.to_string())).collect()
    }
}

fn changes_key() -> ToolError {
    ToolError::refused(
        Refusal::BulkKey,
        "a bulk change may not change the key by which it finds its rows, and set takes nothing but assignments, with no semicolon.",
    )
}

/// Puts a batch's refusal into the terms of the whole job.
pub fn explained(error: ToolError, bulk_rows: u64) -> ToolError {
    match error.refusal {
        Some(Refusal::WriteRows) => ToolError::refused(
            Refusal::BulkRows,
            format!(
                "with its triggers and cascades the job would change more rows than the bulk_rows limit of {bulk_rows}. \
                 The operator can raise that."
            ),
        )
        .unapplied(),
        _ if error.sqlstate == SqlState::INVALID_TEXT_REPRESENTATION && error.message.contains(MARK) => changes_key().unapplied(),
        _ if error.sqlstate == SqlState::FOREIGN_KEY_VIOLATION => error.and(
            "Each batch commits by itself, in the order of the key. So change the rows that refer to others in an earlier job.",
        ),
        _ => error,
    }
}
