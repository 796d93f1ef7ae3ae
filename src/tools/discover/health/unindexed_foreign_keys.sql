-- The check `unindexed_foreign_keys`. Follows src/schema/visible.sql, which takes $1 and $2.
SELECT CASE WHEN t.estimated_rows >= 10000 THEN 'warning' ELSE 'info' END,
  format('Foreign key %I on %s has no index that starts with its columns, so each delete of a row that it refers to can scan the table.',
    k.conname, t.oid::regclass),
  (SELECT format('CREATE INDEX ON %s %s', t.oid::regclass, definition)
      || E'\n' || json_build_object('action', 'create_index', 'schema', t.nspname, 'table', t.relname,
        'definition', definition)::text
    FROM (SELECT format('(%s)', string_agg(quote_ident(attname), ', ' ORDER BY array_position(k.conkey, attnum)))
      FROM pg_attribute WHERE attrelid = t.oid AND attnum = ANY (k.conkey)) d (definition))
FROM (
  -- Partitions can have indexes that their parent lacks, so their copies of a key decide for it.
  WITH RECURSIVE bare AS (
    SELECT oid, conparentid, conname, conrelid, confrelid, conkey FROM pg_constraint k
    -- A delete looks for no rows under a key that is NOT ENFORCED, which came with Postgres 18.
    WHERE contype = 'f' AND (convalidated OR to_jsonb(k) ->> 'conenforced' IS DISTINCT FROM 'false')
      AND (SELECT relkind FROM pg_class WHERE oid = conrelid) <> 'p' AND (
      SELECT true FROM pg_index
      WHERE indrelid = conrelid AND indisvalid AND indnkeyatts >= cardinality(conkey)
        -- Postgres prints a predicate only after a lock on the table, so its tree is matched.
        AND (indpred IS NULL
          OR indpred::text ~ format('^.NULLTEST :arg .VAR :varno 1 :varattno (%s) [^{]* :nulltesttype 1 ',
            array_to_string(conkey, '|')))
        AND (indkey::int2[])[0:cardinality(conkey) - 1] @> conkey LIMIT 1) IS NULL
    UNION
    SELECT parent.* FROM bare, LATERAL (
      SELECT oid, conparentid, conname, conrelid, confrelid, conkey FROM pg_constraint
      WHERE oid = bare.conparentid LIMIT 1) parent)
  SELECT * FROM bare WHERE conparentid = 0
) k, LATERAL (SELECT * FROM visible WHERE oid = k.conrelid LIMIT 1) t
WHERE NOT t.partial AND NOT t.is_internal AND (SELECT true FROM visible WHERE oid = k.confrelid AND NOT partial)
ORDER BY t.estimated_rows DESC NULLS LAST, k.conname
