-- The counters before the write, which may hold earlier transactions of this backend. If $1 is true, unchanged
-- tables are listed too. $2 is the pid of an unused backend, or 0. A match skips the scan, unless procedural code
-- such as a login trigger has run. A pooler's pid never matches.
--
-- In psql, first \set each of these to the text of the .sql file of that name: may_have_caught.
SELECT c.oid::int8, n.nspname, c.relname,
  nullif(c.reltuples, -1)::int8, json_build_array(i, u, d)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
  LATERAL (SELECT pg_stat_get_xact_tuples_inserted(c.oid) i,
    pg_stat_get_xact_tuples_updated(c.oid) u, pg_stat_get_xact_tuples_deleted(c.oid) d) counts
WHERE (pg_backend_pid() <> $2 OR (:may_have_caught)) AND c.relkind IN ('r', 'm') AND ($1 OR i + u + d > 0)
