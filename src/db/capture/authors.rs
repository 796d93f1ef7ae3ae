//! Tells the rows that a write's statements have changed from those that its triggers have.

use std::collections::{HashMap, HashSet};

use super::changes::{Author, CapturedTable};
use super::facts::{Facts, WriteFacts};
use super::locator::LocatedRows;

/// A plain statement changes all its rows as one command, and each trigger as a later one. Of several
/// statements it is known that they change no table but their targets, and which rows they have returned.
pub fn name_authors(
    tables: &mut [CapturedTable],
    facts: &Facts,
    is_plain: bool,
    targets: Option<&[u32]>,
    located: &HashMap<u32, LocatedRows>,
) {
    let WriteFacts { has_triggers, may_be_replaced, .. } = facts.write;
    let first = tables.iter().flat_map(|it| it.changes.iter().flatten()).map(|it| it.command).min();
    for CapturedTable { table, changes, .. } in tables {
        let is_beyond = targets
            .is_some_and(|targets| table.lineage.iter().all(|(oid, _)| !targets.contains(oid)));
        // A trigger can send a statement's rows to tables that inherit from its target, in place of partitions.
        let inherits = table.inherits() && !is_beyond;
        let located = located.get(&table.oid).filter(|_| has_triggers);
        let located = HashSet::<_>::from_iter(located.iter().flat_map(|it| &it.ctids));
        for change in changes.iter_mut().flatten() {
            let last = change.after.as_ref().or(change.before.as_ref());
            change.author = match () {
                () if !has_triggers || last.is_some_and(|it| located.contains(&it.ctid)) => {
                    Author::Statement
                }
                () if may_be_replaced => Author::Either,
                () if is_plain && Some(change.command) == first => Author::Statement,
                () if inherits && change.before.is_none() => Author::Either,
                () if is_plain || is_beyond => Author::Trigger,
                () => Author::Either,
            };
        }
    }
}
