-- The functions whose source names something that is gone. $1 has the names to show, $2 patterns for the objects and $3
-- for their columns, where an empty one stands for the whole object. $4 has the objects' OIDs, since a trigger's
-- function need not name its table.
SELECT p.oid::regprocedure::text, min(gone.name)
FROM unnest($1::text[], $2::text[], $3::text[], $4::oid[]) gone (name, object, part, id), pg_proc p
WHERE p.oid >= 16384 AND probin IS NULL AND prosrc ~* part
  AND (prosrc ~* object OR part <> '' AND p.oid IN (SELECT tgfoid FROM pg_trigger WHERE tgrelid = id))
GROUP BY p.oid ORDER BY 1
