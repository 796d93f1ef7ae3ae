-- The names of tables, to suggest in place of an unknown one.
--
-- Those of the schema `$3` come first, and then those that a bare name would find.
--
-- Follows src/schema/visible.sql, which takes $1 and $2.
SELECT nspname, relname FROM visible WHERE NOT is_system AND NOT is_internal OR nspname = $3
ORDER BY relispartition,
  array_position(ARRAY[$3::name] || current_schemas(false) || 'public'::name, nspname),
  nspname, relname
