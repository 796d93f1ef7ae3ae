-- Follows coverage.sql. Makes `closed`: what free SQL could reach on this login, and must not.
-- In psql, put `, free_sql (writes) AS (SELECT true)` between the two.
, roles AS (SELECT oid FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER')),
usable_schemas AS (
  SELECT n.oid FROM pg_namespace n WHERE EXISTS (SELECT FROM roles WHERE has_schema_privilege(roles.oid, n.oid, 'USAGE'))),
closed (schema, name) AS (
  -- OFFSET keeps the costly `coverage` from being worked out for what the role cannot use.
  SELECT schema, name FROM (
    SELECT schema, name, coverage FROM relations
    WHERE oid >= 16384 AND NOT is_system
      -- Asking for a column's privilege looks up each column, so that is asked only where one has grants.
      AND (has_table_privilege(role_oid, oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE')
        OR oid IN (SELECT attrelid FROM pg_attribute WHERE attrelid >= 16384 AND attacl IS NOT NULL)
          AND has_any_column_privilege(role_oid, oid, 'SELECT, INSERT, UPDATE'))
      -- pg_stats shows a table's values also where its schema may not be used.
      AND (relnamespace IN (TABLE usable_schemas) OR reltuples > 0 AND has_any_column_privilege(role_oid, oid, 'SELECT'))
    OFFSET 0) usable
  WHERE coverage = 'closed'
  UNION ALL
  -- An owner can lift row security inside one block, and quote a row in an error. Before Postgres 16 a
  -- read can too, since it can end its READ ONLY.
  SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, free_sql
  WHERE relrowsecurity AND (nspname, relname) NOT IN (TABLE shared) AND relowner IN (TABLE roles)
    AND (writes OR current_setting('server_version_num')::int < 160000)
  UNION ALL
  SELECT schema, name FROM definers f
  WHERE EXISTS (
    SELECT FROM roles
    WHERE has_function_privilege(roles.oid, f.oid, 'EXECUTE') AND pronamespace IN (TABLE usable_schemas)
      -- An operator, cast, domain or other function calls it without a look at its schema. An aggregate
      -- calls it with the privileges of the aggregate's owner.
      OR EXISTS (SELECT FROM pg_depend
        WHERE refclassid = 'pg_proc'::regclass AND refobjid = f.oid
          AND classid IN ('pg_operator'::regclass, 'pg_cast'::regclass, 'pg_constraint'::regclass, 'pg_proc'::regclass)
          AND has_function_privilege(roles.oid,
            coalesce((SELECT aggfnoid::oid FROM pg_aggregate WHERE aggfnoid = objid), f.oid), 'EXECUTE'))))
