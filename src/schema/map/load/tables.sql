-- The tables of a map.
--
-- `$3` is one of the system's schemas, or null for all the others.
--
-- A view only renames a table if its stored tree has no node but those of a plain list of columns.
--
-- Follows src/schema/visible.sql, which takes $1 and $2.
SELECT t.oid::int8, nspname, relname, quote_ident(nspname), quote_ident(relname), kind,
  estimated_rows, greatest(relpages, 0), to_regclass(quote_ident(relname))::oid = t.oid,
  relrowsecurity AND row_security_active(t.oid),
  t.oid IN (SELECT objid FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_extension'::regclass AND deptype = 'e'),
  is_internal, relispartition,
  CASE WHEN relkind = 'v' THEN (SELECT min(refobjid::int8) FROM pg_rewrite r
    JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid AND refclassid = 'pg_class'::regclass
    WHERE ev_class = t.oid AND refobjid <> t.oid
      AND ev_action::text !~ '[{](?!(QUERY|RTE[A-Z]*|RANGETBL[A-Z]*|ALIAS|FROMEXPR|TARGETENTRY|VAR) )'
    HAVING count(DISTINCT refobjid) = 1) END
FROM visible t WHERE nspname = $3::name OR $3::name IS NULL AND NOT is_system
ORDER BY nspname, relname
