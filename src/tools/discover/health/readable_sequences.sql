-- Each sequence that can end, and whether it can be read without waiting.
SELECT seqrelid::text,
  has_sequence_privilege(seqrelid, 'SELECT, USAGE') IS TRUE AND seqrelid NOT IN (
    SELECT relation FROM pg_locks WHERE locktype = 'relation'
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND mode IN ('ShareRowExclusiveLock', 'AccessExclusiveLock'))
FROM pg_sequence,
  LATERAL (SELECT relpersistence, relnamespace FROM pg_class WHERE oid = seqrelid LIMIT 1) c
WHERE NOT seqcycle AND relpersistence <> 't' AND has_schema_privilege(relnamespace, 'USAGE')
  AND (relpersistence = 'p' OR NOT pg_is_in_recovery())
