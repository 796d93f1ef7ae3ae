//! The queries that learn what a transaction has changed.
//!
//! Command tags miss triggers, cascades, functions and `WITH`. The transaction's statistics see
//! them all, and see a change of structure as changed rows in the system catalogs.

/// Whether an error may have been caught, which takes a procedural language; PL/pgSQL defines its
/// settings on first use. A cursor that fails loses its locks, though what it wrote before stays.
macro_rules! may_have_caught {
    () => {
        " (current_setting('plpgsql.variable_conflict', true) IS NOT NULL
          OR EXISTS (SELECT FROM pg_language WHERE lanispl AND lanname <> 'plpgsql')) "
    };
}

/// Whether we wrote a recent row: of those that we see, only our own are in progress.
/// The sum widens `xmin`.
macro_rules! is_our_row {
    () => {
        " (SELECT pg_xact_status((ours + (xmin::text::int8 - ours)::bit(32)::int4)::text::xid8)
          FROM CAST(pg_current_xact_id()::text AS int8) AS ours) = 'in progress' "
    };
}

/// What the counters hold of the backend's earlier transactions; with `$1`, for every table.
/// `$2` is the pid of a backend that has had none, which saves the scan. A pooler's never matches,
/// and a login trigger, which may have written, shows by its language.
pub const BASELINE: &str = concat!(
    "SELECT c.oid::int8, n.nspname, c.relname, c.relfilenode::int8,
      nullif(c.reltuples, -1)::int8, json_build_array(i, u, d)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
      LATERAL (SELECT pg_stat_get_xact_tuples_inserted(c.oid) i,
        pg_stat_get_xact_tuples_updated(c.oid) u, pg_stat_get_xact_tuples_deleted(c.oid) d) counts
    WHERE (pg_backend_pid() <> $2 OR",
    may_have_caught!(),
    ") AND c.relkind IN ('r', 'm') AND ($1 OR i + u + d > 0)"
);

/// A changed table stays locked, so the locks name the candidates, however many tables there
/// are. The catalogs are always candidates, since their locks are released early, and so is every
/// table after an error that was caught, by us if `$1`. Functions describe them: under
/// `REPEATABLE READ`, `pg_class` lacks a table that another has just made.
pub const COUNT: &str = concat!(
    "WITH l AS (SELECT relation, mode FROM pg_locks
      WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode <> 'AccessShareLock'),
    c AS MATERIALIZED (SELECT * FROM (
        SELECT oid, pg_stat_get_xact_tuples_inserted(oid) i,
          pg_stat_get_xact_tuples_updated(oid) u, pg_stat_get_xact_tuples_deleted(oid) d,
          (oid, 'RowExclusiveLock') IN (TABLE l) AS written,
          (oid, 'AccessExclusiveLock') IN (TABLE l) AS exclusive
        FROM (SELECT relation FROM l
          UNION SELECT oid FROM pg_class WHERE oid < 16384 AND relkind = 'r'
          UNION SELECT oid FROM pg_class WHERE ($1 OR",
    may_have_caught!(),
    ") AND relkind IN ('r', 'm') AND pg_stat_get_xact_tuples_inserted(oid)
            + pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid) > 0
        ) candidates (oid)) c
      WHERE i + u + d > 0 OR written OR exclusive)
    SELECT oid::int8, type, written, to_json(object_names),
      (SELECT json_agg((pg_identify_object_as_address(1259, relid, 0)).object_names)
        FROM pg_partition_ancestors(oid)),
      json_build_array(i, u, d), CASE WHEN oid >= 16384 THEN pg_stat_get_xact_blocks_fetched(oid) END
    FROM c, pg_identify_object_as_address(1259, oid, 0)
    WHERE type = 'foreign table' OR type IN ('table', 'materialized view')
      AND (i + u + d > 0 OR exclusive AND pg_relation_filenode(oid) IS NOT NULL)
    ORDER BY oid"
);

/// Those of the tables `$1` that no longer have the files `$2` because of us, and whether they
/// are gone. Of a dropped table nothing is left to tell who did it but its strongest lock.
pub const REPLACED: &str = concat!(
    "SELECT old.oid::int8, now IS NULL
    FROM ROWS FROM (unnest($1::oid[]), unnest($2::oid[])) old (oid, file), pg_relation_filenode(old.oid) now
    WHERE CASE WHEN now IS NULL THEN",
    may_have_caught!(),
    "OR old.oid IN (SELECT relation FROM pg_locks
          WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'AccessExclusiveLock')
      WHEN now <> file THEN (SELECT",
    is_our_row!(),
    "FROM pg_class WHERE oid = old.oid AND relfilenode <> file) END
    ORDER BY 1"
);

/// How many of the new tables `$1` this transaction made. Nothing else writes the row that ties
/// a table's row type to it.
pub const MADE: &str = concat!(
    "SELECT count(*) FROM pg_depend WHERE refclassid = 1259 AND refobjid = ANY ($1::oid[])
      AND CASE WHEN refobjid = ANY ($1::oid[]) AND classid = 1247 AND deptype = 'i' THEN",
    is_our_row!(),
    "END"
);
