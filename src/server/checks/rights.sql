-- The login's rights that reach beyond the database, each with the SQL that takes it away.
--
-- `MEMBER` also counts the roles that the login could become with `SET ROLE`. A superuser is a member of every
-- role, so only its own attribute is listed. `ways` are the memberships that lead to a right, since revoking the
-- last of a chain from the login would change nothing.
WITH mine AS (
  SELECT *, rolname = session_user AS is_login FROM pg_roles
  WHERE pg_has_role(session_user, oid, 'MEMBER')),
held AS (
  SELECT mine.*, kind FROM mine, LATERAL (VALUES
    ('superuser', rolsuper OR rolname IN
      ('pg_execute_server_program', 'pg_read_server_files', 'pg_write_server_files')),
    ('replication', rolreplication),
    ('signal', rolname = 'pg_signal_backend')) kinds (kind, applies)
  WHERE applies AND (is_login AND kind = 'superuser'
    OR NOT EXISTS (SELECT FROM mine WHERE rolsuper AND is_login)))
SELECT kind, string_agg(rolname, ', ' ORDER BY NOT is_login, rolname),
  concat_ws(' ',
    CASE WHEN kind = 'replication' AND bool_or(is_login)
      THEN format('ALTER ROLE %I NOREPLICATION;', session_user) END,
    (SELECT 'REVOKE ' || string_agg(DISTINCT quote_ident(ways.rolname), ', ')
        || format(' FROM %I;', session_user)
      FROM mine ways JOIN held ends ON pg_has_role(ways.oid, ends.oid, 'MEMBER')
      WHERE ends.kind = held.kind AND NOT ways.is_login AND NOT ends.is_login))
FROM held GROUP BY kind ORDER BY kind DESC
