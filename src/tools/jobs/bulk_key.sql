-- What a bulk change has to know of the table $1, its partitions and its key columns $2:
-- whether a trigger or a generated column could change a key that `set` leaves alone;
-- whether a key column is an array or a row, which a list of keys cannot hold;
-- and whether foreign keys refer to its rows, and the login may lock those.
SELECT bool_or(EXISTS (SELECT FROM pg_trigger WHERE tgrelid = t AND tgtype & 19 = 19) OR attgenerated <> ''),
  bool_or(typcategory IN ('A', 'C')),
  bool_or(EXISTS (SELECT FROM pg_constraint WHERE confrelid = t)) AND has_any_column_privilege($1::oid, 'UPDATE')
FROM (SELECT $1::oid UNION SELECT relid::oid FROM pg_partition_tree($1::oid)) family (t)
  JOIN pg_attribute ON attrelid = t AND attname = ANY ($2::name[])
  JOIN pg_type y ON y.oid = atttypid
