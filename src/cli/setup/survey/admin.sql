-- The role that runs setup, and what holds in its database. temp_file_limit is in kB, or -1.
SELECT session_user, current_database(), rolsuper OR rolcreaterole, rolsuper,
  current_setting('server_version_num')::int,
  (SELECT setting::int8 FROM pg_settings WHERE name = 'temp_file_limit')
FROM pg_roles WHERE rolname = current_user
