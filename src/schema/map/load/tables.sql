-- The tables of a map.
--
-- `$3` is one of the system's schemas, or null for all the others.
--
-- Follows src/schema/visible.sql, which takes $1 and $2.
SELECT t.oid::int8, nspname, relname, quote_ident(nspname), quote_ident(relname), kind,
  estimated_rows, greatest(relpages, 0), to_regclass(quote_ident(relname))::oid = t.oid,
  relrowsecurity AND row_security_active(t.oid),
  t.oid IN (SELECT objid FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_extension'::regclass AND deptype = 'e'),
  is_internal, relispartition
FROM visible t WHERE nspname = $3::name OR $3::name IS NULL AND NOT is_system
ORDER BY nspname, relname
