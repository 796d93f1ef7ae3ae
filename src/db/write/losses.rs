//! Counts the data that a change of structure destroys, and holds it to `drop_rows`.
//!
//! Once a table is dropped its rows cannot be counted, and before that nothing tells which tables a
//! statement will reach. So the statement runs twice. The first run finds the [`Damage`] and is
//! rolled back. The second locks those tables, takes a [`Census`], and runs the statement again.
//! A statement that damages nothing runs once.

use std::collections::BTreeMap;

use super::effect::{Destroyed, first_few};
use super::fingerprint::{self, Column, Fingerprint, Table, fingerprint_query};
use super::scratch::Scratch;
use crate::base::names::TableName;
use crate::base::refusal::Refusal;
use crate::db::fault::Fault;
use crate::db::pipeline::{oid_array, queue_pinned, send};
use crate::db::session::exchange::Exchange;

/// Rewritten tables up to this size, all together, are compared row by row, which tells exactly how
/// many values have changed. The hashes of larger ones would take too much memory.
const BY_ROW_BYTES: u64 = 32 << 20;

/// What one run of a statement did to the tables that were there before, by OID.
pub type Damage = BTreeMap<u32, Harm>;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Harm {
    pub fate: Fate,
    /// The numbers of the columns that are dropped.
    pub dropped: Vec<i16>,
    /// The other columns whose definition has changed, each with the function that now prints it.
    pub altered: Vec<(i16, String)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Fate {
    /// The table has the same file, so its rows are untouched but for dropped columns.
    #[default]
    Kept,
    /// It has a new file, whose rows may or may not be the old ones.
    Rewritten,
    /// It is dropped, or has no row left.
    DroppedOrEmptied,
}

/// The damaged tables as they are before the second run.
pub struct Census {
    victims: Vec<Victim>,
    by_row: bool,
}

struct Victim {
    table: Table,
    harm: Harm,
    /// The rows that lose data whatever the rewrite does: all of an emptied table, or those with a
    /// value in a dropped column. Each count stops just past the cap.
    certain: u64,
    /// Of those, the rows with a value in each dropped column.
    by_column: Vec<u64>,
    fingerprint: Option<Fingerprint>,
}

impl Census {
    /// Locks and counts the tables that `damage` names, and refuses if that is already too much.
    pub async fn take(
        exchange: &mut Exchange<'_>,
        damage: &Damage,
        scratch: &[Scratch],
    ) -> Result<Self, Fault> {
        let tables = lock(exchange, damage).await?;
        let rewritten = tables.iter().filter(|table| damage[&table.oid].fate == Fate::Rewritten);
        let rewritten = oid_array(&Vec::from_iter(rewritten.map(|table| table.oid)));
        let size = "SELECT coalesce(sum(pg_relation_size(oid)), 0) FROM unnest($1::oid[]) oid";
        queue_pinned(exchange.outbox(), size, &[Some(&rewritten)]);
        exchange.sync();
        let by_row = exchange.record::<(u64,)>().await?.0 <= BY_ROW_BYTES;

        let (cap, visible) = (exchange.target.limits.drop_rows(), exchange.target.tables);
        let limit = cap.saturating_add(1).min(i64::MAX as u64);
        let mut victims = Vec::new();
        for table in tables {
            let (harm, filter) = (damage[&table.oid].clone(), not_scratch(&table, scratch));
            let victim =
                Victim { table, harm, certain: 0, by_column: Vec::new(), fingerprint: None };
            queue_pinned(exchange.outbox(), &victim.count_query(&filter, limit), &[]);
            victims.push((victim, filter));
        }
        exchange.sync();
        for (victim, _) in &mut victims {
            let (counts,): (Vec<u64>,) = exchange.record().await?;
            (victim.certain, victim.by_column) = (counts[0], counts[1..].to_vec());
        }
        let (victims, filters): (Vec<_>, Vec<_>) = victims.into_iter().unzip();
        let mut census = Self { victims, by_row };
        census.stays_within_cap(cap, visible, &[])?;

        for (victim, filter) in census.victims.iter().zip(&filters) {
            if victim.harm.fate == Fate::Rewritten {
                let query = victim.fingerprint_query(&victim.table, filter, by_row)?;
                queue_pinned(exchange.outbox(), &query, &[]);
            }
        }
        exchange.sync();
        for victim in census.victims.iter_mut().filter(|it| it.harm.fate == Fate::Rewritten) {
            victim.fingerprint = Some(Fingerprint::read(exchange).await?);
        }
        Ok(census)
    }

    /// After the second run, which did `damage`: what is destroyed, unless that is too much.
    pub async fn compare(
        &self,
        exchange: &mut Exchange<'_>,
        damage: &Damage,
        expected: &Damage,
    ) -> Result<Vec<Destroyed>, Fault> {
        self.repeats_first_run(damage, expected)?;
        let rewritten: Vec<_> = self.victims.iter().filter(|it| it.fingerprint.is_some()).collect();
        let mut after = Vec::new();
        if !rewritten.is_empty() {
            let oids = Vec::from_iter(rewritten.iter().map(|victim| victim.table.oid));
            let tables = fingerprint::describe(exchange, &oids).await?;
            refuse_uncountable(exchange, &tables)?;
            for (victim, table) in rewritten.iter().zip(&tables) {
                let query = victim.fingerprint_query(table, "true", self.by_row)?;
                queue_pinned(exchange.outbox(), &query, &[]);
            }
            exchange.sync();
            for table in &tables {
                after.push((table.oid, Fingerprint::read(exchange).await?));
            }
        }
        self.stays_within_cap(exchange.target.limits.drop_rows(), exchange.target.tables, &after)
    }

    /// The census holds only if the second run has damaged just what was counted.
    fn repeats_first_run(&self, damage: &Damage, expected: &Damage) -> Result<(), Fault> {
        // The first run may have been blamed for a table that another session dropped meanwhile.
        let is_foreseen = |(oid, harm)| expected.get(oid) == Some(harm);
        let is_repeated = |victim: &Victim| damage.contains_key(&victim.table.oid);
        if !damage.iter().all(is_foreseen) || !self.victims.iter().all(is_repeated) {
            return Err(moved_meanwhile());
        }
        Ok(())
    }

    /// What is destroyed, unless that is over `cap`. A row counts once, however many of its columns
    /// lose data. `after` has the fingerprints of the rewritten tables, once those are known.
    fn stays_within_cap(
        &self,
        cap: u64,
        visible: Option<&[TableName]>,
        after: &[(u32, Fingerprint)],
    ) -> Result<Vec<Destroyed>, Fault> {
        let after: BTreeMap<_, _> = after.iter().map(|(oid, print)| (*oid, print)).collect();
        let (mut total, mut destroyed) = (0, Vec::new());
        for victim in &self.victims {
            let (rows, losses) = victim.losses(after.get(&victim.table.oid).copied());
            let TableName { schema, table } = victim.table.name.within(visible);
            total += rows;
            destroyed.extend(losses.into_iter().filter(|(_, rows)| *rows > 0).map(
                |(column, rows)| Destroyed {
                    column: column.filter(|_| !schema.is_empty()).map(|it| it.name.clone()),
                    schema: schema.clone(),
                    table: table.clone(),
                    rows,
                },
            ));
        }
        if total <= cap {
            return Ok(destroyed);
        }
        destroyed.sort_by_key(|loss| std::cmp::Reverse(loss.rows));
        let line = |loss: &Destroyed| match loss.rows > cap {
            true => format!("{}: over {cap} rows", loss.place()),
            false => format!("{}: {} rows", loss.place(), loss.rows),
        };
        Err(Fault::refused(
            Refusal::DropRows,
            format!(
                "the change of structure would destroy the data of more rows than the drop_rows limit \
             of {cap} ({}). The operator can raise drop_rows.",
                first_few(&Vec::from_iter(destroyed.iter().map(line)), "tables or columns")
            ),
        ))
    }
}

impl Victim {
    fn dropped(&self) -> impl Iterator<Item = &Column> {
        let is_whole = self.harm.fate == Fate::DroppedOrEmptied;
        let columns = self.table.columns.iter();
        columns.filter(move |column| !is_whole && self.harm.dropped.contains(&column.number))
    }

    /// The old columns that are neither dropped nor kept as they were, with their new printers.
    fn altered(&self) -> impl Iterator<Item = (&Column, &str)> {
        self.table.columns.iter().filter_map(|column| {
            let (_, printer) = self.harm.altered.iter().find(|(it, _)| *it == column.number)?;
            Some((column, printer.as_str()))
        })
    }

    /// A query for `certain` and then `by_column`, as one list. `IS NOT NULL` would miss a
    /// composite value that has a null field.
    fn count_query(&self, filter: &str, limit: u64) -> String {
        let has_value = |column: &Column| format!("num_nonnulls({}) = 1", column.quoted);
        let by_column: Vec<_> = self.dropped().map(has_value).collect();
        let any = match self.harm.fate {
            Fate::DroppedOrEmptied => "true".into(),
            _ if by_column.is_empty() => "false".into(),
            _ => by_column.join(" OR "),
        };
        let count = |condition: &String| {
            format!(
                "(SELECT count(*) FROM (SELECT FROM ONLY {} t WHERE ({condition}) AND {filter} \
                 LIMIT {limit}) counted)",
                self.table.quoted
            )
        };
        let counts: Vec<_> = [&any].into_iter().chain(&by_column).map(count).collect();
        format!("SELECT to_json(ARRAY[{}])", counts.join(", "))
    }

    /// `table` is this victim before or after its change. Columns are matched by their numbers,
    /// which a rename or a rewrite keeps.
    fn fingerprint_query(
        &self,
        table: &Table,
        filter: &str,
        by_row: bool,
    ) -> Result<String, Fault> {
        let now = |old: &Column| {
            table.columns.iter().find(|it| it.number == old.number).ok_or_else(moved_meanwhile)
        };
        let is_kept = |column: &&Column| {
            !self.harm.dropped.contains(&column.number)
                && self.altered().all(|(altered, _)| altered.number != column.number)
        };
        let kept = self.table.columns.iter().filter(is_kept).map(now);
        let altered = self.altered().map(|(old, printer)| {
            let column = now(old)?;
            Ok((column, if column.printer == printer { &old.printer } else { printer }))
        });
        let kept: Vec<_> = kept.collect::<Result<_, _>>()?;
        let altered: Vec<_> = altered.collect::<Result<_, Fault>>()?;
        Ok(fingerprint_query(table, &kept, &altered, filter, by_row))
    }

    /// How many rows lose any data, and how many do so whole (`None`) or in each column.
    fn losses(&self, after: Option<&Fingerprint>) -> (u64, Vec<(Option<&Column>, u64)>) {
        if self.harm.fate == Fate::DroppedOrEmptied {
            return (self.certain, vec![(None, self.certain)]);
        }
        let mut losses: Vec<_> = self.dropped().map(Some).zip(self.by_column.clone()).collect();
        let Some((before, after)) = self.fingerprint.as_ref().zip(after) else {
            return (self.certain, losses);
        };
        let parts = [None].into_iter().chain(self.altered().map(|(column, _)| Some(column)));
        let changed: Vec<_> =
            parts.enumerate().map(|(part, column)| (column, before.lost(after, part))).collect();
        let by_column: u64 = changed.iter().map(|(_, rows)| rows).sum();
        // With several altered columns, only their joint hash counts each row once, and sees values
        // that have swapped rows.
        let rows = if changed.len() > 2 { before.lost(after, changed.len()) } else { by_column };
        losses.extend(changed.into_iter().chain([(None, rows.saturating_sub(by_column))]));
        ((self.certain + rows).min(before.rows(0)), losses)
    }
}

/// Locks the damaged tables, so that no row arrives between the count and the statement.
async fn lock(exchange: &mut Exchange<'_>, damage: &Damage) -> Result<Vec<Table>, Fault> {
    let oids = Vec::from_iter(damage.keys().copied());
    let tables = fingerprint::describe(exchange, &oids).await?;
    refuse_uncountable(exchange, &tables)?;
    if !tables.is_empty() {
        let names = Vec::from_iter(tables.iter().map(|table| format!("ONLY {}", table.quoted)));
        send(exchange.outbox(), &format!("LOCK {} IN ACCESS EXCLUSIVE MODE", names.join(", ")));
    }
    // The lock goes by name, and a name may have passed to another table while we waited.
    if fingerprint::describe(exchange, &oids).await? != tables {
        return Err(moved_meanwhile());
    }
    Ok(tables)
}

fn refuse_uncountable(exchange: &Exchange, tables: &[Table]) -> Result<(), Fault> {
    let uncountable = tables.iter().filter(|table| !table.is_countable);
    let name = |table: &Table| table.name.within(exchange.target.tables);
    let mut names = Vec::new();
    for name in uncountable.map(name) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    if names.is_empty() {
        return Ok(());
    }
    let advice = match exchange.target.tenancy {
        Some(_) => "They may be other tenants' rows. To remove your own, delete them instead.",
        None => {
            "To count them, the login needs SELECT and TRUNCATE on the table, and no row security \
             may apply to it there."
        }
    };
    Err(Fault::refused(
        Refusal::UncountableLoss,
        format!(
            "the change of structure may destroy rows that cannot be counted, which is over any \
             drop_rows limit: {}. {advice}",
            first_few(&names, "tables")
        ),
    ))
}

/// A condition that leaves out the rows that the caller put into its own scratch table.
fn not_scratch(table: &Table, scratch: &[Scratch]) -> String {
    match scratch.iter().find(|it| it.oid == table.oid && it.place == table.place) {
        Some(scratch) => format!("t.xmin <> ALL ('{}'::xid[])", oid_array(&scratch.writers)),
        None => "true".into(),
    }
}

fn moved_meanwhile() -> Fault {
    Fault::refused(
        Refusal::ConcurrentChange,
        "what the statement destroys has changed while that was being counted against drop_rows. \
         Look again, and repeat the call if it still fits.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const OID: u32 = 20_000;

    /// A table with the columns `c1` and `c2`.
    fn victim(harm: Harm, certain: u64, by_column: &[u64]) -> Victim {
        let column = |number| {
            let name = format!("c{number}");
            Column { number, quoted: name.clone(), name, printer: "textout".into() }
        };
        let table = Table {
            oid: OID,
            name: TableName::new("public", "t"),
            quoted: "public.t".into(),
            is_countable: true,
            place: String::new(),
            columns: vec![column(1), column(2)],
        };
        Victim { table, harm, certain, by_column: by_column.to_vec(), fingerprint: None }
    }

    fn emptied() -> Harm {
        Harm { fate: Fate::DroppedOrEmptied, ..Harm::default() }
    }

    fn census(victims: Vec<Victim>) -> Census {
        Census { victims, by_row: true }
    }

    /// The losses under a cap of 10, or `None` for a refusal.
    fn losses(victims: Vec<Victim>, after: &[(u32, Fingerprint)]) -> Option<Vec<String>> {
        match census(victims).stays_within_cap(10, None, after) {
            Ok(losses) => {
                Some(losses.iter().map(|it| format!("{} {}", it.place(), it.rows)).collect())
            }
            Err(Fault::Refused(error)) if error.refusal == Some(Refusal::DropRows) => None,
            Err(fault) => panic!("{fault:?}"),
        }
    }

    #[test]
    fn the_cap_covers_all_tables_together() {
        assert_eq!(losses(vec![victim(emptied(), 10, &[])], &[]).unwrap(), ["public.t 10"]);
        assert_eq!(losses(vec![victim(emptied(), 10, &[]), victim(emptied(), 1, &[])], &[]), None);
    }

    #[test]
    fn a_row_that_loses_two_columns_counts_once() {
        let harm = Harm { dropped: vec![1, 2], ..Harm::default() };
        let losses = losses(vec![victim(harm, 10, &[10, 8])], &[]).unwrap();
        assert_eq!(losses, ["public.t, column c1 10", "public.t, column c2 8"]);
    }

    #[test]
    fn a_rewrite_loses_the_values_that_changed_or_all_if_only_their_sum_is_known() {
        let rewrite = |hash: Option<&str>, rows_after, sum_after: &str| {
            let print = |rows, sum: &str| {
                let kept = (1, hash.map(Into::into), 50, "1".into());
                Fingerprint::from_rows(vec![kept, (2, hash.map(Into::into), rows, sum.into())])
            };
            let altered = vec![(2, "textout".into())];
            let harm = Harm { fate: Fate::Rewritten, altered, ..Harm::default() };
            let victim = Victim { fingerprint: Some(print(50, "same")), ..victim(harm, 0, &[]) };
            losses(vec![victim], &[(OID, print(rows_after, sum_after))])
        };
        assert_eq!(rewrite(None, 50, "same"), Some(Vec::new()));
        assert_eq!(rewrite(Some("7"), 47, "other").unwrap(), ["public.t, column c2 3"]);
        assert_eq!(rewrite(None, 50, "other"), None);
    }

    #[test]
    fn the_second_run_has_to_damage_just_what_was_counted() {
        let census = census(vec![victim(emptied(), 1, &[])]);
        let one = Damage::from([(OID, emptied())]);
        let two = Damage::from([(OID, emptied()), (OID + 1, emptied())]);
        assert!(census.repeats_first_run(&one, &one).is_ok());
        assert!(census.repeats_first_run(&one, &two).is_ok(), "another session dropped one");
        assert!(census.repeats_first_run(&two, &one).is_err());
        assert!(census.repeats_first_run(&Damage::new(), &one).is_err());
    }
}
