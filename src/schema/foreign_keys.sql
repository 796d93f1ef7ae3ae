-- Follows visible.sql with `keys`: the foreign keys whose tables and columns are all visible. Postgres copies a key
-- for each partition at either end. `copied_for` names that partition, which is the only table to show the copy. In
-- psql, add `TABLE keys`.
, keys AS NOT MATERIALIZED (
  SELECT k.conname, k.conrelid, k.confrelid, k.conkey, k.confdeltype,
    f.nspname AS from_schema, f.relname AS from_table,
    t.nspname AS to_schema, t.relname AS to_table,
    ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = f.oid AND attnum = n)
      FROM unnest(k.conkey) n) AS from_columns,
    ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = t.oid AND attnum = n)
      FROM unnest(k.confkey) n) AS to_columns,
    CASE WHEN k.conparentid <> 0 THEN (
      SELECT CASE p.conrelid WHEN k.conrelid THEN k.confrelid ELSE k.conrelid END
      FROM pg_constraint p WHERE p.oid = k.conparentid) END AS copied_for
  FROM pg_constraint k,
    LATERAL (SELECT * FROM visible WHERE oid = k.conrelid LIMIT 1) f,
    LATERAL (SELECT * FROM visible WHERE oid = k.confrelid LIMIT 1) t
  WHERE k.contype = 'f' AND (NOT (f.partial OR t.partial) OR (
    SELECT bool_and(has_column_privilege(f.oid, k.conkey[i], 'SELECT, INSERT, UPDATE')
      AND has_column_privilege(t.oid, k.confkey[i], 'SELECT, INSERT, UPDATE'))
    FROM generate_subscripts(k.conkey, 1) i)))
