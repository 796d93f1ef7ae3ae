-- For each table in the array of OIDs named lineage: its name, and the columns that the login may read there.
SELECT json_build_array((pg_identify_object_as_address('pg_class'::regclass, t, 0)).object_names, ARRAY(
  SELECT attname FROM pg_attribute WHERE attrelid = t AND attnum > 0 AND NOT attisdropped
    AND has_schema_privilege((SELECT relnamespace FROM pg_class WHERE oid = t), 'USAGE')
    AND has_column_privilege(t, attnum, 'SELECT')))
FROM unnest(lineage) t
