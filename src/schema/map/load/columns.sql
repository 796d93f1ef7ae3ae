-- The columns that the login may use, of the tables whose OIDs are in $1.
--
-- A column's own privileges are looked up only where the table's do not settle it, since each such lookup costs
-- more than the rest of its row.
SELECT attrelid::int8, attnum, quote_ident(attname), atttypid::int8, atttypmod,
  attnotnull, attgenerated = 'v', nullif(nullif(attcollation, 0), 'pg_catalog.default'::regcollation::oid)::int8,
  has_table_privilege(attrelid, 'SELECT') OR has_column_privilege(attrelid, attnum, 'SELECT')
FROM pg_attribute WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped
  AND (has_table_privilege(attrelid, 'SELECT, INSERT, UPDATE')
    OR has_column_privilege(attrelid, attnum, 'SELECT, INSERT, UPDATE'))
