-- The object that the one with the catalog asked_class and the OID asked_id is a part of, or else that one itself. An object
-- that no longer exists stands for itself. A TOAST table, a row type, an array type and anything temporary give no row.
SELECT coalesce(whole.class, asked_class), coalesce(whole.id, asked_id) FROM (SELECT) one LEFT JOIN LATERAL (
  SELECT CASE relkind WHEN 'c' THEN 'pg_type' ELSE 'pg_class' END::regclass::oid,
    CASE WHEN relpersistence = 't' OR relnamespace = 'pg_toast'::regnamespace THEN 0 WHEN relkind = 'c' THEN reltype
      ELSE coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = oid), oid) END
  FROM pg_class WHERE asked_class = 'pg_class'::regclass AND oid = asked_id
  UNION ALL SELECT tableoid, 0 FROM pg_type WHERE asked_class = 'pg_type'::regclass AND oid = asked_id
    AND (typtype = 'm' OR typelem <> 0 AND typtype = 'b' AND typlen = -1 OR (SELECT relkind <> 'c' FROM pg_class WHERE oid = typrelid))
  UNION ALL SELECT CASE contypid WHEN 0 THEN 'pg_class' ELSE 'pg_type' END::regclass::oid, greatest(conrelid, contypid)
    FROM pg_constraint WHERE asked_class = 'pg_constraint'::regclass AND oid = asked_id
  UNION ALL SELECT 'pg_class'::regclass::oid, tgrelid FROM pg_trigger WHERE asked_class = 'pg_trigger'::regclass AND oid = asked_id
  UNION ALL SELECT 'pg_class'::regclass::oid, polrelid FROM pg_policy WHERE asked_class = 'pg_policy'::regclass AND oid = asked_id
  UNION ALL SELECT 'pg_class'::regclass::oid, ev_class FROM pg_rewrite WHERE asked_class = 'pg_rewrite'::regclass AND oid = asked_id
  UNION ALL SELECT 'pg_class'::regclass::oid, adrelid FROM pg_attrdef WHERE asked_class = 'pg_attrdef'::regclass AND oid = asked_id
  OFFSET 0) whole (class, id) ON true
WHERE whole.id IS DISTINCT FROM 0
