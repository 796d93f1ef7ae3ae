-- For the tables with the schemas $1 and the names $2: the columns that the login may read in each and in its
-- ancestors. The changed rows are of the tables with the schemas $3 and the names $4, which may be partitions of
-- those.
--
-- If policies apply to the login, the third column is a query that tells which of some rows they let through. To be
-- safe, a table has the policies of all its ancestors that the login may read.
--
-- A changed row cannot be read back: its old version is gone after the commit, and a dry run has no new one. So the
-- policies are applied to the values. The last column says whether they read anything else, which the write may
-- have changed.
--
-- In psql, first \set each of these to the text of the .sql file of that name: readable_columns, policies,
-- policy_inputs, lineage.
SELECT wanted.position, to_json(ARRAY(:readable_columns)),
  (SELECT 'SELECT apm_row FROM pg_catalog.unnest($1::pg_catalog.text[]) apm_row WHERE '
      || string_agg(format('EXISTS (SELECT FROM pg_catalog.unnest(ARRAY[apm_row::%I.%I]) %I WHERE %s)',
        real_schema, real_name, (pg_identify_object_as_address('pg_class'::regclass, t, 0)).object_names[2], (
          SELECT format('((%s)) AND (%s)',
            coalesce(string_agg(condition, ') OR (') FILTER (WHERE polpermissive), 'false'),
            coalesce(string_agg(condition, ') AND (') FILTER (WHERE NOT polpermissive), 'true'))
          FROM (:policies) policies, pg_get_expr(polqual, polrelid) condition
          WHERE polcmd IN ('r', '*'))),
        ' AND ')
    FROM unnest(lineage) t WHERE row_security_active(t) AND has_any_column_privilege(t, 'SELECT')),
  EXISTS (SELECT FROM unnest(lineage) t WHERE row_security_active(t) AND cardinality(ARRAY(:policy_inputs)) > 0)
FROM ROWS FROM (unnest($1::name[]), unnest($2::name[]), unnest($3::name[]), unnest($4::name[]))
    WITH ORDINALITY wanted (schema, name, real_schema, real_name, position),
  LATERAL (SELECT ARRAY(:lineage) FROM pg_class c (t)
    WHERE relname = name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema)
    OFFSET 0) c (lineage)
