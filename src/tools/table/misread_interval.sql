-- Words an error for the first value that would be misread. $1 is a table's OID, $2 has column names and $3 their
-- values.
--
-- Postgres reads a bound interval without its column's fields: for `interval month`, `6` would be six seconds,
-- which round to nothing. As a literal it is six months.
SELECT format('%I is an %s, so its value needs units, as in "%s".',
  attname, format_type(atttypid, atttypmod), interval_in(value::cstring, 0, atttypmod))
FROM pg_attribute JOIN ROWS FROM (unnest($2::name[]), unnest($3::text[])) v (attname, value) USING (attname)
WHERE attrelid = $1 AND CASE WHEN atttypid = 'interval'::regtype THEN
    interval_in(value::cstring, 0, atttypmod) <> "interval"(value::interval, atttypmod) END
LIMIT 1
