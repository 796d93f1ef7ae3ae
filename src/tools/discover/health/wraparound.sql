-- The check `wraparound`. Follows src/schema/visible.sql, which takes $1 and $2.
-- Autovacuum starts to freeze at its setting, so half as much again means that it cannot keep up.
-- Any database can stop the whole cluster, but the caller need not learn the others' names.
SELECT CASE WHEN max(used) > 1500000000 THEN 'critical' ELSE 'warning' END,
  format('The oldest unfrozen %s id in %s database is %s old. At about 2.1 billion Postgres stops taking writes.',
    kind, place, max(used)),
  'End long and prepared transactions, drop stale replication slots, and run VACUUM (FREEZE).'
FROM pg_database, LATERAL (VALUES
  ('transaction', age(datfrozenxid), 'autovacuum_freeze_max_age'),
  ('multixact', mxid_age(datminmxid), 'autovacuum_multixact_freeze_max_age')
) ids (kind, used, setting),
LATERAL (SELECT CASE datname WHEN current_database() THEN 'this' ELSE 'another' END) p (place)
WHERE used > least(1.5 * current_setting(setting)::int, 1200000000)
GROUP BY kind, place
ORDER BY place DESC, kind DESC
