//! The SQL of an undo's steps. These statements run on the login's own `search_path`, as its triggers expect,
//! so they name nothing without its schema.
//!
//! Rows travel as one array of the table's own row type, so each value is read exactly as its column reads it.
//! A row is addressed by its `ctid` and `xmin`, which holds only for the version that the ledger knows.

use super::rules::goals::by_names;
use super::rules::ledger::{Ledger, TableRows};
use super::rules::plan::{Action, Step};
use super::rules::roles;
use crate::base::error::Result;
use crate::base::names::TableName;
use crate::db::{Ctid, Ident, Param, Row, Sql, Table, oid};

const EQUALS: &str = " OPERATOR(pg_catalog.=) ";

/// A way to move rows out of each other's way under a unique index.
#[derive(Clone, Copy)]
pub enum Parking {
    Null,
    AboveAll,
    BelowAll,
    Random,
}

/// One statement for each set of columns.
pub fn of_step(ledger: &Ledger, step: &Step) -> Result<Vec<Sql>> {
    let statement = |(columns, entries): (&Vec<_>, &Vec<_>)| {
        let mut sql = Sql::new("");
        append(&mut sql, ledger, step, columns, entries)?;
        Ok(sql)
    };
    step.rows.iter().map(statement).collect()
}

/// All `steps` as one statement, at whose end Postgres checks foreign keys that refer to each other in a circle.
pub fn together(ledger: &Ledger, steps: &[&Step]) -> Result<Sql> {
    let (mut sql, mut parts) = (Sql::new("WITH "), 0);
    for (step, (columns, entries)) in
        steps.iter().flat_map(|step| step.rows.iter().map(move |it| (step, it)))
    {
        sql.text(if parts == 0 { "part" } else { ", part" }).number(parts).text(" AS (");
        append(&mut sql, ledger, step, columns, entries)?;
        sql.text(")");
        parts += 1;
    }
    sql.each([" TABLE part", " UNION ALL TABLE part"], 0..parts, Sql::number);
    Ok(sql)
}

fn append(
    sql: &mut Sql,
    ledger: &Ledger,
    step: &Step,
    columns: &[usize],
    entries: &[usize],
) -> Result<()> {
    let rows = &ledger.tables[step.table];
    let goals = entries.iter().filter_map(|&at| rows.rows[at].goal.values());
    match step.action {
        Action::Insert => return insert(sql, &rows.table, columns, goals),
        Action::Update => update(sql, rows, target(&rows.table), columns, entries, goals)?,
        Action::Delete => {
            append_target(sql.text("DELETE FROM "), &rows.table, target(&rows.table))?;
            append_versions(sql.text(" USING ROWS FROM ("), rows, entries)
                .text(") apm (old_ctid, old_xmin)");
            append_match(sql, &rows.table);
        }
        Action::Move => {
            let destinations = ledger.moves.iter().filter(|[from, _]| from.table == step.table);
            let destinations = std::collections::HashMap::<_, _>::from_iter(
                destinations.map(|[from, to]| (from.row, *to)),
            );
            let goal = |at: &usize| {
                let to = destinations.get(at)?;
                Some(by_names(
                    ledger.row(*to).goal.values()?,
                    &ledger.tables[to.table].table,
                    &rows.table,
                ))
            };
            let goals = Vec::from_iter(entries.iter().filter_map(goal));
            let differences = entries
                .iter()
                .zip(&goals)
                .filter_map(|(&at, goal)| Some(rows.rows[at].current()?.differences(goal)));
            let mut columns = Vec::from_iter(
                differences.flatten().filter(|&at| !rows.table.columns[at].is_generated),
            );
            columns.sort();
            columns.dedup();
            update(sql, rows, &rows.table.root, &columns, entries, goals.iter())?;
        }
    }
    append_returning(sql, &rows.table);
    Ok(())
}

fn append_returning(sql: &mut Sql, table: &Table) {
    sql.text(" RETURNING changed.tableoid::pg_catalog.int8, changed.ctid, ");
    sql.number(table.oid.into()).text("::pg_catalog.int8, apm.old_ctid");
}

/// The `unknown` columns were added since the write, and get their defaults.
fn insert<'r>(
    sql: &mut Sql,
    table: &Table,
    unknown: &[usize],
    goals: impl Iterator<Item = &'r Row>,
) -> Result<()> {
    let is_given = |at: &usize| !table.columns[*at].is_generated && !unknown.contains(at);
    let columns = Vec::from_iter((0..table.columns.len()).filter(is_given));
    sql.text("INSERT INTO ").table(target(table))?.text(" AS changed");
    if !columns.is_empty() {
        sql.each([" (", ", "], &names(table, &columns)?, Sql::ident).text(")");
    }
    sql.text(" OVERRIDING SYSTEM VALUE SELECT")
        .each([" v", ", v"], &columns, |sql, &at| sql.number(at as u64));
    append_rows(sql.text(" FROM "), table, &columns, goals)?.text(" apm");
    if !table.columns.is_empty() {
        append_aliases(sql.text(" ("), table).text(")");
    }
    sql.text(" RETURNING changed.tableoid::pg_catalog.int8, changed.ctid, 0::pg_catalog.int8, changed.ctid");
    Ok(())
}

fn update<'r>(
    sql: &mut Sql,
    rows: &TableRows,
    target: &TableName,
    columns: &[usize],
    entries: &[usize],
    goals: impl Iterator<Item = &'r Row>,
) -> Result<()> {
    let table = &*rows.table;
    append_target(sql.text("UPDATE "), table, target)?;
    sql.each([" SET ", ", "], names(table, columns)?.iter().zip(columns), |sql, (name, &at)| {
        sql.ident(name).text(" = apm.v").number(at as u64)
    });
    append_versions(sql.text(" FROM ROWS FROM ("), rows, entries);
    let all = Vec::from_iter(0..table.columns.len());
    // A lone row carries all its values, which `omitting` compares with.
    append_rows(sql.text(", "), table, if entries.len() == 1 { &all } else { columns }, goals)?;
    append_aliases(sql.text(") apm (old_ctid, old_xmin, "), table).text(")");
    append_match(sql, table);
    Ok(())
}

/// Writes one column of some rows, each given by its entry. The answer shows what the triggers make of that.
pub fn probe(rows: &TableRows, column: usize, writes: &[(usize, &Row)]) -> Result<Sql> {
    let (mut sql, entries) = (Sql::new(""), Vec::from_iter(writes.iter().map(|it| it.0)));
    update(&mut sql, rows, target(&rows.table), &[column], &entries, writes.iter().map(|it| it.1))?;
    append_returning(&mut sql, &rows.table);
    Ok(sql)
}

/// Writes `columns` of one row, and returns a row if that has brought the `omitted` column back too.
pub fn omitting(rows: &TableRows, entry: usize, columns: &[usize], omitted: usize) -> Result<Sql> {
    let mut sql = Sql::new("WITH tried (is_back) AS (");
    let goal = rows.rows[entry].goal.values().into_iter();
    update(&mut sql, rows, target(&rows.table), columns, &[entry], goal)?;
    sql.text(" RETURNING pg_catalog.concat(changed.").ident(&names(&rows.table, &[omitted])?[0]);
    sql.text(")").text(EQUALS).text("pg_catalog.concat(apm.v").number(omitted as u64);
    sql.text(")) SELECT FROM tried WHERE is_back");
    Ok(sql)
}

/// Gives the rows values in `column` that no other row has. `None` if the way does not fit its type.
pub fn parked(
    rows: &TableRows,
    entries: &[usize],
    column: usize,
    way: Parking,
) -> Result<Option<Sql>> {
    let (table, about) = (&*rows.table, &rows.table.columns[column]);
    let name = &names(table, &[column])?[0];
    let mut sql = Sql::new("UPDATE ");
    append_target(&mut sql, table, target(table))?.text(" SET ").ident(name).text(" = ");
    let is_time = roles::is_time(about);
    match way {
        Parking::Null if about.is_nullable => _ = sql.text("NULL"),
        Parking::AboveAll | Parking::BelowAll if is_time || roles::is_number(about) => {
            let is_above = matches!(way, Parking::AboveAll);
            sql.text(if is_above { "(SELECT pg_catalog.max(" } else { "(SELECT pg_catalog.min(" })
                .ident(name);
            sql.text(") FROM ").table(target(table))?.text(if is_above { ") + " } else { ") - " });
            // The rows' goals can lie beyond all present values, by as much as there are rows.
            sql.text("(").number(entries.len() as u64).text(" + apm.n::pg_catalog.int4)");
            sql.text(if is_time { " * '1 day'::pg_catalog.interval" } else { "" });
        }
        Parking::Random if about.type_oid == oid::UUID => {
            _ = sql.text("pg_catalog.gen_random_uuid()")
        }
        Parking::Random => {
            // The modifier of `varchar(n)` is four more than its length.
            let length = u64::try_from(about.type_modifier - 4).unwrap_or(8).min(8);
            sql.text("pg_catalog.left(pg_catalog.md5(pg_catalog.random()::pg_catalog.text), ")
                .number(length)
                .text(")");
        }
        _ => return Ok(None),
    }
    append_versions(sql.text(" FROM ROWS FROM ("), rows, entries)
        .text(") WITH ORDINALITY apm (old_ctid, old_xmin, n)");
    append_match(&mut sql, table);
    append_returning(&mut sql, table);
    Ok(Some(sql))
}

/// The condition for the rows of `changed` that may be the `wanted` ones. It runs as a capture's query does.
pub fn finding<'r>(
    sql: &mut Sql,
    table: &Table,
    key: &[usize],
    identity: &[usize],
    wanted: impl Iterator<Item = &'r Row> + Clone,
) -> Result<()> {
    if key.is_empty() {
        // Not every type has an `=`, so a row without a key is found by how its values print.
        let prints_whole = |&at: &usize| {
            table.columns[at].type_oid != oid::XML
                && wanted.clone().all(|row| row.cell(at).is_whole())
        };
        let columns = Vec::from_iter(identity.iter().copied().filter(prints_whole).take(90));
        let printed = |row: &Row| {
            Vec::from_iter(columns.iter().filter_map(|&at| row.cell(at).start())).join("|")
        };
        sql.text("concat_ws('|', NULL").each(
            [", changed.", ", changed."],
            &names(table, &columns)?,
            Sql::ident,
        );
        sql.text(") COLLATE \"C\" = ANY (")
            .bind(Param::array(wanted.clone().map(printed)))
            .text("::text[])");
        return Ok(());
    }
    append_rows(sql.text("EXISTS (SELECT FROM "), table, key, wanted)?;
    append_aliases(sql.text(" apm ("), table).text(") WHERE true");
    for (name, &at) in names(table, key)?.iter().zip(key) {
        table.columns[at]
            .append_equals(sql.text(" AND changed.").ident(name))?
            .text("apm.v")
            .number(at as u64);
    }
    sql.text(")");
    Ok(())
}

/// The condition for one row that is none of the `known` versions, and that nobody has locked.
pub fn any_other_row(sql: &mut Sql, known: impl Iterator<Item = Ctid>) {
    sql.text("changed.xmax = 0 AND changed.ctid NOT IN (SELECT unnest(")
        .bind(Param::array(known))
        .text("::tid[])) LIMIT 1");
}

/// A partition is written to directly, which takes no look at its siblings. But its root's policies have to
/// hold, and the login may have its rights only there.
fn target(table: &Table) -> &TableName {
    if table.is_written_through_root() { &table.root } else { &table.name }
}

fn append_target<'s>(sql: &'s mut Sql, table: &Table, target: &TableName) -> Result<&'s mut Sql> {
    Ok(sql.text(if *target == table.name { "ONLY " } else { "" }).table(target)?.text(" changed"))
}

fn append_versions<'s>(sql: &'s mut Sql, rows: &TableRows, entries: &[usize]) -> &'s mut Sql {
    let versions = entries.iter().filter_map(|&at| rows.rows[at].now.as_ref());
    sql.text("pg_catalog.unnest(").bind(Param::array(versions.clone().map(|it| it.ctid)));
    sql.text("::pg_catalog.tid[]), pg_catalog.unnest(")
        .bind(Param::array(versions.map(|it| it.xmin)));
    sql.text("::pg_catalog.xid[])")
}

fn append_match(sql: &mut Sql, table: &Table) {
    sql.text(" WHERE changed.ctid")
        .text(EQUALS)
        .text("apm.old_ctid AND changed.xmin")
        .text(EQUALS)
        .text("apm.old_xmin");
    sql.text(" AND changed.tableoid")
        .text(EQUALS)
        .number(table.oid.into())
        .text("::pg_catalog.oid");
}

/// Only `columns` carry their values, and any column of a domain, which may not take a null.
fn append_rows<'s, 'r>(
    sql: &'s mut Sql,
    table: &Table,
    columns: &[usize],
    rows: impl Iterator<Item = &'r Row>,
) -> Result<&'s mut Sql> {
    let is_sent = Vec::from_iter(
        table.columns.iter().enumerate().map(|(at, it)| it.is_domain || columns.contains(&at)),
    );
    let literal = |row: &Row| {
        Param::row(
            row.cells()
                .zip(&is_sent)
                .map(|(cell, is_sent)| cell.start().filter(|_| *is_sent && cell.is_whole())),
        )
    };
    sql.text("pg_catalog.unnest(").bind(Param::array(rows.map(literal))).text("::");
    Ok(sql.table(&table.name)?.text("[])"))
}

fn append_aliases<'s>(sql: &'s mut Sql, table: &Table) -> &'s mut Sql {
    sql.each(["v", ", v"], 0..table.columns.len() as u64, Sql::number)
}

fn names(table: &Table, columns: &[usize]) -> Result<Vec<Ident>> {
    columns.iter().map(|&at| Ident::new(table.columns[at].name.clone())).collect()
}
