-- What only the writing transaction can tell. A `WriterState` (facts.rs) says what each column is.
SELECT current_setting('transaction_isolation') IN ('read committed', 'read uncommitted'),
  json_build_array(
    ARRAY[to_char(timezone('UTC', first), form), to_char(timezone('UTC', last), form)],
    ARRAY[to_char(first, form), to_char(last, form)]),
  json_build_array(floor(date_part('epoch', first))::int8, ceil(date_part('epoch', last))::int8),
  json_build_array(current_user, session_user),
  current_setting('plpgsql.variable_conflict', true) IS NOT NULL, current_setting('TimeZone')
FROM (SELECT now(), clock_timestamp() + '1s', 'YYYY-MM-DD HH24:MI:SS') t (first, last, form)
