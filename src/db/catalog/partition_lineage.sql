-- An expression for an array of OIDs: the table t, and then the tables that it is a partition of, upwards.
-- Unlike lineage.sql it leaves out parents by inheritance, and takes almost no time to plan.
t || (ARRAY(SELECT relid::oid FROM pg_partition_ancestors(t)))[2:]
