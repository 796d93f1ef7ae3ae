//! What a recorded row should be after the undo. These are pure functions, and docs/undo.md has their table.

use super::roles::Role;
use crate::db::{Cell, Row};

/// The columns in which later work stands in the undo's way.
pub type Conflict = Vec<usize>;

/// For a row that the write has updated from `before` to `after`, and that is `now` what later work has left.
pub fn of_updated(before: &Row, after: &Row, now: &Row, roles: &[Role]) -> Result<Row, Conflict> {
    let (mut values, mut conflict) = (Vec::new(), Conflict::new());
    for (column, ((old, new), current)) in
        before.cells().zip(after.cells()).zip(now.cells()).enumerate()
    {
        let is_back = old != new && current == new;
        if old != new && !is_back && roles[column] == Role::Plain {
            conflict.push(column);
        }
        // Only the triggers can say what a derived value comes to with later work.
        let is_open = old != new && !is_back && roles[column] == Role::Derived;
        values.push(if is_back {
            old
        } else if is_open {
            Cell::Unknown
        } else {
            current
        });
    }
    match () {
        () if !conflict.is_empty() => Err(conflict),
        // Most rows go back to exactly what they were, and can share those bytes.
        () if before.cells().eq(values.iter().copied()) => Ok(before.clone()),
        () => Ok(values.into_iter().collect()),
    }
}

/// The columns that are left to write until a row that is `now` meets its `goal`. A stamp is never written,
/// since that would fire the trigger that sets it. A derived value is whatever the triggers make it, so
/// that later work counts too, unless the undo has inserted the row itself.
pub fn remaining(now: &Row, goal: &Row, roles: &[Role], is_inserted: bool) -> Vec<usize> {
    let mut columns = now.differences(goal);
    columns.retain(|&column| match roles[column] {
        Role::Plain | Role::Repaired | Role::Touch => true,
        Role::Derived => is_inserted,
        Role::Stamp => false,
    });
    columns
}

/// For a row that the write has inserted as `after`. It may be removed only if this is empty.
pub fn conflict_of_inserted(after: &Row, now: &Row, roles: &[Role]) -> Conflict {
    let mut changed = after.differences(now);
    changed.retain(|&column| roles[column] == Role::Plain);
    changed
}

#[cfg(test)]
mod tests {
    use super::Role::*;
    use super::*;

    fn row(text: &str) -> Row {
        text.split(' ')
            .map(|cell| if cell == "?" { Cell::Unknown } else { Cell::Text(cell) })
            .collect()
    }

    #[test]
    fn each_value_of_an_updated_row_follows_the_table_in_the_manual() {
        // The role, the value before the write, after it and now, and what it should be.
        let cases = [
            ("not changed by the write", Plain, "a a a", Some("a")),
            ("not changed by the write, but since", Plain, "a a c", Some("c")),
            ("changed by the write, and not since", Plain, "a b b", Some("a")),
            ("changed by the write, and since", Plain, "a b c", None),
            ("changed back by somebody else", Plain, "a b a", None),
            ("a column that was added since", Plain, "? ? c", Some("c")),
            ("a stamp", Stamp, "a b c", Some("c")),
            ("a counter", Derived, "1 2 5", Some("5")),
            ("a time that a trigger has touched", Touch, "a b b", Some("a")),
            ("one that it has touched again", Touch, "a b c", Some("c")),
        ];
        for (name, role, values, expected) in cases {
            let [before, after, now] = [0, 1, 2].map(|at| row(values).pick(&[at]));
            let expected = expected.map(row).ok_or(vec![0]);
            let written = |goal: Row| {
                if remaining(&now, &goal, &[role], false).is_empty() { now.clone() } else { goal }
            };
            assert_eq!(of_updated(&before, &after, &now, &[role]).map(written), expected, "{name}");
        }
    }

    #[test]
    fn a_derived_value_is_set_only_in_a_row_that_the_undo_inserts() {
        let (now, goal, roles) = (row("b b b b"), row("a a a ?"), [Plain, Stamp, Derived, Plain]);
        assert_eq!(remaining(&now, &goal, &roles, false), [0]);
        assert_eq!(remaining(&now, &goal, &roles, true), [0, 2]);
    }

    #[test]
    fn every_column_in_conflict_is_named() {
        let roles = [Plain, Plain, Stamp, Plain];
        let goal = of_updated(&row("a a a a"), &row("b b b b"), &row("c b c c"), &roles);
        assert_eq!(goal, Err(vec![0, 3]));
    }

    #[test]
    fn an_inserted_row_may_have_changed_only_where_the_database_owns_it() {
        let (after, roles) = (row("a a a a"), [Plain, Stamp, Derived, Touch]);
        assert_eq!(conflict_of_inserted(&after, &row("a b b b"), &roles), [0; 0]);
        assert_eq!(conflict_of_inserted(&after, &row("b b b b"), &roles), [0]);
    }
}
