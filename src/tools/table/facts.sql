-- Makes `facts`: the columns and the key of one table. facts.rs adds the stamps. In psql, add `TABLE facts`.
--
-- `$1` is the schema, or null for a bare name, and `$2` is the name. Postgres itself says which table is first on
-- the path.
--
-- `:keys` and `:is_plain` are in src/db/catalog. A key has to tell all rows apart in the order that `ORDER BY` uses, so a
-- table that others inherit from has none.
--
-- `chain` follows a type through domains, and into the items of an array. A wide table has few types, so that is done
-- once for each.
WITH facts (table_oid, schema, is_all_readable, columns, key, index_oid, has_usage, bare_name, qualified_name,
  is_ordinary, has_policies, is_plain) AS (
SELECT t.oid, t.nspname, has_table_privilege(t.oid, 'SELECT'),
  (SELECT coalesce(json_agg(json_build_array(a.attname, a.attnum < 0,
      has_column_privilege(t.oid, a.attnum, 'SELECT, INSERT, UPDATE'),
      has_column_privilege(t.oid, a.attnum, 'SELECT'),
      json_build_array(base::int8, typcategory, is_domain, innermost::int8, a.atttypmod,
        a.attcollation IN (0, 'pg_catalog.default'::regcollation::oid))) ORDER BY a.attnum), '[]')
    FROM (SELECT atttypid, array_agg(attname), array_agg(attnum), array_agg(atttypmod), array_agg(attcollation)
        FROM pg_attribute WHERE attrelid = t.oid AND NOT attisdropped GROUP BY 1) used (type, names, numbers, modifiers, collations),
      LATERAL (WITH RECURSIVE chain AS (
          SELECT oid, typtype, typcategory, typbasetype, typelem, 0 AS depth FROM pg_type WHERE oid = used.type
          UNION ALL SELECT y.*, depth + 1 FROM chain c, LATERAL (
            SELECT oid, typtype, typcategory, typbasetype, typelem FROM pg_type
            WHERE oid = coalesce(nullif(c.typbasetype, 0), c.typelem) LIMIT 1) y
          WHERE c.typtype = 'd' OR c.typcategory = 'A')
        SELECT oid, typcategory, depth > 0, (SELECT oid FROM chain ORDER BY depth DESC LIMIT 1)
        FROM chain WHERE typtype <> 'd' ORDER BY depth LIMIT 1) y (base, typcategory, is_domain, innermost),
      unnest(names, numbers, modifiers, collations) a (attname, attnum, atttypmod, attcollation)),
  CASE WHEN k.indexrelid IS NOT NULL
    THEN json_build_array(k.indexrelid::int8, k.indisprimary, k.names) END,
  k.indexrelid, has_schema_privilege(t.relnamespace, 'USAGE'),
  CASE WHEN $1 IS NULL THEN quote_ident($2) END, format('%I.%I', t.nspname, $2),
  t.relkind IN ('r', 'p') AND NOT t.relhasrules, row_security_active(t.oid), (SELECT (:is_plain) FROM (SELECT t.oid) one (t))
FROM (SELECT c.oid, c.relnamespace, n.nspname, c.relkind, c.relhassubclass, c.relhasrules
  FROM pg_class c, LATERAL (SELECT nspname FROM pg_namespace WHERE oid = relnamespace LIMIT 1) n
  WHERE c.relname = $2::name AND (n.nspname = coalesce($1::name, 'public')
    OR $1 IS NULL AND pg_table_is_visible(c.oid))
  ORDER BY pg_table_is_visible(c.oid) DESC LIMIT 1) t
LEFT JOIN LATERAL (
  SELECT keys.* FROM (SELECT t.oid) one (t), LATERAL (:keys) keys
  WHERE has_default_order AND (t.relkind = 'p' OR NOT t.relhassubclass) LIMIT 1) k ON true)
