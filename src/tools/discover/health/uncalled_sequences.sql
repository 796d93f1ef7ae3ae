-- $1 is an array of the OIDs of sequences.
--
-- Those of `$1` that show no value, since they are new or restarted, and that may be selected from.
SELECT oid::int8, (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname
FROM pg_class WHERE oid = ANY (ARRAY(SELECT oid FROM unnest($1::oid[]) oid
  WHERE has_sequence_privilege(oid, 'SELECT') AND pg_sequence_last_value(oid) IS NULL))
