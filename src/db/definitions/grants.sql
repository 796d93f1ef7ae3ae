-- The privileges in `acl`: in words, as statements that grant them, and as one that revokes them. The words do not
-- name the owner, so that they stay the same when an object changes hands.
SELECT string_agg(concat(privileges, ' TO ', CASE grantee WHEN owner THEN 'the owner' ELSE who END, passes_on,
    ' GRANTED BY ' || nullif(grantor, owner)::regrole), '; ' ORDER BY grantee <> owner, who, passes_on, grantor) AS definition,
  coalesce(array_agg(format('%sGRANT %s ON %s TO %s%s', prefix, privileges, subject, who, passes_on) ORDER BY position), '{}') AS grants,
  CASE WHEN count(*) > 0 THEN ARRAY[format('%sREVOKE ALL%s ON %s FROM %s CASCADE', prefix, columns, subject, string_agg(DISTINCT who, ', '))] END AS revokes
FROM (
  SELECT grantee, grantor, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS who,
    CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END AS passes_on,
    string_agg(privilege_type || columns, ', ' ORDER BY privilege_type) AS privileges, min(ordinality) AS position
  FROM aclexplode(nullif(acl, '{}')) WITH ORDINALITY GROUP BY grantee, grantor, is_grantable) entries
