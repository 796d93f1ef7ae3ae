//! `describe_table`. A key, index or check shows only if all of its columns do.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::base::error::Result;
use crate::base::text::shortened;
use crate::config::FreeSql;
use crate::db::Rows;
use crate::schema::map::model::{self, Link, unquoted};
use crate::schema::scope::scope;
use crate::schema::summary;
use crate::schema::{and_keys, cut, usable_column, with_visible};
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::discover::lookup::chart;
use crate::tools::output::Output;
use crate::tools::schema;
use crate::tools::table::resolved::Table;
use crate::tools::table::shared_arguments;

pub const TOOL: Definition = Definition {
    name: "describe_table",
    description: |limits| {
        let purpose = "Shows a table's columns, values, keys, indexes, checks, triggers and policies, or a view's SQL.";
        schema::listing_description(purpose, limits)
    },
    arguments: || vec![shared_arguments::table(), shared_arguments::schema()],
    instruction: None,
    needs: FreeSql::Off,
    sql_author: SqlAuthor::Server,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::Read(|context, arguments| Box::pin(run(context, arguments))),
    after_refusal: |_, _| None,
    has_view: false,
    subject: Table::subject,
};

/// A table that thousands refer to must not flood the answer.
const MOST_ITEMS: usize = 100;

const COLUMNS: [(&str, &str); 8] = [
    ("name", "text"),
    ("type", "text"),
    ("nullable", "bool"),
    ("default", "text"),
    ("primary_key", "bool"),
    ("comment", "text"),
    ("allowed", "json"),
    ("values", "json"),
];

/// Whether the text of a view, trigger or policy names only tables and columns that are visible.
macro_rules! names_only_visible {
    ($catalog:literal, $oid:literal) => {
        concat!(
            " NOT EXISTS (SELECT FROM pg_depend d, LATERAL (SELECT CASE refclassid
                WHEN 'pg_class'::regclass THEN refobjid
                WHEN 'pg_type'::regclass THEN (SELECT typrelid FROM pg_type WHERE oid = refobjid) END) n (named)
              WHERE classid = '", $catalog, "'::regclass AND objid = ", $oid, "
                AND (SELECT relkind IN ('r', 'p', 'v', 'm', 'f') FROM pg_class WHERE oid = named)
                AND (SELECT NOT v.partial OR refobjsubid = 0
                    OR has_column_privilege(v.oid, refobjsubid::int2, 'SELECT, INSERT, UPDATE')
                  FROM visible v WHERE v.oid = named LIMIT 1) IS NOT TRUE) "
        )
    };
}

/// A trigger's arguments are free text, which may name a column or table that is hidden.
///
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
    ", parts AS (WITH RECURSIVE below (oid) AS (SELECT oid FROM t WHERE relkind = 'p'
        UNION SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = below.oid)) FROM below)
      TABLE below),
    constraints AS NOT MATERIALIZED (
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
      'definition', (SELECT pg_get_viewdef(t.oid, true) FROM pg_rewrite r
        WHERE ev_class = t.oid AND ev_type = '1' AND NOT t.partial AND",
    names_only_visible!("pg_rewrite", "r.oid"),
    "),
      'triggers', (SELECT json_agg(json_build_object(
          'name', tgname, 'definition', pg_get_triggerdef(g.oid, true),
          'enabled', CASE WHEN tgenabled IN ('D', 'R') THEN false END) ORDER BY tgname)
        FROM pg_trigger g WHERE tgrelid = t.oid AND (NOT tgisinternal OR tgconstraint = 0)
          AND (tgnargs = 0 OR NOT t.partial AND $1 IS NULL) AND",
    names_only_visible!("pg_trigger", "g.oid"),
    "),
      'policies', (SELECT json_agg(json_build_object(
          'name', polname,
          'command', CASE polcmd WHEN 'r' THEN 'select' WHEN 'a' THEN 'insert' WHEN 'w' THEN 'update'
            WHEN 'd' THEN 'delete' ELSE 'all' END,
          'roles', ARRAY(SELECT CASE role WHEN 0 THEN 'public' ELSE pg_get_userbyid(role) END
            FROM unnest(polroles) role),
          'restrictive', nullif(NOT polpermissive, false),
          'using', pg_get_expr(polqual, polrelid, true),
          'check', pg_get_expr(polwithcheck, polrelid, true)) ORDER BY polname)
        FROM pg_policy p WHERE polrelid = t.oid AND",
    names_only_visible!("pg_policy", "p.oid"),
    "),
      'domains', (WITH RECURSIVE used (oid) AS (SELECT atttypid FROM columns
          UNION SELECT coalesce(nullif(typbasetype, 0), typelem) FROM used JOIN pg_type USING (oid))
        SELECT json_agg(json_build_object(
          'name', format_type(oid, NULL), 'baseType', format_type(typbasetype, typtypmod),
          'checks', (SELECT json_agg(pg_get_constraintdef(k.oid, true) ORDER BY conname)
            FROM pg_constraint k WHERE contypid = used.oid AND contype = 'c')) ORDER BY typname)
        FROM used JOIN pg_type USING (oid) WHERE typtype = 'd'),
      'foreignKeys', (SELECT json_agg(json_build_object(
          'name', conname, 'columns', from_columns, 'schema', to_schema, 'table', to_table,
          'referencedColumns', to_columns, 'onDelete', on_delete,
          'enforced', enforced, 'valid', valid, 'onPartitions', nullif(conrelid <> t.oid, false))
          ORDER BY conname)
        FROM (SELECT * FROM shown_keys WHERE conrelid = t.oid AND coalesce(copied_for, t.oid) = t.oid
          UNION ALL (SELECT DISTINCT ON (from_columns, confrelid, to_columns) k.*
            FROM parts, LATERAL (SELECT * FROM shown_keys
              WHERE conrelid = parts.oid AND copied_for IS NULL OFFSET 0) k
            WHERE parts.oid <> t.oid AND from_columns <@ ARRAY(SELECT attname FROM columns)
            ORDER BY from_columns, confrelid, to_columns, conname)) own),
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
      'rowSecurity', CASE WHEN t.relrowsecurity OR EXISTS (SELECT FROM pg_policy WHERE polrelid = t.oid)
        THEN t.relrowsecurity END)),
    row_security_active(t.oid),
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

/// The first seven of [`COLUMNS`].
type Described = (String, Value, Value, Value, Value, Value, Value);

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let table = Table::find(context, arguments).await?;
    let mut found: Vec<(Map<String, Value>, bool, Vec<Described>)> =
        context.target.fetch(scope(&context.target, DESCRIBE, table.params())).await?;
    let Some((mut about, policies_apply, columns)) = found.pop() else {
        return Err(table.missing(context).await);
    };
    let chart = chart(context, Some(&table.facts.schema)).await?;
    let (mut values, mut notes) = (HashMap::new(), Vec::new());
    if let Some(index) = chart.map.index_of(table.facts.oid) {
        values = summary::of_columns(&context.target, &chart, index).await?;
        let inferred = inferred_keys(&chart.map, index);
        if !inferred.is_empty() {
            about.insert("inferredKeys".into(), inferred.into());
        }
    }
    notes.extend(match about.get("rowSecurity").and_then(Value::as_bool) {
        Some(false) => Some("Row security is off, so the policies are idle: they restrict nobody."),
        Some(true) if !policies_apply => {
            Some("This login owns the table or bypasses row security, so no policy applies to it.")
        }
        _ => None,
    });
    if about["kind"].as_str().is_some_and(|kind| kind.ends_with("view")) {
        match about.get_mut("definition") {
            Some(Value::String(sql)) => {
                *sql = shortened(sql.trim(), context.target.limits.bytes / 2)
            }
            _ => notes
                .push("The definition names something that you may not use, so it is left out."),
        }
    }
    let columns =
        columns.into_iter().map(|(name, r#type, nullable, default, is_key, comment, allowed)| {
            let values = values.remove(&name);
            (name, r#type, nullable, default, is_key, comment, allowed, values)
        });
    let mut columns = Vec::from_iter(columns);
    // Every column matters more than any column's values.
    if serde_json::to_vec(&columns)
        .is_ok_and(|json| json.len() > context.target.limits.bytes / 4 * 3)
    {
        let dropped = columns.iter_mut().filter_map(|column| column.7.take()).count();
        notes.extend(
            (dropped > 0).then_some("The values do not fit. aggregate can show a column's."),
        );
    }
    let rows = Rows::new(u32::MAX, context.target.limits.bytes);
    let mut output =
        Output::made(&COLUMNS, rows, columns, "read_rows with limit 1 names every column.");
    notes.into_iter().for_each(|note| output.add_note(note.into()));
    for (key, value) in &mut about {
        if let Some(items) = value.as_array_mut().filter(|items| items.len() > MOST_ITEMS) {
            output.add_note(format!("{key} shows the first {MOST_ITEMS} of {}.", items.len()));
            items.truncate(MOST_ITEMS);
        }
    }
    output.table = Some(about.into());
    Ok(output)
}

fn inferred_keys(map: &model::Map, table: usize) -> Vec<Value> {
    let own = map.links_from(table).filter(|link| map.keys[link.key].is_inferred());
    let describe = |link: &Link| {
        let (to, [from_column, _, to_column, _]) =
            (&map.tables[link.to], &map.keys[link.key].comparisons[0]);
        json!({
            "columns": [unquoted(from_column)], "schema": to.schema, "table": to.name,
            "referencedColumns": [unquoted(to_column)],
        })
    };
    own.map(describe).collect()
}
