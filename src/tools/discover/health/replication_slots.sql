-- The check `replication_slots`. Follows src/schema/visible.sql, which takes $1 and $2.
(SELECT CASE WHEN wal_status IN ('unreserved', 'lost') OR kept > 10e9 THEN 'critical' ELSE 'warning' END,
  format('Replication slot %s is %s and keeps %s of WAL.', slot_name,
    CASE WHEN wal_status = 'lost' THEN 'lost' WHEN active THEN 'behind' ELSE 'inactive' END, pg_size_pretty(kept)),
  'Bring its consumer back, or drop it with pg_drop_replication_slot before the disk fills.'
FROM pg_replication_slots s, LATERAL (
  SELECT coalesce(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END
    - restart_lsn, 0)) w (kept)
WHERE (NOT active OR kept > 1e9 OR wal_status = 'unreserved')
  -- From Postgres 17 a standby keeps copies of the primary's slots. They look inactive, and cannot be dropped.
  AND NOT (pg_is_in_recovery() AND to_jsonb(s) @> '{"synced": true}')
ORDER BY kept DESC)
UNION ALL
SELECT 'info', 'Not checked for the primary: a standby sees only its own slots.', 'Run this check on the primary.'
WHERE pg_is_in_recovery()
