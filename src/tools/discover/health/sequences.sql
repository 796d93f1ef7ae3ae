-- The check `sequences`. Follows src/schema/visible.sql, which takes $1 and $2.
, sequences AS MATERIALIZED (
  -- A sequence also ends where a column that it fills does. health.rs chooses those in $3,
  -- and has read the starts in $4.
  SELECT s.seqrelid::regclass AS name,
    coalesce(pg_sequence_last_value(s.seqrelid), ($4::jsonb ->> s.seqrelid::text)::int8) AS value,
    CASE WHEN s.seqincrement > 0 THEN least(s.seqmax, widest) ELSE greatest(s.seqmin, -widest) END AS last,
    CASE WHEN s.seqincrement > 0 THEN greatest(CASE WHEN s.seqmin >= widest THEN 1 ELSE s.seqmin END, least(s.seqstart, 1))
      ELSE least(CASE WHEN s.seqmax <= -widest THEN -1 ELSE s.seqmax END, greatest(s.seqstart, -1)) END AS origin
  FROM pg_sequence s, LATERAL (
    -- A domain has the output function of its base type.
    SELECT min((SELECT CASE (SELECT typoutput FROM pg_type WHERE oid = atttypid)
        WHEN 'int2out'::regproc THEN 32767 WHEN 'int4out'::regproc THEN 2147483647 END
      FROM pg_attribute WHERE attrelid = filled.relation AND attnum = filled.number))
    FROM (
      SELECT refobjid, refobjsubid FROM pg_depend
      WHERE classid = 'pg_class'::regclass AND objid = s.seqrelid AND deptype IN ('a', 'i')
      UNION ALL
      SELECT adrelid, adnum FROM (
        SELECT classid, objid FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = s.seqrelid OFFSET 0
      ) users, LATERAL (SELECT adrelid, adnum FROM pg_attrdef WHERE oid = objid LIMIT 1) defaults
      WHERE classid = 'pg_attrdef'::regclass
    ) filled (relation, number)) w (widest)
  WHERE s.seqrelid = ANY ($3::oid[])
)
SELECT CASE WHEN used >= 0.9 THEN 'critical' ELSE 'warning' END,
  format('Sequence %s is at %s, and ends at %s (%s%% used).', name, value, last, floor(100 * used)),
  'Change the column and the sequence to bigint, or raise the sequence''s limit.'
FROM sequences, LATERAL (SELECT (value - origin::numeric) / nullif(last - origin::numeric, 0)) u (used)
WHERE used >= 0.75
ORDER BY used DESC
