-- The index named $2 in the schema $1. If $1 is null, the first on the search path, or else that in public.
SELECT c.oid::int8, format('%I.%I', nspname, relname), relkind = 'I', indrelid::int8, indisvalid
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_index ON indexrelid = c.oid
WHERE relname = $2::name AND (nspname = coalesce($1::name, 'public') OR $1 IS NULL AND pg_table_is_visible(c.oid))
ORDER BY pg_table_is_visible(c.oid) DESC LIMIT 1
