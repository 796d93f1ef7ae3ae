//! `describe_table`. A key, index or check shows only if all of its columns do.

use serde_json::{Map, Value};

use crate::base::error::Result;
use crate::config::FreeSql;
use crate::db::Rows;
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::definition::{Definition, SqlAuthor, Work};
use crate::tools::discover::lookup::scope;
use crate::tools::output::Output;
use crate::tools::schema;
use crate::tools::table::resolved::Table;
use crate::tools::table::shared_arguments;

pub const TOOL: Definition = Definition {
    name: "describe_table",
    description: |limits| {
        let purpose = "Shows a table's columns, defaults, enum labels, keys, indexes and checks.";
        schema::listing_description(purpose, limits)
    },
    arguments: || vec![shared_arguments::table(), shared_arguments::schema()],
    instruction: None,
    needs: FreeSql::Off,
    sql_author: SqlAuthor::Server,
    work: Work::Read(|context, arguments| Box::pin(run(context, arguments))),
    after_refusal: |_, _| None,
    subject: Table::subject,
};

/// A table that thousands refer to must not flood the answer.
const MOST_ITEMS: usize = 100;

const COLUMNS: [(&str, &str); 7] = [
    ("name", "text"),
    ("type", "text"),
    ("nullable", "bool"),
    ("default", "text"),
    ("primary_key", "bool"),
    ("comment", "text"),
    ("allowed", "json"),
];

/// A domain's `NOT NULL` does not hold in a view, where an outer join can make nulls. A column's
/// own does not hold for older rows while it is `NOT VALID`, nor for children if it is `NO INHERIT`.
///
/// `conenforced` came with Postgres 18, so it is read through JSON. Triggers do the work of a key,
/// so one whose triggers are disabled, as after a bulk load, is not enforced either.
const DESCRIBE: &str = with_visible!(
    ", t AS (SELECT * FROM visible WHERE nspname = $3 AND relname = $4),
    columns AS (SELECT a.* FROM t JOIN pg_attribute a ON",
    usable_column!(),
    ")",
    and_keys!(),
    ", constraints AS NOT MATERIALIZED (
      SELECT k.*, CASE WHEN NOT is_declared OR disabled_on <> '{}' THEN false END AS enforced,
        CASE WHEN is_declared AND NOT convalidated THEN false END AS valid,
        is_declared AND confrelid <> ALL (disabled_on) AS acts_on_delete
      FROM pg_constraint k, LATERAL (SELECT
        convalidated OR to_jsonb(k) ->> 'conenforced' IS DISTINCT FROM 'false',
        ARRAY(SELECT tgrelid FROM pg_trigger WHERE tgconstraint = k.oid AND tgenabled = 'D')
      ) state (is_declared, disabled_on)),
    shown_keys AS NOT MATERIALIZED (
      SELECT keys.*, enforced, valid, CASE WHEN acts_on_delete THEN CASE confdeltype
        WHEN 'c' THEN 'cascade' WHEN 'n' THEN 'set null' WHEN 'd' THEN 'set default' END END AS on_delete
      FROM keys, LATERAL (SELECT enforced, valid, acts_on_delete FROM constraints
        WHERE conrelid = keys.conrelid AND contypid = 0 AND conname = keys.conname LIMIT 1) state)
    SELECT json_strip_nulls(json_build_object(
      'kind', t.kind,
      'comment',",
    cut!("obj_description(t.oid, 'pg_class')", 4000),
    ",
      'estimatedRows', t.estimated_rows,
      'foreignKeys', (SELECT json_agg(json_build_object(
          'name', conname, 'columns', from_columns, 'schema', to_schema, 'table', to_table,
          'referencedColumns', to_columns, 'onDelete', on_delete,
          'enforced', enforced, 'valid', valid) ORDER BY conname)
        FROM shown_keys WHERE conrelid = t.oid AND coalesce(copied_for, t.oid) = t.oid),
      'referencedBy', (SELECT json_agg(json_build_object(
          'name', conname, 'schema', from_schema, 'table', from_table, 'columns', from_columns,
          'referencedColumns', to_columns, 'onDelete', on_delete, 'enforced', enforced, 'valid', valid)
          ORDER BY from_schema, from_table, conname)
        FROM shown_keys WHERE confrelid = t.oid AND coalesce(copied_for, t.oid) = t.oid),
      'indexes', (SELECT json_agg(json_build_object(
          'name', c.relname, 'definition', pg_get_indexdef(c.oid, 0, true),
          'valid', nullif(i.indisvalid, true)) ORDER BY NOT i.indisprimary, c.relname)
        FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
        WHERE i.indrelid = t.oid AND (NOT t.partial OR i.indpred IS NULL AND i.indkey::int2[] <@ seen)),
      'checks', (SELECT json_agg(json_build_object(
          'name', conname, 'definition', pg_get_constraintdef(oid, true),
          'enforced', enforced, 'valid', valid) ORDER BY conname)
        FROM constraints
        WHERE conrelid = t.oid AND contype = 'c' AND (NOT t.partial OR conkey <@ seen)),
      'partitionKey', (SELECT pg_get_partkeydef(t.oid) FROM pg_partitioned_table
        WHERE partrelid = t.oid AND (NOT t.partial OR partattrs::int2[] <@ seen)),
      'rowSecurity', nullif(t.relrowsecurity, false))),
    (SELECT coalesce(json_agg(json_build_array(
        a.attname,
        format_type(a.atttypid, a.atttypmod),
        NOT (a.attnotnull AND NOT EXISTS (SELECT FROM pg_constraint
            WHERE conrelid = t.oid AND contype = 'n' AND conkey = ARRAY[a.attnum] AND (NOT convalidated
              OR connoinherit AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = t.oid)))
          OR y.not_null AND t.relkind NOT IN ('v', 'm')),
        CASE WHEN a.attidentity = 'a' THEN 'generated always as identity'
          WHEN a.attidentity = 'd' THEN 'generated by default as identity'
          WHEN a.attgenerated = '' THEN coalesce(pg_get_expr(d.adbin, d.adrelid, true),
            (SELECT pg_get_expr(typdefaultbin, 0, true) FROM pg_type WHERE oid = a.atttypid))
          WHEN t.partial THEN 'generated always'
          ELSE 'generated always as (' || pg_get_expr(d.adbin, d.adrelid, true) || ')'
            || CASE a.attgenerated WHEN 'v' THEN ' virtual' ELSE '' END
        END,
        EXISTS (SELECT FROM pg_constraint
          WHERE conrelid = t.oid AND contype = 'p' AND a.attnum = ANY (conkey) AND conkey <@ seen),",
    cut!("col_description(t.oid, a.attnum)", 1000),
    ",
        (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum
          WHERE enumtypid = ANY (y.types))) ORDER BY a.attnum), '[]')
      FROM columns a
      LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum,
      LATERAL (
        WITH RECURSIVE chain(oid, not_null, is_item) AS (SELECT a.atttypid, false, false
          UNION ALL SELECT coalesce(nullif(typbasetype, 0), typelem), typnotnull AND NOT is_item,
            is_item OR typbasetype = 0
          FROM chain JOIN pg_type USING (oid))
        SELECT array_agg(oid) AS types, bool_or(not_null) AS not_null FROM chain) y)
    FROM t, LATERAL (SELECT ARRAY(SELECT attnum FROM columns)) s(seen)"
);

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let table = Table::find(context, arguments).await?;
    let mut found: Vec<(Map<String, Value>, Vec<Value>)> =
        context.target.fetch(scope(context, DESCRIBE, table.params())).await?;
    let Some((mut about, columns)) = found.pop() else {
        return Err(table.missing(context).await);
    };
    let rows = Rows::new(u32::MAX, context.target.limits.bytes);
    let mut output =
        Output::made(&COLUMNS, rows, columns, "read_rows with limit 1 names every column.");
    for (key, value) in &mut about {
        if let Some(items) = value.as_array_mut().filter(|items| items.len() > MOST_ITEMS) {
            output.add_note(format!("{key} shows the first {MOST_ITEMS} of {}.", items.len()));
            items.truncate(MOST_ITEMS);
        }
    }
    output.table = Some(about.into());
    Ok(output)
}
