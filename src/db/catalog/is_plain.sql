-- Whether a read of the table `t` by a table tool runs nobody's code, while it is planned or after. In psql, put it
-- between `SELECT` and `FROM CAST('orders'::regclass AS oid) t`.
--
-- Planning simplifies the expressions of indexes, constraints and statistics, which can call their functions. pg_depend
-- has no rows for what came with Postgres. Somebody's type can have a check or a cast. Somebody's operator can be
-- chosen for a built-in type, and only those in C (13) or internal ones (12) need a superuser.
EXISTS (SELECT FROM pg_class WHERE oid = t AND relkind = 'r' AND relam < 16384
  AND NOT (relhassubclass OR relispartition OR relhasrules OR relrowsecurity))
AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = t AND atttypid >= 16384)
AND NOT EXISTS (SELECT FROM (
    SELECT tableoid, oid FROM pg_constraint WHERE conrelid = t
    UNION ALL SELECT tableoid, oid FROM pg_statistic_ext WHERE stxrelid = t
    UNION ALL SELECT 'pg_class'::regclass, indexrelid FROM pg_index WHERE indrelid = t) parts (class, id)
  WHERE (SELECT true FROM pg_depend WHERE classid = class AND objid = id
    AND refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass) LIMIT 1))
AND NOT EXISTS (SELECT FROM pg_operator WHERE oid >= 16384 AND oprname = ANY ('{=,<>,<,<=,>,>=,~~,~~*}')
  AND (SELECT prolang FROM pg_proc WHERE oid = oprcode) NOT IN (12, 13))
