-- The columns that hold the values of the columns $2 of the relations $1, where 0 stands for all of a view's:
-- a foreign key to one, and a column of such a relation's row type, also under arrays and domains.
-- A partition's or child's column is left to its parent's.
WITH RECURSIVE given (oid, number) AS (SELECT * FROM unnest($1::oid[], $2::int2[])),
types (oid) AS (
  SELECT reltype FROM pg_class JOIN given USING (oid)
  UNION SELECT objid FROM types
    JOIN pg_depend ON (refclassid, refobjid, classid) = ('pg_type'::regclass, types.oid, 'pg_type'::regclass))
SELECT attrelid::int8, attname
FROM given JOIN pg_constraint ON contype = 'f' AND conparentid = 0 AND confrelid = given.oid AND number = ANY (confkey)
  JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[array_position(confkey, number)]
UNION
SELECT attrelid::int8, attname
FROM types JOIN pg_depend ON (refclassid, refobjid, classid) = ('pg_type'::regclass, types.oid, 'pg_class'::regclass)
  JOIN pg_attribute ON attrelid = objid AND attnum = objsubid AND attinhcount = 0
