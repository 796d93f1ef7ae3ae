-- The partitions and children of the tables with the quoted names $1, other than those with the names $2.
SELECT inhrelid::regclass::text FROM pg_inherits
WHERE inhparent IN (SELECT to_regclass(unnest($1::text[]))) AND inhrelid::regclass::text <> ALL ($2::text[])
