-- Each role that the login $1 could work as, and how the two stand to each other. Only the tables in the schemas $2
-- are counted, or all if $2 is empty. `MEMBER` also finds the rights that SET ROLE would reach.
WITH this AS (SELECT oid, datdba FROM pg_database WHERE datname = current_database()),
login AS (SELECT oid FROM pg_roles WHERE rolname = $1::name),
owned AS (
  SELECT CASE relowner WHEN 'pg_database_owner'::regrole THEN (SELECT datdba FROM this) ELSE relowner END AS oid, count(*) AS tables
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relkind IN ('r', 'p') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
    AND ($2::name[] = '{}' OR nspname = ANY ($2::name[])) AND (nspname, relname) <> ('agent', 'context_key')
    AND NOT EXISTS (SELECT FROM pg_depend WHERE deptype = 'e'
      AND (classid, objid) IN (('pg_class'::regclass, c.oid), ('pg_namespace'::regclass, n.oid)))
  GROUP BY 1),
stored AS (
  SELECT DISTINCT ON (1, 2) setrole, split_part(setting, '=', 1) AS name, substr(setting, strpos(setting, '=') + 1) AS value
  FROM pg_db_role_setting, unnest(setconfig) setting WHERE setdatabase IN (0, (SELECT oid FROM this))
  ORDER BY 1, 2, setdatabase DESC)
SELECT rolname, quote_ident(rolname), coalesce(tables, 0), m.oid = (SELECT datdba FROM this),
  (SELECT CASE
      WHEN bool_or(rolsuper OR rolreplication OR rolname IN
        ('pg_execute_server_program', 'pg_read_server_files', 'pg_write_server_files', 'pg_signal_backend'))
        THEN 'superuser rights'
      WHEN bool_or(rolcreaterole) THEN 'CREATEROLE' WHEN bool_or(rolbypassrls) THEN 'BYPASSRLS' END
    FROM pg_roles reached WHERE pg_has_role(m.oid, reached.oid, 'MEMBER')),
  pg_has_role(m.oid, 'MEMBER WITH ADMIN OPTION') OR current_setting('server_version_num')::int < 160000
    AND (SELECT rolcreaterole FROM pg_roles WHERE rolname = current_user),
  rolsuper, rolinherit,
  EXISTS (SELECT FROM pg_auth_members WHERE (roleid, member) = (m.oid, (TABLE login))),
  -- From Postgres 16 on, whoever makes a role is its member with the admin option, and gets none of its rights by that.
  EXISTS (SELECT FROM pg_auth_members WHERE (roleid, member) = ((TABLE login), m.oid) AND NOT admin_option),
  EXISTS (SELECT FROM stored WHERE (setrole, name, value) = ((TABLE login), 'role', rolname::text)),
  (SELECT string_agg(quote_literal(coalesce(replace(item[1], '""', '"'), lower(item[2]))), ', ' ORDER BY place)
    FROM stored, regexp_matches(value, '"((?:[^"]|"")*)"|([^", ]+)', 'g') WITH ORDINALITY items (item, place)
    WHERE (setrole, name) = (m.oid, 'search_path')
      AND NOT EXISTS (SELECT FROM stored WHERE (setrole, name) = ((TABLE login), 'search_path')))
FROM pg_roles m LEFT JOIN owned USING (oid)
WHERE rolname !~ '^pg_' AND rolname <> $1::name ORDER BY 3 DESC, 1
