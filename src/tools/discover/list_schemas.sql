-- One page of schemas, after the name $3.
--
-- A caller with `tables` sees only the schemas of those.
--
-- Follows src/schema/visible.sql, which takes $1 and $2, and then stray_bytes.sql.
SELECT nspname,
  CASE WHEN getdatabaseencoding() <> 'SQL_ASCII' THEN left(obj_description(oid, 'pg_namespace'), 1000)
    ELSE regexp_replace(left(obj_description(oid, 'pg_namespace'), 1000), (TABLE stray_bytes), E'\\1', 'g') END
FROM pg_namespace
WHERE nspname !~ '^pg_' AND nspname <> 'information_schema' AND nspname > $3
  AND has_schema_privilege(oid, 'USAGE')
  AND ($1::name[] IS NULL OR nspname IN (SELECT nspname FROM visible))
ORDER BY nspname LIMIT 101
