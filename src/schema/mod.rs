//! What the server knows of a database: its logins, the map of its tables, inferred keys and joins.

/// Opens a query with `visible`: the tables that the login has any privilege on, narrowed by the
/// two parameters from [`scope::scope`]. `partial` marks those where it lacks some columns.
/// `is_internal` marks those in a schema of an extension, unless the caller was given them by name.
/// A partitioned table's own estimate goes stale, since autovacuum analyses only its leaves. Any
/// other parent's estimate gains those of the tables that inherit from it. A tenant gets none
/// for a table with row security, since it would count the rows of all tenants.
macro_rules! with_visible {
    ($($query:expr),+) => {
        concat!(
            "WITH visible AS NOT MATERIALIZED (
              SELECT c.oid, n.nspname, c.relname, c.relkind, c.relispartition, c.relrowsecurity, c.relpages,
                n.nspname ~ '^pg_' OR n.nspname = 'information_schema' AS is_system,
                n.oid IN (SELECT objid FROM pg_depend
                  WHERE classid = 'pg_namespace'::regclass AND deptype = 'e') AND $1::name[] IS NULL AS is_internal,
                NOT has_table_privilege(c.oid, 'SELECT, INSERT, UPDATE') AS partial,
                CASE c.relkind WHEN 'r' THEN 'table' WHEN 'p' THEN 'partitioned table'
                  WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' ELSE 'foreign table'
                END AS kind,
                CASE WHEN c.relrowsecurity AND current_setting('apm.for_tenant', true) = 'on' THEN NULL
                  WHEN c.relkind <> 'p' AND NOT c.relhassubclass THEN nullif(c.reltuples, -1) ELSE (
                  WITH RECURSIVE parts AS (SELECT c.oid, c.relkind, c.reltuples
                    UNION SELECT p.* FROM parts,
                      unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = parts.oid)) i,
                      LATERAL (SELECT oid, relkind, reltuples FROM pg_class WHERE oid = i LIMIT 1) p)
                  SELECT sum(reltuples::float8) FROM parts WHERE reltuples >= 0 AND relkind <> 'p')
                END::int8 AS estimated_rows
              FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
              WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'
                AND has_schema_privilege(n.oid, 'USAGE')
                AND (has_any_column_privilege(c.oid, 'SELECT, INSERT, UPDATE')
                  OR has_table_privilege(c.oid, 'DELETE'))
                AND ($1::name[] IS NULL OR (n.nspname, c.relname) IN (
                  SELECT * FROM ROWS FROM (unnest($1::name[]), unnest($2::name[])))))
            ",
            $($query),+
        )
    };
}

/// Follows `with_visible!` with `listed`: those of the schema `$3`, or else of all but the
/// system's and the extensions', without the partitions and other children of a table that is listed itself.
macro_rules! and_listed {
    () => {
        ", candidates AS NOT MATERIALIZED (
          SELECT * FROM visible WHERE nspname = $3::name OR $3::name IS NULL AND NOT is_system AND NOT is_internal),
        listed AS NOT MATERIALIZED (
          SELECT * FROM candidates t WHERE NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = t.oid) OR (
            WITH RECURSIVE above (oid) AS (SELECT t.oid
              UNION SELECT unnest(ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = above.oid))
              FROM above)
            SELECT true FROM above a, LATERAL (SELECT FROM candidates WHERE oid = a.oid LIMIT 1) p
            WHERE a.oid <> t.oid LIMIT 1) IS NULL)
        "
    };
}

/// Whether the column `a` of the visible table `t` exists for the login.
macro_rules! usable_column {
    () => {
        " a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped AND (NOT t.partial
          OR has_column_privilege(t.oid, a.attnum, 'SELECT, INSERT, UPDATE')) "
    };
}

/// Follows `with_visible!` with `keys`: the foreign keys whose tables and columns are all visible.
/// Postgres copies a key for each partition at either end. `copied_for` names that partition,
/// which is the only table to show the copy.
macro_rules! and_keys {
    () => {
        ", keys AS NOT MATERIALIZED (
          SELECT k.conname, k.conrelid, k.confrelid, k.conkey, k.confdeltype,
            f.nspname AS from_schema, f.relname AS from_table,
            t.nspname AS to_schema, t.relname AS to_table,
            ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = f.oid AND attnum = n)
              FROM unnest(k.conkey) n) AS from_columns,
            ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = t.oid AND attnum = n)
              FROM unnest(k.confkey) n) AS to_columns,
            CASE WHEN k.conparentid <> 0 THEN (
              SELECT CASE p.conrelid WHEN k.conrelid THEN k.confrelid ELSE k.conrelid END
              FROM pg_constraint p WHERE p.oid = k.conparentid) END AS copied_for
          FROM pg_constraint k,
            LATERAL (SELECT * FROM visible WHERE oid = k.conrelid LIMIT 1) f,
            LATERAL (SELECT * FROM visible WHERE oid = k.confrelid LIMIT 1) t
          WHERE k.contype = 'f' AND (NOT (f.partial OR t.partial) OR (
            SELECT bool_and(has_column_privilege(f.oid, k.conkey[i], 'SELECT, INSERT, UPDATE')
              AND has_column_privilege(t.oid, k.confkey[i], 'SELECT, INSERT, UPDATE'))
            FROM generate_subscripts(k.conkey, 1) i)))
        "
    };
}

/// The first characters of a comment. In `SQL_ASCII` they are any bytes, and Postgres would refuse
/// the whole answer for one that is not part of a UTF-8 character, so those are left out.
macro_rules! cut {
    ($text:literal, $length:literal) => {
        concat!(
            " CASE WHEN getdatabaseencoding() <> 'SQL_ASCII' THEN left(", $text, ", ", $length, ")
              ELSE regexp_replace(left(", $text, ", ", $length, r"),
                E'((?:[\\xC2-\\xDF]|\\xE0[\\xA0-\\xBF]|\\xED[\\x80-\\x9F]|(?:[\\xE1-\\xEC\\xEE\\xEF]'
                '|\\xF0[\\x90-\\xBF]|[\\xF1-\\xF3][\\x80-\\xBF]|\\xF4[\\x80-\\x8F])[\\x80-\\xBF])[\\x80-\\xBF])'
                '|[\\x80-\\xFF]', E'\\1', 'g') END "
        )
    };
}

pub(crate) use {and_keys, and_listed, cut, usable_column, with_visible};

mod context;
pub mod database;
pub mod generic_plan;
pub mod joins;
pub mod map;
pub mod open_tables;
pub mod scope;
pub mod search;
pub mod summary;

pub use context::{DatabaseContext, Visibility};
