-- Describes the tables $1. Under the pinned path, regclass prints every name with its schema. Counting takes the
-- right to read every row and the right to lock the table. The row of a table's type is written anew whenever the
-- table is renamed or moved to another schema.
SELECT c.oid::int8, json_build_array(nspname, relname), c.oid::regclass::text,
  has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
    AND has_table_privilege(c.oid, 'UPDATE, DELETE, TRUNCATE')
    AND (NOT row_security_active(c.oid) OR pg_relation_size(c.oid) = 0),
  concat((SELECT xmin FROM pg_type WHERE oid = reltype),
    ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid ORDER BY 1)),
  relfilenode::int8,
  (SELECT coalesce(json_agg(json_build_array(attnum, attname, quote_ident(attname),
      typoutput::text, format_type(atttypid, atttypmod)) ORDER BY attnum), '[]')
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE c.oid = ANY ($1::oid[]) AND relkind = 'r' ORDER BY c.oid
