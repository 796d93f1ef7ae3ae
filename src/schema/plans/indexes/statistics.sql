-- For each table of the schemas $3 and the names $4 that is worth an index: the table to build it on, which for a
-- partition is its root, its rows, the statistics of those of its columns that are among $5, and which of those
-- have a type whose functions and casts may depend on a setting.
--
-- Follows src/schema/visible.sql, which takes $1 and $2.
SELECT json_build_array(wanted.schema, wanted.name), json_build_array(root.nspname, root.relname),
  root.oid::regclass::text, coalesce(root.estimated_rows, c.reltuples)::float8,
  (SELECT coalesce(json_object_agg(attname, json_build_array(
      CASE WHEN n_distinct < 0 THEN -n_distinct * c.reltuples ELSE n_distinct END, avg_width,
      coalesce(most_common_vals::text::text[], '{}'), coalesce(histogram_bounds::text::text[], '{}'))), '{}')
    FROM pg_stats
    WHERE schemaname = wanted.schema AND tablename = wanted.name AND attname = ANY ($5::name[]) AND NOT inherited),
  to_json(ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attname = ANY ($5::name[])
    AND atttypid <> ALL ('{text,varchar,bpchar,int2,int4,int8,numeric,bool,uuid,json,jsonb}'::regtype[])))
FROM unnest($3::name[], $4::name[]) wanted (schema, name),
  LATERAL (SELECT c.oid, relpages, reltuples FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = wanted.schema AND relname = wanted.name LIMIT 1) c,
  -- pg_partition_root takes no lock.
  LATERAL (SELECT * FROM visible WHERE oid = coalesce(pg_partition_root(c.oid), c.oid) LIMIT 1) root
WHERE NOT root.is_system AND NOT root.is_internal
  -- A table of a few pages is read faster whole. One that was never analysed may have any size.
  AND (c.relpages >= 10 OR c.reltuples < 0 OR root.estimated_rows >= 2000)
