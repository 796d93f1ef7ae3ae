(
  -- By default autovacuum starts at a fifth of the live rows, so well past that it is behind.
  SELECT 'warning', format('%s has %s dead rows beside %s live ones.', oid::regclass, dead, live),
    format('Run VACUUM (ANALYZE) %s, and see whether autovacuum is off for it or held back by a long transaction.', oid::regclass)
      || E'\n' || json_build_object('action', 'vacuum', 'schema', nspname, 'table', relname)::text
  -- A reset of the statistics zeroes the live rows too, but not the estimate.
  FROM visible, pg_stat_get_dead_tuples(oid) dead,
    LATERAL (SELECT greatest(pg_stat_get_live_tuples(oid), estimated_rows - pg_stat_get_tuples_deleted(oid))) l (live)
  WHERE relkind IN ('r', 'm') AND NOT is_system AND dead >= 1000 AND dead > 0.3 * live
  ORDER BY dead DESC
)
UNION ALL
SELECT 'info', 'autovacuum is off.', 'Turn it on, unless VACUUM runs on a schedule.'
WHERE NOT current_setting('autovacuum')::bool
