-- The tables on which an index has to be built. $1 is an OID.
--
-- The table `$1` comes last, behind the partitions that hold rows.
SELECT nspname, relname, c.oid::int8, relkind = 'p'
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE c.oid = $1 OR relkind = 'r' AND c.oid IN (SELECT relid::oid FROM pg_partition_tree($1::oid))
ORDER BY c.oid = $1, c.oid
