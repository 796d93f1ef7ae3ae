-- Whether we have dropped a relation that another session made after the relations $1 were listed, as DROP SCHEMA
-- ... CASCADE does when it has waited for a lock. Such a relation is gone and locked by us, like one that we made
-- and dropped ourselves. But each of our own took an insert into pg_class, which had counted $2 inserts before.
WITH new AS MATERIALIZED (SELECT relation AS oid FROM pg_locks
  WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'AccessExclusiveLock'
  EXCEPT SELECT unnest($1::oid[]))
SELECT count(*) > pg_stat_get_xact_tuples_inserted('pg_class'::regclass) - $2 FROM new
