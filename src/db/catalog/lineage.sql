-- The OIDs of the table t and then of its ancestors, upwards, as a partition or by inheritance.
WITH RECURSIVE above (oid) AS (
  SELECT t
  UNION SELECT unnest(ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = above.oid)) FROM above)
TABLE above
