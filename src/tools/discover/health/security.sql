-- The check `security`. Follows src/schema/visible.sql, which takes $1 and $2.
, own AS (SELECT v.*, c.relacl, c.relowner, c.relforcerowsecurity, c.reloptions
  FROM visible v JOIN pg_class c USING (oid)
  WHERE NOT is_system AND NOT is_internal AND NOT EXISTS (
    SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = v.oid AND deptype = 'e'))
SELECT 'critical', format('%s has policies, but its row security is off, so they restrict nobody.', oid::regclass),
  format('Run ALTER TABLE %s ENABLE ROW LEVEL SECURITY.', oid::regclass)
FROM own WHERE NOT relrowsecurity AND oid IN (SELECT polrelid FROM pg_policy)
UNION ALL
SELECT CASE WHEN bool_or(privilege_type <> 'SELECT') THEN 'critical' ELSE 'warning' END,
  format('%s has no row security, and %s has %s on it.', oid::regclass, who, string_agg(DISTINCT privilege_type, ', ')),
  format('Run REVOKE ALL ON %s FROM %s, or enable row security and add policies.', oid::regclass, who)
FROM own, aclexplode(relacl) a,
  LATERAL (SELECT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE pg_get_userbyid(a.grantee) END) role (who)
WHERE relkind IN ('r', 'p') AND NOT relrowsecurity AND who IN ('PUBLIC', 'anon')
  AND privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE', 'TRUNCATE')
GROUP BY oid, who
UNION ALL
SELECT 'warning',
  format('%s is SECURITY DEFINER and has no search_path, so its caller can choose what its names mean.', p.oid::regprocedure),
  format('Run ALTER ROUTINE %s SET search_path = %I, pg_temp.', p.oid::regprocedure, n.nspname)
FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
-- A body in standard SQL has its names bound when it is made. A caller that is narrowed to some tables sees no function.
WHERE prosecdef AND prosqlbody IS NULL AND $1 IS NULL AND p.oid >= 16384 AND has_schema_privilege(n.oid, 'USAGE')
  AND NOT EXISTS (SELECT FROM unnest(proconfig) setting WHERE starts_with(setting, 'search_path='))
  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
UNION ALL
SELECT DISTINCT 'warning',
  format('The %s %s gets round the policies of %s, since it reads as its owner.', v.kind, v.oid::regclass,
    coalesce((SELECT oid::regclass::text FROM visible WHERE oid = t.oid LIMIT 1), 'a table')),
  CASE WHEN v.relkind = 'v' AND current_setting('server_version_num')::int >= 150000
    THEN format('Run ALTER VIEW %s SET (security_invoker = true).', v.oid::regclass)
    ELSE 'Grant it only to those who may see all rows.' END
FROM own v JOIN pg_rewrite r ON r.ev_class = v.oid
  JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid AND d.refclassid = 'pg_class'::regclass
  JOIN pg_class t ON t.oid = d.refobjid AND t.relrowsecurity
  JOIN pg_roles o ON o.oid = v.relowner
WHERE v.relkind = 'm' OR v.relkind = 'v'
  AND NOT EXISTS (SELECT FROM pg_options_to_table(v.reloptions)
    WHERE CASE WHEN option_name = 'security_invoker' THEN option_value::bool END)
  AND (o.rolsuper OR o.rolbypassrls OR pg_has_role(o.oid, t.relowner, 'USAGE') AND NOT t.relforcerowsecurity)
