-- For the backend with pid $1: who blocks it, on which table, and how far its index build or vacuum is. A
-- session that waits for a row first takes a lock on its `tuple`, which names the table.
SELECT (pg_blocking_pids($1))[1],
(SELECT relation::regclass::text FROM pg_locks
  WHERE pid = $1 AND relation IS NOT NULL AND (NOT granted OR locktype = 'tuple') LIMIT 1),
(SELECT concat(phase, ', ' || 100 * done / nullif(total, 0) || '%') FROM (
    SELECT pid, phase, blocks_done, blocks_total FROM pg_stat_progress_create_index
    UNION ALL SELECT pid, phase, heap_blks_scanned, heap_blks_total FROM pg_stat_progress_vacuum
  ) work (pid, phase, done, total) WHERE pid = $1 LIMIT 1)
