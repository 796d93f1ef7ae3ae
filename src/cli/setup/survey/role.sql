-- The role $1, if it exists: its comment, and whether it has a limit on connections and on temporary files.
SELECT coalesce(shobj_description(r.oid, 'pg_authid'), ''), rolconnlimit >= 0,
  EXISTS (SELECT FROM pg_db_role_setting, unnest(setconfig) setting
    WHERE setrole = r.oid AND starts_with(setting, 'temp_file_limit='))
FROM pg_roles r WHERE rolname = $1::name
