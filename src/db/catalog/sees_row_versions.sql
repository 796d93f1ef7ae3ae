-- Whether the login may read the system columns of the table t. A grant on the table includes them, and
-- setup grants them beside the visible columns of a table that has hidden ones.
SELECT bool_and(has_column_privilege(t, name, 'SELECT'))
FROM unnest('{ctid,xmin,xmax,cmin,tableoid}'::text[]) name
