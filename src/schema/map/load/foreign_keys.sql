-- The foreign keys of a map.
--
-- Every key as it was declared, without its copies for partitions. Whoever uses one leaves out those that may not
-- be used. The operator is the key's own, which for an extension's type may be off the login's path. Between two
-- collations other than the default, Postgres will not choose.
SELECT conrelid::int8, confrelid::int8,
  CASE WHEN pg_partition_root(conrelid) <> conrelid THEN (
    SELECT json_agg(relid::int8) FROM pg_partition_ancestors(conrelid)) END,
  (SELECT json_agg(json_build_array(
      quote_ident(a.attname),
      (SELECT CASE WHEN pg_operator_is_visible(o.oid)
            OR NOT has_schema_privilege(oprnamespace, 'USAGE') THEN oprname::text
          ELSE format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) END
        FROM pg_operator o WHERE o.oid = conppeqop[i]),
      quote_ident(b.attname),
      CASE WHEN a.attcollation NOT IN (0, 'pg_catalog.default'::regcollation::oid) AND b.attcollation NOT IN (0, 'pg_catalog.default'::regcollation::oid, a.attcollation)
        THEN ' COLLATE ' || b.attcollation::regcollation ELSE '' END))
    FROM generate_subscripts(conkey, 1) i,
      LATERAL (SELECT attname, attcollation FROM pg_attribute
        WHERE attrelid = conrelid AND attnum = conkey[i] LIMIT 1) a,
      LATERAL (SELECT attname, attcollation FROM pg_attribute
        WHERE attrelid = confrelid AND attnum = confkey[i] LIMIT 1) b),
  (SELECT true FROM pg_index WHERE indrelid = conrelid AND indisunique AND indisvalid
    AND indpred IS NULL AND (indkey::int2[])[0:indnkeyatts - 1] <@ conkey LIMIT 1) IS NOT NULL
FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 ORDER BY conname, oid
