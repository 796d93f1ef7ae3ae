//! Which columns to hide: those that look like secrets, those of `-hide` and those of earlier runs,
//! without those of `-show`.

use std::collections::{BTreeSet, HashSet};

use super::comment::{Comment, Hidden};
use super::options::SetupOptions;
use super::survey::{self, Column, Table};
use crate::base::error::{Result, ToolError};
use crate::base::secrets::{Kind, looks_secret};
use crate::config::HiddenColumn;
use crate::db::{Param, Sql, Target};

pub struct HiddenColumns {
    /// Each relation and column's number that shows one. The number 0 stands for all of a view.
    pub carriers: Vec<(u32, i16)>,
    /// The views that are hidden since nobody can tell what their functions read.
    pub opaque_views: HashSet<u32>,
}

/// Also brings the hidden and shown columns of `comment` up to date.
pub async fn choose(
    target: &Target<'_>,
    options: &SetupOptions,
    comment: &mut Comment,
) -> Result<HiddenColumns> {
    let tables: Vec<Table> = target.fetch(Sql::new(survey::TABLES)).await?;
    let asked = |flag, columns: &[HiddenColumn]| -> Result<Vec<_>> {
        columns.iter().map(|column| existing(&tables, flag, column)).collect()
    };
    let hide = asked("-hide", &options.hide)?;
    let mut shown =
        BTreeSet::from_iter(comment.shown.drain(..).chain(asked("-show", &options.show)?));
    shown.retain(|name| !hide.contains(name));

    // An earlier column that is gone stays in the comment, since a migration may bring it back.
    let mut remembered = BTreeSet::<Hidden>::from_iter(comment.hidden.drain(..));
    let earlier_names =
        BTreeSet::from_iter(remembered.iter().map(|it| [&it.0, &it.1, &it.2].map(String::clone)));
    let earlier_numbers = BTreeSet::from_iter(remembered.iter().map(|it| (it.3, it.4)));
    let (mut found, mut present) = (Vec::new(), BTreeSet::new());
    for table in &tables {
        for column in &table.columns {
            let name = name_of(table, column);
            // A view mostly passes a column on under its own name, and then one `-show` is enough.
            let is_passed_on = table.is_view && shown.iter().any(|[.., it]| *it == column.name);
            let is_asked = hide.contains(&name)
                || earlier_names.contains(&name)
                || earlier_numbers.contains(&(table.oid, column.number));
            if !shown.contains(&name) && (is_asked || !is_passed_on && is_secret(table, column)) {
                found.push((table, column));
                if is_asked || !table.is_view {
                    let [schema, relation, name] = name.clone();
                    present.insert((schema, relation, name, table.oid, column.number));
                }
            }
            if is_asked {
                remembered.retain(|it| {
                    (it.3, it.4) != (table.oid, column.number)
                        && [&it.0, &it.1, &it.2] != name.each_ref()
                });
            }
        }
    }
    let has_restrictions = !found.is_empty() || tables.iter().any(|table| table.has_row_security);
    let opaque = Vec::from_iter(tables.iter().filter(|table| table.is_opaque && has_restrictions));
    for &view in &opaque {
        let columns = view.columns.iter().filter(|column| !shown.contains(&name_of(view, column)));
        found.extend(columns.map(|column| (view, column)));
    }
    remembered.append(&mut present);
    (comment.hidden, comment.shown) = (Vec::from_iter(remembered), Vec::from_iter(shown));

    let params = [
        Param::array(found.iter().map(|(table, _)| table.oid)),
        Param::array(found.iter().map(|(_, column)| &column.name)),
    ];
    Ok(HiddenColumns {
        carriers: target.fetch(Sql::with(survey::CARRIERS, params)).await?,
        opaque_views: opaque.iter().map(|view| view.oid).collect(),
    })
}

/// An inherited column is judged in the parent, and hidden with it.
fn is_secret(table: &Table, column: &Column) -> bool {
    let (all, kind) =
        (table.columns.iter().map(|it| &*it.name), Kind::of(column.category, column.base_oid));
    !column.is_inherited && looks_secret(&table.name, all, &column.name, kind)
}

fn name_of(table: &Table, column: &Column) -> [String; 3] {
    [&table.schema, &table.name, &column.name].map(String::clone)
}

fn existing(tables: &[Table], flag: &str, (name, column): &HiddenColumn) -> Result<[String; 3]> {
    let table = tables.iter().find(|it| it.schema == name.schema && it.name == name.table);
    let found = table.and_then(|table| {
        Some(name_of(table, table.columns.iter().find(|it| it.name == *column)?))
    });
    found.ok_or_else(|| {
        ToolError::invalid(format!(
            "{flag}: there is no column {name}.{column}. Write it in the case that Postgres stores."
        ))
    })
}
