-- The name of each type in $1 (oid[]), and what input it takes. An array's items are found through any
-- domains, around it or inside it. A domain has its base type's output function. JSON and an extension's
-- types, such as vectors, may take a list's text.
SELECT oid::int8, typname, CASE
  WHEN typcategory = 'A' THEN json_build_object('Array', (
    WITH RECURSIVE chain (oid) AS (SELECT t.oid UNION ALL
      SELECT coalesce(nullif(typbasetype, 0), typelem) FROM chain JOIN pg_type USING (oid))
    SELECT json_build_array(t.typdelim, bool_or(oid IN ('json'::regtype, 'jsonb'::regtype)),
      bool_or(oid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)))
    FROM chain))
  WHEN typoutput IN ('int2out'::regproc, 'int4out'::regproc, 'int8out'::regproc)
  THEN '"Integer"'
  WHEN typcategory <> 'U' OR typoutput < 16384 AND typoutput NOT IN (
    'json_out'::regproc, 'jsonb_out'::regproc)
  THEN '"Single"' END
FROM pg_type t WHERE oid = ANY ($1::oid[])
