-- $1 is an array of type OIDs.
--
-- Each type reduced to its base, since a `NOT NULL` domain would refuse the NULLs that stand in for values. Only
-- the system's types keep a bare name.
WITH RECURSIVE chain (position, oid) AS (
  SELECT position, oid FROM unnest($1::oid[]) WITH ORDINALITY given (oid, position)
  UNION ALL SELECT position, typbasetype FROM chain JOIN pg_type USING (oid))
SELECT CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname::text
  ELSE concat(typnamespace::regnamespace, '.', quote_ident(typname)) END
FROM chain JOIN pg_type USING (oid) WHERE typbasetype = 0 ORDER BY position
