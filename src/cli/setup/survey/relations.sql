-- Each relation, with what the role $1 has on it. It leaves out those of extensions and the key of a signed context.
-- $2 and $3 are the relations and numbers of the hidden columns, where 0 stands for all of a view's.
--
-- `guarded` has each partition or child with a parent whose row security it would get round, and `filtered`
-- adds the views on such tables. A view with security_invoker shows nothing that its reader cannot read anyway.
WITH RECURSIVE withheld AS (
  SELECT oid, array_agg(number) AS numbers FROM unnest($2::oid[], $3::int2[]) hidden (oid, number) GROUP BY oid),
guarded (oid) AS (
  SELECT inhrelid FROM pg_inherits JOIN pg_class ON oid = inhparent WHERE relrowsecurity
  UNION SELECT inhrelid FROM pg_inherits JOIN guarded ON oid = inhparent),
filtered (oid) AS (
  SELECT oid FROM pg_class WHERE relrowsecurity UNION TABLE guarded
  UNION SELECT ev_class FROM filtered f
    JOIN pg_depend ON (refclassid, refobjid, classid) = ('pg_class'::regclass, f.oid, 'pg_rewrite'::regclass)
    JOIN pg_rewrite r ON r.oid = objid AND ev_type = '1'),
login AS (SELECT oid FROM pg_roles WHERE rolname = $1::name)
SELECT c.oid::int8, nspname, relname, format('%I.%I', nspname, relname), relkind, relispartition, relowner::regrole::text,
  held, grantable,
  EXISTS (SELECT FROM (SELECT relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = c.oid) lists (list), aclexplode(list)
    WHERE grantee = (TABLE login) AND pg_has_role(grantor, 'USAGE')),
  c.oid IN (TABLE filtered) AND NOT relrowsecurity AND NOT is_invoker,
  relrowsecurity AND NOT EXISTS (SELECT FROM pg_policy, unnest(polroles) target
    WHERE polrelid = c.oid AND polpermissive AND polcmd IN ('r', '*')
      AND CASE target WHEN 0 THEN true ELSE pg_has_role((TABLE login), target, 'USAGE') END),
  (0 = ANY (numbers)) IS TRUE, hidden, shown, public_way AND NOT is_invoker, own_way AND NOT is_invoker,
  reads_shown, updates_shown,
  EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = 'ctid'
    AND has_column_privilege($1::name, attrelid, attnum, 'SELECT'))
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace LEFT JOIN withheld w ON w.oid = c.oid,
  LATERAL (SELECT EXISTS (SELECT FROM pg_options_to_table(reloptions)
    WHERE CASE WHEN option_name = 'security_invoker' THEN option_value::bool END)) invoker (is_invoker),
  LATERAL (
    SELECT to_json(coalesce(array_agg(name) FILTER (WHERE CASE relkind
        WHEN 'S' THEN has_sequence_privilege($1::name, c.oid, name)
        ELSE has_table_privilege($1::name, c.oid, name) END), '{}')) AS held,
      to_json(coalesce(array_agg(name) FILTER (WHERE has_schema_privilege(relnamespace, 'USAGE') AND CASE relkind
        WHEN 'S' THEN has_sequence_privilege(c.oid, name || ' WITH GRANT OPTION')
        ELSE has_table_privilege(c.oid, name || ' WITH GRANT OPTION') END), '{}')) AS grantable
    FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE', 'REFERENCES', 'USAGE']) name WHERE (name = 'USAGE') = (relkind = 'S')) rights,
  LATERAL (
    SELECT to_json(coalesce(array_agg(attname ORDER BY attnum) FILTER (WHERE is_hidden), '{}')) AS hidden,
      string_agg(quote_ident(attname), ', ' ORDER BY attnum) FILTER (WHERE NOT is_hidden) AS shown,
      bool_or(is_hidden AND has_column_privilege('public', c.oid, attnum, 'SELECT, UPDATE')) IS TRUE AS public_way,
      bool_or(is_hidden AND has_column_privilege($1::name, c.oid, attnum, 'SELECT, UPDATE')) IS TRUE AS own_way,
      bool_and(is_hidden OR has_column_privilege($1::name, c.oid, attnum, 'SELECT')) IS TRUE AS reads_shown,
      bool_and(is_hidden OR has_column_privilege($1::name, c.oid, attnum, 'UPDATE')) IS TRUE AS updates_shown
    FROM pg_attribute, LATERAL (SELECT numbers && ARRAY[0::int2, attnum]) hidden (is_hidden)
    WHERE numbers IS NOT NULL AND attrelid = c.oid AND attnum > 0 AND NOT attisdropped) columns
WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
  AND (nspname, relname) <> ('agent', 'context_key')
  AND NOT EXISTS (SELECT FROM pg_depend WHERE deptype = 'e'
    AND (classid, objid) IN (('pg_class'::regclass, c.oid), ('pg_namespace'::regclass, n.oid)))
ORDER BY nspname, relname
