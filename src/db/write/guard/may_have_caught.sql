-- A condition: whether an error may have been caught. That matters because a cursor that fails inside an exception block gives
-- up its locks, although the rows that it wrote before stay. Catching takes a procedural language, and PL/pgSQL
-- shows that it has run by defining its settings.
(current_setting('plpgsql.variable_conflict', true) IS NOT NULL
  OR EXISTS (SELECT FROM pg_language WHERE lanispl AND lanname <> 'plpgsql'))
