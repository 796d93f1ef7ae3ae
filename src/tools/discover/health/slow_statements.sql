-- The statement is completed in health.rs, which learns the extension's schema.
SELECT 'info',
  format('%s ms in %s calls, %s ms each: %s', round(s.total_exec_time::numeric), s.calls,
    round(s.mean_exec_time::numeric, 1), left(regexp_replace(s.query, '[[:space:]]+', ' ', 'g'), 300)),
  CASE WHEN pg_has_role('pg_read_all_stats', 'USAGE') THEN 'Look at its plan with explain.'
    ELSE 'Look at its plan with explain. This login may see only its own statements: grant it pg_read_all_stats.' END
FROM (SELECT oid FROM pg_database WHERE datname = current_database()) d JOIN
