-- For the backend with pid $1: the session at the head of the queue that it waits in, the table, and how far its
-- index build or vacuum is. A session that waits for a row first takes a lock on its `tuple`, which names the table.
SELECT (
  WITH RECURSIVE ahead (pid) AS (
    SELECT unnest(pg_blocking_pids($1)) UNION SELECT unnest(pg_blocking_pids(pid)) FROM ahead)
  SELECT json_build_array(pid, nullif(application_name, ''), state)
  FROM ahead LEFT JOIN pg_stat_activity USING (pid) ORDER BY pg_blocking_pids(pid) <> '{}', xact_start LIMIT 1),
(SELECT relation::regclass::text FROM pg_locks
  WHERE pid = $1 AND relation IS NOT NULL AND (NOT granted OR locktype = 'tuple') LIMIT 1),
(SELECT concat(phase, ', ' || 100 * done / nullif(total, 0) || '%') FROM (
    SELECT pid, phase, blocks_done, blocks_total FROM pg_stat_progress_create_index
    UNION ALL SELECT pid, phase, heap_blks_scanned, heap_blks_total FROM pg_stat_progress_vacuum
  ) work (pid, phase, done, total) WHERE pid = $1 LIMIT 1)
