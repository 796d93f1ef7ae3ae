-- The sequences that belong to the tables with the quoted names $1, and that the login may move.
SELECT classid::int8, objid::int8, objid::regclass::text FROM pg_depend
WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY ($1::text[]::regclass[]) AND classid = refclassid AND deptype IN ('a', 'i')
  AND (SELECT relkind = 'S' AND pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = objid)
