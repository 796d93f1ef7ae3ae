-- Which of the tables $1 have no parent, and where triggers or rules can have acted in this transaction: on one of
-- those tables, on another relation, or in a statement's place. $2 are the changed tables, whose locks may be gone.
WITH own AS (SELECT oid FROM unnest($1::oid[]) oid WHERE NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = oid)),
written (relation) AS (SELECT unnest($2::oid[]) UNION SELECT relation FROM pg_locks
  WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'RowExclusiveLock'),
-- In tgtype, 64 stands for INSTEAD OF. Before Postgres 15 a partition's copy of a trigger is marked as internal.
actors (relation, is_instead) AS (
  SELECT relation, tgtype & 64 > 0 FROM written JOIN pg_trigger ON tgrelid = relation
  WHERE tgenabled <> 'D' AND (NOT tgisinternal OR tgfoid >= 16384)
  UNION ALL SELECT relation, true FROM written JOIN pg_rewrite ON ev_class = relation WHERE ev_type <> '1')
SELECT to_json(ARRAY(SELECT oid::int8 FROM own)), bool_or(relation IN (TABLE own)) IS TRUE,
  bool_or(relation NOT IN (TABLE own)) IS TRUE, bool_or(is_instead) IS TRUE
FROM actors
