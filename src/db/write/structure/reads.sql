-- An expression for a number that grows when the relation c is read through: by a scan of a table, or of much of an
-- index.
CASE relkind WHEN 'i' THEN pg_stat_get_xact_tuples_returned(c.oid) / 10000
  ELSE pg_stat_get_xact_numscans(c.oid) END
