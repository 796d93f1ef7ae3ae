-- The tables whose policies applied in this transaction, and whether each was written to.
WITH used AS MATERIALIZED (
  SELECT relation, bool_or(mode = 'RowExclusiveLock') AS written FROM pg_locks
  WHERE pid = pg_backend_pid() AND locktype = 'relation' AND relation >= 16384 GROUP BY relation)
SELECT to_json((pg_identify_object_as_address('pg_class'::regclass, relation, 0)).object_names), written FROM used
WHERE row_security_active(relation) AND NOT EXISTS (
  SELECT FROM pg_inherits WHERE inhrelid = relation AND inhparent IN (SELECT relation FROM used)
    AND row_security_active(inhparent))
ORDER BY relation
