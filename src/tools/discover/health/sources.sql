-- Which statistics this server keeps, and whether the login sees those of all roles.
SELECT pg_is_in_recovery(), current_setting('track_counts')::bool,
current_setting('track_activities')::bool,
current_setting('pg_stat_statements.track', true) IS DISTINCT FROM 'none'
  AND current_setting('compute_query_id') <> 'off',
pg_has_role('pg_read_all_stats', 'USAGE')
