-- Citus's distributed and reference tables that this transaction has locked for more than reading, each with
-- whether it is locked as for INSERT, UPDATE or DELETE.
SELECT relation::int8, to_json((pg_identify_object_as_address('pg_class'::regclass, relation, 0)).object_names),
  bool_or(mode = 'RowExclusiveLock')
FROM pg_locks
WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
  AND relation IN (SELECT logicalrelid::oid FROM pg_catalog.pg_dist_partition)
  AND relation IN (SELECT oid FROM pg_class)
GROUP BY relation ORDER BY relation
