-- Gives whether the database has Citus's catalog of distributed tables, and whether it also has the function
-- that tells of a transaction on other nodes. It also makes TimescaleDB delete compressed rows one by one, which
-- Postgres counts, and not a batch of 1,000 as one row. It runs on the login's path, so every name is qualified.
SELECT catalog IS NOT NULL,
  CASE WHEN catalog IS NULL THEN false
    ELSE pg_catalog.to_regprocedure('pg_catalog.get_current_transaction_id()') IS NOT NULL END,
  CASE WHEN pg_catalog.current_setting('timescaledb.enable_compressed_direct_batch_delete', true) IS NOT NULL
    THEN pg_catalog.set_config('timescaledb.enable_compressed_direct_batch_delete', 'off', true) END
FROM pg_catalog.to_regclass('pg_catalog.pg_dist_partition') catalog
