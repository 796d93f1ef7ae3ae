-- Each schema but the system's, with what the role $1 has on it, and what we may grant and revoke.
SELECT nspname, quote_ident(nspname),
  CASE nspowner WHEN 'pg_database_owner'::regrole THEN (SELECT datdba FROM pg_database WHERE datname = current_database())
    ELSE nspowner END::regrole::text,
  EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_namespace'::regclass, n.oid, 'e')),
  has_schema_privilege($1::name, oid, 'USAGE'), has_schema_privilege('public', oid, 'USAGE'),
  has_schema_privilege(oid, 'USAGE WITH GRANT OPTION'),
  EXISTS (SELECT FROM aclexplode(nspacl) JOIN pg_roles r ON r.oid = grantee
    WHERE rolname = $1::name AND privilege_type = 'USAGE' AND pg_has_role(grantor, 'USAGE')),
  has_schema_privilege($1::name, oid, 'CREATE'), has_schema_privilege('public', oid, 'CREATE'),
  has_schema_privilege(oid, 'CREATE WITH GRANT OPTION')
FROM pg_namespace n WHERE nspname !~ '^pg_' AND nspname <> 'information_schema' ORDER BY nspname
