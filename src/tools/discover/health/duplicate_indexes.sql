-- The check `duplicate_indexes`. Follows src/schema/visible.sql, which takes $1 and $2.
-- Constraints differ also by their timing, their operators and, from Postgres 15, their view of nulls.
SELECT 'warning',
  format('Indexes %s on %s are the same.',
    string_agg(indexrelid::regclass::text, ', '
      ORDER BY indisprimary DESC, indisexclusion DESC, indisunique DESC, indisreplident DESC, indexrelid),
    indrelid::regclass),
  'Each one slows writes. Keep the first, and drop the others.'
    || CASE WHEN bool_or(indexrelid IN (SELECT conindid FROM pg_constraint WHERE contype = 'f'))
      THEN ' A foreign key that rests on one of the others has to be dropped and added again.' ELSE '' END
FROM pg_index i JOIN visible t ON t.oid = indrelid
JOIN pg_class c ON c.oid = indexrelid
WHERE indisvalid AND NOT t.is_system AND NOT t.is_internal AND NOT t.partial AND NOT c.relispartition
GROUP BY indrelid, c.relam, indnkeyatts, indkey::text, indclass::text, indcollation::text, indoption::text,
  indimmediate, to_jsonb(i) ->> 'indnullsnotdistinct',
  (SELECT conexclop FROM pg_constraint WHERE conrelid = indrelid AND conindid = indexrelid AND contype <> 'f' LIMIT 1),
  regexp_replace(concat(indexprs, '|', indpred), ' :location -?[0-9]+', '', 'g')
HAVING count(*) > 1
ORDER BY indrelid, min(indexrelid)
