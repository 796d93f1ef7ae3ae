-- The check `long_transactions`. Follows src/schema/visible.sql, which takes $1 and $2.
(
  SELECT CASE WHEN age > 3600 THEN 'critical' WHEN age > 300 THEN 'warning' ELSE 'info' END,
    format('Backend %s (%s) has had a transaction open for %s s; it is %s.', pid, usename, round(age), state),
    'An open transaction keeps its locks and holds back vacuum. End it, and set idle_in_transaction_session_timeout.'
  FROM pg_stat_activity, extract(epoch FROM clock_timestamp() - xact_start) age
  WHERE age > 1 AND pid <> pg_backend_pid() AND backend_type = 'client backend'
    AND datname = current_database()
  ORDER BY age DESC
)
UNION ALL
SELECT 'warning', format('A transaction has been prepared for %s s.', round(age)),
  'Find it in pg_prepared_xacts, and end it with COMMIT PREPARED or ROLLBACK PREPARED.'
FROM pg_prepared_xacts, extract(epoch FROM clock_timestamp() - prepared) age
WHERE age > 300 AND database = current_database()
UNION ALL
SELECT 'info', 'Not checked for other logins: this one may see only its own transactions.',
  'Grant it pg_read_all_stats.'
WHERE NOT pg_has_role('pg_read_all_stats', 'USAGE')
