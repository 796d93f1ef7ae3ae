-- How many tables and views a new run of setup would look at, which the login may not use. There is no row
-- unless setup has made the login, whose comment then starts with $1. That comment names the schemas that setup was
-- limited to, and the relations that it has left out on purpose. A partition is read through its parent.
SELECT (
  SELECT count(*) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
    AND nspname !~ '^pg_' AND nspname <> 'information_schema' AND (nspname, relname) <> ('agent', 'context_key')
    AND CASE WHEN has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT') THEN false
      ELSE coalesce(state -> 'schemas' = '[]' OR state -> 'schemas' ? nspname, true)
        AND NOT coalesce(state -> 'left_out' @> to_jsonb(c.oid::int8), false)
        AND NOT EXISTS (SELECT FROM pg_depend WHERE deptype = 'e'
          AND (classid, objid) IN (('pg_class'::regclass, c.oid), ('pg_namespace'::regclass, n.oid))) END)
FROM (
  SELECT substr(comment, length($1::text) + 1)::jsonb AS state
  FROM pg_roles, shobj_description(oid, 'pg_authid') comment
  WHERE rolname = session_user AND starts_with(comment, $1::text) LIMIT 1) login
