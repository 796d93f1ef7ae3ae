//! `search_schema`: every table's words are ranked here, and only the best are described.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Deserialize;

use crate::base::error::Result;
use crate::base::text::shortened;
use crate::config::FreeSql;
use crate::db::{Param, Rows};
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::definition::{Definition, Instruction, SqlAuthor, Work};
use crate::tools::discover::lookup::{MOST_NAMES, NO_TABLES, schema_filter, scope};
use crate::tools::discover::rank::Query;
use crate::tools::output::Output;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: "search_schema",
    description: |limits| {
        let purpose = "Start here. Finds tables by words in their names, columns or comments, and \
            shows their columns, types and keys: enough to write a query.";
        schema::read_description(purpose, limits)
    },
    arguments: || {
        vec![
            schema::optional("query", schema::string("Words. Without: all tables, largest first.")),
            schema::optional("schema", schema::string("Default: all.")),
        ]
    },
    instruction: Some(Instruction {
        rank: 10,
        line: "Start with search_schema: one call shows the tables, columns and keys for a topic.",
    }),
    needs: FreeSql::Off,
    sql_author: SqlAuthor::Server,
    work: Work::Read(|context, arguments| Box::pin(run(context, arguments))),
    after_refusal: |_, _| None,
    subject: |_| None,
};

/// Past these, matches cost an agent more than they tell it.
const MOST_MATCHES: u32 = 50;
/// No row is shorter, which bounds how many tables are worth describing.
const SHORTEST_ROW: usize = 25;
const SHORTEST_CUT: usize = 1000;

const COLUMNS: [(&str, &str); 5] = [
    ("schema", "text"),
    ("name", "text"),
    ("kind", "text"),
    ("estimated_rows", "int8"),
    ("columns", "text"),
];

/// `$4` is whether the words are wanted.
const TABLES: &str = with_visible!(
    and_listed!(),
    "SELECT t.oid::int8, nspname, relname, kind, estimated_rows,
      (SELECT string_agg(a.attname, ' ') FROM pg_attribute a WHERE $4 AND",
    usable_column!(),
    "), (SELECT string_agg(",
    cut!("description", 1000),
    ", ' ')
        FROM pg_description
        WHERE $4 AND objoid = t.oid AND classoid = 'pg_class'::regclass
          AND (objsubid = 0 OR NOT t.partial
            OR has_column_privilege(t.oid, objsubid::int2, 'SELECT, INSERT, UPDATE')))
    FROM listed t ORDER BY estimated_rows DESC NULLS LAST, nspname, relname"
);

/// For each table of `$3`: `id integer PK, owner integer -> users.id; (a, b) -> other(x, y)`.
const LINES: &str = with_visible!(
    and_keys!(),
    "SELECT t.oid::int8, concat_ws('; ', (
        SELECT string_agg(concat(quote_ident(a.attname), ' ',
          replace(replace(replace(
            format_type(a.atttypid, a.atttypmod), 'character varying', 'varchar'),
            'timestamp with time zone', 'timestamptz'), ' without time zone', ''),
          CASE WHEN a.atttypid >= 16384 THEN (
            SELECT '(' || string_agg(quote_literal(enumlabel), '|'
              ORDER BY enumsortorder) || ')'
            FROM pg_enum WHERE enumtypid = a.atttypid HAVING count(*) <= 20) END,
          CASE WHEN a.attnum = ANY (p.conkey) THEN ' PK' END,
          k.arrows ->> a.attnum::text), ', ' ORDER BY a.attnum)
        FROM pg_attribute a WHERE",
    usable_column!(),
    "), k.composite)
    FROM visible t LEFT JOIN pg_constraint p ON p.conrelid = t.oid AND p.contype = 'p'
      AND (NOT t.partial OR (SELECT bool_and(has_column_privilege(t.oid, n, 'SELECT, INSERT, UPDATE'))
        FROM unnest(p.conkey) n)),
    LATERAL (
      SELECT jsonb_object_agg(conkey[1], arrow) FILTER (WHERE single) AS arrows,
        string_agg(concat('(',
            (SELECT string_agg(quote_ident(c), ', ') FROM unnest(from_columns) c), ')', arrow),
          '; ' ORDER BY conkey) FILTER (WHERE NOT single) AS composite
      FROM (SELECT conkey, from_columns, conkey[2] IS NULL AS single,
          string_agg(concat(' -> ',
            quote_ident(nullif(to_schema, from_schema)) || '.',
            quote_ident(to_table),
            '(', (SELECT string_agg(quote_ident(c), ', ') FROM unnest(to_columns) c), ')'),
            '' ORDER BY conname) AS arrow
        FROM keys WHERE conrelid = t.oid AND coalesce(copied_for, t.oid) = t.oid
        GROUP BY conkey, from_columns) grouped) k
    WHERE t.oid = ANY ($3::oid[])"
);

#[derive(Deserialize)]
struct Found {
    oid: u32,
    schema: String,
    name: String,
    kind: String,
    estimated_rows: Option<u64>,
    columns: Option<String>,
    comments: Option<String>,
}

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let query = arguments.optional("query", |text| Query::new(&arguments::text(text)?))?.flatten();
    let limits = context.target.limits;
    let params = [schema_filter(arguments)?, query.is_some().to_string().as_str().into()];
    let mut found: Vec<Found> = context.target.fetch(scope(context, TABLES, params)).await?;
    let largest: Vec<_> = found.iter().take(MOST_NAMES).map(|table| table.name.as_str()).collect();
    let no_match = match largest.is_empty() {
        true => NO_TABLES.into(),
        false => format!("No table matches. The largest are: {}.", largest.join(", ")),
    };
    let mut most = limits.rows;
    if let Some(query) = &query {
        let score = |(place, table): (usize, Found)| {
            let [columns, comments] =
                [&table.columns, &table.comments].map(|text| text.as_deref().unwrap_or_default());
            Some(((Reverse(query.score(&table.name, columns, comments)?), place), table))
        };
        let mut scored: Vec<_> = found.into_iter().enumerate().filter_map(score).collect();
        scored.sort_unstable_by_key(|(rank, _)| *rank);
        found = scored.into_iter().map(|(_, table)| table).collect();
        most = most.min(MOST_MATCHES);
    }
    found.truncate((most as usize).min(limits.bytes / SHORTEST_ROW) + 1);

    let lines = scope(context, LINES, [Param::array(found.iter().map(|table| table.oid))]);
    let lines: HashMap<u32, String> = context.target.fetch(lines).await?.into_iter().collect();
    let rows = found.iter().map(|table| {
        // One very wide table must not crowd out the others, or itself.
        let most = (limits.bytes / 4).max(SHORTEST_CUT);
        let line = lines.get(&table.oid).map(|line| shortened(line, most));
        (&table.schema, &table.name, &table.kind, table.estimated_rows, line)
    });
    let output = Output::made(
        &COLUMNS,
        Rows::new(most, limits.bytes),
        rows,
        "Narrow it with query or schema.",
    );
    Ok(output.or_note(&no_match))
}
