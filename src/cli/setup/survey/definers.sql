-- The SECURITY DEFINER functions that the role $1 can run, if it can use the schemas $2.
SELECT format('%I.%I(%s)', nspname, proname, oidvectortypes(proargtypes))
FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
WHERE prosecdef AND nspname = ANY ($2::name[]) AND has_function_privilege($1::name, p.oid, 'EXECUTE')
  AND prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
ORDER BY 1
