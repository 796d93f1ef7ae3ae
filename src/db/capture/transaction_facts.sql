-- What only the writing transaction can tell: the rows that its statements have located, whether it is read
-- committed, and its first and last second, in UTC and in the time zone of the session.
SELECT concat(current_setting('apm.noted', true)),
current_setting('transaction_isolation') IN ('read committed', 'read uncommitted'),
json_build_array(
  ARRAY[to_char(timezone('UTC', first), form), to_char(timezone('UTC', last), form)],
  ARRAY[to_char(first, form), to_char(last, form)])
FROM (SELECT now(), clock_timestamp() + '1s', 'YYYY-MM-DD HH24:MI:SS') t (first, last, form)
