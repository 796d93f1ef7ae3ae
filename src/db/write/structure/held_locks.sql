-- Each lock that we hold, with the table if it is on an index, and with the table's changed rows. A sequence has
-- one row, so to read or rewrite it is nothing to speak of.
--
-- In psql, first \set each of these to the text of the .sql file of that name: reads.
SELECT relation::int8, (SELECT indrelid::int8 FROM pg_index WHERE indexrelid = relation), mode,
  CASE WHEN relkind <> 'S' THEN relfilenode::int8 END, CASE WHEN relkind <> 'S' THEN coalesce((:reads), 0) ELSE 0 END,
  CASE relkind WHEN 'r' THEN pg_stat_get_xact_tuples_inserted(relation)
    + pg_stat_get_xact_tuples_updated(relation) + pg_stat_get_xact_tuples_deleted(relation) ELSE 0 END
FROM pg_locks LEFT JOIN LATERAL (SELECT * FROM pg_class WHERE oid = relation LIMIT 1) c ON true
WHERE pid = pg_backend_pid() AND locktype = 'relation' AND granted AND relation >= 16384
