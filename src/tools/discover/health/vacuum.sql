-- The check `vacuum`. Follows src/schema/visible.sql, which takes $1 and $2.
(
  -- By default autovacuum starts at a fifth of the live rows, so well past that it is behind.
  SELECT 'warning', format('%s has %s dead rows beside %s live ones.', oid::regclass, dead, live),
    format('Run VACUUM (ANALYZE) %s, and see whether autovacuum is off for it or held back by a long transaction.', oid::regclass)
      || E'\n' || json_build_object('action', 'vacuum', 'schema', nspname, 'table', relname)::text
  FROM visible t, LATERAL (
    -- A reset of the statistics zeroes the live rows too, but not the estimate.
    SELECT sum(pg_stat_get_dead_tuples(part)),
      greatest(sum(pg_stat_get_live_tuples(part)), estimated_rows - sum(pg_stat_get_tuples_deleted(part)))
    -- An extension may keep a table's rows in children of its own, as TimescaleDB does in chunks.
    FROM (SELECT t.oid UNION ALL SELECT inhrelid FROM pg_inherits WHERE inhparent = t.oid
      AND (SELECT is_internal FROM visible WHERE oid = inhrelid LIMIT 1)) parts (part)) counts (dead, live)
  WHERE relkind IN ('r', 'm') AND NOT is_system AND NOT is_internal AND dead >= 1000 AND dead > 0.3 * live
  ORDER BY dead DESC
)
UNION ALL
SELECT 'info', 'autovacuum is off.', 'Turn it on, unless VACUUM runs on a schedule.'
WHERE NOT current_setting('autovacuum')::bool
