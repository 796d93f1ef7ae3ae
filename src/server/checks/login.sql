-- The login's role attributes, and how many tables it may read, write and own.
--
-- `MEMBER` counts roles that the login could become with `SET ROLE`. Asking for a privilege that a table lacks
-- looks up each of its columns, so that is asked only where a column has grants.
WITH mine AS (SELECT * FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER'))
SELECT session_user,
  (SELECT concat_ws(', ', CASE WHEN bool_or(rolbypassrls) THEN 'BYPASSRLS' END,
    CASE WHEN bool_or(rolcreaterole) THEN 'CREATEROLE' END, CASE WHEN bool_or(rolcreatedb) THEN 'CREATEDB' END,
    string_agg(rolname, ', ' ORDER BY rolname) FILTER (WHERE rolname IN
      ('pg_read_all_data', 'pg_write_all_data', 'pg_maintain')),
    'whatever SET ROLE adds as ' || string_agg(rolname, ' or ' ORDER BY rolname)
      FILTER (WHERE NOT pg_has_role(oid, 'USAGE') AND rolname <> session_user)) FROM mine),
  (SELECT string_agg(extname, ', ' ORDER BY extname) FROM pg_extension
    WHERE extname IN ('dblink', 'postgres_fdw')),
  current_setting('track_counts')::bool,
  count(*), count(*) FILTER (WHERE usable AND has_any_column_privilege(c.oid, 'SELECT')),
  count(*) FILTER (WHERE usable AND NOT has_table_privilege(c.oid, 'SELECT')
    AND (SELECT count(DISTINCT has_column_privilege(c.oid, attnum, 'SELECT')) = 2
      FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0)),
  count(*) FILTER (WHERE usable AND (has_table_privilege(c.oid, 'INSERT, UPDATE, DELETE, TRUNCATE')
    OR c.oid IN (SELECT attrelid FROM pg_attribute WHERE attacl IS NOT NULL)
      AND has_any_column_privilege(c.oid, 'INSERT, UPDATE'))),
  count(*) FILTER (WHERE pg_has_role(c.relowner, 'USAGE')),
  count(*) FILTER (WHERE usable AND c.relrowsecurity AND row_security_active(c.oid)
    AND (has_any_column_privilege(c.oid, 'SELECT, INSERT, UPDATE') OR has_table_privilege(c.oid, 'DELETE')))
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, has_schema_privilege(n.oid, 'USAGE') usable
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
