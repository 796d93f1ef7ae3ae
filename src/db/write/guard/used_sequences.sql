-- Those of the sequences $1 that this transaction has used, each with its last value. That is null after
-- setval(..., false).
WITH used AS MATERIALIZED (
  SELECT DISTINCT relation FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation'
    AND mode <> 'AccessShareLock' AND relation = ANY ($1::oid[]))
SELECT relation::int8, pg_sequence_last_value(relation)::text FROM used
WHERE has_sequence_privilege(relation, 'SELECT, USAGE')
