-- An expression that changes whenever the server restarts, fails over or recovers from a crash. A crash of one
-- backend restarts no postmaster, but like a restart it resets the statistics, which notes the time.
pg_catalog.concat(pg_catalog.date_part('epoch', pg_catalog.pg_postmaster_start_time()), ' ',
  pg_catalog.date_part('epoch', pg_catalog.pg_stat_get_bgwriter_stat_reset_time()))
