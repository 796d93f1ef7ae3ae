-- What the current role's policies on the table t read besides its own row: the OID of each plain table, and 0
-- for anything that could read any table. agent.context reads only its signing key. Uses policies.sql.
SELECT coalesce((SELECT oid::int8 FROM pg_class
    WHERE refclassid = 'pg_class'::regclass AND oid = refobjid AND relkind = 'r' AND NOT relhassubclass), 0)
FROM pg_depend
WHERE classid = 'pg_policy'::regclass AND objid = ANY (ARRAY(SELECT oid FROM (:policies) policies))
  AND CASE refclassid
    WHEN 'pg_class'::regclass THEN refobjid <> t
    WHEN 'pg_proc'::regclass
      THEN (pg_identify_object_as_address('pg_proc'::regclass, refobjid, 0)).object_names <> '{agent,context}' END
