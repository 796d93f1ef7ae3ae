-- The OIDs of the users' objects that are no relations, and no part of one. A change of structure can then tell an
-- object that it has made from one that it has altered.
SELECT to_json(ARRAY(
  SELECT oid::int8 FROM pg_proc WHERE oid >= 16384
  UNION ALL SELECT oid::int8 FROM pg_type WHERE oid >= 16384 AND typrelid = 0 AND typtype <> 'm' AND (typelem = 0 OR typtype = 'd')
  UNION ALL SELECT reltype::int8 FROM pg_class WHERE relkind = 'c'
  UNION ALL SELECT oid::int8 FROM pg_constraint WHERE contypid >= 16384
  UNION ALL SELECT oid::int8 FROM pg_namespace
  UNION ALL SELECT oid::int8 FROM pg_extension
  UNION ALL SELECT oid::int8 FROM pg_statistic_ext
  UNION ALL SELECT oid::int8 FROM pg_collation WHERE oid >= 16384
  UNION ALL SELECT oid::int8 FROM pg_default_acl))
