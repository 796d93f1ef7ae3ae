-- The functions named $1 in the schema $2, or in any schema if $2 is null.
--
-- Only what the login may execute. `$3` is the most characters of a source. A body in standard SQL is stored
-- parsed, and has no `prosrc`.
--
-- Follows src/schema/stray_bytes.sql.
SELECT nspname, concat(quote_ident(proname), '(', pg_get_function_arguments(p.oid), ')',
    ' RETURNS ' || pg_get_function_result(p.oid)),
  CASE prokind WHEN 'p' THEN 'procedure' WHEN 'a' THEN 'aggregate' WHEN 'w' THEN 'window'
    ELSE 'function' END,
  (SELECT lanname FROM pg_language WHERE oid = prolang),
  CASE provolatile WHEN 'i' THEN 'immutable' WHEN 's' THEN 'stable' ELSE 'volatile' END,
  CASE WHEN prosecdef THEN 'definer' ELSE 'invoker' END,
  CASE WHEN getdatabaseencoding() <> 'SQL_ASCII' THEN left(obj_description(p.oid, 'pg_proc'), 1000)
    ELSE regexp_replace(left(obj_description(p.oid, 'pg_proc'), 1000), (TABLE stray_bytes), E'\\1', 'g') END, CASE WHEN length(source) > $3::int THEN left(source, $3::int) || '...' ELSE source END,
  length(source) > $3::int
FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace,
  coalesce(pg_get_function_sqlbody(p.oid), prosrc) source
WHERE proname = $1::name AND (nspname = $2::name OR $2 IS NULL) AND nspname !~ '^pg_temp'
  AND has_schema_privilege(n.oid, 'USAGE') AND has_function_privilege(p.oid, 'EXECUTE')
ORDER BY NOT pg_function_is_visible(p.oid), 1, 2
