-- The columns of the table $1 that the login may fill, and its generated ones. `Column` in destination.rs has the fields.
--
-- `chain` follows a type through its domains, any of which may have the modifier, the default or NOT NULL. `inside` goes
-- on into the items of arrays and ranges. An identity owns its sequence, and a default refers to one.
SELECT attname, base::int8, typcategory, modifier,
  CASE WHEN base = 'money'::regtype THEN 'numeric' ELSE format_type(base, -1) END, format_type(base, modifier),
  attnotnull OR is_required, attgenerated <> '', attidentity = 'a',
  CASE WHEN attidentity <> '' THEN format('pg_catalog.nextval(%L)', seqrelid::regclass)
    ELSE coalesce(pg_get_expr(adbin, adrelid), type_default) END,
  CASE WHEN seqrelid IS NOT NULL THEN json_build_array(seqrelid::int8, seqrelid::regclass::text, seqincrement > 0,
    coalesce(CASE WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE') THEN pg_sequence_last_value(seqrelid) END,
      seqstart - sign(seqincrement)::int8)::text,
    CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END::text,
    has_sequence_privilege(seqrelid, 'UPDATE'), quote_ident(current_user)) END,
  (WITH RECURSIVE inside (item, item_modifier, depth) AS (
      SELECT base, modifier, 0 WHERE typcategory IN ('A', 'R')
      UNION ALL SELECT next, greatest(item_modifier, typtypmod), depth + 1
      FROM inside JOIN pg_type t ON t.oid = item,
        coalesce(nullif(t.typbasetype, 0), CASE WHEN t.typcategory = 'A' THEN typelem END,
          (SELECT rngsubtype FROM pg_range WHERE item IN (rngtypid, rngmultitypid))) next
      WHERE next IS NOT NULL)
    SELECT json_build_array(item::int8, item_modifier) FROM inside ORDER BY depth DESC LIMIT 1),
  regexp_replace(0::money::text, '[0.,[:space:]]', '', 'g')
FROM pg_attribute
  LEFT JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
  LEFT JOIN LATERAL (SELECT * FROM pg_sequence WHERE seqrelid = ANY (ARRAY(
    SELECT refobjid FROM pg_depend WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid
    UNION ALL SELECT objid FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = attrelid
      AND refobjsubid = attnum AND deptype = 'i')) LIMIT 1) sequence ON true,
  LATERAL (WITH RECURSIVE chain (base, typcategory, typbasetype, modifier, is_required, type_default) AS (
      SELECT oid, typcategory, typbasetype, greatest(atttypmod, typtypmod), typnotnull, pg_get_expr(typdefaultbin, 0)
      FROM pg_type WHERE oid = atttypid
      UNION ALL SELECT t.oid, t.typcategory, t.typbasetype, greatest(modifier, typtypmod), is_required OR typnotnull, type_default
      FROM chain c JOIN pg_type t ON t.oid = c.typbasetype)
    SELECT * FROM chain WHERE typbasetype = 0) type
WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped
  AND (attgenerated <> '' OR has_column_privilege(attrelid, attnum, 'INSERT'))
ORDER BY attnum
