-- The check `connections`. Follows src/schema/visible.sql, which takes $1 and $2.
-- Each of three limits refuses logins once it is reached. Ordinary roles get neither reserve.
, sessions AS (
  -- The type of another role's backend is null unless the login may read all statistics.
  SELECT datid, usesysid, application_name FROM pg_stat_activity
  WHERE datid IS NOT NULL AND usesysid IS NOT NULL AND coalesce(backend_type, 'client backend') = 'client backend'
), limits (used, most, whose, setting) AS (
  SELECT count(*), current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
      - coalesce(current_setting('reserved_connections', true)::int, 0),
    '', 'max_connections'
  FROM sessions
  UNION ALL
  SELECT count(*), datconnlimit, ' to this database', 'its CONNECTION LIMIT with ALTER DATABASE'
  FROM sessions JOIN pg_database d ON d.oid = datid
  WHERE datname = current_database() AND datconnlimit > 0 GROUP BY datconnlimit
  UNION ALL
  SELECT count(*), rolconnlimit, format(' of role %I', rolname), 'its CONNECTION LIMIT with ALTER ROLE'
  FROM sessions JOIN pg_roles r ON r.oid = usesysid
  WHERE rolconnlimit > 0 AND NOT rolsuper GROUP BY rolname, rolconnlimit
  -- A role that only this server uses is meant to fill its limit: calls then wait for each other.
  HAVING bool_or(application_name NOT LIKE 'adaptive-pg-mcp%')
)
SELECT CASE WHEN used >= 0.95 * most THEN 'critical' ELSE 'warning' END,
  format('%s of %s connections%s are in use.', used, most, whose),
  format('Close idle connections, put a pooler in front, or raise %s.', setting)
FROM limits
WHERE used >= 0.8 * most
ORDER BY most - used, whose
