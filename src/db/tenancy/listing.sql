-- Follows coverage.sql. Lists each relation with whether it is open to a tenant on this login, and
-- whether the login has a privilege on it.
SELECT json_build_array(schema, name), coverage <> 'closed',
  has_any_column_privilege(oid, 'SELECT, INSERT, UPDATE') OR has_table_privilege(oid, 'DELETE')
FROM relations WHERE role = current_user ORDER BY is_system, schema, name
