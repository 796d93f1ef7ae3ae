-- Each role that may make tables later, with the default privileges that it gives the role $1. $2 are the
-- relations with a hidden column.
WITH schemas AS (
  SELECT * FROM pg_namespace n WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
    AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_namespace'::regclass, n.oid, 'e'))),
relations AS (
  SELECT c.*, format('%I.%I', nspname, relname) AS quoted FROM pg_class c JOIN schemas n ON n.oid = relnamespace
  WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
    AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, c.oid, 'e'))),
defaults AS (
  SELECT DISTINCT defaclrole, nullif(defaclnamespace, 0)::regnamespace::text AS place,
    CASE defaclobjtype WHEN 'n' THEN 'SCHEMAS' WHEN 'S' THEN 'SEQUENCES' ELSE 'TABLES' END AS objects
  FROM pg_default_acl, aclexplode(defaclacl)
  WHERE defaclobjtype IN ('n', 'S', 'r') AND grantee = (SELECT oid FROM pg_roles WHERE rolname = $1::name))
SELECT quote_ident(rolname), pg_has_role(m.oid, 'USAGE'),
  (SELECT min(quoted) FROM relations p WHERE (relkind = 'p' OR relhassubclass) AND pg_has_role(m.oid, relowner, 'USAGE')
    AND (relrowsecurity OR p.oid = ANY ($2::oid[]))),
  (SELECT coalesce(json_agg(json_build_array(place, objects) ORDER BY place, objects), '[]') FROM defaults WHERE defaclrole = m.oid)
FROM pg_roles m
WHERE rolname !~ '^pg_' AND rolname <> $1::name AND (rolname = current_user OR m.oid IN (
  SELECT relowner FROM relations UNION SELECT nspowner FROM schemas WHERE nspname <> 'public'
  UNION SELECT datdba FROM pg_database WHERE datname = current_database() UNION SELECT defaclrole FROM defaults))
ORDER BY 1
