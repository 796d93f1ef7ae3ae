-- What row security covers. `check`, the guard and the tools all go by this file, and add their own
-- last part to it. In psql, add `TABLE relations`.
--
-- $1 and $2 are the schemas and names of a caller's `shared`. An empty name is a wildcard.
WITH shared (schema, name) AS (SELECT * FROM ROWS FROM (unnest($1::name[]), unnest($2::name[]))),

-- The functions that see more than their caller's policies allow, and that are not shared. The
-- function behind pg_stat_statements has the statements of all tenants, since they share a login.
definers AS NOT MATERIALIZED (
  SELECT oid, pronamespace, schema, proname AS name
  FROM pg_proc, LATERAL (SELECT (SELECT nspname FROM pg_namespace WHERE oid = pronamespace)) n (schema)
  WHERE oid >= 16384 AND (prosecdef OR proname = 'pg_stat_statements')
    AND prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
    AND (schema, proname) NOT IN (TABLE shared UNION ALL SELECT 'agent', 'context')),

-- The few system relations that hold the values or the statements of others.
revealing_relations AS (
  SELECT oid FROM pg_class WHERE oid < 16384 AND relname ~ '^pg_(stats|statistic|largeobject$|stat_activity)'),

-- A pattern for a view's tree, since what is built in leaves nothing in pg_depend. It matches those
-- relations, and the functions that read the same, or a file, or a query or table that a value names.
revealing_pattern AS (
  SELECT ':(?:relid|funcid) (?:' || string_agg(oid::text, '|') || ') ' FROM (
    TABLE revealing_relations
    UNION ALL
    SELECT oid FROM pg_proc WHERE oid < 16384 AND proname = ANY ('{
      query_to_xml, query_to_xml_and_xmlschema, table_to_xml, table_to_xml_and_xmlschema, cursor_to_xml,
      schema_to_xml, schema_to_xml_and_xmlschema, database_to_xml, database_to_xml_and_xmlschema,
      ts_stat, ts_rewrite, pg_stat_get_activity, pg_stat_get_backend_activity, lo_get, loread,
      pg_read_file, pg_read_binary_file, pg_logical_slot_peek_changes, pg_logical_slot_get_changes,
      pg_logical_slot_peek_binary_changes, pg_logical_slot_get_binary_changes}')) built_in),

-- Each relation, as each role that the login can become sees it: 'covered', 'shared' or 'closed'.
relations AS NOT MATERIALIZED (
  SELECT r.rolname AS role, r.oid AS role_oid, root.oid, root.relkind, root.relnamespace, root.relrowsecurity,
    root.reltuples, home.nspname AS schema, root.relname AS name, is_system,
    CASE WHEN is_system THEN
      CASE WHEN root.oid IN (TABLE revealing_relations) THEN 'closed' ELSE 'shared' END
    ELSE (
      -- The walk visits all that the relation takes its rows from, and gives each part a standing:
      --   covered   a table whose policies hold the role
      --   invoker   a security_invoker view, or a function or operator in one
      --   named     a relation that `shared` names, whatever is behind it
      --   source    a relation that a wildcard matches, or something behind one
      --   stored    a source that is a materialized view, or something behind one
      --   ancestor  a parent of a source, whose other children do not matter
      --   closed    anything else
      WITH RECURSIVE walk (catalog, oid, standing) AS (
        SELECT 0::oid, root.oid, 'start'
        UNION
        SELECT part.catalog, part.oid, CASE part.catalog
          WHEN 'pg_operator'::regclass THEN way
          WHEN 'pg_proc'::regclass THEN CASE
            WHEN EXISTS (SELECT FROM definers WHERE oid = part.oid) THEN 'closed'
            -- A materialized view keeps whatever its functions have read as its owner.
            WHEN way = 'stored' AND (SELECT provolatile <> 'i' FROM pg_proc WHERE oid = part.oid) THEN 'closed'
            ELSE way END
          ELSE (
            SELECT CASE
              WHEN relkind NOT IN ('r', 'p', 'v', 'm', 'f') THEN 'named'
              WHEN way <> 'invoker' THEN CASE
                WHEN relrowsecurity AND NOT shows_all THEN 'closed'
                WHEN way = 'source' AND relkind = 'm' THEN 'stored' ELSE way END
              WHEN c.oid <> root.oid AND (schema, relname) IN (TABLE shared) THEN 'named'
              -- A rule acts as the relation's owner. One that only inserts values is a log, and does no harm.
              WHEN relhasrules AND EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_type <> '1'
                  AND ev_action::text ~ ':commandType [124] |:returningList [(]|:onConflict [{]')
                AND (has_any_column_privilege(r.oid, c.oid, 'INSERT, UPDATE')
                  OR has_table_privilege(r.oid, c.oid, 'DELETE')) THEN 'closed'
              WHEN relrowsecurity AND (r.rolsuper OR r.rolbypassrls
                OR NOT relforcerowsecurity AND pg_has_role(r.oid, relowner, 'USAGE')) THEN 'closed'
              WHEN relrowsecurity AND NOT permits_all THEN 'covered'
              WHEN relkind = 'v' AND (SELECT option_value::bool FROM pg_options_to_table(reloptions)
                WHERE option_name = 'security_invoker') THEN 'invoker'
              WHEN (schema, ''::name) IN (TABLE shared) THEN CASE relkind WHEN 'm' THEN 'stored' ELSE 'source' END
              ELSE 'closed' END
            FROM pg_class c, LATERAL (SELECT (SELECT nspname FROM pg_namespace WHERE oid = relnamespace)) n (schema),
              -- Postgres prints a policy only after a lock on its table, so its tree is matched. One that
              -- reads no column, table or function is a constant, and counts as true unless it is plainly not.
              -- So does an OR with such an arm.
              LATERAL (SELECT count(*) > 0, count(*) FILTER (WHERE polcmd IN ('r', '*') AND place = 1) > 0
                FROM pg_policy, unnest(ARRAY[polqual::text, polwithcheck::text]) WITH ORDINALITY t (tree, place)
                WHERE polrelid = c.oid AND polpermissive
                  AND EXISTS (SELECT FROM unnest(polroles) holder
                    WHERE CASE holder WHEN 0 THEN true ELSE pg_has_role(r.oid, holder, 'USAGE') END)
                  -- The usual policy has a column and no OR, and is spared the folding.
                  AND CASE WHEN tree ~ '[{]VAR ' AND tree !~ ':boolop or ' THEN false ELSE EXISTS (
                    -- Each round brackets the innermost nodes as @...; and folds them to #true, #false or #varies.
                    WITH RECURSIVE folded (rest) AS (
                      SELECT regexp_replace(tree, E'\\\\.|[@;#]', '', 'g')
                      UNION
                      SELECT regexp_replace(regexp_replace(regexp_replace(regexp_replace(regexp_replace(rest,
                        '[{]([^{}]*)[}]', E'@\\1;', 'g'),
                        '@BOOLEXPR :boolop or [^;]*#true[^;]*;', '#true', 'g'),
                        '@(?:(?:VAR|FUNCEXPR|SQLVALUEFUNCTION) |[^;]*(?:#varies|:relid [1-9]))[^;]*;', '#varies', 'g'),
                        '@CONST [^;]*(?::constisnull true|[[](?: 0)+ ])[^;]*;', '#false', 'g'),
                        '@[^;]*;', '#true', 'g')
                      FROM folded)
                    SELECT FROM folded WHERE rest = '#true') END
              ) constants (permits_all, shows_all)
            WHERE c.oid = part.oid) END
        FROM walk, LATERAL (
          SELECT 'pg_class'::regclass::oid, walk.oid, 'invoker' WHERE standing = 'start'
          UNION ALL
          SELECT refclassid, refobjid, standing FROM pg_depend
          WHERE standing IN ('invoker', 'source', 'stored')
            AND classid = CASE walk.catalog WHEN 'pg_class'::regclass THEN 'pg_rewrite'::regclass ELSE walk.catalog END
            AND objid = CASE walk.catalog WHEN 'pg_class'::regclass
              THEN (SELECT oid FROM pg_rewrite WHERE ev_class = walk.oid AND ev_type = '1') ELSE walk.oid END
            AND refclassid IN ('pg_class'::regclass, 'pg_proc'::regclass, 'pg_operator'::regclass)
            AND refobjid <> walk.oid
          UNION ALL
          SELECT walk.catalog, walk.oid, 'closed' FROM pg_rewrite
          WHERE standing IN ('invoker', 'source', 'stored') AND walk.catalog = 'pg_class'::regclass
            AND ev_class = walk.oid AND ev_type = '1' AND ev_action::text ~ (TABLE revealing_pattern)
          UNION ALL
          SELECT walk.catalog, inhrelid, 'source' FROM pg_inherits
          WHERE standing IN ('source', 'stored') AND inhparent = walk.oid
          UNION ALL
          SELECT walk.catalog, inhparent, 'ancestor' FROM pg_inherits
          WHERE standing IN ('source', 'stored', 'ancestor') AND inhrelid = walk.oid
          OFFSET 0) part (catalog, oid, way))
      SELECT CASE
        WHEN NOT bool_or(standing = 'closed') THEN
          CASE WHEN bool_or(oid = root.oid AND standing IN ('covered', 'invoker')) THEN 'covered' ELSE 'shared' END
        WHEN (home.nspname, root.relname) IN (TABLE shared) THEN 'shared'
        ELSE 'closed' END
      FROM walk)
    END AS coverage
  FROM pg_roles r, pg_class root JOIN pg_namespace home ON home.oid = root.relnamespace,
    LATERAL (SELECT home.nspname IN ('pg_catalog', 'information_schema')) s (is_system)
  WHERE pg_has_role(session_user, r.oid, 'MEMBER')
    AND root.relkind IN ('r', 'p', 'v', 'm', 'f') AND root.relpersistence <> 't')
