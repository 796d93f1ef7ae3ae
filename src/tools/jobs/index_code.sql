-- The indexes of the table $1 and its partitions, or only the index $2 and its partitions: each one's
-- name, its table, its expressions and condition, and the first thing in it that could run code of the
-- application's. That is a function, an operator or its class, or a type other than an enum, such as a
-- domain with a check. What is Postgres's own has no row in pg_depend or a low OID, and what is an
-- extension's has a row that says so.
SELECT relname, indrelid::regclass::text,
  pg_get_expr(indexprs, indrelid), pg_get_expr(indpred, indrelid),
  pg_describe_object(own.refclassid, own.refobjid, 0),
  coalesce(own.refclassid = 'pg_opclass'::regclass, false)
FROM pg_index JOIN pg_class c ON c.oid = indexrelid
  LEFT JOIN LATERAL (
    SELECT refclassid, refobjid FROM pg_depend d
    WHERE classid = 'pg_class'::regclass AND objid = indexrelid AND refobjid >= 16384
      AND refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_opclass'::regclass, 'pg_type'::regclass)
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (d.refclassid, d.refobjid, 'e'))
      AND NOT (refclassid = 'pg_type'::regclass
        AND EXISTS (SELECT FROM pg_type WHERE typtype = 'e' AND d.refobjid IN (oid, typarray)))
    ORDER BY refclassid = 'pg_opclass'::regclass DESC LIMIT 1
  ) own ON true
WHERE relkind = 'i'
  AND indrelid IN (SELECT $1::regclass::oid UNION SELECT relid::oid FROM pg_partition_tree($1::regclass))
  AND CASE WHEN $2::oid IS NULL THEN indisvalid
    ELSE indexrelid IN (SELECT $2::oid UNION SELECT relid::oid FROM pg_partition_tree($2::oid)) END
