-- The check `slow_statements`. Follows src/schema/visible.sql, which takes $1 and $2.
-- health.rs completes the statement, since it learns the extension's schema. The statements of this
-- server hold $3 or match $4. What they run inside themselves is listed under this login.
SELECT 'info',
  format('%s ms in %s calls, %s ms each: %s', round(s.total_exec_time::numeric), s.calls,
    round(s.mean_exec_time::numeric, 1), left(regexp_replace(s.query, '[[:space:]]+', ' ', 'g'), 300)),
  'Look at its plan with explain.'
FROM (SELECT oid FROM pg_database WHERE datname = current_database()) d JOIN
