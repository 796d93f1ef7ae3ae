SELECT CASE WHEN used >= 0.95 * most THEN 'critical' ELSE 'warning' END,
  format('%s of %s connections are in use.', used, most),
  'Close idle connections, put a pooler in front, or raise max_connections.'
FROM (
  SELECT count(*) AS used,
    current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int AS most
  FROM pg_stat_activity WHERE datid IS NOT NULL AND usesysid IS NOT NULL
) connections
WHERE used >= 0.8 * most
