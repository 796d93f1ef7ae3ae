-- Whether this is a standby that has not replayed the transaction $1 (xid8). Asking for the status of a
-- transaction that the standby has not heard of would fail.
SELECT pg_is_in_recovery() AND CASE
WHEN $1::xid8 >= pg_snapshot_xmax(pg_current_snapshot()) THEN true
ELSE pg_xact_status($1::xid8) IS NOT DISTINCT FROM 'in progress' END
