-- A text that changes with any column's name, type, nullability or grants, and with any index.
-- In psql, put it between `SELECT` and `FROM (SELECT 'orders'::regclass::oid) facts (table_oid)`.
pg_catalog.md5(pg_catalog.concat(
  ARRAY(SELECT pg_catalog.concat(xmin, pg_catalog.has_column_privilege(attrelid, attnum, 'SELECT'))
    FROM pg_catalog.pg_attribute WHERE attrelid OPERATOR(pg_catalog.=) facts.table_oid ORDER BY attnum),
  ARRAY(SELECT pg_catalog.concat(xmin, indisvalid)
    FROM pg_catalog.pg_index WHERE indrelid OPERATOR(pg_catalog.=) facts.table_oid ORDER BY indexrelid)))
