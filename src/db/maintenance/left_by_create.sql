-- Those of the indexes named $1 (text[], quoted) that are no part of a partitioned index.
SELECT indexrelid::int8, name, indrelid::int8, ''
FROM unnest($1::text[]) name JOIN pg_index ON indexrelid = to_regclass(name)
WHERE NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = indexrelid)
