-- The 200 most called statements of this database that match the pattern $1, and whether other roles' are hidden.
-- The view pg_stat_statements has to be on the search_path.
--
-- This server's own queries name the application's columns too, so those are left out by their marks. So are the
-- statements of the script $2, which a dry run has just added.
SELECT to_json(ARRAY(
  SELECT json_build_array(statement, sum(calls)::int8)
  FROM pg_stat_statements, regexp_replace(query, '^\s*prepare\s[^;]*?\sas\s+', '', 'i') statement
  WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND query ~* $1
    AND query !~* '^\s*(alter|comment|create|do|drop|explain|grant|lock|revoke|truncate)\M'
    AND NOT (pg_has_role(userid, 'MEMBER') AND (query ~ 'adaptive-pg-mcp|\m(apm|ctid|hashtextextended|num_(non)?nulls)\M'
      OR strpos($2, rtrim(split_part(query, '$', 1))) > 0))
  GROUP BY statement ORDER BY sum(calls) DESC, statement LIMIT 200)),
  EXISTS (SELECT FROM pg_stat_statements WHERE queryid IS NULL
    AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database()))
