-- For the tables with the schemas $1 and the names $2: the columns that the login may read in each and in its
-- ancestors. The changed rows are of the tables with the schemas $3 and the names $4, which may be partitions of
-- those.
--
-- This query is for tables that can have no policies and no parent by inheritance. Planning the questions about
-- those would take as long as a small write.
--
-- In psql, first \set each of these to the text of the .sql file of that name: readable_columns, partition_lineage.
SELECT wanted.position, to_json(ARRAY(:readable_columns)), NULL, false
FROM ROWS FROM (unnest($1::name[]), unnest($2::name[]), unnest($3::name[]), unnest($4::name[]))
    WITH ORDINALITY wanted (schema, name, real_schema, real_name, position),
  LATERAL (SELECT (:partition_lineage) FROM pg_class c (t)
    WHERE relname = name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema)
    OFFSET 0) c (lineage)
