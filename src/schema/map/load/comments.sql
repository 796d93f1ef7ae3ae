-- The comments on the tables whose OIDs are in $1, and on their columns.
--
-- Follows src/schema/stray_bytes.sql.
SELECT objoid::int8, objsubid,
  CASE WHEN getdatabaseencoding() <> 'SQL_ASCII' THEN left(description, 1000)
    ELSE regexp_replace(left(description, 1000), (TABLE stray_bytes), E'\\1', 'g') END
FROM pg_description WHERE classoid = 'pg_class'::regclass AND objoid = ANY ($1::oid[])
