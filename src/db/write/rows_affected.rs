//! The number that a write reports as `rowsAffected`, and that `expect_rows` is held against.

use std::collections::HashSet;

use serde::Deserialize;

use super::evidence::Evidence;
use crate::db::session::exchange::command;

/// A row of `REDIRECTS`.
#[derive(Deserialize)]
pub struct Redirect {
    command: String,
    kind: Redirector,
    /// The tables in which the rows that it diverts would show.
    diverts_to: Vec<u32>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
enum Redirector {
    Rule,
    InsteadOfRow,
    BeforeRow,
    EachStatement,
}

/// Whether [`rows_affected`] needs to know of rules and triggers.
pub fn may_be_redirected(evidence: &Evidence) -> bool {
    own_count(evidence).is_some_and(|(_, own)| own < evidence.total())
}

/// The statement's own count, which leaves out what its triggers and cascades changed. But a
/// rule or a trigger may do the statement's work in its place, as one does that turns a delete
/// into an update. Then the tag says `DELETE 0`, and the rows that really changed are meant.
pub fn rows_affected(evidence: &Evidence, redirects: &[Redirect]) -> u64 {
    let Some((command, own)) = own_count(evidence) else { return evidence.total() };
    let redirects: Vec<_> =
        redirects.iter().filter(|it| it.command == command || command == "MERGE").collect();
    let has = |kind| redirects.iter().any(|it| it.kind == kind);
    // With no row in the tag, only a trigger for each statement could have changed rows besides.
    let is_all_diverted = own == 0
        && (has(Redirector::InsteadOfRow)
            || has(Redirector::BeforeRow) && !has(Redirector::EachStatement));
    let affected = if has(Redirector::Rule) || is_all_diverted {
        evidence.total()
    } else {
        // A trigger may send some rows to a child table, or keep some and mark them as deleted.
        let places: HashSet<_> = redirects.iter().flat_map(|it| &it.diverts_to).collect();
        let places = evidence.changed().filter(|table| places.contains(&table.oid));
        own + match command {
            "INSERT" => places.map(|table| table.counts[0]).sum(),
            "DELETE" => places.map(|table| table.counts[1]).sum(),
            _ => 0,
        }
    };
    // A view's trigger can claim a row that it has stored nowhere.
    affected.min(evidence.total())
}

/// The count in the tag of a lone `INSERT`, `UPDATE`, `DELETE` or `MERGE`, with that word.
fn own_count<'e>(evidence: &'e Evidence) -> Option<(&'e str, u64)> {
    let [tag] = evidence.tags.as_slice() else { return None };
    let count = tag.rsplit(' ').next()?.parse().ok()?;
    matches!(command(tag), "INSERT" | "UPDATE" | "DELETE" | "MERGE").then(|| (command(tag), count))
}

#[cfg(test)]
mod tests {
    use super::super::evidence::examples::{evidence, table};
    use super::super::intent::Intent;
    use super::Redirector::*;
    use super::*;

    const OWN: u32 = 20_000;
    const OTHER: u32 = 30_000;

    #[test]
    fn other_rows_count_only_where_they_stand_in_for_the_statement_s_own() {
        let on = |command: &str, kind, diverts_to: &[u32]| Redirect {
            command: command.into(),
            kind,
            diverts_to: diverts_to.to_vec(),
        };
        #[rustfmt::skip]
        let cases = [
            ("a cascade", "DELETE 2", [0, 0, 2], [0, 0, 7], vec![], 2),
            ("a block has no count", "DO", [0, 0, 2], [0, 0, 7], vec![], 9),
            ("a rule", "DELETE 0", [0, 3, 0], [0; 3], vec![on("DELETE", Rule, &[])], 3),
            ("another command's rule", "DELETE 1", [0, 0, 1], [5, 0, 0], vec![on("INSERT", Rule, &[])], 1),
            ("all rows diverted", "DELETE 0", [0; 3], [3, 0, 0], vec![on("DELETE", BeforeRow, &[])], 3),
            ("some only marked", "DELETE 1", [0, 2, 1], [3, 0, 0], vec![on("DELETE", BeforeRow, &[OWN])], 3),
            ("some sent to a child", "INSERT 0 1", [1, 0, 0], [4, 0, 0], vec![on("INSERT", BeforeRow, &[OTHER])], 5),
            ("no row matched", "UPDATE 0", [0; 3], [1, 0, 0], vec![on("UPDATE", BeforeRow, &[]), on("UPDATE", EachStatement, &[])], 0),
            ("a view stores nothing", "INSERT 0 4", [0; 3], [0; 3], vec![on("INSERT", InsteadOfRow, &[])], 0),
        ];
        for (name, tag, own, other, redirects, expected) in cases {
            let evidence = evidence(Intent::Rows, tag, &[table(OWN, own), table(OTHER, other)]);
            assert_eq!(rows_affected(&evidence, &redirects), expected, "{name}");
        }
    }
}
