//! The statements that load a file. Every name in them is quoted, and every type and default is Postgres's own text.

use std::sync::Arc;

use super::destination::{Column, Destination, Sequence};
use super::feed::Feed;
use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::db::{Ident, Intent, Load, Sql, Write};

pub const ON_CONFLICT: [&str; 3] = ["error", "skip", "update"];
const STAGING: &str = "pg_temp.apm_import";

/// A column that is loaded.
struct Loaded<'f> {
    name: Ident,
    column: &'f Column,
    takes_default: bool,
}

/// `label` says in a list of writes what was loaded.
pub fn write(feed: &Arc<Feed>, creates: bool, on_conflict: &str, label: String) -> Result<Write> {
    let Feed { destination, survey, .. } = &**feed;
    let loaded = survey.fields.iter().map(|field| {
        let column = &destination.columns[field.column];
        let takes_default = field.takes_default(column, survey.rows);
        Ok(Loaded { name: Ident::new(column.name.clone())?, column, takes_default })
    });
    let loaded: Vec<_> = loaded.collect::<Result<_>>()?;
    if loaded.is_empty() {
        return Err(ToolError::invalid("no column of the file is left to load."));
    }
    let is_staged = !creates
        && (on_conflict != "error"
            || destination.refuses_copy
            || loaded.iter().any(|it| it.takes_default || it.column.needs_check()));
    if let Some(grant) = destination.temp_grant.as_ref().filter(|_| is_staged) {
        let why = format!(
            "this import needs a temporary table, which the login may not make. A DBA can run: {grant};"
        );
        return Err(ToolError::refused(Refusal::Privilege, why));
    }
    let mut copy = Sql::new("COPY ");
    match is_staged {
        true => copy.text(STAGING),
        false => append_target(&mut copy, destination, &loaded),
    };
    copy.text(" FROM STDIN");
    let (statements, intent) = match (creates, is_staged) {
        (true, _) => (vec![creating(destination, &loaded)], Intent::Migration),
        (_, true) => (
            vec![inserting(destination, &loaded, on_conflict)?],
            Intent::Table { has_returning: false },
        ),
        _ => (Vec::new(), Intent::Table { has_returning: false }),
    };
    let load = Load {
        staging: is_staged.then(|| staging(&loaded)),
        copy,
        table: destination.name.last().map(|it| it.as_str().into()).unwrap_or_default(),
        rows: survey.rows,
        source: feed.clone(),
        sequences: sequences(feed)?,
        label,
    };
    Ok(Write { load: Some(load), input: Some(survey.digest), ..Write::new(statements, intent) })
}

fn append_target<'s>(
    sql: &'s mut Sql,
    destination: &Destination,
    loaded: &[Loaded],
) -> &'s mut Sql {
    sql.each(["", "."], &destination.name, Sql::ident);
    sql.each([" (", ", "], loaded.iter().map(|it| &it.name), Sql::ident).text(")")
}

fn creating(destination: &Destination, loaded: &[Loaded]) -> Sql {
    let mut sql = Sql::new("CREATE TABLE ");
    sql.each(["", "."], &destination.name, Sql::ident);
    sql.each([" (", ", "], loaded, |sql, it| {
        sql.ident(&it.name).text(" ").printed(&it.column.r#type)
    })
    .text(")");
    sql
}

/// Its columns have no domain and no modifier, so that a null can wait for its default, and a check can see a value
/// before it is rounded.
fn staging(loaded: &[Loaded]) -> Sql {
    let mut sql = Sql::new("CREATE TABLE ");
    sql.text(STAGING).each([" (", ", "], loaded, |sql, Loaded { name, column, .. }| {
        sql.ident(name).text(" ").printed(&column.plain_type);
        if column.needs_check() {
            let rule = Ident::new(format!("column {} would round it", column.name)).ok();
            sql.each([" CONSTRAINT ", ""], &rule, Sql::ident).text(" CHECK (").ident(name);
            sql.text("::")
                .printed(&column.r#type)
                .text("::")
                .printed(&column.plain_type)
                .text(" OPERATOR(pg_catalog.=) ")
                .ident(name)
                .text(")");
        }
        sql
    });
    sql.text(") ON COMMIT DROP");
    sql
}

fn inserting(destination: &Destination, loaded: &[Loaded], on_conflict: &str) -> Result<Sql> {
    let mut sql = Sql::new("INSERT INTO ");
    append_target(&mut sql, destination, loaded);
    sql.each([" OVERRIDING SYSTEM VALUE SELECT ", ", "], loaded, |sql, it| {
        match it.column.default.as_ref().filter(|_| it.takes_default) {
            Some(default) => {
                sql.text("coalesce(").ident(&it.name).text(", (").printed(default);
                sql.text(")::").printed(&it.column.plain_type).text(")")
            }
            None => sql.ident(&it.name),
        }
    });
    sql.text(" FROM ").text(STAGING);
    if on_conflict == "skip" {
        sql.text(" ON CONFLICT DO NOTHING");
    } else if on_conflict == "update" {
        let key = key(destination, loaded)?;
        let (key, rest): (Vec<_>, Vec<_>) =
            loaded.iter().partition(|it| key.contains(&it.column.name));
        let rest = Vec::from_iter(rest.into_iter().filter(|it| !it.column.is_always_identity));
        sql.each([" ON CONFLICT (", ", "], key.iter().map(|it| &it.name), Sql::ident);
        sql.text(if rest.is_empty() { ") DO NOTHING" } else { ") DO UPDATE" });
        sql.each([" SET ", ", "], rest, |sql, it| {
            sql.ident(&it.name).text(" = excluded.").ident(&it.name)
        });
    }
    Ok(sql)
}

/// The key that says which row of the table a row of the file means.
fn key<'d>(destination: &'d Destination, loaded: &[Loaded]) -> Result<&'d [String]> {
    let is_loaded = |name: &String| loaded.iter().any(|it| it.column.name == *name);
    let mut keys =
        Vec::from_iter(destination.keys.iter().filter(|(_, names)| names.iter().all(is_loaded)));
    keys.sort_by_key(|(is_primary, names)| (!is_primary, names));
    keys.dedup_by_key(|(_, names)| names);
    match keys[..] {
        [(true, names), ..] | [(_, names)] => Ok(names),
        _ => Err(ToolError::invalid(
            "on_conflict: to update, the file needs the columns of the table's primary key, or of exactly one unique key.",
        )),
    }
}

/// The sequences that loaded keys have passed, each with the furthest of those.
fn sequences(Feed { destination, survey, .. }: &Feed) -> Result<Vec<(u32, i64)>> {
    let mut passed = Vec::new();
    for field in &survey.fields {
        let sequence = destination.columns[field.column].sequence.as_ref();
        let Some((sequence, [lowest, highest])) = sequence.zip(survey.extremes(field)) else {
            continue;
        };
        let Sequence { oid, name, ascends, last, end, may_move, login } = sequence;
        let key = if *ascends { highest.min(*end) } else { lowest.max(*end) };
        if key == *last || (key > *last) != *ascends {
            continue;
        } else if !may_move {
            let why = format!(
                "the file's keys pass the sequence {name}, which this login may not move, so later inserts would fail. \
                 Leave that column out with columns, or have a DBA run: GRANT UPDATE ON SEQUENCE {name} TO {login};"
            );
            return Err(ToolError::refused(Refusal::Privilege, why));
        }
        passed.push((*oid, key));
    }
    Ok(passed)
}
