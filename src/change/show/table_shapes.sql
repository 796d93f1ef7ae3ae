-- For each of the tables $1 that exists: its name and its topmost parent's, and its columns.
SELECT oid::int8,
  json_build_array((pg_identify_object_as_address('pg_class'::regclass, oid, 0)).object_names,
    (pg_identify_object_as_address('pg_class'::regclass, coalesce(pg_partition_root(oid), oid), 0)).object_names),
  to_json(ARRAY(SELECT attname FROM pg_attribute
    WHERE attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum))
FROM pg_class WHERE oid = ANY ($1::oid[])
