-- The relations that planning a statement has locked for writing: the OID and name of each, whether the clause could change
-- what the statement does, and whether it may be larger than $1. Naming a column in RETURNING needs the right to
-- read it, and brings in the policies for reading.
--
-- In psql, first \set each of these to the text of the .sql file of that name: sees_row_versions, keys.
SELECT t::int8, relname, relkind NOT IN ('r', 'p') OR relhasrules,
  row_security_active(t) OR relkind NOT IN ('r', 'p') OR NOT CASE WHEN relkind IN ('r', 'p')
    THEN (:sees_row_versions) END,
  relhassubclass OR pg_relation_size(t, 'main') > $1,
  (SELECT to_json(names) FROM (:keys) keys LIMIT 1)
FROM (SELECT relation FROM pg_locks
  WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'RowExclusiveLock') l (t),
  LATERAL (SELECT * FROM pg_class WHERE oid = t AND relkind NOT IN ('i', 'I') LIMIT 1) c
