-- Opens a query with `visible`: the tables that the login has any privilege on. In psql, add `TABLE visible`.
--
-- $1 and $2 are the schemas and names of a caller's `tables`, or null for all tables.
--
-- `partial` marks those where it lacks some columns. `is_internal` marks those in a schema of an extension, unless
-- the caller was given them by name. A partitioned table's own estimate goes stale, since autovacuum analyses only
-- its leaves. Any other parent's estimate gains those of the tables that inherit from it. A tenant gets none for a
-- table with row security, since it would count the rows of all tenants.
WITH visible AS NOT MATERIALIZED (
  SELECT c.oid, n.nspname, c.relname, c.relkind, c.relispartition, c.relrowsecurity, c.relpages,
    n.nspname ~ '^pg_' OR n.nspname = 'information_schema' AS is_system,
    n.oid IN (SELECT objid FROM pg_depend
      WHERE classid = 'pg_namespace'::regclass AND deptype = 'e') AND $1::name[] IS NULL AS is_internal,
    NOT has_table_privilege(c.oid, 'SELECT, INSERT, UPDATE') AS partial,
    CASE c.relkind WHEN 'r' THEN 'table' WHEN 'p' THEN 'partitioned table'
      WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' ELSE 'foreign table'
    END AS kind,
    CASE WHEN c.relrowsecurity AND current_setting('apm.for_tenant', true) = 'on' THEN NULL
      WHEN c.relkind <> 'p' AND NOT c.relhassubclass THEN nullif(c.reltuples, -1) ELSE (
      WITH RECURSIVE parts AS (SELECT c.oid, c.relkind, c.reltuples
        UNION SELECT p.* FROM parts,
          unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = parts.oid)) i,
          LATERAL (SELECT oid, relkind, reltuples FROM pg_class WHERE oid = i LIMIT 1) p)
      SELECT sum(reltuples::float8) FROM parts WHERE reltuples >= 0 AND relkind <> 'p')
    END::int8 AS estimated_rows
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'
    AND has_schema_privilege(n.oid, 'USAGE')
    AND (has_any_column_privilege(c.oid, 'SELECT, INSERT, UPDATE')
      OR has_table_privilege(c.oid, 'DELETE'))
    AND ($1::name[] IS NULL OR (n.nspname, c.relname) IN (
      SELECT * FROM ROWS FROM (unnest($1::name[]), unnest($2::name[])))))
