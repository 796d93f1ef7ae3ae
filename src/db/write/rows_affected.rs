//! The number that a write reports as `rowsAffected`, and that `expect_rows` is held against.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;

use super::tags::tagged_rows;
use crate::db::write::guard::stats::WriteStats;

pub const REDIRECTS: &str = include_str!("redirects.sql");

/// A row of [`REDIRECTS`].
#[derive(Deserialize)]
pub struct Redirect {
    command: String,
    kind: Redirector,
    /// The tables in which the rows that the rule or trigger diverts would show.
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
pub fn may_be_redirected(stats: &WriteStats) -> bool {
    let own = OwnCounts::of(stats);
    !own.by_command.is_empty() && own.total() != stats.total()
}

/// The statements' own counts, which leave out what their triggers and cascades changed. But a
/// rule or a trigger may do a statement's work in its place, as one does that turns a delete
/// into an update. Then the tag says `DELETE 0`, and the rows that really changed are meant.
pub fn rows_affected(stats: &WriteStats, redirects: &[Redirect]) -> u64 {
    let own = OwnCounts::of(stats);
    let tagged = |command| own.by_command.get(command).copied().unwrap_or(0);
    let mut diverted = 0;
    for (&command, &count) in &own.by_command {
        let redirects: Vec<_> =
            redirects.iter().filter(|it| it.command == command || command == "MERGE").collect();
        let has = |kind| redirects.iter().any(|it| it.kind == kind);
        // With no row in any tag, only a trigger for each statement could have changed rows besides.
        let is_all_diverted = count == 0 && has(Redirector::InsteadOfRow)
            || own.total() == 0 && has(Redirector::BeforeRow) && !has(Redirector::EachStatement);
        if has(Redirector::Rule) || is_all_diverted {
            return stats.total();
        }
        // A trigger may send some rows to a child table, or keep some and mark them as deleted.
        let places: HashSet<_> = redirects.iter().flat_map(|it| &it.diverts_to).collect();
        let places = stats.changed().filter(|table| places.contains(&table.oid));
        diverted += match command {
            "INSERT" => places.map(|table| table.counts[0]).sum(),
            "DELETE" => places.map(|it| it.counts[1]).sum::<u64>().saturating_sub(tagged("UPDATE")),
            _ => 0,
        };
    }
    // A view's trigger can claim a row that it has stored nowhere. Otherwise a tag is true.
    let may_claim = redirects.iter().any(|it| it.kind == Redirector::InsteadOfRow);
    (own.total() + diverted).min(stats.total() + if may_claim { 0 } else { stats.uncounted })
}

#[derive(Default)]
struct OwnCounts<'e> {
    /// The sums of the tags of `INSERT`, `UPDATE`, `DELETE` and `MERGE`.
    by_command: BTreeMap<&'e str, u64>,
    /// All rows that changed during other statements, such as `DO`, which have no count of their own.
    untagged: u64,
}

impl<'e> OwnCounts<'e> {
    fn of(stats: &'e WriteStats) -> Self {
        let whole = [(stats.tags.len(), stats.total())];
        let ends = if stats.subtotals.is_empty() { &whole[..] } else { &stats.subtotals };
        let (mut own, mut start, mut earlier) = (Self::default(), 0, 0);
        for &(end, changed) in ends {
            let tags = stats.tags[start..end].iter().map(|tag| tagged_rows(tag));
            match tags.collect::<Option<Vec<_>>>() {
                Some(tags) => {
                    for (command, rows) in tags {
                        *own.by_command.entry(command).or_default() += rows;
                    }
                }
                None => own.untagged += changed.saturating_sub(earlier),
            }
            (start, earlier) = (end, changed);
        }
        own
    }

    fn total(&self) -> u64 {
        self.by_command.values().sum::<u64>() + self.untagged
    }
}

#[cfg(test)]
mod tests {
    use super::super::intent::Intent;
    use super::Redirector::*;
    use super::*;
    use crate::db::write::guard::stats::examples::{stats, table};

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
            ("a batch", "INSERT 0 1; UPDATE 1", [1, 1, 0], [1, 0, 0], vec![], 2),
            ("a batch with a row only marked", "DELETE 0; UPDATE 1", [0, 2, 0], [4, 0, 0], vec![on("DELETE", BeforeRow, &[OWN])], 2),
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
            let stats = stats(Intent::Rows, tag, &[table(OWN, own), table(OTHER, other)]);
            assert_eq!(rows_affected(&stats, &redirects), expected, "{name}");
        }
    }
}
