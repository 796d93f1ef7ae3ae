-- The check `unused_indexes`. Follows src/schema/visible.sql, which takes $1 and $2.
-- The size comes from the catalog, since measuring it would wait for locks.
SELECT 'info',
  format('Index %s on %s (about %s) has not been used since statistics were reset.',
    indexrelid::regclass, t.oid::regclass, pg_size_pretty(c.relpages * current_setting('block_size')::int8)),
  'If no replica, foreign key or rare job needs it, drop it.'
    || E'\n' || json_build_object('action', 'drop_index', 'schema', t.nspname, 'index', c.relname)::text
FROM pg_index JOIN visible t ON t.oid = indrelid
JOIN pg_class c ON c.oid = indexrelid
WHERE indisvalid AND NOT indisunique AND NOT indisexclusion AND NOT t.is_system AND NOT t.is_internal AND NOT t.partial
  AND c.relkind = 'i' AND c.relpages * current_setting('block_size')::int8 >= 1024 * 1024
  AND pg_stat_get_numscans(indexrelid) = 0
ORDER BY c.relpages DESC, indexrelid
