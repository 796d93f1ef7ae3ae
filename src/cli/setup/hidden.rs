//! Which columns to hide: those that look like secrets, those of `-hide` and those of earlier runs,
//! without those of `-show`.

use std::collections::BTreeSet;

use super::comment::{Comment, Hidden};
use super::options::SetupOptions;
use crate::base::error::{Result, ToolError};
use crate::config::HiddenColumn;
use crate::db::Target;
use crate::db::secret_columns::{self, Column, Secrets, Table};

/// Also brings the hidden and shown columns of `comment` up to date.
pub async fn choose(
    target: &Target<'_>,
    options: &SetupOptions,
    comment: &mut Comment,
) -> Result<Secrets> {
    let tables = secret_columns::tables(target).await?;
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
            if !shown.contains(&name) && (is_asked || !is_passed_on && table.looks_secret(column)) {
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
    let is_shown = |table: &Table, column: &str| {
        shown.contains(&[&*table.schema, &*table.name, column].map(String::from))
    };
    let secrets = secret_columns::trace(target, &tables, &found, is_shown).await?;
    remembered.append(&mut present);
    (comment.hidden, comment.shown) = (Vec::from_iter(remembered), Vec::from_iter(shown));
    Ok(secrets)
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
