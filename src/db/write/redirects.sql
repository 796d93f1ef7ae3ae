-- The rules and triggers that can do a statement's work in its place, on the relations that we have written to:
-- each with its command, its kind, and the tables where a BEFORE trigger would put the rows that it diverts. For an
-- insert those are the descendants by inheritance. For a delete it is the table itself, unless a foreign key of its
-- own updates it too. Triggers for each statement are listed as well, since they change rows even where no row
-- matched.
WITH written AS MATERIALIZED (SELECT relation FROM pg_locks
  WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'RowExclusiveLock')
SELECT command, kind, to_json(CASE WHEN kind <> 'BeforeRow' THEN '{}'
  WHEN command = 'INSERT' THEN ARRAY(
    WITH RECURSIVE family (oid) AS (SELECT relation
      UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = family.oid)
    SELECT oid::int8 FROM family WHERE oid <> relation AND pg_partition_root(oid) IS NULL)
  WHEN command = 'DELETE' AND NOT EXISTS (SELECT FROM pg_constraint
    WHERE conrelid = relation AND confdeltype IN ('n', 'd') AND confrelid IN (TABLE written))
  THEN ARRAY[relation::int8] ELSE '{}' END)
FROM written, LATERAL (
  SELECT CASE ev_type WHEN '2' THEN 'UPDATE' WHEN '3' THEN 'INSERT' ELSE 'DELETE' END, 'Rule'
  FROM pg_rewrite WHERE ev_class = relation AND is_instead AND ev_type <> '1' AND ev_enabled <> 'D'
  UNION SELECT command, CASE WHEN tgtype & 1 = 0 THEN 'EachStatement'
    WHEN tgtype & 2 > 0 THEN 'BeforeRow' ELSE 'InsteadOfRow' END
  FROM pg_trigger, (VALUES (4, 'INSERT'), (8, 'DELETE'), (16, 'UPDATE')) events (bit, command)
  WHERE tgrelid = relation AND tgenabled <> 'D' AND tgtype & bit > 0
    AND (tgtype & 1 = 0 OR tgtype & 66 > 0)) redirects (command, kind)
