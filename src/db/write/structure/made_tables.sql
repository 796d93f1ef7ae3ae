-- How many of the new tables $1 this transaction made. Nothing else writes the row that ties a table's row type to
-- it.
--
-- In psql, first \set each of these to the text of the .sql file of that name: is_recent_row_ours.
SELECT count(*) FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY ($1::oid[])
  AND CASE WHEN refobjid = ANY ($1::oid[]) AND classid = 'pg_type'::regclass AND deptype = 'i'
    THEN (:is_recent_row_ours) END
