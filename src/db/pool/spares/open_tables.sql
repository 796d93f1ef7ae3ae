-- Loads the tables $1 (oid[]) and their indexes into a backend's caches. Planning a query on them would load
-- more, but could run the functions of their policies and index expressions.
SELECT pg_relation_size(t), pg_indexes_size(t), to_regclass(t::text),
  has_table_privilege(t, 'SELECT'),
  ARRAY(SELECT format_type(atttypid, NULL) FROM pg_attribute
    WHERE attrelid = t AND has_column_privilege(t, attnum, 'SELECT'))
FROM unnest($1::oid[]::regclass[]) t WHERE pg_relation_filenode(t) IS NOT NULL
