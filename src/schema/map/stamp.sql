-- Tells whether a cached map still holds. Each subquery gives a text that changes with any row of its catalog,
-- since a changed row has a newer `xmin`. The rows that came with Postgres have no age. In psql, $1 can be ''.
--
-- Gives the moment, the structure with its grants, and the estimates. While the moment is still `$1`, no
-- transaction has committed, and the catalogs are not read. An application's temporary tables come and go all the
-- time, and are no change.
WITH temporary AS (SELECT oid FROM pg_class WHERE relpersistence = 't'),
  now AS MATERIALIZED (SELECT concat_ws(' ', pg_postmaster_start_time(), current_user,
    current_schemas(true), current_setting('row_security')) AS session, pg_current_snapshot()::text AS snapshot)
SELECT session || snapshot, CASE WHEN session || snapshot <> $1 THEN concat_ws(' ', session,
  (SELECT concat(count(*), '/', sum(age) - count(*) * age('3'::xid))
    FROM (SELECT age(xmin) FROM pg_class WHERE relpersistence <> 't') ages WHERE age < 2147483647),
  (SELECT concat(count(*), '/', sum(age) - count(*) * age('3'::xid))
    FROM (SELECT age(xmin) FROM pg_attribute WHERE attnum > 0 AND attrelid NOT IN (TABLE temporary)) ages WHERE age < 2147483647),
  (SELECT concat(count(*), '/', sum(age) - count(*) * age('3'::xid))
    FROM (SELECT age(xmin) FROM pg_index WHERE indrelid NOT IN (TABLE temporary)) ages WHERE age < 2147483647),
  (SELECT concat(count(*), '/', sum(age) - count(*) * age('3'::xid))
    FROM (SELECT age(xmin) FROM pg_constraint WHERE conrelid NOT IN (TABLE temporary)) ages WHERE age < 2147483647),
  (SELECT concat(count(*), '/', sum(age) - count(*) * age('3'::xid))
    FROM (SELECT age(xmin) FROM pg_type WHERE typrelid NOT IN (TABLE temporary) AND typelem = 0) ages WHERE age < 2147483647),
  (SELECT concat(count(*), '/', sum(age) - count(*) * age('3'::xid))
    FROM (SELECT age(xmin) FROM pg_namespace) ages WHERE age < 2147483647),
  (SELECT concat(count(*), '/', sum(age) - count(*) * age('3'::xid))
    FROM (SELECT age(xmin) FROM pg_inherits) ages WHERE age < 2147483647),
  (SELECT concat(count(*), '/', sum(age) - count(*) * age('3'::xid))
    FROM (SELECT age(xmin) FROM pg_description) ages WHERE age < 2147483647),
  (SELECT concat(count(*), '/', sum(age) - count(*) * age('3'::xid))
    FROM (SELECT age(xmin) FROM pg_enum) ages WHERE age < 2147483647),
  (SELECT concat(count(*), '/', sum(age) - count(*) * age('3'::xid))
    FROM (SELECT age(xmin) FROM pg_proc) ages WHERE age < 2147483647),
  (SELECT concat(count(*), '/', sum(age) - count(*) * age('3'::xid))
    FROM (SELECT age(xmin) FROM pg_auth_members) ages WHERE age < 2147483647),
  (SELECT concat(count(*), '/', sum(age) - count(*) * age('3'::xid))
    FROM (SELECT age(xmin) FROM pg_database WHERE datname = current_database()) ages WHERE age < 2147483647),
  ARRAY(SELECT concat(oid, rolsuper, rolinherit, rolbypassrls) FROM pg_roles
    WHERE pg_has_role(oid, 'MEMBER') ORDER BY oid)) END,
  CASE WHEN session || snapshot <> $1 THEN (SELECT concat(sum(reltuples::int8), '/', sum(relpages))
    FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't') END
FROM now
