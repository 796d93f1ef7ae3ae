-- The check `blocked_transactions`. Follows src/schema/visible.sql, which takes $1 and $2.
-- pg_locks, unlike pg_stat_activity, shows every login's waits to every login.
SELECT CASE WHEN waited > 60 THEN 'critical' ELSE 'warning' END,
  format('Backend %s has been blocked for %s s by backend %s.',
    pid, waited, array_to_string(pg_blocking_pids(pid), ', ')),
  -- The process that replays the primary's locks belongs to no database.
  CASE WHEN pg_is_in_recovery() AND EXISTS (
      SELECT FROM unnest(pg_blocking_pids(waiting.pid)) blocker JOIN pg_stat_activity a ON a.pid = blocker
      WHERE a.datid IS NULL)
    THEN 'That backend replays a lock of the primary. End the transaction that holds it there.'
    ELSE 'End the blocking transaction, with pg_terminate_backend if its client is gone.' END
FROM (
  SELECT l.pid, floor(extract(epoch FROM clock_timestamp() - l.waitstart)) AS waited
  FROM pg_locks l JOIN pg_stat_activity a USING (pid)
  WHERE NOT l.granted AND a.datname = current_database()
) waiting
WHERE waited >= 1
ORDER BY waited DESC
