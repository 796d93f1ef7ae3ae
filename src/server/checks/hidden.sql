-- Follows hidden_column.sql and src/db/secret_columns/carriers.sql. Says whether the column exists, and through
-- which relations the login can read it. A view that runs with its reader's rights is no way by itself. An owner
-- can grant itself anything.
SELECT EXISTS (TABLE named), (
  SELECT array_to_string((array_agg(DISTINCT c.oid::regclass::text
    || CASE WHEN rolname <> session_user THEN ' as ' || quote_ident(rolname) ELSE '' END))[1:5], ', ')
  FROM carriers c JOIN pg_class k USING (oid), pg_roles r
  WHERE pg_has_role(session_user, r.oid, 'MEMBER') AND (rolname = session_user OR NOT pg_has_role(r.oid, 'USAGE'))
    AND CASE WHEN attnum IS NOT NULL
      THEN has_column_privilege(r.oid, c.oid, attnum, 'SELECT') OR pg_has_role(r.oid, relowner, 'USAGE')
      ELSE has_any_column_privilege(r.oid, c.oid, 'SELECT') AND NOT EXISTS (
        SELECT FROM pg_options_to_table(reloptions) WHERE CASE WHEN option_name = 'security_invoker' THEN option_value::bool END)
    END)
