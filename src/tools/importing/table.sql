-- For the table $1: its unique keys that ON CONFLICT can name, each with whether it is the primary one. Then whether a
-- trigger could fill an empty column, and the GRANT that the login lacks for a temporary table, if it does.
SELECT (SELECT coalesce(json_agg(json_build_array(indisprimary, ARRAY(
      SELECT attname FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[:indnkeyatts - 1])))), '[]')
    FROM pg_index WHERE indrelid = $1::oid AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL AND indexprs IS NULL),
  EXISTS (SELECT FROM pg_trigger WHERE tgrelid = $1::oid AND NOT tgisinternal),
  CASE WHEN NOT has_database_privilege(current_database(), 'TEMP')
    THEN format('GRANT TEMP ON DATABASE %I TO %I', current_database(), current_user) END
