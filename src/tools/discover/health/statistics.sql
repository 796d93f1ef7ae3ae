-- The check `statistics`. Follows src/schema/visible.sql, which takes $1 and $2.
-- By default autovacuum analyses a table once a tenth of it has changed, so at twice that it is behind.
SELECT 'warning',
  CASE WHEN is_analysed THEN format('%s has had %s rows changed since it was analysed with %s, so plans for it may be poor.',
      oid::regclass, changed, estimated_rows)
    ELSE format('%s has had %s rows changed and was never analysed, so plans for it may be poor.', oid::regclass, changed) END,
  format('Run ANALYZE %s.', oid::regclass)
    || E'\n' || json_build_object('action', 'analyze', 'schema', nspname, 'table', relname)::text
FROM visible, pg_stat_get_mod_since_analyze(oid) changed,
  LATERAL (SELECT coalesce(pg_stat_get_last_analyze_time(oid), pg_stat_get_last_autoanalyze_time(oid)) IS NOT NULL
    AND estimated_rows IS NOT NULL) state (is_analysed)
WHERE relkind IN ('r', 'm') AND NOT is_system AND NOT is_internal
  AND changed >= 1000 AND changed > 0.2 * coalesce(estimated_rows, 0)
  -- The count would be that of all tenants.
  AND NOT (relrowsecurity AND coalesce(current_setting('apm.for_tenant', true) = 'on', false))
ORDER BY changed DESC
