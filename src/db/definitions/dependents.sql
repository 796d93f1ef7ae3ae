-- What depends on the objects with the catalogs $1 and the OIDs $2, directly or not. $3 has a column's number, or 0.
-- Each row has the position of that object in the lists. A view's rule leads to the view.
WITH RECURSIVE reached (position, class, id, sub) AS (
  SELECT position, class, id, sub FROM unnest($1::oid[], $2::oid[], $3::int4[]) WITH ORDINALITY start (class, id, sub, position)
  UNION SELECT position, next.* FROM reached, LATERAL (
    SELECT classid, objid, objsubid FROM pg_depend
    WHERE refclassid = class AND refobjid = id AND sub IN (0, refobjsubid)
    UNION ALL SELECT 'pg_class'::regclass::oid, ev_class, 0 FROM pg_rewrite
    WHERE class = 'pg_rewrite'::regclass AND oid = id AND rulename = '_RETURN') next)
SELECT position, class::int8, id::int8, sub FROM reached
