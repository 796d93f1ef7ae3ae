//! Writes the commands of `maintain`, and checks beforehand what no rollback could take back.

use std::collections::HashSet;

use serde::Deserialize;

use crate::base::error::{Result, ToolError};
use crate::base::limits::Limits;
use crate::base::random;
use crate::base::refusal::Refusal;
use crate::base::text::quoted;
use crate::db::{Command, Ident, Intent, Left, Maintenance, Options, Param, Sql, Target, Write};
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::table::resolved::Table;

pub const ACTIONS: [&str; 5] = ["create_index", "drop_index", "reindex", "vacuum", "analyze"];

/// The first thing of the index `i` that could run code of a user's: a function, an operator or its
/// class, or a type other than an enum, such as a domain with a check. What is Postgres's own has no row
/// in `pg_depend` or a low OID, and what is an extension's has a row that says so.
macro_rules! foreign_code {
    () => {
        " (SELECT pg_describe_object(refclassid, refobjid, 0) FROM pg_depend d
          WHERE classid = 1259 AND objid = i.indexrelid AND refobjid >= 16384
            AND refclassid IN (1255, 2617, 2616, 1247)
            AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (d.refclassid, d.refobjid, 'e'))
            AND NOT (refclassid = 1247 AND EXISTS (
              SELECT FROM pg_type WHERE typtype = 'e' AND refobjid IN (oid, typarray)))
          LIMIT 1) "
    };
}

/// The relation `$1` and, if it is partitioned, all below it.
macro_rules! family {
    () => {
        " (SELECT $1::oid UNION SELECT relid::oid FROM pg_partition_tree($1::oid)) "
    };
}

const INDEX: &str = "SELECT c.oid::int8, format('%I.%I', nspname, relname), relkind = 'I', indrelid::int8
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_index ON indexrelid = c.oid
    WHERE relname = $2::name AND (nspname = coalesce($1::name, 'public') OR $1 IS NULL AND pg_table_is_visible(c.oid))
    ORDER BY pg_table_is_visible(c.oid) DESC LIMIT 1";

/// The name of the index on the copy `$1`, and its foreign code.
const OF_COPY: &str = concat!(
    "SELECT (SELECT relname FROM pg_class WHERE oid = indexrelid),",
    foreign_code!(),
    "FROM pg_index i WHERE indrelid = $1::regclass"
);

/// Of the table `$1`: the foreign code of its index `$2`, or of all if that is null, and the indexes
/// that are invalid now.
const BEFORE_REINDEX: &str = concat!(
    "SELECT max(CASE WHEN $2::oid IS NULL OR $2 IN (indexrelid, pg_partition_root(indexrelid)) THEN",
    foreign_code!(),
    "END), concat('{', string_agg(indexrelid::text, ',') FILTER (WHERE NOT indisvalid), '}')
    FROM pg_index i WHERE indrelid IN",
    family!()
);

/// What a failed rebuild has left on the table `$1` or its TOAST tables, apart from the indexes `$2`.
const LEFT_BY_REINDEX: &str = concat!(
    "SELECT format('%I.%I', nspname, relname)
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_namespace n ON n.oid = relnamespace
    WHERE NOT indisvalid AND relname ~ '_cc(new|old)[0-9]*$' AND indexrelid <> ALL ($2::oid[])
      AND indrelid IN (SELECT unnest(ARRAY[oid, reltoastrelid]) FROM pg_class WHERE oid IN",
    family!(),
    ")"
);

/// Those of the indexes `$2` that are on the table `$1` or a partition, and that belong to no other.
const LEFT_BY_CREATE: &str = concat!(
    "SELECT name FROM unnest($2::text[]) name JOIN pg_index ON indexrelid = to_regclass(name)
    WHERE NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = indexrelid) AND indrelid IN",
    family!()
);

const LEFT_BY_DROP: &str = "SELECT $2::text FROM pg_index WHERE indexrelid = $1 AND NOT indisvalid";

/// The table `$1` comes last, behind the partitions that hold rows.
const MEMBERS: &str = concat!(
    "SELECT nspname, relname, relkind = 'p' FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE (c.oid = $1 OR relkind = 'r') AND c.oid IN",
    family!(),
    "ORDER BY c.oid = $1, c.oid"
);

/// The relations in the schemas `$1` that are named `$2`, or like a generated index.
const TAKEN: &str =
    "SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = ANY ($1::name[]) AND (relname = $2::name OR relname ~ '_idx[0-9]*$')";

/// Postgres would skip another's table with a warning, and report success.
const MAY_VACUUM: &str = "SELECT relkind IN ('r', 'p', 'm') AND (pg_has_role(relowner, 'USAGE')
      OR pg_has_role((SELECT datdba FROM pg_database WHERE datname = current_database()), 'USAGE')
      OR CASE WHEN current_setting('server_version_num')::int >= 170000
        THEN has_table_privilege(oid, 'MAINTAIN') ELSE false END)
    FROM pg_class WHERE oid = $1";

#[derive(Deserialize)]
struct Index {
    oid: u32,
    quoted: String,
    is_partitioned: bool,
    table: u32,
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
            Ok(Maintenance {
                commands: vec![command(format!("{words}{table}"), false)],
                leftovers: None,
            })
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
        ("vacuum" | "analyze", ..) => {
            Err(ToolError::invalid(format!("{action} takes a table, and no index.")))
        }
        _ => Err(ToolError::invalid(format!("index is required for {action}."))),
    }
}

fn number(oid: u32) -> Param {
    Param::Text(oid.to_string())
}

fn command(text: String, blocks: bool) -> Command {
    Command { sql: Sql::free(text, Vec::new()), blocks }
}

/// Postgres cannot drop a partitioned index concurrently.
fn drop_index(index: &Index) -> Maintenance {
    let words = if index.is_partitioned { "DROP INDEX" } else { "DROP INDEX CONCURRENTLY" };
    let leftovers = Sql::with(LEFT_BY_DROP, [number(index.oid), index.quoted.as_str().into()]);
    Maintenance {
        commands: vec![command(format!("{words} {}", index.quoted), index.is_partitioned)],
        leftovers: (!index.is_partitioned).then_some((leftovers, Left::ByFailedDrop)),
    }
}

async fn reindex(
    target: &Target<'_>,
    table: u32,
    index: Option<u32>,
    what: String,
) -> Result<Maintenance> {
    let question =
        Sql::with(BEFORE_REINDEX, [number(table), index.map(|oid| oid.to_string()).into()]);
    let (code, invalid): (_, String) = target.fetch(question).await?.pop().unwrap_or_default();
    runs_no_foreign_code(code)?;
    Ok(Maintenance {
        commands: vec![command(format!("REINDEX {what}"), false)],
        leftovers: Some((
            Sql::with(LEFT_BY_REINDEX, [number(table), Param::Text(invalid)]),
            Left::ByFailure,
        )),
    })
}

fn runs_no_foreign_code(code: Option<String>) -> Result<()> {
    code.map_or(Ok(()), |code| {
        let why = format!(
            "the index uses {code}, which is neither Postgres's nor an extension's. In a concurrent build no rollback \
             would cover what that does."
        );
        Err(ToolError::refused(Refusal::UnguardedFunction, why))
    })
}

/// Each partition gets its index concurrently. The index on the whole table then finds those, and only
/// has to attach them.
async fn create(
    target: &Target<'_>,
    table: &Table,
    name: Option<Ident>,
    words: &str,
    definition: &str,
) -> Result<Maintenance> {
    let oid = number(table.facts.oid);
    let members: Vec<(String, String, bool)> =
        target.fetch(Sql::with(MEMBERS, [oid.clone()])).await?;
    let is_partitioned = members.last().is_some_and(|member| member.2);
    let columns = rehearse(target, table, words, definition, is_partitioned).await?;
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
    let (mut commands, mut made) = (Vec::new(), Vec::new());
    for (place, (schema, member, is_parent)) in members.iter().enumerate() {
        let stem = format!("{member}{columns}");
        let stem = &stem[..stem.floor_char_boundary(54)];
        let mut free = (0..).map(|number| {
            if number == 0 { format!("{stem}_idx") } else { format!("{stem}_idx{number}") }
        });
        let name = match name.clone().filter(|_| place + 1 == members.len()) {
            Some(name) => name,
            None => Ident::new(
                free.find(|name| taken.insert((schema.clone(), name.clone()))).unwrap_or_default(),
            )?,
        };
        let [schema, member, name] =
            [Ident::new(schema.clone())?, Ident::new(member.clone())?, name].map(|it| it.quoted());
        let how = if *is_parent { "" } else { " CONCURRENTLY" };
        commands.push(command(
            format!("{words}{how} {name} ON {schema}.{member} {definition}"),
            *is_parent,
        ));
        made.extend((!is_parent).then(|| format!("{schema}.{name}")));
    }
    Ok(Maintenance {
        commands,
        leftovers: Some((
            Sql::with(LEFT_BY_CREATE, [oid, Param::array(made)]),
            if is_partitioned { Left::AlsoBySuccess } else { Left::ByFailure },
        )),
    })
}

/// Builds the index on an empty copy of the table, in a write that is rolled back. That proves the
/// definition to be one, and shows what it calls. Returns the part of an index's name that Postgres
/// takes from its columns.
async fn rehearse(
    target: &Target<'_>,
    table: &Table,
    words: &str,
    definition: &str,
    is_partitioned: bool,
) -> Result<String> {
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
    statements.push(Sql::with(OF_COPY, [quoted.as_str().into()]));
    let target = Target { limits: Limits { rows: 1, bytes: 10_000, ..target.limits }, ..*target };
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
    let rows = serde_json::from_slice::<[(String, _); 1]>(&settled.end().await.rows.into_json());
    let [(name, code)] =
        rows.map_err(|_| ToolError::internal("the index on the copy was not found"))?;
    runs_no_foreign_code(code)?;
    Ok(name.trim_start_matches(&copy).trim_end_matches("_idx").into())
}
