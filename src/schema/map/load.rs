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

const TABLES: &str = include_str!("load/tables.sql");

const COLUMNS: &str = include_str!("load/columns.sql");

type ColumnRow = (u32, i16, String, u32, i32, bool, bool, Option<u32>, Option<bool>);

const TYPES: &str = include_str!("load/types.sql");

const COMMENTS: &str =
    concat!("WITH ", include_str!("../stray_bytes.sql"), include_str!("load/comments.sql"));

const UNIQUE: &str = "SELECT indrelid::int8, indisprimary, to_json((indkey::int2[])[0:indnkeyatts - 1])
    FROM pg_index WHERE indisunique AND indisvalid AND indpred IS NULL AND indrelid = ANY ($1::oid[])";

const CHILDREN: &str = "SELECT inhrelid::int8, inhparent::int8, relkind = 'f', greatest(relpages, 0)
    FROM pg_inherits, LATERAL (SELECT relkind, relpages FROM pg_class WHERE oid = inhrelid LIMIT 1) c
    WHERE relkind IN ('r', 'p', 'f') ORDER BY inhrelid, inhseqno";

const KEYS: &str = include_str!("load/foreign_keys.sql");

const FUNCTIONS: &str =
    concat!("WITH ", include_str!("../stray_bytes.sql"), include_str!("load/functions.sql"));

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
