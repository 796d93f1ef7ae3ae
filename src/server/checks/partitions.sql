-- The tables whose partitions or other children show the login more than they do themselves.
--
-- A middle level of partitions that has no grant at all withholds nothing, as its root decides. Columns are matched
-- by name, since their numbers differ between a parent and its children.
WITH RECURSIVE family AS (
  SELECT oid AS parent, oid AS child, hides_columns, hides_rows
  FROM pg_class, LATERAL (SELECT
    NOT has_table_privilege(oid, 'SELECT')
      AND (NOT relispartition OR has_any_column_privilege(oid, 'SELECT')),
    relrowsecurity AND row_security_active(oid)) hides (hides_columns, hides_rows)
  WHERE relhassubclass AND relkind IN ('r', 'p', 'f') AND (hides_columns OR hides_rows)
  UNION
  SELECT parent, heir, hides_columns, hides_rows
  FROM family, unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = child)) heir),
exposed AS (
  SELECT parent, child, what FROM family, LATERAL (
    SELECT 'column ' || quote_ident(attname) FROM pg_attribute
    WHERE attrelid = parent AND attnum > 0 AND NOT attisdropped AND CASE
      WHEN hides_columns AND NOT has_column_privilege(parent, attnum, 'SELECT')
      THEN (SELECT has_column_privilege(child, own.attnum, 'SELECT') FROM pg_attribute own
        WHERE own.attrelid = child AND own.attname = pg_attribute.attname) END
    UNION ALL
    SELECT 'rows that row security withholds'
    WHERE hides_rows AND NOT row_security_active(child)
      AND (has_any_column_privilege(child, 'SELECT, INSERT, UPDATE')
        OR has_table_privilege(child, 'DELETE'))) ways (what)
  WHERE child <> parent AND (SELECT relpersistence <> 't'
    AND has_schema_privilege(relnamespace, 'USAGE') FROM pg_class WHERE oid = child))
SELECT parent::regclass::text, count(DISTINCT child),
  array_to_string((array_agg(DISTINCT child::regclass::text))[1:5], ', '),
  array_to_string((array_agg(DISTINCT what))[1:10], ', ')
FROM exposed GROUP BY parent ORDER BY 1
