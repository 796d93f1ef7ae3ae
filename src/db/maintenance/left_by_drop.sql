-- The index with OID $1, if an interrupted DROP INDEX CONCURRENTLY has left it invalid.
SELECT c.oid::int8, format('%I.%I', nspname, relname), indrelid::int8, ''
FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_namespace n ON n.oid = relnamespace
WHERE indexrelid = $1 AND NOT indisvalid
