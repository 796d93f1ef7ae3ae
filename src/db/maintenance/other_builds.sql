-- The sessions that are building an index concurrently on the table $1 or one of its partitions.
-- Postgres hides which table another role's build is on, but not its locks.
SELECT pid
FROM pg_locks JOIN pg_stat_progress_create_index USING (pid)
WHERE granted AND mode = 'ShareUpdateExclusiveLock' AND datname = current_database()
  AND relation IN (SELECT $1::oid UNION SELECT relid::oid FROM pg_partition_tree($1::oid))
