//! The queries that learn what a transaction has changed.
//!
//! Command tags miss triggers, cascades, functions and `WITH`. The transaction's statistics see
//! them all, and see a change of structure as changed rows in the system catalogs.

/// Whether an error may have been caught. That matters because a cursor that fails inside an
/// exception block gives up its locks, although the rows that it wrote before stay. Catching takes a
/// procedural language, and PL/pgSQL shows that it has run by defining its settings.
macro_rules! may_have_caught {
    () => {
        " (current_setting('plpgsql.variable_conflict', true) IS NOT NULL
          OR EXISTS (SELECT FROM pg_language WHERE lanispl AND lanname <> 'plpgsql')) "
    };
}

/// Whether this transaction wrote the row, which has to be a recent one. A subtransaction has an id
/// of its own, so comparing ids is not enough. But of all the rows that we can see, only ours belong
/// to a transaction that is still in progress. `pg_xact_status` takes a 64-bit id and `xmin` has 32
/// bits, so the distance between `xmin` and our id is added to our id.
macro_rules! is_our_row {
    () => {
        " (SELECT pg_xact_status((ours + (xmin::text::int8 - ours)::bit(32)::int4)::text::xid8)
          FROM CAST(pg_current_xact_id()::text AS int8) AS ours) = 'in progress' "
    };
}

/// [`is_our_row`] for a row of any age. The status of an old transaction may be gone, and a frozen row can
/// bear any id, so only the ids that [`super::own_xids`] has noted as possibly ours are checked.
macro_rules! is_written_by_us {
    () => {
        concat!(
            " CASE WHEN age(xmin) BETWEEN
                (SELECT age(pg_current_xact_id()::xid) - current_setting('apm.xid_span')::int8)
                AND (SELECT age(pg_current_xact_id()::xid))
              THEN xmin <> ALL (current_setting('apm.other_xids')::xid[]) AND",
            is_our_row!(),
            "ELSE false END "
        )
    };
}

/// The condition for the rows of a user's table that this transaction has written. It holds once the write
/// has settled.
pub const IS_OURS: &str = is_written_by_us!();

/// The counters before the write, which may hold earlier transactions of this backend. If `$1` is
/// true, unchanged tables are listed too. `$2` is the pid of an unused backend, or 0. A match skips
/// the scan, unless procedural code such as a login trigger has run. A pooler's pid never matches.
pub const BASELINE: &str = concat!(
    "SELECT c.oid::int8, n.nspname, c.relname,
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
/// table after an error that was caught. Functions describe them: under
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
          UNION SELECT oid FROM pg_class WHERE",
    may_have_caught!(),
    "AND relkind IN ('r', 'm') AND pg_stat_get_xact_tuples_inserted(oid)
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

/// The tables and materialized views as they are before a statement that may change structure:
/// their OIDs and their files, as two arrays. With `$1`, a third array has the OIDs of all relations.
pub const FILES: &str = "SELECT concat(array_agg(oid)), concat(array_agg(relfilenode)),
      (SELECT concat(array_agg(oid)) FROM pg_class WHERE $1)
    FROM pg_class WHERE relkind IN ('r', 'm') AND relpersistence <> 't'";

/// Those of the tables `$1` that no longer have the files `$2` because of us, and whether they
/// are gone. Of a dropped table nothing is left to tell who did it but its strongest lock.
pub const REPLACED: &str = concat!(
    "SELECT old.oid::int8, now IS NULL
    FROM ROWS FROM (unnest($1::oid[]), unnest($2::oid[])) old (oid, file), pg_relation_filenode(old.oid) now
    WHERE CASE WHEN now IS NULL THEN old.file <> 0 AND pg_stat_get_xact_tuples_deleted(1259) > 0 AND (",
    may_have_caught!(),
    "OR old.oid IN (SELECT relation FROM pg_locks
          WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'AccessExclusiveLock'))
      WHEN now <> file THEN (SELECT",
    is_our_row!(),
    "FROM pg_class WHERE oid = old.oid AND relfilenode <> file) END
    ORDER BY 1"
);

/// The columns of the tables `$1` whose definition we have written, each with whether its data is
/// gone and with the function that prints its type. Dropping a field of a composite type takes data
/// from every column that holds that type, also inside arrays, domains, ranges and other composites.
pub const ALTERED_COLUMNS: &str = concat!(
    "WITH RECURSIVE ours AS MATERIALIZED (
      SELECT attrelid, attnum, attisdropped, atttypid FROM pg_attribute
      WHERE attrelid >= 16384 AND attnum > 0 AND",
    is_written_by_us!(),
    "), maimed (type) AS (
      SELECT reltype FROM ours JOIN pg_class ON oid = attrelid WHERE attisdropped AND reltype <> 0
      UNION SELECT holder FROM maimed, LATERAL (
        SELECT CASE classid WHEN 1247 THEN objid ELSE (SELECT reltype FROM pg_class WHERE oid = objid) END
        FROM pg_depend WHERE refclassid = 1247 AND refobjid = type AND classid IN (1247, 1259)
      ) holders (holder) WHERE holder <> 0)
    SELECT attrelid::int8, attnum, bool_or(is_lost), max(printer) FROM (
      SELECT attrelid, attnum, attisdropped,
        (SELECT typoutput::text FROM pg_type WHERE oid = atttypid) FROM ours
      UNION ALL SELECT objid, objsubid, true, NULL FROM maimed
        JOIN pg_depend ON refclassid = 1247 AND refobjid = type AND classid = 1259 AND objsubid > 0
    ) altered (attrelid, attnum, is_lost, printer)
    WHERE attrelid IN (SELECT unnest($1::oid[])) GROUP BY 1, 2 ORDER BY 1, 2"
);

/// Whether we have dropped a relation that another session made after the relations `$1` were
/// listed, as `DROP SCHEMA … CASCADE` does when it has waited for a lock. Such a relation is gone
/// and locked by us, like one that we made and dropped ourselves. But each of our own took an insert
/// into `pg_class`, which had counted `$2` inserts before.
pub const DROPPED_UNSEEN: &str = "WITH new AS MATERIALIZED (SELECT relation AS oid FROM pg_locks
      WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'AccessExclusiveLock'
      EXCEPT SELECT unnest($1::oid[]))
    SELECT count(*) > pg_stat_get_xact_tuples_inserted(1259) - $2 FROM new";

/// The rules and triggers that can do a statement's work in its place, on the relations that we
/// have written to: each with its command, its kind, and the tables where a `BEFORE` trigger would
/// put the rows that it diverts. For an insert those are the descendants by inheritance. For a delete it
/// is the table itself, unless a foreign key of its own updates it too. Triggers for each statement
/// are listed as well, since they change rows even where no row matched.
pub const REDIRECTS: &str = "WITH written AS MATERIALIZED (SELECT relation FROM pg_locks
      WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'RowExclusiveLock')
    SELECT command, kind, to_json(CASE WHEN kind <> 'BeforeRow' THEN '{}'
      WHEN command = 'INSERT' THEN ARRAY(
        WITH RECURSIVE family (oid) AS (SELECT relation
          UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = family.oid)
        SELECT oid::int8 FROM family WHERE oid <> relation AND pg_partition_root(oid) IS NULL)
      WHEN command = 'DELETE' AND NOT EXISTS (SELECT FROM pg_constraint
        WHERE conrelid = relation AND confdeltype IN ('n', 'd') AND confrelid IN (TABLE written))
      THEN ARRAY[relation::int8] ELSE '{}' END)
    FROM written, LATERAL (
      SELECT CASE ev_type WHEN '2' THEN 'UPDATE' WHEN '3' THEN 'INSERT' ELSE 'DELETE' END, 'Rule'
      FROM pg_rewrite WHERE ev_class = relation AND is_instead AND ev_type <> '1' AND ev_enabled <> 'D'
      UNION SELECT command, CASE WHEN tgtype & 1 = 0 THEN 'EachStatement'
        WHEN tgtype & 2 > 0 THEN 'BeforeRow' ELSE 'InsteadOfRow' END
      FROM pg_trigger, (VALUES (4, 'INSERT'), (8, 'DELETE'), (16, 'UPDATE')) events (bit, command)
      WHERE tgrelid = relation AND tgenabled <> 'D' AND tgtype & bit > 0
        AND (tgtype & 1 = 0 OR tgtype & 66 > 0)) redirects (command, kind)";

/// How many of the new tables `$1` this transaction made. Nothing else writes the row that ties
/// a table's row type to it.
pub const MADE: &str = concat!(
    "SELECT count(*) FROM pg_depend WHERE refclassid = 1259 AND refobjid = ANY ($1::oid[])
      AND CASE WHEN refobjid = ANY ($1::oid[]) AND classid = 1247 AND deptype = 'i' THEN",
    is_our_row!(),
    "END"
);
