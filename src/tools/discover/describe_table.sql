-- Describes the table $4 of the schema $3: facts about the whole, whether policies apply to the login, and the
-- columns.
--
-- Printing a default, an index or a view locks the table. All of that reads from `t`, which shortens the wait.
--
-- A trigger's arguments are free text, which may name a column or table that is hidden.
--
-- A domain's `NOT NULL` does not hold in a view, where an outer join can make nulls. A column's own does not hold
-- for older rows while it is `NOT VALID`, nor for children if it is `NO INHERIT`.
--
-- `conenforced` came with Postgres 18, so it is read through JSON. Triggers do the work of a key, so one whose
-- triggers are disabled, as after a bulk load, is not enforced either.
--
-- Follows src/schema/visible.sql, which takes $1 and $2, and then foreign_keys.sql, and then stray_bytes.sql.
, t AS MATERIALIZED (SELECT * FROM visible WHERE nspname = $3 AND relname = $4
  AND set_config('lock_timeout', '500ms', true) IS NOT NULL),
-- Each use that a view, trigger or policy makes of a table or column that is not visible.
hidden_references AS NOT MATERIALIZED (
  SELECT classid, objid FROM pg_depend d, LATERAL (SELECT CASE refclassid
    WHEN 'pg_class'::regclass THEN refobjid
    WHEN 'pg_type'::regclass THEN (SELECT typrelid FROM pg_type WHERE oid = refobjid) END) n (named)
  WHERE (SELECT relkind IN ('r', 'p', 'v', 'm', 'f') FROM pg_class WHERE oid = named)
    AND (SELECT NOT v.partial OR refobjsubid = 0
        OR has_column_privilege(v.oid, refobjsubid::int2, 'SELECT, INSERT, UPDATE')
      FROM visible v WHERE v.oid = named LIMIT 1) IS NOT TRUE),
columns AS (SELECT a.* FROM t JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped AND (NOT t.partial
      OR has_column_privilege(t.oid, a.attnum, 'SELECT, INSERT, UPDATE'))),
-- A wide table has few types, so each is followed once through its domains and into its items.
column_types AS MATERIALIZED (
  SELECT own.oid, not_null, (SELECT pg_get_expr(typdefaultbin, 0, true) FROM pg_type WHERE oid = own.oid) AS type_default,
    (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = ANY (types)) AS labels
  FROM (SELECT DISTINCT atttypid FROM columns) own (oid), LATERAL (
    WITH RECURSIVE chain (oid, not_null, is_item) AS (SELECT own.oid, false, false
      UNION ALL SELECT coalesce(nullif(typbasetype, 0), typelem), typnotnull AND NOT is_item, is_item OR typbasetype = 0
      FROM chain, LATERAL (SELECT * FROM pg_type WHERE oid = chain.oid LIMIT 1) next)
    SELECT array_agg(oid) AS types, bool_or(not_null) AS not_null FROM chain) y),
parts AS (WITH RECURSIVE below (oid) AS (SELECT oid FROM t WHERE relkind = 'p'
    UNION SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = below.oid)) FROM below)
  TABLE below),
constraints AS NOT MATERIALIZED (
  SELECT k.*, CASE WHEN NOT is_declared OR disabled_on <> '{}' THEN false END AS enforced,
    CASE WHEN is_declared AND NOT convalidated THEN false END AS valid,
    is_declared AND confrelid <> ALL (disabled_on) AS acts_on_delete
  FROM pg_constraint k, LATERAL (SELECT
    convalidated OR to_jsonb(k) ->> 'conenforced' IS DISTINCT FROM 'false',
    ARRAY(SELECT tgrelid FROM pg_trigger WHERE tgconstraint = k.oid AND tgenabled = 'D')
  ) state (is_declared, disabled_on)),
shown_keys AS NOT MATERIALIZED (
  SELECT keys.*, enforced, valid, CASE WHEN acts_on_delete THEN CASE confdeltype
    WHEN 'c' THEN 'cascade' WHEN 'n' THEN 'set null' WHEN 'd' THEN 'set default' END END AS on_delete
  FROM keys, LATERAL (SELECT enforced, valid, acts_on_delete FROM constraints
    WHERE conrelid = keys.conrelid AND contypid = 0 AND conname = keys.conname LIMIT 1) state)
SELECT json_strip_nulls(json_build_object(
  'kind', t.kind,
  'comment',
  CASE WHEN getdatabaseencoding() <> 'SQL_ASCII' THEN left(obj_description(t.oid, 'pg_class'), 4000)
    ELSE regexp_replace(left(obj_description(t.oid, 'pg_class'), 4000), (TABLE stray_bytes), E'\\1', 'g') END,
  'estimatedRows', t.estimated_rows,
  'definition', (SELECT pg_get_viewdef(t.oid, true) FROM pg_rewrite r
    WHERE ev_class = t.oid AND ev_type = '1' AND NOT t.partial AND
      NOT EXISTS (SELECT FROM hidden_references WHERE classid = 'pg_rewrite'::regclass AND objid = r.oid)),
  'triggers', (SELECT json_agg(json_build_object(
      'name', tgname, 'definition', pg_get_triggerdef(g.oid, true),
      'enabled', CASE WHEN tgenabled IN ('D', 'R') THEN false END) ORDER BY tgname)
    FROM pg_trigger g WHERE tgrelid = t.oid AND (NOT tgisinternal OR tgconstraint = 0)
      AND (tgnargs = 0 OR NOT t.partial AND $1 IS NULL) AND
      NOT EXISTS (SELECT FROM hidden_references WHERE classid = 'pg_trigger'::regclass AND objid = g.oid)),
  'policies', (SELECT json_agg(json_build_object(
      'name', polname,
      'command', CASE polcmd WHEN 'r' THEN 'select' WHEN 'a' THEN 'insert' WHEN 'w' THEN 'update'
        WHEN 'd' THEN 'delete' ELSE 'all' END,
      'roles', ARRAY(SELECT CASE role WHEN 0 THEN 'public' ELSE pg_get_userbyid(role) END
        FROM unnest(polroles) role),
      'restrictive', nullif(NOT polpermissive, false),
      'using', pg_get_expr(polqual, polrelid, true),
      'check', pg_get_expr(polwithcheck, polrelid, true)) ORDER BY polname)
    FROM pg_policy p WHERE polrelid = t.oid AND
      NOT EXISTS (SELECT FROM hidden_references WHERE classid = 'pg_policy'::regclass AND objid = p.oid)),
  'domains', (WITH RECURSIVE used (oid) AS (SELECT atttypid FROM columns
      UNION SELECT (SELECT coalesce(nullif(typbasetype, 0), typelem) FROM pg_type WHERE oid = used.oid) FROM used)
    SELECT json_agg(json_build_object(
      'name', format_type(oid, NULL), 'baseType', format_type(typbasetype, typtypmod),
      'checks', (SELECT json_agg(pg_get_constraintdef(k.oid, true) ORDER BY conname)
        FROM pg_constraint k WHERE contypid = used.oid AND contype = 'c')) ORDER BY typname)
    FROM used, LATERAL (SELECT typname, typbasetype, typtypmod FROM pg_type WHERE oid = used.oid AND typtype = 'd' LIMIT 1) y),
  'foreignKeys', (SELECT json_agg(json_build_object(
      'name', conname, 'columns', from_columns, 'schema', to_schema, 'table', to_table,
      'referencedColumns', to_columns, 'onDelete', on_delete,
      'enforced', enforced, 'valid', valid, 'onPartitions', nullif(conrelid <> t.oid, false))
      ORDER BY conname)
    FROM (SELECT * FROM shown_keys WHERE conrelid = t.oid AND coalesce(copied_for, t.oid) = t.oid
      UNION ALL (SELECT DISTINCT ON (from_columns, confrelid, to_columns) k.*
        FROM parts, LATERAL (SELECT * FROM shown_keys
          WHERE conrelid = parts.oid AND copied_for IS NULL OFFSET 0) k
        WHERE parts.oid <> t.oid AND from_columns <@ ARRAY(SELECT attname FROM columns)
        ORDER BY from_columns, confrelid, to_columns, conname)) own),
  'referencedBy', (SELECT json_agg(json_build_object(
      'name', conname, 'schema', from_schema, 'table', from_table, 'columns', from_columns,
      'referencedColumns', to_columns, 'onDelete', on_delete, 'enforced', enforced, 'valid', valid)
      ORDER BY from_schema, from_table, conname)
    FROM shown_keys WHERE confrelid = t.oid AND coalesce(copied_for, t.oid) = t.oid),
  'indexes', (SELECT json_agg(json_build_object(
      'name', c.relname, 'definition', pg_get_indexdef(c.oid, 0, true),
      'valid', nullif(i.indisvalid, true)) ORDER BY NOT i.indisprimary, c.relname)
    FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
    WHERE i.indrelid = t.oid AND (NOT t.partial OR i.indpred IS NULL AND i.indkey::int2[] <@ seen)),
  'checks', (SELECT json_agg(json_build_object(
      'name', conname, 'definition', pg_get_constraintdef(oid, true),
      'enforced', enforced, 'valid', valid) ORDER BY conname)
    FROM constraints
    WHERE conrelid = t.oid AND contype = 'c' AND (NOT t.partial OR conkey <@ seen)),
  'partitionKey', (SELECT pg_get_partkeydef(t.oid) FROM pg_partitioned_table
    WHERE partrelid = t.oid AND (NOT t.partial OR partattrs::int2[] <@ seen)),
  'rowSecurity', CASE WHEN t.relrowsecurity OR EXISTS (SELECT FROM pg_policy WHERE polrelid = t.oid)
    THEN t.relrowsecurity END)),
row_security_active(t.oid),
(SELECT coalesce(json_agg(json_build_array(
    a.attname,
    format_type(a.atttypid, a.atttypmod),
    NOT (a.attnotnull AND a.attnum <> ALL (ARRAY(SELECT conkey[1] FROM pg_constraint
        WHERE conrelid = t.oid AND contype = 'n' AND (NOT convalidated
          OR connoinherit AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = t.oid))))
      OR y.not_null AND t.relkind NOT IN ('v', 'm')),
    CASE WHEN a.attidentity = 'a' THEN 'generated always as identity'
      WHEN a.attidentity = 'd' THEN 'generated by default as identity'
      WHEN a.attgenerated = '' THEN coalesce(pg_get_expr(d.adbin, d.adrelid, true), y.type_default)
      WHEN t.partial THEN 'generated always'
      ELSE 'generated always as (' || pg_get_expr(d.adbin, d.adrelid, true) || ')'
        || CASE a.attgenerated WHEN 'v' THEN ' virtual' ELSE '' END
    END,
    a.attnum = ANY (ARRAY(SELECT unnest(conkey) FROM pg_constraint WHERE conrelid = t.oid AND contype = 'p' AND conkey <@ seen)),
  CASE WHEN getdatabaseencoding() <> 'SQL_ASCII' THEN left(col_description(t.oid, a.attnum), 1000)
    ELSE regexp_replace(left(col_description(t.oid, a.attnum), 1000), (TABLE stray_bytes), E'\\1', 'g') END,
    y.labels) ORDER BY a.attnum), '[]')
  FROM columns a
  JOIN column_types y ON y.oid = a.atttypid
  LEFT JOIN LATERAL (SELECT * FROM pg_attrdef WHERE a.atthasdef AND adrelid = a.attrelid AND adnum = a.attnum LIMIT 1) d ON true)
FROM t, LATERAL (SELECT ARRAY(SELECT attnum FROM columns)) s(seen)
