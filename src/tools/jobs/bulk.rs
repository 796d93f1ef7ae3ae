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
    schema: Ident,
    table: Ident,
    key: Vec<Ident>,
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
pub struct MatchedKeys(pub String);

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
        let (oid, [schema, name]) = (table.facts.oid, table.names().map(Ident::clone));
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
            .then(|| Locator { alias: name.clone(), key: key.clone() });
        let locks_first = is_referenced && set.is_none();
        let bulk = Self { oid, schema, table: name, key, condition, set, locator, locks_first };
        let parse = async |name: &str, sql: &Sql| match target.parameter_types(sql.as_str()).await {
            Ok(types) if types.is_empty() => Ok(()),
            Ok(_) => Err(ToolError::invalid(format!(
                "{name}: there are no params, so write each value in."
            ))),
            Err(error) => {
                let error = error.about(name);
                Err(statement::advise(context, std::slice::from_ref(sql), error).await)
            }
        };
        for [open, close] in [[" WHERE ", ""], [" WHERE (", "\n)"]] {
            let mut select = free(Vec::new());
            bulk.append_table(select.text("SELECT FROM "));
            parse("where", select.text(open).caller_text(&bulk.condition).text(close)).await?;
        }
        if let Some(set) = &bulk.set {
            let mut update = free(Vec::new());
            bulk.append_table(update.text("UPDATE ")).text(" SET ").caller_text(set);
            parse("set", &update).await?;
            // Postgres takes no two assignments to one column, which tells whether `set` has one.
            update.each(["\n, "; 2], &bulk.key, |sql, column| sql.ident(column).text(" = DEFAULT"));
            match target.parameter_types(update.as_str()).await {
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
        let key = Vec::from_iter(self.key.iter().map(Ident::quoted));
        let parts = serde_json::json!([self.oid, key, condition, set]);
        random::hex(&Sha256::digest(parts.to_string())[..8])
    }

    fn append_table<'s>(&self, sql: &'s mut Sql) -> &'s mut Sql {
        sql.ident(&self.schema).text(".").ident(&self.table)
    }

    /// The `UPDATE` or `DELETE`, up to where its rows are chosen.
    fn opening(&self, params: Vec<Param>) -> Sql {
        let mut sql = free(params);
        match &self.set {
            Some(set) => self.append_table(sql.text("UPDATE ")).text(" SET ").caller_text(set),
            None => self.append_table(sql.text("DELETE FROM ")),
        };
        sql.text("\n");
        sql
    }

    /// The whole change as one statement, for a person to read.
    pub fn as_one(&self) -> Sql {
        let mut sql = self.opening(Vec::new());
        sql.text("WHERE ").caller_text(&self.condition);
        sql
    }

    /// `range` has a key after which to start, and the last to take.
    pub async fn find(
        &self,
        target: &Target<'_>,
        range: Option<[&[String]; 2]>,
    ) -> Result<MatchedKeys> {
        let mut sql = Sql::new("SELECT xmin");
        sql.each([", "; 2], &self.key, Sql::ident);
        self.append_table(sql.text(" FROM "))
            .text(" WHERE (")
            .caller_text(&self.condition)
            .text("\n)");
        for (operator, bound) in [") > (", ") <= ("].into_iter().zip(range.into_iter().flatten()) {
            sql.each([" AND (", ", "], &self.key, Sql::ident);
            sql.each([operator, ", "], bound, |sql, value| sql.bind(value.as_str().into()))
                .text(")");
        }
        sql.each([" ORDER BY ", ", "], &self.key, Sql::ident);
        let most = target.limits.bulk_rows;
        let mut rows = Rows::with_sink(
            Budget { max_rows: most as u32, max_bytes: MOST_BYTES_OF_KEYS },
            Keys::default(),
        );
        target.read_into(&sql.into(), &mut rows).await?;
        if rows.cut.is_some() {
            let why = format!(
                "more rows match than the bulk_rows limit of {most}, or their keys take over 1 GB. Narrow where, or have \
                 the operator raise bulk_rows."
            );
            return Err(ToolError::refused(Refusal::BulkRows, why));
        }
        Ok(MatchedKeys(String::from_utf8_lossy(&rows.sink.0).into_owned()))
    }

    pub fn count(&self, found: &MatchedKeys) -> u64 {
        (found.0.bytes().filter(|&byte| byte == 0).count() / (1 + self.key.len())) as u64
    }

    /// Up to `rows` of them, from the byte `start` on.
    pub fn batch<'f>(&self, found: &'f MatchedKeys, start: usize, rows: u64) -> Batch<'f> {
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
    pub fn rows_up_to(&self, found: &MatchedKeys, key: &[String]) -> Option<u64> {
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
    pub fn last_key(&self, found: &MatchedKeys) -> Vec<String> {
        let mut key =
            Vec::from_iter(found.0.rsplit_terminator('\0').take(self.key.len()).map(String::from));
        key.reverse();
        key
    }

    /// A digest of which rows were found, whatever has happened to them since.
    pub fn digest(&self, found: &MatchedKeys) -> Vec<u8> {
        let values = found.0.split_inclusive('\0').zip((0..=self.key.len()).cycle());
        values
            .filter(|(_, column)| *column > 0)
            .fold(Sha256::new(), |hash, (value, _)| hash.chain_update(value))
            .finalize()
            .to_vec()
    }

    /// Appends the keys of a batch as an item of `FROM`, and the condition that joins them to the table. The
    /// range of keys adds nothing, but keeps the planner from scanning the whole table for each batch.
    /// The statement's parameters have to be [`Batch::params`].
    fn append_join<'s>(&self, sql: &'s mut Sql, batch: &Batch) -> &'s mut Sql {
        sql.text("ROWS FROM (pg_catalog.unnest($1::pg_catalog.xid[])");
        sql.each([", "; 2], self.key.iter().zip(2..), |sql, (column, number)| {
            self.append_array(sql.text("pg_catalog.unnest("), column, number).text(")")
        });
        sql.text(") \"bulk keys\" (apm_1, ");
        self.append_batch_key(sql).text(") WHERE ");
        self.append_table_key(sql).text(" = (");
        self.append_batch_key(sql).text(")");
        for (operator, row) in [(" >= (", 1), (" <= (", batch.len())] {
            self.append_table_key(sql.text(" AND "));
            sql.each([operator, ", "], self.key.iter().zip(2..), |sql, (column, number)| {
                self.append_array(sql.text("("), column, number).text(")[").number(row).text("]")
            });
            sql.text(")");
        }
        sql
    }

    /// The parameter with a batch's values of one column. The second argument gives it its type.
    fn append_array<'s>(&self, sql: &'s mut Sql, column: &Ident, number: u64) -> &'s mut Sql {
        sql.text("coalesce($").number(number).text(", ARRAY[(NULL::");
        self.append_table(sql).text(").").ident(column).text("])")
    }

    /// The key that a row has now, in brackets.
    fn append_table_key<'s>(&self, sql: &'s mut Sql) -> &'s mut Sql {
        sql.each(["(", ", "], &self.key, |sql, column| {
            sql.ident(&self.table).text(".").ident(column)
        })
        .text(")")
    }

    /// The columns of the key that a row was found by.
    fn append_batch_key<'s>(&self, sql: &'s mut Sql) -> &'s mut Sql {
        sql.each(["apm_", ", apm_"], (2..).take(self.key.len()), Sql::number)
    }

    /// A delete checks every row against the condition again. An update checks only a row that has changed
    /// since it was found, because its own batches may have moved what the condition means, such as an average.
    pub fn write(&self, batch: &Batch) -> Write {
        let mut sql = self.opening(batch.params());
        if self.set.is_some() {
            self.append_join(sql.text("FROM "), batch).text(" AND (").ident(&self.table);
            sql.text(".xmin = apm_1 OR (").caller_text(&self.condition).text("\n))");
        } else {
            self.append_join(sql.text("USING "), batch);
            sql.text(" AND (").caller_text(&self.condition).text("\n)");
        }
        if self.set.is_some() && self.locator.is_none() {
            self.append_table_key(sql.text(" RETURNING CASE WHEN ")).text(" <> (");
            self.append_batch_key(&mut sql).text(") THEN pg_catalog.concat('").text(MARK);
            sql.text("', pg_catalog.random())::pg_catalog.int4 END");
        }
        let row_locks = self.locks_first.then(|| {
            let mut locks = Sql::verbatim(String::new(), batch.params());
            self.append_table(locks.text("SELECT pg_catalog.count(*) FROM (SELECT FROM "))
                .text(", ");
            self.append_join(&mut locks, batch)
                .text(" FOR UPDATE OF ")
                .ident(&self.table)
                .text(") locked");
            locks
        });
        let write = Write::new(vec![sql], Intent::Rows);
        Write { locator: self.locator.clone(), row_locks, ..write }
    }

    /// How many rows a batch has skipped because they were gone, once it has `changed` the others.
    pub async fn count_gone(
        &self,
        target: &Target<'_>,
        batch: &Batch<'_>,
        changed: u64,
    ) -> Option<u64> {
        let mut count = Sql::verbatim(String::new(), batch.params());
        self.append_table(count.text("SELECT pg_catalog.count(*) FROM ")).text(", ");
        self.append_join(&mut count, batch);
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

/// An empty statement that will count as the caller's own SQL.
fn free(params: Vec<Param>) -> Sql {
    Sql::free(String::new(), params)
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
    /// An array for each column, with `xmin` as `$1`.
    fn params(&self) -> Vec<Param> {
        self.columns.iter().map(Param::array).collect()
    }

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
        _ if matches!(error.sqlstate, SqlState::FOREIGN_KEY_VIOLATION | SqlState::RESTRICT_VIOLATION) => error.and(
            "Each batch commits by itself, in the order of the key. So change the rows that refer to others in an earlier job.",
        ),
        _ => error,
    }
}
