-- The objects that this transaction may have made, altered or dropped, each with whether it is locked against readers.
-- $1 says whether columns have changed, and $2 lists the changed catalogs that objects.sql does not describe.
--
-- An object whose catalog rows we have written has our xmin on them. One that has only lost rows is locked.
--
-- In psql, first \set each of these to the text of the .sql file of that name: family, is_row_ours.
SELECT class::int8, id::int8, bool_or(is_exclusive AND (class, id) = (asked_class, asked_id)) FROM (
  SELECT coalesce(classid, 'pg_class'::regclass), coalesce(relation, objid), mode = 'AccessExclusiveLock' FROM pg_locks
  WHERE pid = pg_backend_pid() AND locktype IN ('relation', 'object') AND database <> 0
    AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock')
  UNION SELECT class, id, false FROM (
    SELECT tableoid, oid, xmin FROM pg_class
    UNION ALL SELECT tableoid, oid, xmin FROM pg_proc
    UNION ALL SELECT tableoid, oid, xmin FROM pg_type
    UNION ALL SELECT 'pg_type'::regclass, enumtypid, xmin FROM pg_enum
    UNION ALL SELECT 'pg_type'::regclass, contypid, xmin FROM pg_constraint WHERE contypid > 0
    UNION ALL SELECT tableoid, oid, xmin FROM pg_namespace
    UNION ALL SELECT tableoid, oid, xmin FROM pg_extension
    UNION ALL SELECT tableoid, oid, xmin FROM pg_default_acl) rows (class, id, xmin)
  WHERE (:is_row_ours)
  UNION SELECT 'pg_class'::regclass, attrelid, false FROM pg_attribute WHERE $1 AND (:is_row_ours)
  UNION SELECT classid, objid, false FROM pg_depend WHERE cardinality($2::oid[]) > 0 AND classid = ANY ($2) AND (:is_row_ours)
) asked (asked_class, asked_id, is_exclusive), LATERAL (:family) family (class, id)
GROUP BY 1, 2
