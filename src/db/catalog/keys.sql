-- The keys of the table t, the best first. A key is a unique index with no predicate or expression, whose
-- columns the login may read and cannot hold nulls (as they can under NOT NULL NOT VALID).
--
-- A key tells apart the rows of ONLY t, and not those of tables that inherit from it. It does so in the order
-- of ORDER BY only if has_default_order: the index has no operator class or collation of its own.
SELECT indexrelid, indisprimary, names, has_default_order
FROM pg_index, LATERAL (
  SELECT array_agg(attname ORDER BY n) AS names, count(*) AS fitting,
    bool_and(attcollation = indcollation[n] AND (
      SELECT opcdefault AND opcmethod = (SELECT oid FROM pg_am WHERE amname = 'btree') FROM pg_opclass WHERE oid = indclass[n])) AS has_default_order
  FROM generate_series(0, indnkeyatts - 1) n, LATERAL (
    SELECT attname, attnum, attnotnull, attcollation FROM pg_attribute
    WHERE attrelid = t AND attnum = indkey[n] LIMIT 1) a
  WHERE attnotnull AND has_column_privilege(t, attnum, 'SELECT')
    AND attnum <> ALL (ARRAY(SELECT conkey[1] FROM pg_constraint
      WHERE conrelid = t AND contype = 'n' AND NOT convalidated))) parts
WHERE indrelid = t AND indisunique AND indisvalid AND indpred IS NULL AND fitting = indnkeyatts
ORDER BY indisprimary DESC, indnkeyatts, indexrelid
