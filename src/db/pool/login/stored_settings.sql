-- The login's stored settings, the most specific first.
SELECT ARRAY(
  SELECT pg_catalog.unnest(setconfig) FROM pg_catalog.pg_db_role_setting
  WHERE setrole OPERATOR(pg_catalog.=) ANY (ARRAY[0,
      pg_catalog.to_regrole(pg_catalog.quote_ident(SESSION_USER))::pg_catalog.oid])
    AND setdatabase OPERATOR(pg_catalog.=) ANY (ARRAY[0, (SELECT oid FROM pg_catalog.pg_database
      WHERE datname OPERATOR(pg_catalog.=) pg_catalog.current_database())])
  ORDER BY setrole DESC, setdatabase DESC)
