-- About the column $3 of the table $2 in the schema $1: the name of the table or of its partitions' root, the names
-- of all its columns, whether the column is stored and made from nothing else, and the values that its statistics
-- know, if it has at most $4. This runs on the login's own path, so it qualifies every name.
SELECT pg_catalog.json_build_array(
  (SELECT relname FROM pg_catalog.pg_class
    WHERE oid OPERATOR(pg_catalog.=) coalesce(pg_catalog.pg_partition_root(c.oid)::pg_catalog.oid, c.oid)),
  ARRAY(SELECT attname FROM pg_catalog.pg_attribute
    WHERE attrelid OPERATOR(pg_catalog.=) c.oid AND attnum OPERATOR(pg_catalog.>) 0 AND NOT attisdropped),
  c.relkind OPERATOR(pg_catalog.=) ANY ('{r,p}') AND a.attgenerated OPERATOR(pg_catalog.=) '',
  (SELECT pg_catalog.array_cat(most_common_vals::pg_catalog.text::pg_catalog.text[],
      histogram_bounds::pg_catalog.text::pg_catalog.text[])
    FROM pg_catalog.pg_stats
    WHERE schemaname OPERATOR(pg_catalog.=) $1 AND tablename OPERATOR(pg_catalog.=) $2
      AND attname OPERATOR(pg_catalog.=) $3
      AND n_distinct OPERATOR(pg_catalog.>) 0 AND n_distinct OPERATOR(pg_catalog.<=) $4
    ORDER BY inherited DESC LIMIT 1))
FROM pg_catalog.pg_class c
  JOIN pg_catalog.pg_namespace n ON n.oid OPERATOR(pg_catalog.=) c.relnamespace
  JOIN pg_catalog.pg_attribute a ON a.attrelid OPERATOR(pg_catalog.=) c.oid
WHERE n.nspname OPERATOR(pg_catalog.=) $1 AND c.relname OPERATOR(pg_catalog.=) $2
  AND a.attname OPERATOR(pg_catalog.=) $3
