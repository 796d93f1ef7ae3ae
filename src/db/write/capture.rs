//! Finds the rows that a write has changed, while its transaction is still open. This needs no trigger.
//!
//! The new versions are the rows that the writer sees and has written itself. The old ones are still
//! visible to a second connection, the witness, and the writer's row locks keep them from changing:
//!
//! 1. The witness lists the rows that some transaction has deleted, replaced or locked.
//! 2. The writer keeps those that it no longer sees.
//! 3. The witness reads those that it still sees. That drops what another session has changed meanwhile.
//!
//! A table for which any step fails is reported as unseen, never as partly seen.

use std::collections::HashSet;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::counters::IS_OURS;
use super::evidence::Touched;
use super::versions::{Author, Captured, Cell, Column, Row, Versions};
use crate::db::fault::Fault;
use crate::db::pipeline::PIN_PATH;
use crate::db::session::exchange::Exchange;
use crate::db::session::terms::Terms;
use crate::db::session::{ending, opening, optional};
use crate::db::sql::{Ident, Origin, Param, Sql};

/// Each table is scanned twice while the write holds its locks.
const LARGEST_TABLE: u64 = 128 << 20;
const LONGEST_SCAN_MS: u64 = 2000;
/// Over all tables.
const MOST_CELLS: u64 = 100_000;
/// A row keeps the mark of the last transaction that locked it, so a busy table has many candidates.
const MOST_CANDIDATES: usize = 200_000;
/// Of a value with more bytes than the first, only so many characters as the second are kept.
const LONGEST_VALUE: [u64; 2] = [1 << 20, 200];
const WAIT_FOR_WITNESS: Duration = Duration::from_secs(1);
/// Each of the witness's statements has to see what has been committed by then.
const BEGIN_WITNESS: &str = "BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY";

/// Both connections have to print a value alike, whatever the write has set.
const SETTINGS: [&str; 8] = [
    PIN_PATH,
    "SELECT set_config('apm.zone', current_setting('TimeZone'), true)",
    "SET LOCAL DateStyle = ISO",
    "SET LOCAL TimeZone = UTC",
    "SET LOCAL IntervalStyle = postgres",
    "SET LOCAL extra_float_digits = 3",
    "SET LOCAL bytea_output = hex",
    "SET LOCAL lc_monetary TO DEFAULT",
];

/// A row of [`Facts`] for each of the tables `$1`, in their order.
const FACTS: &str = "SELECT pg_relation_size(t, 'main'), has_table_privilege(t, 'SELECT'),
      EXISTS (SELECT FROM pg_class WHERE relrowsecurity
        AND oid = ANY (t || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(t)))),
      current_setting('transaction_isolation') IN ('read committed', 'read uncommitted'),
      (SELECT coalesce(json_agg(json_build_array(attname,
          (SELECT coalesce(nullif(typbasetype, 0), oid)::int8 FROM pg_type WHERE oid = atttypid),
          atttypmod, attgenerated <> '')
          ORDER BY attnum), '[]')
        FROM pg_attribute WHERE attrelid = t AND attnum > 0 AND NOT attisdropped),
      (SELECT to_json(names) FROM pg_index, LATERAL (
          SELECT array_agg(attname ORDER BY n) AS names, count(*) AS fitting
          FROM generate_series(0, indnkeyatts - 1) n
          JOIN pg_attribute ON attrelid = t AND attnum = indkey[n] AND attnotnull) parts
        WHERE indrelid = t AND indisunique AND indisvalid AND indpred IS NULL AND fitting = indnkeyatts
        ORDER BY indisprimary DESC, indnkeyatts, indexrelid LIMIT 1),
      to_json(ARRAY(SELECT confrelid::int8 FROM pg_constraint WHERE conrelid = t AND contype = 'f')),
      (SELECT json_agg(ARRAY[left(timezone(zone, now())::text, 19),
          left(timezone(zone, clock_timestamp() + '1s')::text, 19)])
        FROM unnest(ARRAY['UTC', current_setting('apm.zone')]) zone),
      (SELECT json_build_array(count(*) > 0, count(*) FILTER (WHERE is_instead) > 0) FROM (
          SELECT tgrelid, tgtype & 64 > 0 FROM pg_trigger WHERE NOT tgisinternal AND tgenabled <> 'D'
          UNION ALL SELECT ev_class, true FROM pg_rewrite WHERE ev_type <> '1') found (relation, is_instead)
        WHERE relation IN (SELECT relation FROM pg_locks
          WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'RowExclusiveLock'))
    FROM unnest($1::oid[]) WITH ORDINALITY tables (t, place) ORDER BY place";

#[derive(Deserialize)]
struct Facts {
    bytes: u64,
    is_readable: bool,
    has_row_security: bool,
    is_read_committed: bool,
    columns: Vec<Column>,
    key: Option<Vec<String>>,
    references: Vec<u32>,
    seconds: Vec<[String; 2]>,
    /// Whether the write has met a trigger or rule, and whether one could take its statement's place.
    triggers: (bool, bool),
}

const NOT_READ: &str = "it is locked, or its rows are too large or too slow to read";

/// A table whose rows are being looked for.
struct Search<'t> {
    table: &'t Touched,
    versions: Result<Versions, &'static str>,
    /// The place and the `xmin` of each row that may be an old version. A place alone could be reused.
    candidates: Vec<(String, String)>,
    /// The number, within the transaction, of the command that wrote each new row and then each old one.
    commands: Vec<u32>,
}

/// `changed` are the tables with their counts. `is_plain` says that the write was one `INSERT`, `UPDATE`,
/// `DELETE` or `MERGE`, which has changed rows.
pub async fn capture(
    writer: &mut Exchange<'_>,
    changed: &[Touched],
    is_plain: bool,
) -> Result<Vec<Captured>, Fault> {
    let facts = Sql::with(FACTS, [Param::array(changed.iter().map(|table| table.oid))]);
    let facts = ask::<Facts>(writer, &[facts]).await?.pop().flatten().unwrap_or_default();
    let (has_triggers, may_be_replaced) = facts.first().map_or((true, true), |it| it.triggers);
    let mut facts = facts.into_iter();
    let mut cells = MOST_CELLS;
    let mut searches = Vec::from_iter(changed.iter().map(|table| {
        let versions =
            facts.next().ok_or(NOT_READ).and_then(|facts| begin(table, facts, &mut cells));
        Search { table, versions, candidates: Vec::new(), commands: Vec::new() }
    }));
    step(writer, &mut searches, |it| it.rows_query(IS_OURS, None), Search::take_new).await?;

    if searches.iter().any(Search::has_old_rows) {
        let witness = witness(writer.terms).await;
        let mut is_witnessed = false;
        if let Some(mut witness) = witness {
            let found = find_old(writer, &mut witness, &mut searches).await;
            is_witnessed = ending::end(witness, Ok(())).await.is_ok() & found?;
        }
        for search in searches.iter_mut().filter(|it| !is_witnessed && it.has_old_rows()) {
            search.versions = Err("no second connection could be had to read its old rows");
        }
    }
    // A plain statement writes all its rows as one command, and each trigger as a later one.
    // But a trigger that changes an inserted row again leaves its own command on it.
    let is_blurred = searches.iter().any(|Search { table, versions, .. }| {
        let [inserted, updated, deleted] = table.counts;
        inserted > 0 && versions.as_ref().is_ok_and(|it| updated + deleted > it.old.len() as u64)
    });
    let first = searches.iter().flat_map(|it| &it.commands).min().copied();
    let author = |command: &u32| match (has_triggers, is_plain && !may_be_replaced && !is_blurred) {
        (true, false) => Author::Either,
        (true, true) if Some(*command) != first => Author::Trigger,
        _ => Author::Statement,
    };
    let captured = |Search { table, versions, commands, .. }| Captured {
        name: table.name_within(writer.terms.tables),
        oid: table.oid,
        real_name: table.name.clone(),
        root: table.lineage.iter().flatten().last().unwrap_or(&table.name).clone(),
        is_only_updated: table.counts[1] == table.total(),
        versions: versions.map(|it| Versions {
            authors: commands[..it.new.len()].iter().map(author).collect(),
            ..it
        }),
    };
    Ok(searches.into_iter().map(captured).collect())
}

/// A second connection, if there is one within a moment.
async fn witness(terms: Terms<'_>) -> Option<Exchange<'_>> {
    let open = async {
        let mut witness = opening::open(terms, Origin::Generated, BEGIN_WITNESS).await.ok()?;
        // A pooler takes any number of clients, and makes them wait for a backend only now. Its
        // last one may be the writer's.
        if terms.pool.login.server().is_pooler {
            witness.sync();
            witness.opened().await.ok()?;
        }
        Some(witness)
    };
    timeout(WAIT_FOR_WITNESS, terms.pool.has_room_for_two().then_some(open)?).await.ok()?
}

/// Returns false if the witness failed. A failure of the writer is the write's.
async fn find_old(
    writer: &mut Exchange<'_>,
    witness: &mut Exchange<'_>,
    searches: &mut [Search<'_>],
) -> Result<bool, Fault> {
    let mut searches = Vec::from_iter(searches.iter_mut().filter(|it| it.has_old_rows()));
    let listed = step(
        witness,
        searches.iter_mut().map(|it| &mut **it),
        Search::candidates_query,
        Search::take_candidates,
    );
    if listed.await.is_err() {
        return Ok(false);
    }
    step(
        writer,
        searches.iter_mut().map(|it| &mut **it),
        Search::still_seen_query,
        Search::drop_still_seen,
    )
    .await?;
    let read = |it: &Search| it.rows_query("ctid = ANY ($1::tid[])", Some(it.places()));
    Ok(step(witness, searches, read, Search::take_old).await.is_ok())
}

/// Decides whether a table can be searched, and takes its share of the `cells`.
fn begin(table: &Touched, facts: Facts, cells: &mut u64) -> Result<Versions, &'static str> {
    let [inserted, updated, deleted] = table.counts;
    let reasons = [
        (table.is_catalog() || table.kind != "table", "it is no ordinary table"),
        (!facts.is_readable, "the login that writes may not read all of it"),
        (facts.has_row_security, "row security could hide some of its rows"),
        (facts.bytes > LARGEST_TABLE, "it is over 128 MB, and too large to search"),
        // The writer would not see a row that is newer than its snapshot, and take it for deleted.
        (
            !facts.is_read_committed && updated + deleted > 0,
            "the write's isolation is stricter than READ COMMITTED",
        ),
    ];
    if let Some((_, reason)) = reasons.into_iter().find(|(holds, _)| *holds) {
        return Err(reason);
    }
    let needed = (inserted + 2 * updated + deleted).saturating_mul(facts.columns.len() as u64 + 2);
    *cells = cells.checked_sub(needed).ok_or("too many of its values have changed")?;
    let position = |name: &String| facts.columns.iter().position(|column| column.name == *name);
    let key = facts.key.iter().flatten().filter_map(position).collect();
    let Facts { columns, references, seconds, .. } = facts;
    Ok(Versions { columns, key, references, seconds, ..Default::default() })
}

/// Asks one query for each table that is still searched, in one round trip.
async fn step<'s, 't: 's, T: DeserializeOwned>(
    exchange: &mut Exchange<'_>,
    searches: impl IntoIterator<Item = &'s mut Search<'t>>,
    query: impl Fn(&Search<'t>) -> Result<Sql, Fault>,
    take: impl Fn(&mut Search<'t>, Vec<T>) -> Result<(), &'static str>,
) -> Result<(), Fault> {
    let searches = Vec::from_iter(searches.into_iter().filter(|it| it.versions.is_ok()));
    let queries = searches.iter().map(|it| query(it)).collect::<Result<Vec<_>, _>>()?;
    for (search, rows) in searches.into_iter().zip(ask(exchange, &queries).await?) {
        if let Err(reason) = rows.ok_or(NOT_READ).and_then(|rows| take(search, rows)) {
            search.versions = Err(reason);
        }
    }
    Ok(())
}

async fn ask<T: DeserializeOwned>(
    exchange: &mut Exchange<'_>,
    queries: &[Sql],
) -> Result<Vec<Option<Vec<T>>>, Fault> {
    optional::queue(exchange, queries, &SETTINGS, LONGEST_SCAN_MS).await?;
    exchange.sync();
    let answers = optional::read(exchange, queries.len()).await?;
    exchange.catch_up().await?;
    Ok(answers)
}

/// A row's place, `xmin` and command, and then its values as [`cell`] reads them.
type Fields = Vec<Option<String>>;

const MORE_THAN_COUNTED: &str = "more rows were found than were counted";

impl Search<'_> {
    fn has_old_rows(&self) -> bool {
        self.versions.is_ok() && self.table.counts[1] + self.table.counts[2] > 0
    }

    fn places(&self) -> Param {
        Param::array(self.candidates.iter().map(|(place, _)| place))
    }

    fn append_table(&self, sql: &mut Sql) -> Result<(), Fault> {
        let [schema, table] =
            [&self.table.name.schema, &self.table.name.table].map(|it| Ident::new(it.clone()));
        sql.text(" FROM ONLY ").ident(&schema?).text(".").ident(&table?).text(" changed WHERE ");
        Ok(())
    }

    /// A long value is cut in Postgres, so that it is never read into memory.
    fn rows_query(&self, condition: &'static str, places: Option<Param>) -> Result<Sql, Fault> {
        let mut sql = Sql::with("SELECT ctid, xmin, cmin", Vec::from_iter(places));
        for column in self.versions.iter().flat_map(|it| &it.columns) {
            let name = Ident::new(column.name.clone())?;
            sql.text(", (SELECT CASE WHEN octet_length(printed) <= ").number(LONGEST_VALUE[0]);
            sql.text(
                " THEN '=' || printed ELSE concat(encode(sha256(textsend(printed)), 'hex'), ' ',",
            );
            sql.text(" octet_length(printed), ' ', left(printed, ")
                .number(LONGEST_VALUE[1])
                .text(")) END");
            sql.text(" FROM concat(changed.")
                .ident(&name)
                .text(") printed WHERE num_nulls(changed.")
                .ident(&name)
                .text(") = 0)");
        }
        self.append_table(&mut sql)?;
        sql.text(condition).text(" LIMIT ").number(self.table.total() + 1);
        Ok(sql)
    }

    fn take_new(&mut self, rows: Vec<Fields>) -> Result<(), &'static str> {
        if rows.len() as u64 > self.table.counts[0] + self.table.counts[1] {
            return Err(MORE_THAN_COUNTED);
        }
        self.commands.extend(rows.iter().map(command));
        self.versions.as_mut().map_err(|reason| *reason)?.new = rows.into_iter().map(row).collect();
        Ok(())
    }

    fn candidates_query(&self) -> Result<Sql, Fault> {
        let mut sql = Sql::new("SELECT ctid, xmin");
        self.append_table(&mut sql)?;
        sql.text("xmax <> 0 LIMIT ").number(MOST_CANDIDATES as u64 + 1);
        Ok(sql)
    }

    fn take_candidates(&mut self, rows: Vec<(String, String)>) -> Result<(), &'static str> {
        self.candidates = rows;
        (self.candidates.len() <= MOST_CANDIDATES)
            .then_some(())
            .ok_or("too many of its rows have been locked")
    }

    fn still_seen_query(&self) -> Result<Sql, Fault> {
        let mut sql = Sql::with("SELECT ctid", [self.places()]);
        self.append_table(&mut sql)?;
        sql.text("ctid = ANY ($1::tid[])");
        Ok(sql)
    }

    fn drop_still_seen(&mut self, rows: Vec<(String,)>) -> Result<(), &'static str> {
        let seen: HashSet<_> = rows.into_iter().map(|(place,)| place).collect();
        self.candidates.retain(|(place, _)| !seen.contains(place));
        Ok(())
    }

    fn take_old(&mut self, mut rows: Vec<Fields>) -> Result<(), &'static str> {
        if rows.len() as u64 > self.table.counts[1] + self.table.counts[2] {
            return Err(MORE_THAN_COUNTED);
        }
        let gone: HashSet<_> =
            self.candidates.iter().map(|(place, xmin)| (Some(&**place), Some(&**xmin))).collect();
        rows.retain(|fields| gone.contains(&(fields[0].as_deref(), fields[1].as_deref())));
        self.commands.extend(rows.iter().map(command));
        self.versions.as_mut().map_err(|reason| *reason)?.old = rows.into_iter().map(row).collect();
        Ok(())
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
