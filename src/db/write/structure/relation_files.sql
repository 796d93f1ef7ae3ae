-- The tables and materialized views as they are before a statement that may change structure: their OIDs and their
-- files, as two arrays. With $1, a third array has the OIDs of all relations.
SELECT concat(array_agg(oid)), concat(array_agg(relfilenode)),
  (SELECT concat(array_agg(oid)) FROM pg_class WHERE $1)
FROM pg_class WHERE relkind IN ('r', 'm') AND relpersistence <> 't'
