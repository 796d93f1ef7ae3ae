-- A text that changes with all that the coverage of the table `one` rests on: its row security, its owner,
-- its policies and whom they apply to. `xmin` moves with each change of a row in the catalogs. There is
-- none for a view or a table with rules, whose coverage rests on more. In psql, add a `one` to its FROM.
SELECT concat_ws(' ', oid, xmin, row_security_active(oid), ARRAY(
    SELECT concat_ws(' ', oid, xmin, ARRAY(SELECT pg_has_role(nullif(holder, 0), 'USAGE') FROM unnest(polroles) holder))
    FROM pg_policy WHERE polrelid = c.oid ORDER BY oid))
FROM pg_class c WHERE oid = to_regclass(format('%I.%I', one.schema, one.name)) AND NOT relhasrules
