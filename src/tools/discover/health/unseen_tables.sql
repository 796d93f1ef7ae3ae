-- A finding on how many tables the checks could not look at.
--
-- Follows src/schema/visible.sql, which takes $1 and $2.
SELECT 'info', format('Not checked in full: %s table%s that this login may not read whole.', n, CASE WHEN n > 1 THEN 's' END),
  'Grant it SELECT on them.'
FROM (SELECT count(*) - (SELECT count(*) FROM visible
    WHERE relkind IN ('r', 'p', 'm') AND NOT is_system AND NOT is_internal AND NOT partial)
  FROM pg_class WHERE relkind IN ('r', 'p', 'm') AND relpersistence <> 't'
    AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema')
    AND relnamespace NOT IN (
      SELECT objid FROM pg_depend WHERE classid = 'pg_namespace'::regclass AND deptype = 'e')) unseen (n)
WHERE n > 0
