-- The login's policies and views that call `current_setting`, directly or in a function of their own.
-- `:policies` is src/db/catalog/policies.sql.
WITH reads_setting (pattern) AS (SELECT format(':funcid (%s|%s) ',
  'pg_catalog.current_setting(text)'::regprocedure::oid, 'pg_catalog.current_setting(text, bool)'::regprocedure::oid)),
filters (name, class, id, tree) AS (
  SELECT format('%I on %s', polname, polrelid::regclass), 'pg_policy'::regclass::oid, oid, concat(applying.polqual, applying.polwithcheck)
  FROM (SELECT DISTINCT polrelid FROM pg_policy) tables (t), LATERAL (:policies) applying
    JOIN pg_policy USING (oid, polrelid)
  WHERE row_security_active(t)
  UNION ALL
  SELECT 'the view ' || ev_class::regclass, 'pg_rewrite'::regclass::oid, oid, ev_action::text
  FROM pg_rewrite WHERE ev_class >= 16384 AND ev_type = '1' AND has_any_column_privilege(ev_class, 'SELECT'))
SELECT count(*), array_to_string((array_agg(name ORDER BY class DESC, name))[1:5], ', ') FROM filters
WHERE tree ~ (TABLE reads_setting) OR EXISTS (
  SELECT FROM pg_depend JOIN pg_proc f ON f.oid = refobjid JOIN pg_namespace n ON n.oid = pronamespace
  WHERE (classid, objid, refclassid) = (class, id, 'pg_proc'::regclass::oid) AND (nspname, proname) <> ('agent', 'context')
    AND concat(prosrc, prosqlbody) ~* ('current_setting|' || (TABLE reads_setting)))
