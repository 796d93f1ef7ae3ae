-- The check `invalid_indexes`. Follows src/schema/visible.sql, which takes $1 and $2.
SELECT 'warning', format('Index %s on %s is invalid: no query uses it.', indexrelid::regclass, t.oid::regclass),
  CASE t.relkind WHEN 'p' THEN 'Make it on each partition that lacks it, and attach those with ALTER INDEX, or drop it.'
    ELSE format('Unless it is still being built, drop it or run REINDEX INDEX CONCURRENTLY %s.', indexrelid::regclass)
      || E'\n' || json_build_object('action', 'reindex', 'schema', t.nspname,
        'index', (SELECT relname FROM pg_class WHERE oid = indexrelid))::text END
FROM pg_index JOIN visible t ON t.oid = indrelid
WHERE NOT indisvalid AND NOT t.partial
ORDER BY indexrelid
