-- The policies on the table t that apply to the current role, for any command. The role 0 is PUBLIC.
SELECT oid, polrelid, polcmd, polpermissive, polqual, polwithcheck FROM pg_policy
WHERE polrelid = t AND (
  SELECT true FROM unnest(polroles) role
  WHERE CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END LIMIT 1)
