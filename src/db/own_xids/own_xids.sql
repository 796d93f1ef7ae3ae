-- Gives how far past the transaction's own id its subtransactions can reach, and the ids that other
-- sessions hold. It has to run in a savepoint that is then rolled back. The empty message makes Postgres
-- give that savepoint an id, which is later than all others of ours, and shows in pg_locks.
SELECT max((transactionid::text::int8 - ours::text::int8) & 4294967295) FILTER (WHERE pid = pg_backend_pid()),
  coalesce(array_agg(transactionid) FILTER (WHERE pid IS DISTINCT FROM pg_backend_pid()), '{}')::text
FROM pg_current_xact_id_if_assigned() ours, LATERAL (
  SELECT pg_logical_emit_message(true, 'adaptive-pg-mcp', ''::text) WHERE ours IS NOT NULL OFFSET 0
) message (lsn), LATERAL (
  SELECT pid, transactionid FROM pg_locks
  WHERE lsn IS NOT NULL AND locktype = 'transactionid' AND mode = 'ExclusiveLock' OFFSET 0
) held
