-- Goes on from a list `named (oid, name)` of columns, to the `carriers (oid, attnum)` of their values.
--
-- Those are each column in its table, its partitions and its parents, with the columns generated from it; and with
-- a null for `attnum`, each view that uses one, and each view on such a view. Postgres records no dependency for a
-- use of the whole row, so that is read from the view's parsed form, in which column 0 is bit 7.
--
-- In psql, put `WITH RECURSIVE named (oid, name) AS (SELECT 'users'::regclass::oid, 'password'::name)` before it,
-- and `TABLE carriers` after it.
, below AS (TABLE named UNION SELECT inhrelid, name FROM pg_inherits JOIN below ON inhparent = oid),
above AS (TABLE below UNION SELECT inhparent, name FROM pg_inherits JOIN above ON inhrelid = oid),
stored AS (SELECT oid, attnum FROM above JOIN pg_attribute ON attrelid = oid AND attname = name),
carriers AS (
  TABLE stored
  UNION
  SELECT s.oid, coalesce(adnum, objsubid::int2) FROM stored s
  JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, s.oid, attnum)
  LEFT JOIN pg_attrdef d ON classid = 'pg_attrdef'::regclass AND d.oid = objid
  WHERE adnum IS NOT NULL OR (classid, objid) = ('pg_class'::regclass, s.oid) AND objsubid > 0
  UNION
  SELECT ev_class, NULL FROM carriers c
  JOIN pg_depend ON (refclassid, refobjid, classid) = ('pg_class'::regclass, c.oid, 'pg_rewrite'::regclass)
  JOIN pg_rewrite r ON r.oid = objid AND ev_class <> c.oid
  WHERE c.attnum IS NULL OR refobjsubid = c.attnum
    OR ev_action::text ~ (':relid ' || c.oid || ' ((?!:relid ).)*:selectedCols \(b( \d)* 7[ )]'))
