-- What REINDEX CONCURRENTLY has left on the table $1, its partitions and their TOAST tables: each
-- index, its quoted name, its table, and the transaction that gave it that name. If $2 is an index,
-- only those on the same columns as that index or one of its partitions.
WITH family AS (SELECT $1::oid AS oid UNION SELECT relid::oid FROM pg_partition_tree($1::oid))
SELECT c.oid::int8, format('%I.%I', nspname, c.relname), t.oid::int8, c.xmin::text
FROM family JOIN pg_class t USING (oid)
  JOIN pg_index i ON i.indrelid IN (t.oid, t.reltoastrelid)
  JOIN pg_class c ON c.oid = i.indexrelid
  JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE NOT i.indisvalid AND c.relname ~ '_cc(new|old)[0-9]*$'
  AND ($2::oid IS NULL OR EXISTS (
    SELECT FROM pg_index rebuilt
    WHERE rebuilt.indrelid = i.indrelid AND rebuilt.indkey::text = i.indkey::text
      AND rebuilt.indexrelid IN (SELECT $2::oid UNION SELECT relid::oid FROM pg_partition_tree($2::oid))))
