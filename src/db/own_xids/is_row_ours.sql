-- is_recent_row_ours for a row of any age. The status of an old transaction may be gone, and a frozen row can bear
-- any id, so only the ids that own_xids.sql has found as possibly ours are checked.
--
-- In psql, first \set each of these to the text of the .sql file of that name: is_recent_row_ours.
CASE WHEN age(xmin) BETWEEN
    (SELECT age(pg_current_xact_id()::xid) - current_setting('apm.xid_span')::int8)
    AND (SELECT age(pg_current_xact_id()::xid))
  THEN xmin <> ALL (current_setting('apm.other_xids')::xid[]) AND (:is_recent_row_ours) ELSE false END
