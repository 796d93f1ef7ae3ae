//! Counts the data that a change of structure destroys, and holds it to `drop_rows`.
//!
//! Once a table is dropped its rows cannot be counted, and before that nothing tells which tables a
//! statement will reach. So the statement runs twice. The first run finds the [`Damage`] and is
//! rolled back. The second locks those tables, counts the [`RowsAtRisk`], and runs the statement again.
//! A statement that damages nothing runs once.

use std::collections::BTreeMap;

use super::fingerprint::{
    self, Column, Fingerprint, Reading, Table, append_not_written_by, fingerprint_query, try_cast,
};
use super::scratch::Scratch;
use crate::base::names::TableName;
use crate::base::refusal::Refusal;
use crate::db::fault::Fault;
use crate::db::pipeline::{oid_array, send};
use crate::db::session::exchange::Exchange;
use crate::db::session::reply;
use crate::db::sql::Sql;
use crate::db::write::effect::{Destroyed, first_few};

/// Rewritten tables up to this size, all together, are compared row by row, which tells exactly how
/// many values have changed. The hashes of larger ones would take too much memory.
const BY_ROW_BYTES: u64 = 32 << 20;

/// What one run of a statement did to the tables that were there before, by OID.
pub type Damage = BTreeMap<u32, TableDamage>;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct TableDamage {
    pub storage: Storage,
    /// The numbers of the columns that are dropped.
    pub dropped: Vec<i16>,
    /// The other columns whose definition has changed, each with the function that now prints it.
    pub altered: Vec<(i16, String)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Storage {
    /// The table has the same file, so its rows are untouched but for dropped columns.
    #[default]
    Kept,
    /// The table has a new file, whose rows may or may not be the old ones.
    Rewritten,
    /// The table is dropped, or has no row left.
    DroppedOrEmptied,
}

/// The damaged tables as they are before the second run.
pub struct RowsAtRisk {
    tables: Vec<DamagedTable>,
    by_row: bool,
}

struct DamagedTable {
    table: Table,
    damage: TableDamage,
    /// The rows that lose data whatever the rewrite does: all of an emptied table, or those with a
    /// value in a dropped column. Each count stops just past the cap.
    certain: u64,
    /// How many rows have a value in each dropped column.
    by_column: Vec<u64>,
    fingerprint: Option<Fingerprint>,
    /// The numbers of the columns whose text the new type parses and spells differently, each with that type.
    reformatted: Vec<(i16, &'static str)>,
}

impl RowsAtRisk {
    /// Locks and counts the tables that `damage` names, and refuses if that is already too much.
    pub async fn take(
        exchange: &mut Exchange<'_>,
        damage: &Damage,
        scratch: &[Scratch],
    ) -> Result<Self, Fault> {
        let locked = lock(exchange, damage).await?;
        let rewritten =
            locked.iter().filter(|table| damage[&table.oid].storage == Storage::Rewritten);
        let rewritten = oid_array(&Vec::from_iter(rewritten.map(|table| table.oid)));
        let size = "SELECT coalesce(sum(pg_relation_size(oid)), 0) FROM unnest($1::oid[]) oid";
        let size = reply::pinned_rows::<(u64,)>(exchange.outbox(), size, &[Some(&rewritten)]).one();
        exchange.sync();
        let by_row = size.read(exchange).await?.0 <= BY_ROW_BYTES;

        let (cap, visible) = (exchange.target.limits.drop_rows(), exchange.target.tables);
        let limit = cap.saturating_add(1).min(i64::MAX as u64);
        let (mut tables, mut replies) = (Vec::new(), Vec::new());
        for table in locked {
            let damage = damage[&table.oid].clone();
            let damaged = DamagedTable {
                table,
                damage,
                certain: 0,
                by_column: Vec::new(),
                fingerprint: None,
                reformatted: Vec::new(),
            };
            let query = damaged.count_query(scratch_writers(&damaged.table, scratch), limit);
            replies.push(reply::pinned_rows(exchange.outbox(), query.as_str(), &[]).one());
            tables.push(damaged);
        }
        exchange.sync();
        for (damaged, reply) in tables.iter_mut().zip(replies) {
            let (counts,): (Vec<u64>,) = reply.read(exchange).await?;
            (damaged.certain, damaged.by_column) = (counts[0], counts[1..].to_vec());
        }
        let mut at_risk = Self { tables, by_row };
        at_risk.stays_within_cap(cap, visible, &[])?;

        for damaged in &mut at_risk.tables {
            damaged.reformatted = damaged.find_reformatted(exchange).await?;
        }
        let mut replies = Vec::new();
        for damaged in
            at_risk.tables.iter_mut().filter(|it| it.damage.storage == Storage::Rewritten)
        {
            let exempt = scratch_writers(&damaged.table, scratch);
            let readings = damaged.old_readings();
            let query = damaged.fingerprint_query(&damaged.table, &readings, exempt, by_row)?;
            replies.push((damaged, reply::pinned_rows(exchange.outbox(), query.as_str(), &[])));
        }
        exchange.sync();
        for (damaged, reply) in replies {
            damaged.fingerprint = Some(Fingerprint::read(exchange, reply).await?);
        }
        Ok(at_risk)
    }

    /// The OIDs of the tables in which text loses its spelling, which does not count and no cast brings back.
    pub fn reformatted(&self) -> Vec<u32> {
        let tables = self.tables.iter().filter(|damaged| !damaged.reformatted.is_empty());
        tables.map(|damaged| damaged.table.oid).collect()
    }

    /// After the second run, which did `damage`: what is destroyed, unless that is too much.
    pub async fn compare(
        &self,
        exchange: &mut Exchange<'_>,
        damage: &Damage,
        expected: &Damage,
    ) -> Result<Vec<Destroyed>, Fault> {
        self.repeats_first_run(damage, expected)?;
        let rewritten: Vec<_> = self.tables.iter().filter(|it| it.fingerprint.is_some()).collect();
        let mut after = Vec::new();
        if !rewritten.is_empty() {
            let oids = Vec::from_iter(rewritten.iter().map(|damaged| damaged.table.oid));
            let tables = fingerprint::describe(exchange, &oids).await?;
            refuse_uncountable(exchange, &tables)?;
            let mut replies = Vec::new();
            for (damaged, table) in rewritten.iter().zip(&tables) {
                let readings = damaged.new_readings();
                let query = damaged.fingerprint_query(table, &readings, &[], self.by_row)?;
                replies.push(reply::pinned_rows(exchange.outbox(), query.as_str(), &[]));
            }
            exchange.sync();
            for (table, reply) in tables.iter().zip(replies) {
                after.push((table.oid, Fingerprint::read(exchange, reply).await?));
            }
            for ((damaged, table), (_, print)) in rewritten.iter().zip(&tables).zip(&mut after) {
                damaged.try_casts_back(exchange, table, print, self.by_row).await?;
            }
        }
        self.stays_within_cap(exchange.target.limits.drop_rows(), exchange.target.tables, &after)
    }

    /// The counts hold only if the second run has damaged just what was counted.
    fn repeats_first_run(&self, damage: &Damage, expected: &Damage) -> Result<(), Fault> {
        // The first run may have been blamed for a table that another session dropped meanwhile.
        let is_foreseen = |(oid, done)| expected.get(oid) == Some(done);
        let is_repeated = |damaged: &DamagedTable| damage.contains_key(&damaged.table.oid);
        if !damage.iter().all(is_foreseen) || !self.tables.iter().all(is_repeated) {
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
        for damaged in &self.tables {
            let (rows, losses) = damaged.losses(after.get(&damaged.table.oid).copied());
            let TableName { schema, table } = damaged.table.name.within(visible);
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

impl DamagedTable {
    fn dropped(&self) -> impl Iterator<Item = &Column> {
        let is_whole = self.damage.storage == Storage::DroppedOrEmptied;
        let columns = self.table.columns.iter();
        columns.filter(move |column| !is_whole && self.damage.dropped.contains(&column.number))
    }

    /// The old columns that are neither dropped nor kept as they were, with their new output functions.
    fn altered(&self) -> impl Iterator<Item = (&Column, &str)> {
        self.table.columns.iter().filter_map(|column| {
            let (_, output_function) =
                self.damage.altered.iter().find(|(it, _)| *it == column.number)?;
            Some((column, output_function.as_str()))
        })
    }

    /// A query for `certain` and then `by_column`, as one list. `IS NOT NULL` would miss a
    /// composite value that has a null field.
    fn count_query(&self, exempt: &[u32], limit: u64) -> Sql {
        let dropped = Vec::from_iter(self.dropped());
        let mut sql = Sql::new("SELECT to_json(ARRAY[");
        let column_sets = [&dropped[..]].into_iter().chain(dropped.chunks(1));
        sql.each(["", ", "], column_sets, |sql, columns| {
            sql.text("(SELECT count(*) FROM (SELECT FROM ONLY ").quoted_name(&self.table.quoted);
            sql.text(" t WHERE (");
            match self.damage.storage {
                Storage::DroppedOrEmptied => sql.text("true"),
                _ if columns.is_empty() => sql.text("false"),
                _ => sql.each(["", " OR "], columns, |sql, column| {
                    sql.text("num_nonnulls(").quoted_name(&column.quoted).text(") = 1")
                }),
            };
            append_not_written_by(sql.text(") AND "), exempt);
            sql.text(" LIMIT ").number(limit).text(") counted)")
        });
        sql.text("])");
        sql
    }

    /// Tries the new type's own cast on each text that becomes `jsonb` or `uuid`.
    async fn find_reformatted(
        &self,
        exchange: &mut Exchange<'_>,
    ) -> Result<Vec<(i16, &'static str)>, Fault> {
        let mut reformatted = Vec::new();
        for (column, new) in self.altered().filter(|_| self.damage.storage == Storage::Rewritten) {
            let Some(parsed_type) = column.parsed_type(new) else { continue };
            let query = column.respelling_query(&self.table, parsed_type);
            if try_cast::<(bool,)>(exchange, &query).await?.is_some_and(|rows| rows == [(true,)]) {
                reformatted.push((column.number, parsed_type));
            }
        }
        Ok(reformatted)
    }

    /// How each altered column is read before the change.
    fn old_readings(&self) -> Vec<Reading<'_>> {
        let reading = |(column, other): (&Column, _)| {
            let parsed = self.reformatted.iter().find(|(number, _)| *number == column.number);
            parsed.map_or(Reading::Printed { other }, |(_, name)| Reading::ParsedAs(name))
        };
        self.altered().map(reading).collect()
    }

    fn new_readings(&self) -> Vec<Reading<'_>> {
        self.altered().map(|(old, _)| Reading::Printed { other: &old.output_function }).collect()
    }

    /// A value that prints differently is not lost if a cast back gives the old one, as when 1 has become
    /// `true`. So each column that seems to lose values is read once more, and the better reading goes into `after`.
    async fn try_casts_back(
        &self,
        exchange: &mut Exchange<'_>,
        table: &Table,
        after: &mut Fingerprint,
        by_row: bool,
    ) -> Result<(), Fault> {
        let Some(before) = &self.fingerprint else { return Ok(()) };
        let mut readings = self.new_readings();
        for (index, (old, _)) in self.altered().enumerate() {
            let lost = before.lost(after, index + 1);
            if lost == 0 || same_column(table, old)?.type_name == old.type_name {
                continue;
            }
            let mut trial = readings.clone();
            trial[index] = Reading::CastBack { old };
            let query = self.fingerprint_query(table, &trial, &[], by_row)?;
            let print = try_cast(exchange, &query).await?.map(Fingerprint::from_rows);
            if let Some(print) = print.filter(|print| before.lost(print, index + 1) < lost) {
                (readings, *after) = (trial, print);
            }
        }
        Ok(())
    }

    /// `table` is this table before or after its change, and `readings` are for its altered columns.
    fn fingerprint_query(
        &self,
        table: &Table,
        readings: &[Reading],
        exempt: &[u32],
        by_row: bool,
    ) -> Result<Sql, Fault> {
        let is_kept = |column: &&Column| {
            !self.damage.dropped.contains(&column.number)
                && self.altered().all(|(altered, _)| altered.number != column.number)
        };
        let kept = self.table.columns.iter().filter(is_kept).map(|old| same_column(table, old));
        let altered = self.altered().zip(readings);
        let altered = altered.map(|((old, _), reading)| Ok((same_column(table, old)?, *reading)));
        let kept: Vec<_> = kept.collect::<Result<_, _>>()?;
        let altered: Vec<_> = altered.collect::<Result<_, Fault>>()?;
        Ok(fingerprint_query(table, &kept, &altered, exempt, by_row))
    }

    /// How many rows lose any data, and how many do so whole (`None`) or in each column.
    fn losses(&self, after: Option<&Fingerprint>) -> (u64, Vec<(Option<&Column>, u64)>) {
        if self.damage.storage == Storage::DroppedOrEmptied {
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

/// Columns are matched by their numbers, which a rename or a rewrite keeps.
fn same_column<'t>(table: &'t Table, old: &Column) -> Result<&'t Column, Fault> {
    table.columns.iter().find(|it| it.number == old.number).ok_or_else(moved_meanwhile)
}

/// Locks the damaged tables, so that no row arrives between the count and the statement.
async fn lock(exchange: &mut Exchange<'_>, damage: &Damage) -> Result<Vec<Table>, Fault> {
    let oids = Vec::from_iter(damage.keys().copied());
    let tables = fingerprint::describe(exchange, &oids).await?;
    refuse_uncountable(exchange, &tables)?;
    if !tables.is_empty() {
        let mut lock = Sql::new("LOCK");
        lock.each([" ONLY ", ", ONLY "], &tables, |sql, table| sql.quoted_name(&table.quoted));
        send(exchange.outbox(), lock.text(" IN ACCESS EXCLUSIVE MODE").as_str());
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

/// The transactions that filled the table, if it is the caller's own scratch table. Their rows are exempt.
fn scratch_writers<'s>(table: &Table, scratch: &'s [Scratch]) -> &'s [u32] {
    let own = scratch.iter().find(|it| it.oid == table.oid && it.name_stamp == table.name_stamp);
    own.map_or(&[], |scratch| &scratch.writers)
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
    fn damaged(damage: TableDamage, certain: u64, by_column: &[u64]) -> DamagedTable {
        let quoted = |name: &str| serde_json::from_value(name.into()).unwrap();
        let column = |number| {
            let name = format!("c{number}");
            Column {
                number,
                quoted: quoted(&name),
                name,
                output_function: "textout".into(),
                type_name: quoted("text"),
            }
        };
        let table = Table {
            oid: OID,
            name: TableName::new("public", "t"),
            quoted: quoted("public.t"),
            is_countable: true,
            name_stamp: String::new(),
            file: OID,
            columns: vec![column(1), column(2)],
        };
        DamagedTable {
            table,
            damage,
            certain,
            by_column: by_column.to_vec(),
            fingerprint: None,
            reformatted: Vec::new(),
        }
    }

    fn emptied() -> TableDamage {
        TableDamage { storage: Storage::DroppedOrEmptied, ..TableDamage::default() }
    }

    fn at_risk(tables: Vec<DamagedTable>) -> RowsAtRisk {
        RowsAtRisk { tables, by_row: true }
    }

    /// The losses under a cap of 10, or `None` for a refusal.
    fn losses(tables: Vec<DamagedTable>, after: &[(u32, Fingerprint)]) -> Option<Vec<String>> {
        match at_risk(tables).stays_within_cap(10, None, after) {
            Ok(losses) => {
                Some(losses.iter().map(|it| format!("{} {}", it.place(), it.rows)).collect())
            }
            Err(Fault::Refused(error)) if error.refusal == Some(Refusal::DropRows) => None,
            Err(fault) => panic!("{fault:?}"),
        }
    }

    #[test]
    fn the_cap_covers_all_tables_together() {
        assert_eq!(losses(vec![damaged(emptied(), 10, &[])], &[]).unwrap(), ["public.t 10"]);
        assert_eq!(
            losses(vec![damaged(emptied(), 10, &[]), damaged(emptied(), 1, &[])], &[]),
            None
        );
    }

    #[test]
    fn a_row_that_loses_two_columns_counts_once() {
        let damage = TableDamage { dropped: vec![1, 2], ..TableDamage::default() };
        let losses = losses(vec![damaged(damage, 10, &[10, 8])], &[]).unwrap();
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
            let damage =
                TableDamage { storage: Storage::Rewritten, altered, ..TableDamage::default() };
            let damaged =
                DamagedTable { fingerprint: Some(print(50, "same")), ..damaged(damage, 0, &[]) };
            losses(vec![damaged], &[(OID, print(rows_after, sum_after))])
        };
        assert_eq!(rewrite(None, 50, "same"), Some(Vec::new()));
        assert_eq!(rewrite(Some("7"), 47, "other").unwrap(), ["public.t, column c2 3"]);
        assert_eq!(rewrite(None, 50, "other"), None);
    }

    #[test]
    fn the_second_run_has_to_damage_just_what_was_counted() {
        let at_risk = at_risk(vec![damaged(emptied(), 1, &[])]);
        let one = Damage::from([(OID, emptied())]);
        let two = Damage::from([(OID, emptied()), (OID + 1, emptied())]);
        assert!(at_risk.repeats_first_run(&one, &one).is_ok());
        assert!(at_risk.repeats_first_run(&one, &two).is_ok(), "another session dropped one");
        assert!(at_risk.repeats_first_run(&two, &one).is_err());
        assert!(at_risk.repeats_first_run(&Damage::new(), &one).is_err());
    }
}
