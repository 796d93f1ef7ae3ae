-- The role $1, if it exists: its comment, whether it has a limit on connections and on temporary files, and whether
-- it has pg_monitor.
SELECT coalesce(shobj_description(r.oid, 'pg_authid'), ''), rolconnlimit >= 0,
  EXISTS (SELECT FROM pg_db_role_setting, unnest(setconfig) setting
    WHERE setrole = r.oid AND starts_with(setting, 'temp_file_limit=')),
  pg_has_role(r.oid, 'pg_monitor', 'USAGE')
FROM pg_roles r WHERE rolname = $1::name
