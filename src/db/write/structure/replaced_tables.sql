-- Those of the tables $1 that no longer have the files $2 because of us, and whether they are gone. Of a dropped
-- table nothing is left to tell who did it but its strongest lock.
--
-- In psql, first \set each of these to the text of the .sql file of that name: may_have_caught, is_recent_row_ours.
SELECT old.oid::int8, now IS NULL
FROM ROWS FROM (unnest($1::oid[]), unnest($2::oid[])) old (oid, file), pg_relation_filenode(old.oid) now
WHERE CASE WHEN now IS NULL THEN old.file <> 0
    AND pg_stat_get_xact_tuples_deleted('pg_class'::regclass) > 0
    AND ((:may_have_caught) OR old.oid IN (SELECT relation FROM pg_locks
      WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'AccessExclusiveLock'))
  WHEN now <> file THEN (SELECT (:is_recent_row_ours) FROM pg_class WHERE oid = old.oid AND relfilenode <> file) END
ORDER BY 1
