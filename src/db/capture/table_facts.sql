-- A row of Facts for each of the tables $1, in their order. $2 is the writer's pid. $3 says whether the caller is
-- narrowed to some tables.
--
-- No index leads from a table to the foreign keys that refer to it, but their triggers for deletes do. Planning
-- takes most of the time, and Postgres would plan a correlated EXISTS twice.
--
-- In psql, first \set each of these to the text of the .sql file of that name: sees_row_versions, policy_inputs,
-- keys, lineage, partition_lineage.
SELECT pg_relation_size(t, 'main'),
  current_setting('block_size')::int8, (:sees_row_versions), has_table_privilege(t, 'SELECT'),
  (SELECT true FROM pg_attribute WHERE attrelid = t AND attnum > 0 AND NOT attisdropped
    AND has_column_privilege(t, attnum, 'UPDATE') AND NOT has_column_privilege(t, attnum, 'SELECT') LIMIT 1) IS TRUE,
  (SELECT true FROM pg_index WHERE indrelid = t AND NOT indimmediate LIMIT 1) IS TRUE,
  row_security_active(t), to_json(ARRAY(:policy_inputs)),
  EXISTS (SELECT FROM pg_class WHERE oid = ANY (lineage)
    AND (relrowsecurity OR NOT relispartition AND (SELECT true FROM pg_inherits WHERE inhrelid = t LIMIT 1))),
  (SELECT true FROM pg_rewrite WHERE ev_class = t AND ev_enabled <> 'D' LIMIT 1) IS TRUE,
  to_json(ARRAY(SELECT json_build_array(json_build_array(attname,
      (SELECT coalesce(nullif(typbasetype, 0), oid)::int8 FROM pg_type WHERE oid = atttypid),
      atttypmod, attgenerated <> '', attidentity = 'a', NOT has_column_privilege(t, attnum, 'SELECT')),
      attlen > 0)
    FROM pg_attribute WHERE attrelid = t AND attnum > 0 AND NOT attisdropped ORDER BY attnum)),
  (SELECT to_json(names) FROM (:keys) keys LIMIT 1),
  to_json(ARRAY(SELECT json_build_array(confrelid::int8, ARRAY(
      SELECT ARRAY[(pg_identify_object_as_address('pg_class'::regclass, conrelid, own)).object_names[3],
        (pg_identify_object_as_address('pg_class'::regclass, confrelid, other)).object_names[3]]
      FROM unnest(conkey, confkey) pairs (own, other)))
    FROM pg_constraint WHERE conrelid = ANY (lineage) AND contype = 'f')),
  to_json(ARRAY(SELECT (SELECT to_json(ARRAY(
        SELECT (pg_identify_object_as_address('pg_class'::regclass, t, unnest(confkey))).object_names[3]))
      FROM pg_constraint WHERE oid = tgconstraint AND contype = 'f')
    FROM pg_trigger WHERE tgrelid = t AND tgconstrrelid <> 0 AND tgisinternal AND tgtype = 9)),
  CASE WHEN $3 THEN to_json(ARRAY(
    SELECT to_json((pg_identify_object_as_address('pg_class'::regclass, oid, 0)).object_names)
    FROM (:lineage) above)) ELSE '[]' END,
  (SELECT json_build_array(count(*) > 0, count(*) FILTER (WHERE is_instead) > 0)
    FROM pg_lock_status(), LATERAL (
      SELECT tgtype & 64 > 0 FROM pg_trigger
      WHERE tgrelid = relation AND NOT tgisinternal AND tgenabled <> 'D'
      UNION ALL SELECT true FROM pg_rewrite WHERE ev_class = relation AND ev_type <> '1'
      OFFSET 0) found (is_instead)
    WHERE pid = $2 AND locktype = 'relation' AND mode = 'RowExclusiveLock')
FROM unnest($1::oid[]) WITH ORDINALITY tables (t, ordinal),
  LATERAL (SELECT (:partition_lineage) OFFSET 0) l (lineage)
ORDER BY ordinal
