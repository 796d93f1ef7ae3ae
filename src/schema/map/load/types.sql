-- The name, base type and enum labels of each type. $1 has their OIDs, and $2 their modifiers.
--
-- `chain` follows a type through domains, and into the items of an array.
SELECT replace(replace(replace(format_type(given, modifier),
    'character varying', 'varchar'), 'timestamp with time zone', 'timestamptz'), ' without time zone', ''),
  coalesce(base.oid::int8, 0), coalesce(base.typcategory, 'X'), base.enumeration
FROM ROWS FROM (unnest($1::oid[]), unnest($2::int4[])) WITH ORDINALITY wanted (given, modifier, place)
LEFT JOIN LATERAL (
  WITH RECURSIVE chain AS (
    SELECT oid, typtype, typcategory, typbasetype, typelem, 0 AS depth FROM pg_type WHERE oid = given
    UNION ALL SELECT y.*, depth + 1 FROM chain c, LATERAL (
      SELECT oid, typtype, typcategory, typbasetype, typelem FROM pg_type
      WHERE oid = coalesce(nullif(c.typbasetype, 0), c.typelem) LIMIT 1) y)
  SELECT oid, typcategory, (SELECT json_build_array(format_type(e.oid, NULL),
      ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = e.oid ORDER BY enumsortorder))
    FROM chain e WHERE typtype = 'e') AS enumeration
  FROM chain WHERE typtype <> 'd' ORDER BY depth LIMIT 1) base ON true
ORDER BY place
