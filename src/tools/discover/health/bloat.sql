-- The check `bloat`. Follows src/schema/visible.sql, which takes $1 and $2.
--
-- It compares the pages that a table or B-tree had at its last vacuum or analysis with those that its rows need.
-- Asking for the present size would wait for a lock. A row takes 28 bytes besides its values, and an index entry 12.
-- An index that has grown by random inserts is a third empty, so it gets more leeway.
SELECT CASE WHEN wasted >= 100 * 1024 * 1024 THEN 'warning' ELSE 'info' END,
  format('%s %s takes %s, where its rows need about %s.', CASE WHEN is_index THEN 'Index' ELSE 'Table' END,
    c.oid::regclass, pg_size_pretty(bytes), pg_size_pretty(bytes - wasted)),
  CASE WHEN is_index THEN format('Run REINDEX INDEX CONCURRENTLY %s.', c.oid::regclass)
      || E'\n' || json_build_object('action', 'reindex', 'schema', t.nspname, 'index', c.relname)::text
    WHEN current_setting('server_version_num')::int >= 190000 AND t.relkind = 'r'
      AND EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate)
      THEN format('New rows will fill that room. To give it back, run REPACK (CONCURRENTLY) %s.', c.oid::regclass)
      || E'\n' || json_build_object('action', 'repack', 'schema', t.nspname, 'table', c.relname)::text
    ELSE format('New rows will fill that room. To give it back, have a person run VACUUM FULL %s, which blocks '
      'reads and writes meanwhile, or pg_repack.', c.oid::regclass) END
FROM visible t,
  LATERAL (SELECT t.oid, NULL UNION ALL SELECT indexrelid, (indkey::int2[])[0:] FROM pg_index
    WHERE indrelid = t.oid AND indisvalid AND indexprs IS NULL) part (oid, numbers),
  LATERAL (SELECT oid, relname, reltuples, relkind = 'i' AS is_index,
      relpages * current_setting('block_size')::int8 AS bytes,
      coalesce((SELECT option_value::int FROM pg_options_to_table(reloptions) WHERE option_name = 'fillfactor'),
        CASE relkind WHEN 'i' THEN 90 ELSE 100 END) / 100.0 AS fill
    FROM pg_class WHERE oid = part.oid AND relpages >= 128 AND reltuples >= 0
      AND (relkind <> 'i' OR relam = (SELECT oid FROM pg_am WHERE amname = 'btree')) LIMIT 1) c,
  -- Nothing is known of a table unless each of its columns has statistics.
  LATERAL (SELECT sum(s.bytes) FROM pg_attribute a LEFT JOIN LATERAL (
      SELECT avg_width * (1 - null_frac) AS bytes FROM pg_stats
      WHERE schemaname = t.nspname AND tablename = t.relname AND attname = a.attname AND NOT inherited LIMIT 1) s ON true
    WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped AND (numbers IS NULL OR attnum = ANY (numbers))
    HAVING count(s.bytes) = count(*)) entry (width),
  LATERAL (SELECT (bytes - reltuples * (ceil(width / 8) * 8 + CASE WHEN is_index THEN 12 ELSE 28 END) / fill)::int8) room (wasted)
WHERE t.relkind IN ('r', 'm') AND NOT t.is_system AND NOT t.is_internal
  AND wasted >= bytes * CASE WHEN is_index THEN 0.67 ELSE 0.5 END
ORDER BY wasted DESC
