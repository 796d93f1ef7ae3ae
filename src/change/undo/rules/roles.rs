//! The columns that belong to the database, and how a stamp is told from a value that a trigger protects.
//!
//! What the triggers do decides wherever it can. But `now()` is the same all through a transaction, so in a
//! row that the undo has just inserted, a frozen `created_at` looks exactly like `updated_at`. There the
//! column's name has to tell. A wrong guess must cost no value, so `stamps` tries each in the rows themselves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::names;
use crate::db::{Cell, Column, Table, WriterState, oid};

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    #[default]
    Plain,
    /// Triggers set it on every update, whatever is written: to the time, the acting user, or one more.
    Stamp,
    /// Triggers have brought it back by themselves in the rehearsal, as they do a counter.
    Derived,
    /// A trigger sets it to the time, but lets it be written, as where a comment touches its post's
    /// `updated_at`. It is put back if it can be, and a later value is no conflict.
    Touch,
    /// The rehearsal's triggers have set it wrong, so that it had to be written. Its role is [`Role::Plain`].
    Repaired,
}

/// No column has this name, which stands for a table's rows as a whole.
const ROWS: &str = "";

/// The roles other than [`Role::Plain`], by the OID of the table and the name of the column.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
pub struct Roles(BTreeMap<u32, BTreeMap<String, Role>>);

impl Roles {
    /// One for each column. Postgres computes a generated column, so that is derived.
    pub fn of(&self, table: &Table) -> Vec<Role> {
        let known = self.0.get(&table.oid);
        let role = |column: &Column| match column.is_generated {
            true => Role::Derived,
            false => known
                .and_then(|it| it.get(&column.name))
                .copied()
                .filter(|it| *it != Role::Repaired)
                .unwrap_or_default(),
        };
        table.columns.iter().map(role).collect()
    }

    /// [`Role::Derived`] if triggers have brought the table's rows back by themselves in the rehearsal, and
    /// [`Role::Repaired`] if they have deleted rows that had to stay.
    pub fn of_rows(&self, table: &Table) -> Role {
        self.0.get(&table.oid).and_then(|it| it.get(ROWS)).copied().unwrap_or_default()
    }

    pub fn set_for_rows(&mut self, table: &Table, role: Role) {
        self.0.entry(table.oid).or_default().insert(ROWS.into(), role);
    }

    pub fn is_repaired(&self, table: &Table, column: usize) -> bool {
        self.0.get(&table.oid).and_then(|it| it.get(&table.columns[column].name))
            == Some(&Role::Repaired)
    }

    pub fn set(&mut self, table: &Table, column: usize, role: Role) {
        self.0.entry(table.oid).or_default().insert(table.columns[column].name.clone(), role);
    }

    pub fn has_derived(&self) -> bool {
        self.0.values().flat_map(BTreeMap::values).any(|role| *role == Role::Derived)
    }

    /// A stamp is one for any write. Every other role depends on what the write does.
    pub fn keep_only_stamps(&mut self) {
        self.0.values_mut().for_each(|roles| roles.retain(|_, role| *role == Role::Stamp));
    }

    /// For a table that has been made again.
    pub fn carry_over(&mut self, old: u32, new: u32) {
        if let Some(roles) = self.0.remove(&old) {
            self.0.insert(new, roles);
        }
    }

    /// Takes over what `other` knows.
    pub fn extend(&mut self, other: &Self) {
        other
            .0
            .iter()
            .for_each(|(oid, roles)| self.0.entry(*oid).or_default().extend(roles.clone()));
    }
}

/// An update of one column that has not stored the value that it was given.
pub struct Override<'a> {
    pub column: &'a Column,
    pub prior: Cell<'a>,
    pub written: Cell<'a>,
    pub stored: Cell<'a>,
    /// Some update in this transaction, or the write's, has changed the column. A frozen one never moves.
    pub has_moved: bool,
    /// Some update has left it with a value that no trigger has stamped.
    pub has_kept_value: bool,
}

impl Override<'_> {
    pub fn shows_stamp(&self, state: &WriterState) -> bool {
        let Self { column, prior, written, stored, has_moved, has_kept_value } = *self;
        // A trigger may skip the updates that change nothing, so a stamp's name outweighs that.
        // And the rows at hand may all be in the one state in which a trigger sets a `paid_at`.
        let is_doubtful = has_kept_value || names::is_named_for_an_event(column);
        if is_doubtful && !names::is_named_for_stamps(column) {
            return false;
        }
        // A frozen column stores its prior value, which may happen to be one more than was written.
        let is_counted_up =
            stored != prior && (is_one_more(stored, prior) || is_one_more(stored, written));
        // A column that can be set only once has moved too, from null.
        let is_restamped = has_moved && (stored != prior || written != Cell::Null);
        let (is_time, is_actor) = (is_now(column, stored, state), is_actor(stored, state));
        // An application names its acting user as it likes, so there only the column's name can tell.
        let may_be_actor = stored == prior && names::is_named_for_actors(column);
        let is_name_enough = has_moved || !names::is_named_for_histories(column);
        is_counted_up
            || is_restamped && (is_time || is_actor)
            || names::is_named_for_updates(column) && is_name_enough && (is_time || may_be_actor)
    }
}

/// Whether an update may have had a column stamped, by the value that it has left there.
pub fn may_be_stamped(column: &Column, [before, after]: [Cell; 2], state: &WriterState) -> bool {
    is_one_more(after, before) || is_now(column, after, state) || is_actor(after, state)
}

/// How far a number has moved from `earlier` to `later`, in billionths.
pub fn difference(earlier: Cell, later: Cell) -> Option<i128> {
    let number = |cell: Cell| {
        let text = cell.start()?;
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        format!("{whole}{fraction:0<9}").parse::<i128>().ok().filter(|_| fraction.len() <= 9)
    };
    number(later)?.checked_sub(number(earlier)?)
}

fn is_actor(cell: Cell, state: &WriterState) -> bool {
    cell.start().is_some_and(|name| state.is_role(name))
}

fn is_one_more(later: Cell, earlier: Cell) -> bool {
    let number = |cell: Cell| cell.start()?.parse::<i128>().ok();
    number(earlier).is_some_and(|it| number(later) == Some(it + 1))
}

/// Whether the value is the time of the transaction: as a timestamp, a date, the start of a range, or seconds
/// since 1970.
pub fn is_now(column: &Column, cell: Cell, state: &WriterState) -> bool {
    let Cell::Text(text) = cell else { return false };
    let text = text.strip_prefix("[\"").unwrap_or(text);
    let within = |length: usize, [first, last]: &[String; 2]| {
        let start = text.get(..length).map(|it| it.replacen('T', " ", 1));
        start.is_some_and(|it| first[..length] <= *it && *it <= last[..length])
    };
    match column.type_oid {
        oid::TIMESTAMPTZ => within(19, &state.seconds[0]),
        oid::DATE => state.seconds.iter().any(|span| within(10, span)),
        _ if is_number(column) => text.parse::<f64>().is_ok_and(|number| {
            let [first, last] = state.epochs;
            [1.0, 1e3, 1e6].iter().any(|unit| (first..=last).contains(&(number / unit)))
        }),
        _ => state.seconds.iter().any(|span| within(19, span)),
    }
}

pub fn is_number(column: &Column) -> bool {
    use oid::*;
    matches!(column.type_oid, INT2 | INT4 | INT8 | NUMERIC | FLOAT4 | FLOAT8 | MONEY)
}

pub fn is_time(column: &Column) -> bool {
    matches!(column.type_oid, oid::DATE | oid::TIMESTAMP | oid::TIMESTAMPTZ)
}

pub fn is_range(column: &Column) -> bool {
    matches!(column.type_oid, oid::TSRANGE | oid::TSTZRANGE | oid::DATERANGE)
}

/// Whether the value says that a period has no end yet, so that nothing is lost when it gets one.
pub fn is_open(column: &Column, cell: Cell) -> bool {
    let Cell::Text(text) = cell else {
        return cell == Cell::Null && is_time(column);
    };
    let is_endless = |end: &str| end.starts_with("infinity") || end.starts_with("9999-");
    match column.type_oid {
        oid::BOOL => text == "t" && names::is_named_for_the_present(column),
        _ if is_time(column) => is_endless(text),
        _ if is_range(column) => text
            .split_once(',')
            .is_some_and(|(_, end)| end == ")" || is_endless(end.trim_start_matches('"'))),
        _ => false,
    }
}

/// Whether the column says which row is meant: it is in the table's key or in a foreign key.
pub fn is_reference(table: &Table, column: usize) -> bool {
    let mut referring = table.foreign_keys.iter().flat_map(|key| &key.columns);
    table.key.contains(&column) || referring.any(|[own, _]| *own == table.columns[column].name)
}

/// Whether the column only numbers or dates the rows, so that a row which is made again is the same with this `value`.
pub fn is_drawn_anew(table: &Table, column: usize, value: Cell, state: &WriterState) -> bool {
    let about = &table.columns[column];
    let dates_the_row = names::is_named_for_creation(about) || names::is_named_for_updates(about);
    table.key.contains(&column)
        && about.has_default
        && (is_number(about) || about.type_oid == oid::UUID)
        || dates_the_row && is_now(about, value, state)
}

/// Whether the column could be a counter or a total.
pub fn is_quantity(table: &Table, column: usize) -> bool {
    is_number(&table.columns[column]) && !is_reference(table, column)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_is_told_from_a_frozen_or_hashed_value() {
        const NOW: &str = "2030-01-02 03:04:05.6+00";
        let span = ["2030-01-02 03:04:05", "2030-01-02 03:04:07"].map(String::from);
        let state =
            WriterState { seconds: vec![span], roles: vec!["agent".into()], ..Default::default() };
        // The column, its prior, written and stored values, whether it has moved, and whether it is a stamp.
        let cases = [
            ("seen", oid::TIMESTAMPTZ, ["2020", "2019", NOW], true, true),
            ("updatedAt", oid::TIMESTAMPTZ, [NOW, "2019", NOW], false, true),
            ("created_at", oid::TIMESTAMPTZ, [NOW, "2019", NOW], false, false),
            ("status_changed_at", oid::TIMESTAMPTZ, [NOW, "2019", NOW], false, false),
            ("expires", oid::TIMESTAMPTZ, ["2020", "2019", "2030-02-02 03:04:05+00"], true, false),
            ("version", oid::INT4, ["6", "4", "7"], false, true),
            ("number", oid::INT4, ["5", "4", "5"], false, false),
            ("signature", oid::TEXT, ["agent", "sam", "agent"], true, true),
            ("created_by", oid::TEXT, ["agent", "sam", "agent"], false, false),
            ("updated_by_id", oid::INT4, ["8", "3", "8"], false, true),
            ("approved_by", oid::TEXT, ["sam", "ida", "sam"], true, false),
            ("approved_by", oid::TEXT, ["agent", "ida", "agent"], true, false),
            ("paid_at", oid::TIMESTAMPTZ, [NOW, "2019", NOW], true, false),
            ("user_password", oid::TEXT, ["9f", "3c", "77a"], true, false),
            ("first_paid_at", oid::TIMESTAMPTZ, [NOW, "", NOW], true, false),
        ];
        for (name, type_oid, values, has_moved, expected) in cases {
            let column = &Column { name: name.into(), type_oid, ..Default::default() };
            let [prior, written, stored] =
                values.map(|it| if it.is_empty() { Cell::Null } else { Cell::Text(it) });
            let seen =
                Override { column, prior, written, stored, has_moved, has_kept_value: false };
            assert_eq!(seen.shows_stamp(&state), expected, "{name}");
        }
    }
}
