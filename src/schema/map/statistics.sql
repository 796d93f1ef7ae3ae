-- What pg_stats has on the columns $3 of the table $2 in the schema $1.
--
-- The view shows only the columns that the login may read, and no table under row security. A parent's row with its
-- children comes last.
SELECT attname, null_frac, n_distinct,
  pg_catalog.to_json(most_common_vals::pg_catalog.text::pg_catalog.text[]),
  pg_catalog.to_json(histogram_bounds::pg_catalog.text::pg_catalog.text[]),
  pg_catalog.to_json(most_common_elems::pg_catalog.text::pg_catalog.text[]),
  pg_catalog.to_json(most_common_elem_freqs)
FROM pg_catalog.pg_stats
WHERE schemaname OPERATOR(pg_catalog.=) $1 AND tablename OPERATOR(pg_catalog.=) $2
  AND attname OPERATOR(pg_catalog.=) ANY ($3::pg_catalog.name[])
ORDER BY inherited
