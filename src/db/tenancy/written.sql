-- Follows coverage.sql. Fails if this transaction has written to a shared relation. Its lock tells, also
-- for a view. A relation that the login cannot write to was changed by a trigger or cascade of the owner's.
SELECT concat('apm_shared<', schema, '.', name, '>apm_shared')::int4 FROM (
  SELECT schema, name, coverage FROM relations
  WHERE oid = ANY (ARRAY(SELECT relation FROM pg_locks
      WHERE pid = pg_backend_pid() AND relation >= 16384 AND mode NOT IN ('AccessShareLock', 'RowShareLock')))
    AND (has_any_column_privilege(role_oid, oid, 'INSERT, UPDATE') OR has_table_privilege(role_oid, oid, 'DELETE, TRUNCATE'))
  OFFSET 0) written
WHERE coverage = 'shared'
