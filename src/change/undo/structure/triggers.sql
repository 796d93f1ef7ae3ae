-- For the tables with the quoted names $1: statements that switch their own triggers and rules off, and on again as they are now.
-- A constraint that is NOT VALID would refuse old rows that it had put up with, so it goes meanwhile too.
SELECT format('ALTER TABLE ONLY %s DISABLE %s %I', t::regclass, what, name),
  format('ALTER TABLE ONLY %s ENABLE %s%s %I', t::regclass, CASE enabled WHEN 'A' THEN 'ALWAYS ' END, what, name)
FROM (
  SELECT tgrelid, 'TRIGGER', tgname, tgenabled FROM pg_trigger WHERE NOT tgisinternal OR tgfoid >= 16384
  UNION ALL SELECT ev_class, 'RULE', rulename, ev_enabled FROM pg_rewrite) found (t, what, name, enabled)
WHERE t = ANY ($1::text[]::regclass[]) AND enabled IN ('O', 'A')
UNION ALL SELECT statements.* FROM pg_constraint, obj_description(oid, 'pg_constraint') comment, LATERAL (VALUES
  (format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
    format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))),
  (NULL, format('COMMENT ON CONSTRAINT %I ON %s IS %L', conname, conrelid::regclass, comment))) statements (before, after)
WHERE conrelid = ANY ($1::text[]::regclass[]) AND NOT convalidated AND coninhcount = 0 AND coalesce(before, comment) IS NOT NULL
