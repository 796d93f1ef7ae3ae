-- Every table and view with its columns, also where setup grants nothing, since a view elsewhere can show them.
--
-- Postgres does not record what a function reads. A view's functions run with the reader's rights, unless
-- they are SECURITY DEFINER. Those of a materialized view have run with its owner's.
SELECT c.oid::int8, nspname, relname, relkind IN ('v', 'm'), relrowsecurity,
  relkind IN ('v', 'm') AND NOT has_any_column_privilege('public', c.oid, 'SELECT') AND EXISTS (
    WITH RECURSIVE used (class, oid) AS (
      SELECT 'pg_class'::regclass::oid, c.oid
      UNION SELECT refclassid, refobjid FROM used u
        JOIN pg_rewrite r ON u.class = 'pg_class'::regclass AND ev_class = u.oid AND ev_type = '1'
        JOIN pg_depend ON (classid, objid) = ('pg_rewrite'::regclass, r.oid))
    SELECT FROM used u JOIN pg_proc p ON u.class = 'pg_proc'::regclass AND p.oid = u.oid
    WHERE (prosecdef OR relkind = 'm' AND provolatile <> 'i')
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_proc'::regclass, p.oid, 'e'))),
  (SELECT coalesce(json_agg(json_build_array(attname, attnum, attinhcount > 0, typcategory,
      coalesce(nullif(typbasetype, 0), t.oid)::int8) ORDER BY attnum), '[]')
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = c.oid AND attnum > 0)
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
ORDER BY nspname, relname
