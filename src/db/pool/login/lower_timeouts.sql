-- Sets the lower of each timeout. Follows WITH stored (settings, ours) AS (SELECT '{}'::text[], 5000).
SELECT name, ms, pg_catalog.array_to_string(settings, ' '), pg_catalog.set_config(name,
  LEAST(ours, CASE WHEN ms OPERATOR(pg_catalog.>) 0 THEN ms END)::pg_catalog.text, true)
FROM (SELECT name, settings, ours, (pg_catalog.date_part('epoch', pg_catalog.set_config(name, COALESCE(
      (SELECT pg_catalog.split_part(setting, '=', 2) FROM pg_catalog.unnest(settings) setting
        WHERE pg_catalog.starts_with(setting, pg_catalog.concat(name, '=')) LIMIT 1),
      '0'), true)::pg_catalog.interval) OPERATOR(pg_catalog.*) 1000)::pg_catalog.int4 AS ms
  FROM stored, (VALUES ('statement_timeout'), ('idle_in_transaction_session_timeout')) timeouts (name)) found
