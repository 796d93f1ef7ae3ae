-- The sequences that the login may set, among the OIDs $1 unless that is null. A sequence that cycles is left out,
-- since it goes back by itself. So is one that another session is dropping, which would make us wait. The limit is
-- one more than are ever watched.
SELECT seqrelid::int8, seqrelid::regclass::text, relfilenode::int8,
  seqincrement::text,
  has_sequence_privilege(seqrelid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE'),
  has_sequence_privilege(seqrelid, 'USAGE') IS TRUE
FROM pg_sequence, LATERAL (
  SELECT relnamespace, relpersistence, relfilenode FROM pg_class WHERE oid = seqrelid LIMIT 1) c
WHERE ($1::oid[] IS NULL OR seqrelid = ANY ($1::oid[])) AND NOT seqcycle
  AND relpersistence <> 't' AND has_sequence_privilege(seqrelid, 'UPDATE')
  AND seqrelid NOT IN (SELECT relation FROM pg_locks
    WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock' AND pid <> pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
LIMIT 1001
