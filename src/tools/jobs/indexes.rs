//! Writes the commands of `maintain`, and checks beforehand what no rollback could take back.

use std::collections::HashSet;

use serde::Deserialize;

use super::index_code::IndexCode;
use crate::base::error::{Result, ToolError};
use crate::base::limits::Limits;
use crate::base::random;
use crate::base::text::quoted;
use crate::db::{
    CreateIndex, Ident, Intent, Maintenance, NewIndex, Options, Param, Sql, Target, Write,
    generated_names,
};
use crate::tools::advice::BY_A_PERSON;
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::table::resolved::Table;

pub const ACTIONS: [&str; 6] =
    ["create_index", "drop_index", "reindex", "vacuum", "analyze", "repack"];

const INDEX: &str = include_str!("find_index.sql");

const MEMBERS: &str = include_str!("tables_to_index.sql");

/// The relations in the schemas `$1` that are named `$2`, or like a generated index.
const TAKEN: &str =
    "SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = ANY ($1::name[]) AND (relname = $2::name OR relname ~ '_idx[0-9]*$')";

const HAS_REPACK: &str = "SELECT current_setting('server_version_num')::int >= 190000";

const MAY_VACUUM: &str = include_str!("may_vacuum.sql");

#[derive(Deserialize)]
struct Index {
    oid: u32,
    quoted: String,
    is_partitioned: bool,
    table: u32,
    is_valid: bool,
}

pub async fn plan(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Maintenance> {
    let action = arguments.required("action", |value| arguments::choice(value, &ACTIONS))?;
    let is_unique = arguments.optional("unique", arguments::flag)? == Some(true);
    if action != "create_index" && (is_unique || arguments.get("definition").is_some()) {
        return Err(ToolError::invalid("definition and unique go only with create_index."));
    }
    let name = arguments.optional("index", arguments::name)?;
    let table = match arguments.get("table").is_some() || action == "create_index" {
        true => Some(Table::find(context, arguments).await?),
        false => None,
    };
    let target = &context.target;
    match (action, table, name) {
        ("create_index", Some(table), name) => {
            let definition = arguments.required("definition", arguments::text)?;
            create(
                target,
                &table,
                name,
                if is_unique { "CREATE UNIQUE INDEX" } else { "CREATE INDEX" },
                &definition,
            )
            .await
        }
        ("vacuum" | "analyze", None, None) if arguments.get("schema").is_some() => {
            Err(ToolError::invalid(format!(
                "{action} takes one table, or with no table and no schema the whole database."
            )))
        }
        ("vacuum" | "analyze", table, None) => {
            if let Some(table) = &table
                && target.fetch::<(bool,)>(Sql::with(MAY_VACUUM, [number(table.facts.oid)])).await?
                    != [(true,)]
            {
                return Err(ToolError::invalid(format!(
                    "{action} needs a table that the login owns, or has MAINTAIN on."
                )));
            }
            let words = if action == "vacuum" { "VACUUM (ANALYZE)" } else { "ANALYZE" };
            let table = table.map(|it| format!(" {}", it.quoted())).unwrap_or_default();
            Ok(Maintenance::Vacuum(command(format!("{words}{table}"))))
        }
        ("repack", Some(table), None) => {
            if target.fetch::<(bool,)>(Sql::new(HAS_REPACK)).await? != [(true,)] {
                return Err(ToolError::invalid(format!(
                    "repack needs Postgres 19. Before that, only VACUUM FULL or pg_repack gives space back. {BY_A_PERSON}"
                )));
            }
            Ok(Maintenance::Vacuum(command(format!(
                "REPACK (CONCURRENTLY, ANALYZE) {}",
                table.quoted()
            ))))
        }
        ("reindex", Some(table), None) => {
            reindex(target, table.facts.oid, None, format!("TABLE CONCURRENTLY {}", table.quoted()))
                .await
        }
        ("reindex" | "drop_index", table, Some(name)) => {
            let schema = arguments
                .optional("schema", arguments::name)?
                .or(table.as_ref().map(|it| it.names()[0].clone()));
            let names = [schema.as_ref().map(Ident::as_str).into(), name.as_str().into()];
            let found = target.fetch::<Index>(Sql::with(INDEX, names)).await?.pop();
            let Some(index) =
                found.filter(|index| table.is_none_or(|table| table.facts.oid == index.table))
            else {
                let name = quoted(name.as_str());
                return Err(ToolError::invalid(format!(
                    "there is no index {name} there. describe_table lists a table's indexes."
                )));
            };
            match action {
                "reindex" => {
                    reindex(
                        target,
                        index.table,
                        Some(index.oid),
                        format!("INDEX CONCURRENTLY {}", index.quoted),
                    )
                    .await
                }
                _ => Ok(drop_index(&index)),
            }
        }
        ("vacuum" | "analyze" | "repack", ..) => {
            Err(ToolError::invalid(format!("{action} takes a table, and no index.")))
        }
        _ => Err(ToolError::invalid(format!("index is required for {action}."))),
    }
}

fn number(oid: u32) -> Param {
    Param::Text(oid.to_string())
}

fn command(text: String) -> Sql {
    Sql::free(text, Vec::new())
}

fn drop_index(index: &Index) -> Maintenance {
    let &Index { oid, table, is_valid, ref quoted, is_partitioned } = index;
    if is_partitioned {
        return Maintenance::DropPartitionedIndex(command(format!("DROP INDEX {quoted}")));
    }
    let sql = command(format!("DROP INDEX CONCURRENTLY {quoted}"));
    Maintenance::DropIndex { sql, table, index: oid, is_valid }
}

async fn reindex(
    target: &Target<'_>,
    table: u32,
    index: Option<u32>,
    what: String,
) -> Result<Maintenance> {
    for code in target.fetch::<IndexCode>(IndexCode::query(number(table), index)).await? {
        code.try_on(target, &format!("ONLY {}", code.table)).await?;
    }
    Ok(Maintenance::Reindex { sql: command(format!("REINDEX {what}")), table, index })
}

/// Names the index of the table, and that of each partition.
async fn create(
    target: &Target<'_>,
    table: &Table,
    name: Option<Ident>,
    words: &'static str,
    definition: &str,
) -> Result<Maintenance> {
    let members: Vec<(String, String, u32, bool)> =
        target.fetch(Sql::with(MEMBERS, [number(table.facts.oid)])).await?;
    let is_partitioned = members.last().is_some_and(|member| member.3);
    let schemas = Param::array(members.iter().map(|member| &member.0));
    let taken =
        target.fetch(Sql::with(TAKEN, [schemas, name.as_ref().map(Ident::as_str).into()])).await?;
    let mut taken: HashSet<(String, String)> = taken.into_iter().collect();
    if let Some(name) = name
        .as_ref()
        .filter(|name| !taken.insert((table.facts.schema.clone(), name.as_str().into())))
    {
        let name = quoted(name.as_str());
        return Err(ToolError::invalid(format!(
            "index: {name} exists already. Choose another name, or use drop_index or reindex."
        )));
    }
    let (columns, code) = rehearse(target, table, words, definition, is_partitioned).await?;
    let only = if is_partitioned { "" } else { "ONLY " };
    code.try_on(target, &format!("{only}{}", table.quoted())).await?;

    let mut leaves = Vec::new();
    for (schema, member, table_oid, _) in members {
        let (name, stem) = match name.clone().filter(|_| table_oid == table.facts.oid) {
            Some(name) => (name, None),
            None => {
                let stem = format!("{member}{columns}");
                let free = generated_names(&stem)
                    .find(|name| taken.insert((schema.clone(), name.clone())));
                (Ident::new(free.unwrap_or_default())?, Some(stem))
            }
        };
        let (schema, table) = (Ident::new(schema)?, Ident::new(member)?);
        leaves.push(NewIndex { schema, table, table_oid, name, stem });
    }
    let parent = leaves.pop_if(|_| is_partitioned);
    Ok(Maintenance::CreateIndex(CreateIndex {
        words,
        definition: definition.into(),
        leaves,
        parent,
    }))
}

/// Builds the index on an empty copy of the table, in a write that is rolled back. That proves the
/// definition to be one, and shows what it calls. Returns the part of an index's name that Postgres
/// takes from its columns, and its code.
async fn rehearse(
    target: &Target<'_>,
    table: &Table,
    words: &str,
    definition: &str,
    is_partitioned: bool,
) -> Result<(String, IndexCode)> {
    let copy = format!("apm{}", random::id::<4>());
    let (quoted, original) = (format!("{}.{copy}", table.names()[0].quoted()), table.quoted());
    let mut texts = vec![
        format!("CREATE TABLE {quoted} (LIKE {original})"),
        format!("{words} ON {quoted} {definition}"),
    ];
    // This finds a unique index that lacks the partition key, before any partition is scanned.
    texts.extend(is_partitioned.then(|| format!("{words} ON ONLY {original} {definition}")));
    texts.push("SET LOCAL search_path = pg_catalog, pg_temp".into());
    let mut statements = Vec::from_iter(texts.into_iter().map(|text| Sql::free(text, Vec::new())));
    statements.push(IndexCode::query(quoted.as_str().into(), None));
    let target = Target { limits: Limits { rows: 1, bytes: 1 << 20, ..target.limits }, ..*target };
    let settled = target
        .write(&Write::new(statements, Intent::Migration), Options::default())
        .await
        .map_err(|error| {
            // The statements' numbers and the copy mean nothing to the caller.
            let message =
                error.message.split_once(": ").filter(|(first, _)| first.starts_with("statement "));
            let message = message
                .map_or(&*error.message, |(_, rest)| rest)
                .replace(&copy, table.names()[1].as_str());
            error.with(|it| it.message = message)
        })?;
    let rows = serde_json::from_slice::<[IndexCode; 1]>(&settled.end().await.rows.into_json());
    let [code] = rows.map_err(|_| ToolError::internal("the index on the copy was not found"))?;
    Ok((code.name.trim_start_matches(&copy).trim_end_matches("_idx").into(), code))
}
