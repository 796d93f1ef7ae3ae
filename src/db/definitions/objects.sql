-- Describes objects, each kind in one place: its definition, and the statements that make, rename and drop it. The diff
-- of a change of structure, its inverse and the check of that all come from these rows. `Object` in object.rs has the columns.
--
-- The objects are those with the catalogs $1 and the OIDs $2, and those with the names $3 in the schemas $4, where an
-- empty one is any schema. Each comes with all its parts. With $5 the last column tells whether we have written the object.
-- The search_path has to be pg_catalog, so that every name has its schema.
--
-- In psql, first \set each of these to the text of the .sql file of that name: family, grants, keys, is_row_ours.
WITH families AS MATERIALIZED (
  SELECT DISTINCT class, id FROM (
    SELECT * FROM unnest($1::oid[], $2::oid[])
    UNION ALL SELECT class, id FROM unnest($3::name[], $4::name[]) wanted (name, place), nullif(place, '') schema, LATERAL (
      SELECT class, id FROM (
        SELECT tableoid, oid, relnamespace FROM pg_class WHERE relname = name
        UNION ALL SELECT tableoid, oid, pronamespace FROM pg_proc WHERE proname = name
        UNION ALL SELECT tableoid, oid, typnamespace FROM pg_type WHERE typname = name
        UNION ALL SELECT tableoid, oid, NULL FROM pg_namespace WHERE nspname = name
        UNION ALL SELECT tableoid, oid, NULL FROM pg_extension WHERE extname = name
        UNION ALL SELECT tableoid, oid, NULL FROM pg_statistic_ext WHERE stxname = name
        UNION ALL SELECT tableoid, oid, NULL FROM pg_default_acl WHERE name = 'privileges') found (class, id, namespace)
      WHERE (id >= 16384 OR namespace IS NULL) AND (namespace = to_regnamespace(quote_ident(schema))) IS NOT FALSE
        AND (schema IS NULL OR namespace IS NULL OR to_regnamespace(quote_ident(schema)) IS NOT NULL)
      LIMIT CASE WHEN schema IS NULL THEN 20 END) named
  ) asked (asked_class, asked_id), LATERAL (:family) family (class, id)
  -- The system's own objects have no definition to put back, but a schema such as public has grants.
  WHERE id >= 16384 OR class = 'pg_namespace'::regclass),
-- An object that an extension or another object has brought along is made and dropped with that.
tops AS MATERIALIZED (
  SELECT class, id, concat(class, '/', id) AS key, (
    SELECT concat(refclassid, '/', refobjid, '/' || nullif(refobjsubid, 0) || '/identity') FROM pg_depend
    WHERE classid = class AND objid = id AND objsubid = 0 AND deptype IN ('e', 'i') AND (refclassid, refobjid) <> (class, id)
    LIMIT 1) AS maker
  FROM families),
relations AS MATERIALIZED (
  SELECT c.*, tops.*, c.oid::regclass::text AS name,
    CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'MATERIALIZED VIEW' WHEN 'S' THEN 'SEQUENCE' WHEN 'f' THEN 'FOREIGN TABLE'
      ELSE 'TABLE' END AS word
  FROM tops, LATERAL (SELECT *, xmin AS version FROM pg_class WHERE class = 'pg_class'::regclass AND oid = id OFFSET 0) c),
columns AS MATERIALIZED (
  SELECT r.key AS parent, r.key || '/' || attnum AS key, r.name AS relation, r.word, relkind, relowner, attrelid, attnum,
    quote_ident(attname) AS own, format_type(atttypid, atttypmod) AS type, atttypid, a.xmin AS version, attacl, attislocal,
    attnotnull, attidentity, attgenerated <> '' AS is_generated, expression, default_version, has_type_default,
    format('ALTER %s %s%s ALTER %I ', r.word, CASE WHEN r.word = 'TABLE' THEN 'ONLY ' END, r.name, attname) AS alter_only,
    format('ALTER %s %s ALTER %I ', r.word, r.name, attname) AS alter_all,
    concat(format_type(atttypid, atttypmod), ' COLLATE ' || nullif(attcollation, typcollation)::regcollation,
      CASE WHEN attgenerated <> '' THEN
        format(' GENERATED ALWAYS AS (%s) %s', expression, CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END) END) AS definition,
    (to_jsonb(attmissingval) -> 0)::text AS missing, nullif(attstorage, typstorage) AS storage,
    nullif(attstattarget, -1) AS statistics, attcompression, attoptions
  FROM relations r, LATERAL (
    SELECT *, xmin FROM pg_attribute WHERE attrelid = r.id AND attnum > 0 AND NOT attisdropped AND r.relkind <> 'S' OFFSET 0) a,
    LATERAL (SELECT typcollation, typstorage, typdefaultbin IS NOT NULL AND NOT typnotnull AS has_type_default
      FROM pg_type WHERE oid = atttypid OFFSET 0) t
    LEFT JOIN LATERAL (SELECT pg_get_expr(adbin, adrelid), xmin
      FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum OFFSET 0) d (expression, default_version) ON true),
-- The objects that Postgres itself has an address for. `target` is how ALTER, COMMENT and DROP name one.
addressed (key, parent, kind, name, target, own, namespace, definition, make, change, remove, rename, version, owner, acl, acl_kind, class, id, sub, facts) AS MATERIALIZED (
  SELECT key, maker, 'schema', quote_ident(nspname), 'SCHEMA ' || quote_ident(nspname), nspname::text, 0::oid, '',
    ARRAY['CREATE SCHEMA ' || quote_ident(nspname)], 'never', NULL::text[], NULL, xmin, nspowner, nspacl, 'n', class, id, 0, NULL::json
  FROM tops, LATERAL (SELECT *, xmin FROM pg_namespace WHERE class = 'pg_namespace'::regclass AND oid = id OFFSET 0) n
  WHERE nspname !~ '^pg_'

  UNION ALL SELECT key, NULL, 'extension', quote_ident(extname), 'EXTENSION ' || quote_ident(extname), extname, extnamespace,
    'VERSION ' || quote_literal(extversion),
    ARRAY[format('CREATE EXTENSION %I SCHEMA %s VERSION %L', extname, extnamespace::regnamespace, extversion)],
    'never', NULL, NULL, xmin, NULL, NULL, NULL, class, id, 0, NULL
  FROM tops, LATERAL (SELECT *, xmin FROM pg_extension WHERE class = 'pg_extension'::regclass AND oid = id OFFSET 0) e

  UNION ALL SELECT key, maker, 'type', name, CASE typtype WHEN 'd' THEN 'DOMAIN ' ELSE 'TYPE ' END || name, typname, typnamespace,
    coalesce(body, ''), CASE WHEN body IS NULL THEN '{}' ELSE ARRAY[format('CREATE %s %s AS %s', CASE typtype WHEN 'd' THEN 'DOMAIN' ELSE 'TYPE' END, name, body)] END,
    -- No cast leads back from a composite type in a table, and a partition key cannot get another type.
    CASE WHEN (SELECT true FROM pg_depend d WHERE refclassid = class AND refobjid IN (id, typarray) AND objsubid > 0 AND (typtype = 'c'
      OR (SELECT relkind = 'c' FROM pg_class WHERE oid = objid) OR (SELECT objsubid = ANY (partattrs) FROM pg_partitioned_table WHERE partrelid = objid)) LIMIT 1) THEN 'never' ELSE 'rebuild' END,
    NULL, NULL, coalesce(newest, xmin), typowner, typacl, 'T', class, id, 0, NULL
  FROM tops, LATERAL (SELECT *, xmin, format_type(oid, NULL) AS name FROM pg_type WHERE class = 'pg_type'::regclass AND oid = id OFFSET 0) t,
    LATERAL (SELECT CASE typtype
      WHEN 'e' THEN format('ENUM (%s)', (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = id))
      WHEN 'd' THEN concat(format_type(typbasetype, typtypmod),
        ' COLLATE ' || nullif(typcollation, (SELECT b.typcollation FROM pg_type b WHERE b.oid = t.typbasetype))::regcollation)
      WHEN 'c' THEN format('(%s)', (SELECT string_agg(concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod),
          ' COLLATE ' || nullif(attcollation, (SELECT b.typcollation FROM pg_type b WHERE b.oid = atttypid))::regcollation), ', ' ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = typrelid AND NOT attisdropped)) END,
      (SELECT xmin FROM (SELECT xmin FROM pg_enum WHERE enumtypid = id UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid = typrelid
        UNION ALL SELECT t.xmin) versions ORDER BY age(xmin) LIMIT 1)) d (body, newest)

  UNION ALL SELECT key, maker, 'function', id::regprocedure::text,
    CASE prokind WHEN 'p' THEN 'PROCEDURE ' ELSE 'ROUTINE ' END || id::regprocedure, proname, pronamespace,
    coalesce(body, ''), array_remove(ARRAY[body], NULL), 'set', NULL, NULL, xmin, proowner, proacl, 'f', class, id, 0, NULL
  FROM tops, LATERAL (SELECT *, xmin, CASE WHEN prokind <> 'a' AND maker IS NULL THEN rtrim(pg_get_functiondef(oid), E'\n') END AS body
    FROM pg_proc WHERE class = 'pg_proc'::regclass AND oid = id OFFSET 0) p

  UNION ALL SELECT key, maker, lower(word), name, word || ' ' || name, relname, relnamespace, coalesce(body, ''),
    CASE relkind WHEN 'v' THEN ARRAY[format('CREATE OR REPLACE VIEW %s AS %s', name, body)]
      WHEN 'm' THEN ARRAY[format('CREATE MATERIALIZED VIEW %s AS %s WITH %s', name, body, CASE WHEN relispopulated THEN 'DATA' ELSE 'NO DATA' END)]
      WHEN 'S' THEN array_remove(ARRAY[CASE WHEN maker IS NULL THEN format('CREATE SEQUENCE IF NOT EXISTS %s %s', name, body) END,
        format('ALTER SEQUENCE %s %s', name, body)], NULL)
      WHEN 'f' THEN '{}'
      ELSE CASE WHEN reloftype <> 0 THEN '{}' ELSE ARRAY[concat('CREATE TABLE ', name, CASE WHEN relispartition
        THEN format(' PARTITION OF %s %s', parents, pg_get_expr(relpartbound, id))
        ELSE format(' (%s)%s', (SELECT string_agg(own || ' ' || definition, ', ' ORDER BY attnum) FROM columns WHERE attrelid = id AND attislocal),
          ' INHERITS (' || parents || ')') END, ' ' || nullif(body, ''))] END END,
    CASE WHEN relkind IN ('v', 'S') THEN 'set' WHEN relkind = 'm' THEN 'rebuild' ELSE 'never' END, NULL, NULL,
    coalesce((SELECT xmin FROM (SELECT xmin FROM pg_rewrite WHERE ev_class = id AND rulename = '_RETURN'
      UNION ALL SELECT xmin FROM pg_sequence WHERE seqrelid = id UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid = id AND relkind IN ('v', 'm')
      UNION ALL SELECT version) versions ORDER BY age(xmin) LIMIT 1), version),
    relowner, relacl, CASE relkind WHEN 'S' THEN 's' ELSE 'r' END, class, id, 0,
    CASE WHEN relkind = 'r' THEN json_build_object('table', json_build_object('bytes', pg_relation_size(id),
        'key', coalesce((SELECT ARRAY(SELECT quote_ident(unnest(names))) FROM (SELECT id) s (t), LATERAL (:keys) keys LIMIT 1), '{}'),
        'isOpen', has_table_privilege(id, 'SELECT') AND NOT row_security_active(id) AND (pg_has_role(relowner, 'USAGE')
          OR has_table_privilege(id, 'INSERT') AND has_table_privilege(id, 'UPDATE') AND has_table_privilege(id, 'DELETE')
            AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = id AND NOT tgisinternal))))
      WHEN relkind = 'S' THEN json_build_object('sequence', CASE WHEN has_sequence_privilege(id, 'SELECT, USAGE') THEN pg_sequence_last_value(id)::text END) END
  FROM relations, LATERAL (SELECT
    CASE WHEN relkind IN ('v', 'm') THEN rtrim(ltrim(pg_get_viewdef(id)), ';')
      WHEN relkind = 'S' THEN (SELECT format('AS %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE', seqtypid::regtype,
        seqincrement, seqmin, seqmax, seqstart, seqcache, CASE WHEN NOT seqcycle THEN 'NO ' END) FROM pg_sequence WHERE seqrelid = id)
      ELSE concat_ws(' ', 'PARTITION BY ' || pg_get_partkeydef(id), 'OF ' || nullif(reloftype, 0)::regtype,
        (SELECT 'USING ' || quote_ident(amname) FROM pg_am WHERE oid = relam AND amname <> 'heap')) END,
    (SELECT string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno) FROM pg_inherits WHERE inhrelid = id)) d (body, parents)

  -- A view's columns come with its definition, and are here for their names, comments and grants.
  UNION ALL SELECT key, parent, 'column', relation || '.' || own, format('COLUMN %s.%s', relation, own), own, NULL,
    CASE WHEN is_own THEN definition ELSE '' END,
    CASE WHEN NOT is_own THEN '{}'
      -- The default of a domain must not take the place of the rows' nulls.
      WHEN has_type_default AND NOT is_generated
        THEN ARRAY[format('ALTER %s %s ADD %s %s DEFAULT NULL', word, relation, own, definition), alter_all || 'DROP DEFAULT']
      ELSE ARRAY[format('ALTER %s %s ADD %s %s', word, relation, own, definition)] END, 'convert',
    CASE WHEN is_own THEN ARRAY[format('ALTER %s %s DROP %s', word, relation, own)] ELSE '{}' END,
    format('ALTER %s %s RENAME %s TO ', word, relation, own), version, relowner, attacl, CASE WHEN attacl <> '{}' THEN 'c' END,
    'pg_class'::regclass, attrelid, attnum,
    CASE WHEN is_own THEN json_build_object('column', json_build_object('table', relation, 'type', type, 'typeOid', atttypid::int8,
      'isGenerated', is_generated, 'missing', missing)) END
  FROM columns, LATERAL (SELECT relkind NOT IN ('v', 'm')) o (is_own)

  UNION ALL SELECT concat(c.tableoid, '/', c.oid), key,
    CASE contype WHEN 'n' THEN 'not null' WHEN 'f' THEN 'foreign key' ELSE 'constraint' END, format('%I on %s', conname, name),
    format('CONSTRAINT %I ON %s%s', conname, CASE WHEN contypid <> 0 THEN 'DOMAIN ' END, name), conname, NULL, body,
    ARRAY[format('%s ADD CONSTRAINT %I %s', alter_it, conname, body)], 'recreate', ARRAY[format('%s DROP CONSTRAINT %I', alter_it, conname)],
    format('%s RENAME CONSTRAINT %I TO ', alter_it, conname), xmin, NULL, NULL, NULL, c.tableoid, c.oid, 0, NULL
  FROM tops, LATERAL (
    SELECT *, xmin, tableoid FROM pg_constraint WHERE class = 'pg_class'::regclass AND conrelid = id
    UNION ALL SELECT *, xmin, tableoid FROM pg_constraint WHERE class = 'pg_type'::regclass AND contypid = id OFFSET 0) c,
    LATERAL (SELECT CASE contypid WHEN 0 THEN id::regclass::text ELSE format_type(id, NULL) END) n (name),
    LATERAL (SELECT CASE contypid WHEN 0 THEN 'ALTER TABLE ' ELSE 'ALTER DOMAIN ' END || name, pg_get_constraintdef(c.oid),
      (SELECT ' WITH (' || array_to_string(reloptions, ', ') || ')' FROM pg_class WHERE oid = conindid AND contype IN ('p', 'u'))) d (alter_it, plain, options),
    LATERAL (SELECT regexp_replace(plain, '( DEFERRABLE.*)?$', coalesce(options, '') || '\1')) b (body)
  WHERE contype <> 't' AND (contype IN ('p', 'u', 'x') OR conislocal AND conparentid = 0) AND (contype <> 'n' OR contypid = 0)

  UNION ALL SELECT concat(class, '/', indexrelid), key, 'index', indexrelid::regclass::text, 'INDEX ' || indexrelid::regclass, i.relname, NULL,
    concat_ws('; ', body, nullif(array_to_string(targets, '; '), '')),
    CASE i.relkind WHEN 'I' THEN replace(body, ' ON ONLY ', ' ON ') ELSE body END || targets, 'recreate', NULL, NULL, i.xmin,
    NULL, NULL, NULL, class, indexrelid, 0, NULL
  FROM relations, LATERAL (SELECT indexrelid, pg_get_indexdef(indexrelid) AS body FROM pg_index WHERE indrelid = id
      AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = id AND conindid = indexrelid AND contype IN ('p', 'u', 'x')) OFFSET 0) x,
    LATERAL (SELECT relname, relkind, xmin, ARRAY(SELECT format('ALTER INDEX %s ALTER %s SET STATISTICS %s', indexrelid::regclass, attnum, attstattarget)
      FROM pg_attribute WHERE attrelid = indexrelid AND attstattarget > 0) AS targets FROM pg_class WHERE oid = indexrelid OFFSET 0) i

  UNION ALL SELECT concat(catalog, '/', part), key, lower(what), format('%I on %s', own, name), format('%s %I ON %s', what, own, name), own, NULL,
    concat(body, ' -- ' || state), array_remove(ARRAY[body, CASE WHEN state IS NOT NULL THEN format('ALTER TABLE %s %s %s %I', name, state, what, own) END], NULL),
    'recreate', NULL, NULL, xmin, NULL, NULL, NULL, catalog, part, 0, NULL
  FROM relations, LATERAL (
    SELECT tableoid, oid, 'TRIGGER', tgname, pg_get_triggerdef(oid), tgenabled, xmin FROM pg_trigger
    WHERE tgrelid = id AND NOT tgisinternal AND tgparentid = 0
    UNION ALL SELECT tableoid, oid, 'RULE', rulename, rtrim(pg_get_ruledef(oid), ';'), ev_enabled, xmin FROM pg_rewrite
    WHERE ev_class = id AND rulename <> '_RETURN'
    UNION ALL SELECT tableoid, oid, 'POLICY', polname, concat(format('CREATE POLICY %I ON %s AS %s FOR %s TO %s', polname, name,
        CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
        CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
        (SELECT string_agg(CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END, ', ') FROM unnest(polroles) role)),
      ' USING (' || pg_get_expr(polqual, id) || ')', ' WITH CHECK (' || pg_get_expr(polwithcheck, id) || ')'), 'O', xmin
    FROM pg_policy WHERE polrelid = id OFFSET 0) p (catalog, part, what, own, body, enabled, xmin),
    LATERAL (SELECT CASE enabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' WHEN 'A' THEN 'ENABLE ALWAYS' END) s (state)

  -- An object of any other kind can be dropped. Only statistics can be made again.
  UNION ALL SELECT key, maker, 'other', type || ' ' || identity, upper(replace(type, 'statistics object', 'statistics')) || ' ' || identity,
    coalesce(name, ''), NULL, coalesce(array_to_string(body, '; '), ''), coalesce(body, '{}'), 'recreate', NULL, NULL, '0', NULL, NULL, NULL, class, id, 0, NULL
  FROM tops, LATERAL (SELECT (pg_identify_object(class, id, 0)).*, (SELECT array_remove(ARRAY[pg_get_statisticsobjdef(id),
      'ALTER STATISTICS ' || own || ' SET STATISTICS ' || nullif(stxstattarget, -1), format('ALTER STATISTICS %s OWNER TO %s', own, stxowner::regrole)], NULL)
    FROM pg_statistic_ext, format('%s.%I', stxnamespace::regnamespace, stxname) own WHERE class = 'pg_statistic_ext'::regclass AND oid = id) AS body
    WHERE class <> ALL ('{pg_namespace,pg_extension,pg_type,pg_proc,pg_class,pg_default_acl,pg_constraint,pg_trigger,pg_policy,pg_rewrite,pg_attrdef,pg_amop,pg_amproc}'::regclass[]::oid[])
    OFFSET 0) o
  WHERE identity IS NOT NULL),
-- What can be granted on: `acl` applies to `subject`. Default privileges need a `prefix`, and for a whole database they
-- take the place of the `built_in` ones.
granted (key, parent, name, subject, columns, prefix, acl, built_in, owner, version) AS (
  SELECT key || '/grant', key, lower(split_part(target, ' ', 1)) || ' ' || name,
    CASE acl_kind WHEN 'r' THEN 'TABLE ' || name WHEN 'c' THEN 'TABLE ' || left(name, -length(own) - 1) ELSE target END,
    CASE acl_kind WHEN 'c' THEN format(' (%s)', own) ELSE '' END, '', coalesce(acl, acldefault(acl_kind::"char", owner)), NULL::aclitem[], owner, version
  FROM addressed WHERE acl_kind IS NOT NULL
  UNION ALL SELECT key, NULL, format('%s%s', lower(prefix), lower(subject)), subject, '', prefix, defaclacl,
    CASE defaclnamespace WHEN 0 THEN acldefault(translate(defaclobjtype::text, 'S', 's')::"char", defaclrole) END, defaclrole, xmin
  FROM tops, LATERAL (SELECT *, xmin,
      concat('ALTER DEFAULT PRIVILEGES FOR ROLE ', defaclrole::regrole, ' IN SCHEMA ' || nullif(defaclnamespace, 0)::regnamespace, ' ') AS prefix,
      CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'FUNCTIONS' WHEN 'T' THEN 'TYPES' WHEN 'n' THEN 'SCHEMAS'
        ELSE 'LARGE OBJECTS' END AS subject
    FROM pg_default_acl WHERE class = 'pg_default_acl'::regclass AND oid = id OFFSET 0) d),
-- The parts that have no address, and no name of their own.
settings (key, parent, kind, name, definition, make, change, remove, version) AS (
  SELECT key || '/comment', key, 'comment', lower(split_part(target, ' ', 1)) || ' ' || name, description,
    ARRAY[format('COMMENT ON %s IS %L', target, description)], 'set', ARRAY[format('COMMENT ON %s IS NULL', target)], xmin
  FROM addressed, LATERAL (SELECT description, xmin FROM pg_description WHERE (objoid, classoid, objsubid) = (id, class, sub) OFFSET 0) d

  -- Nobody can give back what belongs to a role that is not theirs.
  UNION ALL SELECT key || '/owner', key, 'owner', lower(split_part(target, ' ', 1)) || ' ' || name, owner::regrole::text,
    ARRAY[format('ALTER %s OWNER TO %s', target, owner::regrole)], CASE WHEN pg_has_role(owner, 'USAGE') THEN 'set' ELSE 'never' END, '{}', version
  FROM addressed WHERE owner IS NOT NULL AND sub = 0

  -- Only the role that has passed a privilege on could grant it again.
  UNION ALL SELECT key, parent, 'grant', name, coalesce(now.definition, ''), coalesce(usual.revokes, '{}') || now.grants,
    CASE WHEN now.definition ~ ' GRANTED BY ' THEN 'never' ELSE 'reset' END,
    coalesce(now.revokes, '{}') || usual.grants, version
  FROM granted, LATERAL (:grants) now, LATERAL (SELECT usual.* FROM (SELECT built_in) b (acl), LATERAL (:grants) usual) usual

  UNION ALL SELECT key || '/' || part, key, CASE WHEN part IN ('default', 'not null', 'identity') THEN part ELSE 'setting' END,
    relation || '.' || own || CASE WHEN part IN ('default', 'not null', 'identity') THEN '' ELSE ' ' || part END,
    body, ARRAY[alter_it || make], change, ARRAY[alter_it || remove], coalesce(own_version, version)
  FROM columns, LATERAL (VALUES
    ('default', CASE WHEN NOT is_generated THEN expression END, alter_only, 'SET DEFAULT ' || expression, 'set', 'DROP DEFAULT', default_version),
    -- From Postgres 18 on it is a constraint with a name.
    ('not null', CASE WHEN attnotnull AND current_setting('server_version_num')::int4 < 180000 THEN 'NOT NULL' END, alter_all, 'SET NOT NULL', 'set', 'DROP NOT NULL', NULL),
    ('storage', storage::text, alter_only, 'SET STORAGE ' || CASE storage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END, 'set',
      (SELECT 'SET STORAGE ' || CASE typstorage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END
        FROM pg_type WHERE oid = atttypid AND storage IS NOT NULL), NULL),
    ('statistics', statistics::text, alter_only, 'SET STATISTICS ' || statistics, 'set', 'SET STATISTICS -1', NULL),
    ('compression', nullif(attcompression, '')::text, alter_only, 'SET COMPRESSION ' || CASE attcompression WHEN 'l' THEN 'lz4' ELSE 'pglz' END, 'set', 'SET COMPRESSION default', NULL),
    ('options', array_to_string(attoptions, ', '), alter_only, 'SET (' || array_to_string(attoptions, ', ') || ')', 'reset', 'RESET (n_distinct, n_distinct_inherited)', NULL)
  ) parts (part, body, alter_it, make, change, remove, own_version) WHERE body IS NOT NULL

  UNION ALL SELECT key || '/identity', key, 'identity', relation || '.' || own, mode,
    ARRAY[format('%sADD %s AS IDENTITY (SEQUENCE NAME %s)', alter_all, mode, sequence)], 'never', ARRAY[alter_all || 'DROP IDENTITY'], version
  FROM columns, LATERAL (SELECT objid::regclass FROM pg_depend WHERE attidentity <> '' AND deptype = 'i' AND classid = 'pg_class'::regclass
      AND (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass::oid, attrelid, attnum::int4) OFFSET 0) s (sequence),
    LATERAL (SELECT 'GENERATED BY DEFAULT'::text) m (mode)
  UNION ALL SELECT key || '/always', key || '/identity', 'setting', relation || '.' || own || ' identity', 'GENERATED ALWAYS',
    ARRAY[alter_all || 'SET GENERATED ALWAYS'], 'set', ARRAY[alter_all || 'SET GENERATED BY DEFAULT'], version
  FROM columns WHERE attidentity = 'a'

  UNION ALL SELECT key || '/' || part, key, CASE part WHEN 'parent' THEN part ELSE 'setting' END, name || ' ' || part, body,
    ARRAY[format('ALTER %s %s %s', word, name, make)], change, ARRAY[format('ALTER %s %s %s', word, name, remove)], version
  FROM relations r, LATERAL (
    SELECT array_to_string(array_agg(format('%s%s = %L', prefix, option_name, option_value) ORDER BY prefix, option_name), ', '),
      array_to_string(array_agg(prefix || option_name), ', ')
    FROM (VALUES ('', reloptions), ('toast.', (SELECT t.reloptions FROM pg_class t WHERE t.oid = r.reltoastrelid))) lists (prefix, list),
      pg_options_to_table(list)) o (options, option_names), LATERAL (
    SELECT max(own) FILTER (WHERE indisclustered), max(own) FILTER (WHERE indisreplident)
    FROM pg_index, LATERAL (SELECT quote_ident(i.relname) FROM pg_class i WHERE i.oid = indexrelid OFFSET 0) n (own)
    WHERE indrelid = id AND (indisclustered OR indisreplident)) i (clustered, identifying),
    LATERAL (SELECT CASE WHEN relkind IN ('r', 'p') THEN CASE relreplident WHEN 'n' THEN 'NOTHING' WHEN 'f' THEN 'FULL'
      WHEN 'i' THEN 'USING INDEX ' || identifying END END) ri (replica), LATERAL (VALUES
    ('options', options, 'SET (' || options || ')', 'reset', 'RESET (' || option_names || ')'),
    ('row security', CASE WHEN relrowsecurity THEN 'ENABLE' END, 'ENABLE ROW LEVEL SECURITY', 'set', 'DISABLE ROW LEVEL SECURITY'),
    ('forced row security', CASE WHEN relforcerowsecurity THEN 'FORCE' END, 'FORCE ROW LEVEL SECURITY', 'set', 'NO FORCE ROW LEVEL SECURITY'),
    ('logging', CASE WHEN relpersistence = 'u' THEN 'UNLOGGED' END, 'SET UNLOGGED', 'set', 'SET LOGGED'),
    ('clustering', clustered, 'CLUSTER ON ' || clustered, 'set', 'SET WITHOUT CLUSTER'),
    ('replica identity', replica, 'REPLICA IDENTITY ' || replica, 'set', 'REPLICA IDENTITY DEFAULT'),
    ('tablespace', (SELECT quote_ident(spcname) FROM pg_tablespace WHERE oid = reltablespace),
      (SELECT 'SET TABLESPACE ' || quote_ident(spcname) FROM pg_tablespace WHERE oid = reltablespace), 'set', 'SET TABLESPACE pg_default')
  ) parts (part, body, make, change, remove) WHERE body IS NOT NULL

  -- A partition's copy of a trigger comes with its parent's, and can be switched on and off alone.
  UNION ALL SELECT key || '/trigger ' || tgname, key, 'setting', format('%s trigger %I', name, tgname), states[1],
    ARRAY[format('ALTER TABLE ONLY %s %s TRIGGER %I', name, states[1], tgname)], 'set',
    ARRAY[format('ALTER TABLE ONLY %s %s TRIGGER %I', name, states[2], tgname)], version
  FROM relations, LATERAL (SELECT tgname, ARRAY(
      SELECT CASE state WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' WHEN 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE' END
      FROM unnest(ARRAY[tgenabled, (SELECT p.tgenabled FROM pg_trigger p WHERE p.oid = t.tgparentid)]) state) AS states
    FROM pg_trigger t WHERE relispartition AND tgrelid = id AND tgparentid <> 0 AND tgfoid >= 16384 OFFSET 0) t
  WHERE states[1] <> states[2]

  UNION ALL SELECT key || '/comment ' || attname, key, 'comment', 'attribute ' || attribute, description,
    ARRAY[format('COMMENT ON COLUMN %s IS %L', attribute, description)], 'set', ARRAY[format('COMMENT ON COLUMN %s IS NULL', attribute)], xmin
  FROM addressed, LATERAL (SELECT attname, format('%s.%I', name, attname) AS attribute, description, xmin
    FROM pg_description, LATERAL (SELECT attname FROM pg_attribute WHERE attrelid = objoid AND attnum = objsubid OFFSET 0) a
    WHERE kind = 'type' AND classoid = 'pg_class'::regclass AND objoid = (SELECT typrelid FROM pg_type WHERE oid = id) OFFSET 0) d

  UNION ALL SELECT key || '/index comment', key, 'comment', 'index of ' || name, description,
    ARRAY[format('COMMENT ON INDEX %s IS %L', objoid::regclass, description)], 'set', ARRAY[format('COMMENT ON INDEX %s IS NULL', objoid::regclass)], xmin
  FROM addressed, LATERAL (SELECT objoid, description, xmin FROM pg_description WHERE kind = 'constraint' AND classoid = 'pg_class'::regclass
    AND objoid = (SELECT conindid FROM pg_constraint WHERE oid = id) OFFSET 0) d

  UNION ALL SELECT key || '/parent/' || inhseqno, key, 'parent', format('%s, parent %s', name, inhseqno),
    concat(inhparent::regclass, ' ' || pg_get_expr(relpartbound, id)),
    ARRAY[CASE WHEN relispartition THEN format('ALTER TABLE %s ATTACH PARTITION %s %s', inhparent::regclass, name, pg_get_expr(relpartbound, id))
      ELSE format('ALTER TABLE %s INHERIT %s', name, inhparent::regclass) END], 'recreate',
    ARRAY[CASE WHEN relispartition THEN format('ALTER TABLE %s DETACH PARTITION %s', inhparent::regclass, name)
      ELSE format('ALTER TABLE %s NO INHERIT %s', name, inhparent::regclass) END], xmin
  FROM relations, LATERAL (SELECT *, xmin FROM pg_inherits WHERE inhrelid = id OFFSET 0) i

  UNION ALL SELECT key || '/owned by', key, 'setting', name || ' owned by', owner_column, ARRAY[format('ALTER SEQUENCE %s OWNED BY %s', name, owner_column)],
    'set', ARRAY[format('ALTER SEQUENCE %s OWNED BY NONE', name)], xmin
  FROM relations, LATERAL (SELECT (pg_identify_object(refclassid, refobjid, refobjsubid)).identity, xmin FROM pg_depend
    WHERE relkind = 'S' AND (classid, objid, refclassid, deptype) = (class, id, class, 'a') OFFSET 0) d (owner_column, xmin)

  UNION ALL SELECT key || '/' || part, key, part, format_type(id, NULL), body, ARRAY[format('ALTER DOMAIN %s SET %s', format_type(id, NULL), make)],
    'set', ARRAY[format('ALTER DOMAIN %s DROP %s', format_type(id, NULL), upper(part))], xmin
  FROM tops, LATERAL (SELECT typnotnull, pg_get_expr(typdefaultbin, 0) AS expression, xmin FROM pg_type
      WHERE class = 'pg_type'::regclass AND oid = id AND typtype = 'd' OFFSET 0) t,
    LATERAL (VALUES ('default', expression, 'DEFAULT ' || expression), ('not null', CASE WHEN typnotnull THEN 'NOT NULL' END, 'NOT NULL')) parts (part, body, make)
  WHERE body IS NOT NULL)
SELECT key, parent, kind, name, own, schema, definition, to_json(make), change, to_json(remove), rename, move, facts, xmin::text::int8,
  CASE WHEN $5 THEN (:is_row_ours) ELSE false END
FROM (
  SELECT key, parent, kind, name, CASE kind WHEN 'column' THEN own ELSE quote_ident(own) END, nullif(namespace, 0)::regnamespace::text,
    definition, make, change, CASE WHEN parent IS NOT NULL AND namespace IS NOT NULL THEN '{}' ELSE coalesce(remove, ARRAY['DROP ' || target]) END,
    coalesce(rename, 'ALTER ' || target || ' RENAME TO '), CASE WHEN namespace <> 0 THEN 'ALTER ' || target || ' SET SCHEMA ' END, facts, version
  FROM addressed
  UNION ALL SELECT key, parent, kind, name, '', NULL, definition, make, change, remove, NULL, NULL, NULL, version FROM settings
  UNION ALL SELECT concat(e.tableoid, '/', e.oid), key, 'label', format('%L of %s', enumlabel, format_type(id, NULL)), quote_literal(enumlabel), NULL, '', '{}', 'never', '{}',
    format('ALTER TYPE %s RENAME VALUE %L TO ', format_type(id, NULL), enumlabel), NULL, NULL, xmin
  FROM tops, LATERAL (SELECT *, xmin, tableoid FROM pg_enum WHERE class = 'pg_type'::regclass AND enumtypid = id OFFSET 0) e
  -- These relations come and go with their table or constraint. They are here so that their locks can be accounted for.
  UNION ALL SELECT concat(class, '/', part), key, 'storage', '', '', NULL, '', '{}', 'never', '{}', NULL, NULL, NULL, version
  FROM relations, LATERAL (SELECT reltoastrelid UNION ALL SELECT indexrelid FROM pg_index WHERE indrelid = reltoastrelid
    UNION ALL SELECT conindid FROM pg_constraint WHERE conrelid = id AND contype IN ('p', 'u', 'x')) parts (part) WHERE part <> 0
  UNION ALL SELECT concat('pg_class'::regclass::oid, '/', typrelid), key, 'storage', '', '', NULL, '', '{}', 'never', '{}', NULL, NULL, NULL, xmin
  FROM tops, LATERAL (SELECT typrelid, xmin FROM pg_type WHERE class = 'pg_type'::regclass AND oid = id AND typrelid <> 0 OFFSET 0) t
) objects (key, parent, kind, name, own, schema, definition, make, change, remove, rename, move, facts, xmin)
