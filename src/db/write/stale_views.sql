-- The filled materialized views that read the tables $1, directly or not, other than those that this transaction has made.
WITH RECURSIVE reached (id) AS (
  SELECT unnest($1::oid[])
  UNION SELECT unnest(
    ARRAY(SELECT (SELECT ev_class FROM pg_rewrite WHERE oid = objid AND rulename = '_RETURN') FROM pg_depend
      WHERE refclassid = 'pg_class'::regclass AND refobjid = id AND classid = 'pg_rewrite'::regclass)
    || ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = id)) FROM reached)
SELECT (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname
FROM reached, LATERAL (SELECT * FROM pg_class WHERE oid = id AND relkind = 'm' AND relispopulated AND age(xmin) > 0 OFFSET 0) c
ORDER BY 1, 2
