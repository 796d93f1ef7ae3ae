-- The columns of the tables $1 whose definition we have written, each with whether its data is gone and with the
-- function that prints its type. Dropping a field of a composite type takes data from every column that holds that
-- type, also inside arrays, domains, ranges and other composites.
--
-- In psql, first \set each of these to the text of the .sql file of that name: is_row_ours.
WITH RECURSIVE ours AS MATERIALIZED (
  SELECT attrelid, attnum, attisdropped, atttypid FROM pg_attribute
  WHERE attrelid >= 16384 AND attnum > 0 AND (:is_row_ours)), lost_field (type) AS (
  SELECT reltype FROM ours JOIN pg_class ON oid = attrelid WHERE attisdropped AND reltype <> 0
  UNION SELECT holder FROM lost_field, LATERAL (
    SELECT CASE classid WHEN 'pg_type'::regclass THEN objid ELSE (SELECT reltype FROM pg_class WHERE oid = objid) END
    FROM pg_depend WHERE refclassid = 'pg_type'::regclass AND refobjid = type
      AND classid IN ('pg_type'::regclass, 'pg_class'::regclass)
  ) holders (holder) WHERE holder <> 0)
SELECT attrelid::int8, attnum, bool_or(is_lost), max(output_function) FROM (
  SELECT attrelid, attnum, attisdropped,
    (SELECT typoutput::text FROM pg_type WHERE oid = atttypid) FROM ours
  UNION ALL SELECT objid, objsubid, true, NULL FROM lost_field
    JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid = type AND classid = 'pg_class'::regclass
      AND objsubid > 0
) altered (attrelid, attnum, is_lost, output_function)
WHERE attrelid IN (SELECT unnest($1::oid[])) GROUP BY 1, 2 ORDER BY 1, 2
