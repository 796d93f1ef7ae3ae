-- The relations that other sessions can use. Of the indexes, only those that this backend has read.
--
-- In psql, first \set each of these to the text of the .sql file of that name: reads.
SELECT c.oid::int8, CASE WHEN relkind <> 'i' THEN json_build_array(nspname, relname) END, relfilenode::int8, reads
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, LATERAL (SELECT (:reads)) r (reads)
  WHERE c.oid >= 16384 AND relpersistence <> 't'
  AND (relkind IN ('r', 'p', 'm', 'v', 'f', 'S') OR relkind = 'i' AND reads > 0)
