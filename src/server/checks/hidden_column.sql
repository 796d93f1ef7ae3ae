-- Makes `named`: the column $3 in the table $2 of the schema $1. src/db/secret_columns/carriers.sql follows it, and
-- then hidden.sql.
WITH RECURSIVE named (oid, name) AS (
  SELECT c.oid, attname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
  WHERE nspname = $1::name AND relname = $2::name AND attname = $3::name)
