SELECT CASE WHEN t.estimated_rows >= 10000 THEN 'warning' ELSE 'info' END,
  format('Foreign key %I on %s has no index, so each delete of a row that it refers to scans the table.',
    k.conname, t.oid::regclass),
  format('CREATE INDEX ON %s (%s)', t.oid::regclass, (
    SELECT string_agg(quote_ident(attname), ', ' ORDER BY array_position(k.conkey, attnum))
    FROM pg_attribute WHERE attrelid = t.oid AND attnum = ANY (k.conkey)))
FROM pg_constraint k, LATERAL (SELECT * FROM visible WHERE oid = k.conrelid LIMIT 1) t
WHERE k.contype = 'f' AND k.conparentid = 0 AND NOT t.partial
  AND (SELECT true FROM visible WHERE oid = k.confrelid AND NOT partial) AND (
  SELECT true FROM pg_index
  WHERE indrelid = t.oid AND indisvalid AND indnkeyatts >= cardinality(k.conkey)
    -- Postgres prints a predicate only after a lock on the table, so its tree is matched.
    AND (indpred IS NULL
      OR indpred::text ~ format('^.NULLTEST :arg .VAR :varno 1 :varattno (%s) [^{]* :nulltesttype 1 ',
        array_to_string(k.conkey, '|')))
    AND (indkey::int2[])[0:cardinality(k.conkey) - 1] @> k.conkey LIMIT 1) IS NULL
ORDER BY t.estimated_rows DESC NULLS LAST, k.conname
