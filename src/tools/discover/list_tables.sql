-- One page of tables, after the schema $4 and the name $5. They are those of the schema $3, or else of all but the
-- system's and the extensions', without the partitions and other children of a table that is listed itself.
--
-- Follows src/schema/visible.sql, which takes $1 and $2, and then stray_bytes.sql.
-- `:lineage` is src/db/catalog/lineage.sql.
, candidates AS NOT MATERIALIZED (
  SELECT * FROM visible WHERE nspname = $3::name OR $3::name IS NULL AND NOT is_system AND NOT is_internal),
listed AS NOT MATERIALIZED (
  SELECT * FROM candidates t WHERE NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = t.oid) OR (
    SELECT true FROM (SELECT t.oid) one (t), LATERAL (:lineage) a,
      LATERAL (SELECT FROM candidates WHERE oid = a.oid LIMIT 1) p
    WHERE a.oid <> t.oid LIMIT 1) IS NULL)
SELECT nspname, relname, kind, estimated_rows,
  CASE WHEN getdatabaseencoding() <> 'SQL_ASCII' THEN left(obj_description(oid, 'pg_class'), 1000)
    ELSE regexp_replace(left(obj_description(oid, 'pg_class'), 1000), (TABLE stray_bytes), E'\\1', 'g') END
FROM listed WHERE (nspname, relname) > ($4, $5) ORDER BY nspname, relname LIMIT 101
