-- pg_locks, unlike pg_stat_activity, shows every login's waits to every login.
SELECT CASE WHEN waited > 60 THEN 'critical' ELSE 'warning' END,
  format('Backend %s has been blocked for %s s by backend %s.',
    pid, waited, array_to_string(pg_blocking_pids(pid), ', ')),
  'End the blocking transaction, with pg_terminate_backend if its client is gone.'
FROM (
  SELECT l.pid, floor(extract(epoch FROM clock_timestamp() - l.waitstart)) AS waited
  FROM pg_locks l JOIN pg_stat_activity a USING (pid)
  WHERE NOT l.granted AND a.datname = current_database()
) waiting
WHERE waited >= 1
ORDER BY waited DESC
