-- Whether the login may vacuum the table whose OID is $1.
--
-- Postgres would skip another's table with a warning, and report success.
SELECT relkind IN ('r', 'p', 'm') AND (pg_has_role(relowner, 'USAGE')
  OR pg_has_role((SELECT datdba FROM pg_database WHERE datname = current_database()), 'USAGE')
  OR CASE WHEN current_setting('server_version_num')::int >= 170000
    THEN has_table_privilege(oid, 'MAINTAIN') ELSE false END)
FROM pg_class WHERE oid = $1
