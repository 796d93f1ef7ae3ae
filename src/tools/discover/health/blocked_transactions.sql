-- The check `blocked_transactions`: one row for each session that others wait for and that waits for nobody.
-- Follows src/schema/visible.sql, which takes $1 and $2.
--
-- pg_locks, unlike pg_stat_activity, shows every login's waits to every login. A session that waits for a row
-- holds a lock on its `tuple`, which names the table. A tenant learns nothing of what another session runs.
SELECT CASE WHEN waited > 60 THEN 'critical' ELSE 'warning' END,
  concat(
    CASE WHEN root = 0 THEN 'A prepared transaction' ELSE format('Backend %s', root) END,
    ' (' || nullif(concat_ws(', ', 'application ' || quote_literal(nullif(a.application_name, '')), a.state,
      'in its transaction for ' || floor(extract(epoch FROM clock_timestamp() - a.xact_start)) || ' s'), '') || ')',
    ' holds a lock', ' on ' || tables, format(' for which %s, the first for %s s.',
      CASE WHEN waiting = 1 THEN '1 session waits' ELSE waiting || ' sessions wait' END, waited),
    CASE WHEN a.state IS NOT NULL
      THEN ' Its last statement: ' || left(regexp_replace(a.query, '[[:space:]]+', ' ', 'g'), 300)
      WHEN a.pid IS NOT NULL THEN ' With pg_monitor, this login would see its state and statement.' END),
  CASE WHEN root = 0 THEN 'Find it in pg_prepared_xacts, and end it with COMMIT PREPARED or ROLLBACK PREPARED.'
    -- The process that replays the primary's locks belongs to no database.
    WHEN pg_is_in_recovery() AND EXISTS (SELECT FROM pg_stat_activity WHERE pid = root AND datid IS NULL)
    THEN 'That backend replays a lock of the primary. End the transaction that holds it there.'
    ELSE format('Have its client end that transaction. Otherwise SELECT pg_terminate_backend(%s) rolls it back, '
      'for its own role or one with pg_signal_backend.', root) END
FROM (
  WITH RECURSIVE locks AS MATERIALIZED (
    SELECT pid, relation, waitstart, granted FROM pg_locks WHERE NOT granted OR locktype = 'tuple'),
  waits AS MATERIALIZED (
    SELECT pid, pg_blocking_pids(pid) AS blockers, floor(extract(epoch FROM clock_timestamp() - waitstart)) AS waited
    FROM locks JOIN pg_stat_activity USING (pid) WHERE NOT granted AND datname = current_database()),
  behind (root, pid) AS (
    SELECT root, pid FROM waits, unnest(blockers) root WHERE root NOT IN (SELECT pid FROM waits)
    UNION SELECT root, waits.pid FROM behind JOIN waits ON behind.pid = ANY (blockers))
  SELECT root, count(*) AS waiting, max(waited) AS waited,
    (SELECT string_agg(DISTINCT relation::regclass::text, ', ') FROM waits JOIN locks USING (pid)
      WHERE root = ANY (blockers) AND (SELECT true FROM visible WHERE oid = relation LIMIT 1)) AS tables
  FROM behind JOIN waits USING (pid) GROUP BY root
) piles
LEFT JOIN pg_stat_activity a ON a.pid = root AND current_setting('apm.for_tenant', true) IS DISTINCT FROM 'on'
WHERE waited >= 1
ORDER BY waiting DESC, waited DESC
