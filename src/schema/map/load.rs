//! Reads the map from the system catalogs. None of these queries takes a lock on a user's table.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use adaptive_pg_wire::SqlState;

use super::model::{Column, Function, Key, Map, Table, Type, unquoted};
use super::parts::Parts;
use crate::base::error::Result;
use crate::db::{Param, Sql, Target};
use crate::schema::scope::scope;

/// Past this many tables, the two slowest queries take longer than a second connection does.
const WORTH_TWO_BACKENDS: usize = 1000;

/// `$3` is one of the system's schemas, or null for all the others.
const TABLES: &str = with_visible!(
    "SELECT t.oid::int8, nspname, relname, quote_ident(nspname), quote_ident(relname), kind,
      estimated_rows, greatest(relpages, 0), to_regclass(quote_ident(relname))::oid = t.oid,
      relrowsecurity AND row_security_active(t.oid),
      t.oid IN (SELECT objid FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_extension'::regclass AND deptype = 'e'),
      is_internal, relispartition
    FROM visible t WHERE nspname = $3::name OR $3::name IS NULL AND NOT is_system
    ORDER BY nspname, relname"
);

/// A column's own privileges are looked up only where the table's do not settle it, since each such
/// lookup costs more than the rest of its row.
const COLUMNS: &str =
    "SELECT attrelid::int8, attnum, quote_ident(attname), atttypid::int8, atttypmod,
      attnotnull, attgenerated = 'v', nullif(nullif(attcollation, 0), 100)::int8,
      has_table_privilege(attrelid, 'SELECT') OR has_column_privilege(attrelid, attnum, 'SELECT')
    FROM pg_attribute WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped
      AND (has_table_privilege(attrelid, 'SELECT, INSERT, UPDATE')
        OR has_column_privilege(attrelid, attnum, 'SELECT, INSERT, UPDATE'))";

type ColumnRow = (u32, i16, String, u32, i32, bool, bool, Option<u32>, Option<bool>);

/// `chain` follows a type through domains, and into the items of an array.
const TYPES: &str = "SELECT replace(replace(replace(format_type(given, modifier),
        'character varying', 'varchar'), 'timestamp with time zone', 'timestamptz'), ' without time zone', ''),
      coalesce(base.oid::int8, 0), coalesce(base.typcategory, 'X'), base.enumeration
    FROM ROWS FROM (unnest($1::oid[]), unnest($2::int4[])) WITH ORDINALITY wanted (given, modifier, place)
    LEFT JOIN LATERAL (
      WITH RECURSIVE chain AS (
        SELECT oid, typtype, typcategory, typbasetype, typelem, 0 AS depth FROM pg_type WHERE oid = given
        UNION ALL SELECT y.*, depth + 1 FROM chain c, LATERAL (
          SELECT oid, typtype, typcategory, typbasetype, typelem FROM pg_type
          WHERE oid = coalesce(nullif(c.typbasetype, 0), c.typelem) LIMIT 1) y)
      SELECT oid, typcategory, (SELECT json_build_array(format_type(e.oid, NULL),
          ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = e.oid ORDER BY enumsortorder))
        FROM chain e WHERE typtype = 'e') AS enumeration
      FROM chain WHERE typtype <> 'd' ORDER BY depth LIMIT 1) base ON true
    ORDER BY place";

const COMMENTS: &str = concat!(
    "SELECT objoid::int8, objsubid,",
    cut!("description", 1000),
    "FROM pg_description WHERE classoid = 'pg_class'::regclass AND objoid = ANY ($1::oid[])"
);

const UNIQUE: &str = "SELECT indrelid::int8, indisprimary, to_json((indkey::int2[])[0:indnkeyatts - 1])
    FROM pg_index WHERE indisunique AND indisvalid AND indpred IS NULL AND indrelid = ANY ($1::oid[])";

const CHILDREN: &str = "SELECT inhrelid::int8, inhparent::int8, relkind = 'f', greatest(relpages, 0)
    FROM pg_inherits, LATERAL (SELECT relkind, relpages FROM pg_class WHERE oid = inhrelid LIMIT 1) c
    WHERE relkind IN ('r', 'p', 'f') ORDER BY inhrelid, inhseqno";

/// Every key as it was declared, without its copies for partitions. Whoever uses one leaves
/// out those that may not be used. The operator is the key's own, which for an extension's type may
/// be off the login's path. Between two collations other than the default, Postgres will not choose.
const KEYS: &str = "SELECT conrelid::int8, confrelid::int8,
      CASE WHEN pg_partition_root(conrelid) <> conrelid THEN (
        SELECT json_agg(relid::int8) FROM pg_partition_ancestors(conrelid)) END,
      (SELECT json_agg(json_build_array(
          quote_ident(a.attname),
          (SELECT CASE WHEN pg_operator_is_visible(o.oid)
                OR NOT has_schema_privilege(oprnamespace, 'USAGE') THEN oprname::text
              ELSE format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) END
            FROM pg_operator o WHERE o.oid = conppeqop[i]),
          quote_ident(b.attname),
          CASE WHEN a.attcollation NOT IN (0, 100) AND b.attcollation NOT IN (0, 100, a.attcollation)
            THEN ' COLLATE ' || b.attcollation::regcollation ELSE '' END))
        FROM generate_subscripts(conkey, 1) i,
          LATERAL (SELECT attname, attcollation FROM pg_attribute
            WHERE attrelid = conrelid AND attnum = conkey[i] LIMIT 1) a,
          LATERAL (SELECT attname, attcollation FROM pg_attribute
            WHERE attrelid = confrelid AND attnum = confkey[i] LIMIT 1) b),
      (SELECT true FROM pg_index WHERE indrelid = conrelid AND indisunique AND indisvalid
        AND indpred IS NULL AND (indkey::int2[])[0:indnkeyatts - 1] <@ conkey LIMIT 1) IS NOT NULL
    FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 ORDER BY conname, oid";

/// What the login may call, without the functions of triggers and those that extensions bring.
const FUNCTIONS: &str = concat!(
    "SELECT nspname, proname, CASE prokind WHEN 'p' THEN 'procedure' ELSE 'function' END,
      concat(quote_ident(proname), '(', pg_get_function_identity_arguments(p.oid), ')',
        ' RETURNS ' || pg_get_function_result(p.oid)),",
    cut!("obj_description(p.oid, 'pg_proc')", 1000),
    "FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
    WHERE p.oid >= 16384 AND nspname !~ '^pg_'
      AND prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
      AND p.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_proc'::regclass AND deptype IN ('e', 'i'))
      AND has_schema_privilege(n.oid, 'USAGE') AND has_function_privilege(p.oid, 'EXECUTE')
    ORDER BY 1, 2, 4"
);

/// The queries are separate transactions. What changes between them may be missing, until the
/// next call notices that change.
pub async fn load(target: &Target<'_>, system_schema: Option<&str>) -> Result<Map> {
    let mut tables: Vec<Table> =
        target.fetch(scope(target, TABLES, [system_schema.into()])).await?;
    let oids = Param::array(tables.iter().map(|table| table.oid));
    let on_tables = |query| Sql::with(query, [oids.clone()]);
    let mut by_oid: HashMap<_, _> = tables.iter_mut().map(|table| (table.oid, table)).collect();

    let (columns, keys) = (target.fetch(on_tables(COLUMNS)), target.fetch::<Key>(Sql::new(KEYS)));
    let (columns, mut keys) = match by_oid.len() > WORTH_TWO_BACKENDS {
        true => tokio::try_join!(columns, keys)?,
        false => (columns.await?, keys.await?),
    };
    add_columns(target, &mut by_oid, columns).await?;
    for (oid, number, text) in target.fetch::<(u32, i16, String)>(on_tables(COMMENTS)).await? {
        match by_oid.get_mut(&oid) {
            Some(table) if number == 0 => table.comment = text,
            Some(table) if let Some(index) = position(table, number) => {
                table.columns[index].comment = text
            }
            _ => {}
        }
    }
    for (oid, is_primary, numbers) in
        target.fetch::<(u32, bool, Vec<i16>)>(on_tables(UNIQUE)).await?
    {
        let Some(table) = by_oid.get_mut(&oid) else { continue };
        // The visible part of a key is no key.
        let key: Option<Vec<_>> = numbers.iter().map(|&number| position(table, number)).collect();
        if let Some(&[only]) = key.as_deref() {
            table.columns[only].is_unique = true;
        }
        if is_primary {
            table.primary_key = key.unwrap_or_default();
        }
    }
    add_families(&mut by_oid, &target.fetch(Sql::new(CHILDREN)).await?);

    for key in &mut keys {
        let to = by_oid.get(&key.to).map_or("", |table| &table.name);
        key.names_a_role = Parts::of(&unquoted(&key.comparisons[0][0])).names_a_role_towards(to);
    }
    let mut functions: Vec<Function> = Vec::new();
    // A signature can name any table, so a caller with `tables` gets none. A tenant's list is no
    // such limit, and `Sight` decides for it.
    if (target.tables.is_none() || target.tenancy.is_some()) && system_schema.is_none() {
        match target.fetch(Sql::new(FUNCTIONS)).await {
            Err(error) if error.sqlstate == SqlState::INSUFFICIENT_PRIVILEGE => {}
            found => functions = found?,
        }
    }
    Ok(Map::new(tables, keys, functions))
}

fn position(table: &Table, number: i16) -> Option<usize> {
    table.columns.binary_search_by_key(&number, |column| column.number).ok()
}

async fn add_columns(
    target: &Target<'_>,
    tables: &mut HashMap<u32, &mut Table>,
    mut rows: Vec<ColumnRow>,
) -> Result<()> {
    rows.sort_by_key(|&(table, number, ..)| (table, number));
    let wanted =
        BTreeSet::from_iter(rows.iter().map(|&(_, _, _, oid, modifier, ..)| (oid, modifier)));
    let params =
        [Param::array(wanted.iter().map(|it| it.0)), Param::array(wanted.iter().map(|it| it.1))];
    let found: Vec<Type> = target.fetch(Sql::with(TYPES, params)).await?;
    let types: HashMap<_, _> = wanted.into_iter().zip(found.into_iter().map(Arc::new)).collect();
    for (table, number, name, oid, modifier, is_not_null, is_virtual, collation, is_readable) in
        rows
    {
        let (Some(table), Some(r#type)) = (tables.get_mut(&table), types.get(&(oid, modifier)))
        else {
            continue;
        };
        let needs_quotes = name.starts_with('"');
        table.columns.push(Column {
            name: if needs_quotes { unquoted(&name).into() } else { name },
            needs_quotes,
            number,
            r#type: r#type.clone(),
            is_not_null,
            is_readable: is_readable == Some(true),
            is_virtual,
            collation,
            is_unique: false,
            comment: String::new(),
        });
    }
    Ok(())
}

/// `children` has a child, its parent, whether the child is foreign, and its pages, by child.
fn add_families(tables: &mut HashMap<u32, &mut Table>, children: &[(u32, u32, bool, u64)]) {
    for own in children.chunk_by(|a, b| a.0 == b.0) {
        let (child, _, is_foreign, pages) = own[0];
        let (mut ancestors, mut pending) = (Vec::new(), vec![child]);
        while let Some(next) = pending.pop() {
            let start = children.partition_point(|it| it.0 < next);
            for &(_, parent, ..) in children[start..].iter().take_while(|it| it.0 == next) {
                if !ancestors.contains(&parent) {
                    ancestors.push(parent);
                    pending.push(parent);
                }
            }
        }
        for oid in &ancestors {
            if let Some(parent) = tables.get_mut(oid) {
                parent.descendants.push(child);
                parent.has_foreign_part |= is_foreign;
                parent.pages += pages;
            }
        }
        if let Some(table) = tables.get_mut(&child) {
            table.ancestors = ancestors;
        }
    }
}
