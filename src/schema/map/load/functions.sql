-- The functions and procedures of a map.
--
-- What the login may call, without the functions of triggers and those that extensions bring.
--
-- Follows src/schema/stray_bytes.sql.
SELECT nspname, proname, CASE prokind WHEN 'p' THEN 'procedure' ELSE 'function' END,
  concat(quote_ident(proname), '(', pg_get_function_identity_arguments(p.oid), ')',
    ' RETURNS ' || pg_get_function_result(p.oid)),
  CASE WHEN getdatabaseencoding() <> 'SQL_ASCII' THEN left(obj_description(p.oid, 'pg_proc'), 1000)
    ELSE regexp_replace(left(obj_description(p.oid, 'pg_proc'), 1000), (TABLE stray_bytes), E'\\1', 'g') END
FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
WHERE p.oid >= 16384 AND nspname !~ '^pg_'
  AND prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
  AND p.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_proc'::regclass AND deptype IN ('e', 'i'))
  AND has_schema_privilege(n.oid, 'USAGE') AND has_function_privilege(p.oid, 'EXECUTE')
ORDER BY 1, 2, 4
