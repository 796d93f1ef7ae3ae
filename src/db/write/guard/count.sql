-- The tables that this transaction has changed or locked, each with its rows inserted, updated and deleted.
--
-- A changed table stays locked, so the locks name the candidates, however many tables there are. The catalogs (OIDs
-- below 16384) are always candidates, since their locks are released early. So is every table after an error that
-- was caught. Names come from functions that ignore the snapshot: under REPEATABLE READ, pg_class lacks a table
-- that another session has just made.
--
-- In psql, first \set each of these to the text of the .sql file of that name: may_have_caught.
WITH l AS (SELECT relation, mode FROM pg_locks
  WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode <> 'AccessShareLock'),
c AS MATERIALIZED (SELECT * FROM (
    SELECT oid, pg_stat_get_xact_tuples_inserted(oid) i,
      pg_stat_get_xact_tuples_updated(oid) u, pg_stat_get_xact_tuples_deleted(oid) d,
      (oid, 'RowExclusiveLock') IN (TABLE l) AS written,
      (oid, 'AccessExclusiveLock') IN (TABLE l) AS exclusive
    FROM (SELECT relation FROM l
      UNION SELECT oid FROM pg_class WHERE oid < 16384 AND relkind = 'r'
      UNION SELECT oid FROM pg_class WHERE (:may_have_caught) AND relkind IN ('r', 'm')
        AND pg_stat_get_xact_tuples_inserted(oid)
        + pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid) > 0
    ) candidates (oid)) c
  WHERE i + u + d > 0 OR written OR exclusive)
SELECT oid::int8, type, written, to_json(object_names),
  (SELECT json_agg((pg_identify_object_as_address('pg_class'::regclass, relid, 0)).object_names)
    FROM pg_partition_ancestors(oid)),
  json_build_array(i, u, d), CASE WHEN oid >= 16384 THEN pg_stat_get_xact_blocks_fetched(oid) END
FROM c, pg_identify_object_as_address('pg_class'::regclass, oid, 0)
WHERE type = 'foreign table' OR type IN ('table', 'materialized view')
  AND (i + u + d > 0 OR exclusive AND pg_relation_filenode(oid) IS NOT NULL)
ORDER BY oid
