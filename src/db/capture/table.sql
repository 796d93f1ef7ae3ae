-- For each of the tables $1 that exists: a `Table` (table.rs), and then what holds for the whole write (facts.rs).
-- $2 is the writer's pid. The source is the table through which the login reads the rows.
--
-- No index leads from a table to the foreign keys that refer to it, but their triggers for deletes do. Planning
-- takes most of the time, and Postgres would plan a correlated EXISTS twice.
--
-- In psql, first \set each of these to the text of the .sql file of that name: sees_row_versions, keys,
-- lineage, partition_lineage.
SELECT json_build_array(t::int8,
  (pg_identify_object_as_address('pg_class'::regclass, t, 0)).object_names,
  (pg_identify_object_as_address('pg_class'::regclass, root, 0)).object_names,
  ARRAY(SELECT json_build_array(oid::int8, (pg_identify_object_as_address('pg_class'::regclass, oid, 0)).object_names)
    FROM (:lineage) above),
  filenode::int8, pg_relation_size(t, 'main'),
  ARRAY(SELECT json_build_array(attname, base::int8, atttypmod, attgenerated <> '', attidentity = 'a',
      NOT has_column_privilege(source, attname, 'SELECT'), a.xmin::text::int8, attnum, base <> atttypid,
      CASE WHEN base >= 16384 THEN (
        SELECT (pg_identify_object_as_address('pg_namespace'::regclass, typnamespace, 0)).object_names[1]
        FROM pg_type WHERE oid = base AND typtype = 'b' AND typcategory <> 'A') END,
      attlen > 0, NOT attnotnull, atthasdef OR attidentity <> '', ARRAY[attnum, 0::int2] && indexed,
      has_column_privilege(t, attnum, 'INSERT'), has_column_privilege(t, attnum, 'UPDATE'))
    FROM pg_attribute a, LATERAL (
      SELECT coalesce(nullif(typbasetype, 0), oid) FROM pg_type WHERE oid = atttypid OFFSET 0) y (base)
    WHERE attrelid = t AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
  (SELECT names FROM (SELECT source) s (t), LATERAL (:keys) keys LIMIT 1),
  ARRAY(SELECT json_build_array(confrelid::int8, ARRAY(
      SELECT ARRAY[(pg_identify_object_as_address('pg_class'::regclass, conrelid, own)).object_names[3],
        (pg_identify_object_as_address('pg_class'::regclass, confrelid, other)).object_names[3]]
      FROM unnest(conkey, confkey) pairs (own, other)))
    FROM pg_constraint WHERE conrelid = ANY (lineage) AND contype = 'f'),
  ARRAY(SELECT (SELECT to_json(ARRAY(
        SELECT (pg_identify_object_as_address('pg_class'::regclass, t, unnest(confkey))).object_names[3]))
      FROM pg_constraint WHERE oid = tgconstraint AND contype = 'f')
    FROM pg_trigger WHERE tgrelid = t AND tgconstrrelid <> 0 AND tgisinternal AND tgtype = 9),
  ARRAY[-1::int2] && indexed,
  -- A check can have become false for an old row if it calls now() (1299), its kin (2647 to 2649) or a user's function.
  (SELECT true FROM pg_constraint WHERE conrelid = ANY (ARRAY[t, 0])
    AND (NOT convalidated OR conbin::text ~ 'SQLVALUEFUNCTION|:funcid (1299|264[7-9]|[0-9]{5,}) ') LIMIT 1) IS TRUE,
  -- A published table needs a replica identity. A cascade fires a child's triggers for each statement, also for no row.
  relreplident <> 'f' AND pg_get_replica_identity_index(t) IS NULL AND (SELECT true FROM pg_publication LIMIT 1) IS TRUE
    OR (SELECT true FROM pg_trigger WHERE tgtype & 1 = 0 AND tgrelid = ANY (ARRAY(
      SELECT tgconstrrelid FROM pg_trigger WHERE tgrelid = t AND tgtype = 9)) LIMIT 1) IS TRUE,
  -- In tgtype, 1 stands for each row, 2 for BEFORE and 16 for UPDATE. Before Postgres 15 a partition's copy
  -- of a trigger is marked as internal.
  (SELECT json_build_array(count(*) > 0 OR c.relhasrules, bool_or(tgtype & 16 > 0) IS TRUE, bool_or(tgtype & 19 = 19) IS TRUE,
      bool_or(tgtype & 18 = 16) IS TRUE)
    FROM pg_trigger WHERE tgrelid = t AND tgenabled <> 'D' AND (NOT tgisinternal OR tgfoid >= 16384)),
  json_build_array(source <> t, (SELECT (:sees_row_versions) FROM (SELECT source) s (t)),
    has_table_privilege(t, 'SELECT'), has_table_privilege(t, 'DELETE'),
    has_any_column_privilege(source, 'UPDATE'), row_security_active(source), row_security_active(root),
    (SELECT true FROM pg_class WHERE oid = ANY (lineage) AND relrowsecurity LIMIT 1) IS TRUE)),
  (SELECT json_build_array(count(*) > 0, count(*) FILTER (WHERE is_instead) > 0,
      current_user, current_setting('block_size')::int8)
    FROM pg_lock_status(), LATERAL (
      SELECT tgtype & 64 > 0 FROM pg_trigger
      WHERE tgrelid = relation AND NOT tgisinternal AND tgenabled <> 'D'
      UNION ALL SELECT true FROM pg_class WHERE oid = relation AND relhasrules
      OFFSET 0) found (is_instead)
    WHERE pid = $2 AND locktype = 'relation' AND mode = 'RowExclusiveLock')
FROM unnest($1::oid[]) t, LATERAL (
  SELECT relhasrules, relreplident, relfilenode, (:partition_lineage), coalesce(pg_partition_root(t), t)::oid,
    CASE WHEN has_any_column_privilege(t, 'SELECT') THEN t ELSE coalesce(pg_partition_root(t), t)::oid END,
    -- The numbers of the columns in unique indexes. 0 stands for any column, and -1 for a deferrable index.
    ARRAY(SELECT unnest(indkey::int2[] || ARRAY[CASE WHEN indpred IS NOT NULL THEN 0 WHEN NOT indimmediate THEN -1 END::int2])
      FROM pg_index WHERE indrelid = t AND (indisunique OR indisexclusion))
  FROM pg_class WHERE oid = t AND relkind = 'r' OFFSET 0) c (relhasrules, relreplident, filenode, lineage, root, source, indexed)
