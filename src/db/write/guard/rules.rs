//! The rules that a write has to pass. Each is a function of the [`WriteStats`], and none talks to
//! Postgres.

use std::collections::HashSet;

use super::stats::{FOREIGN, WriteStats};
use crate::base::limits::Limits;
use crate::base::refusal::Refusal;
use crate::db::fault::Fault;
use crate::db::session::exchange::command;
use crate::db::table_stats::TableStats;
use crate::db::write::effect::{fewer_rows, largest};
use crate::db::write::intent::Intent;

/// A login can change its own password and stored settings, which would reach every later call.
const ROLE_CATALOGS: [&str; 3] = ["pg_authid", "pg_auth_members", "pg_db_role_setting"];

/// The advice on `write_rows` would offer `execute_bulk`, which has the same cap.
const RAISE_BULK_ROWS: &str =
    " The operator can raise the limit with -bulk-rows N, or with limits.bulk_rows.";

/// The rules that need nothing more from Postgres, in the order in which they refuse.
pub fn check_kind(stats: &WriteStats) -> Result<(), Fault> {
    writes_no_foreign_table(stats)?;
    leaves_roles_alone(stats)?;
    fits_intent(stats)?;
    drops_no_foreign_table_unseen(stats)
}

/// For a tenant's free SQL. A trigger that it made would run in other tenants' calls, and see their rows.
pub fn leaves_triggers_alone(stats: &WriteStats) -> Result<(), Fault> {
    match stats.catalogs().any(|catalog| catalog.name.table == "pg_trigger") {
        true => Err(Fault::refused(
            Refusal::ClosedRelation,
            "a trigger or foreign key would act in other tenants' calls, so you may not make or change one.",
        )),
        false => Ok(()),
    }
}

/// A foreign table keeps no counters, so its lock is the only sign of a write. Emptying one
/// takes the same lock as making or altering one, so only a plain definition may hold that.
fn writes_no_foreign_table(stats: &WriteStats) -> Result<(), Fault> {
    let mut foreign = stats.tables.iter().filter(|table| table.kind == FOREIGN);
    let Some(table) = foreign.find(|table| table.is_written || !stats.is_definition()) else {
        return Ok(());
    };
    let table = table.name_within(stats.visible);
    Err(Fault::refused(
        Refusal::ForeignTable,
        format!(
            "the statement may change rows in a foreign table ({table}), where they \
         cannot be counted."
        ),
    ))
}

fn leaves_roles_alone(stats: &WriteStats) -> Result<(), Fault> {
    if stats.catalogs().any(|catalog| ROLE_CATALOGS.contains(&catalog.name.table.as_str())) {
        return Err(Fault::refused(
            Refusal::ChangesRole,
            "a role or its stored settings may not change, since that would reach later calls.",
        ));
    }
    Ok(())
}

/// A table tool's statement is ours, so any change of structure comes from the database's own
/// triggers and rules, and is allowed.
fn fits_intent(stats: &WriteStats) -> Result<(), Fault> {
    match (stats.intent, stats.has_changed_structure()?) {
        (Intent::Rows, true) => Err(changes_structure()),
        (Intent::Structure, false) => Err(Fault::refused(
            Refusal::NoStructure,
            "the statement changes no structure, so it is no DDL or had nothing to do.",
        )),
        _ => Ok(()),
    }
}

/// A block could write to a foreign table and then drop it, which leaves no lock to see. Only a
/// plain `DROP` runs no code that could do that.
fn drops_no_foreign_table_unseen(stats: &WriteStats) -> Result<(), Fault> {
    let is_drop = stats.tags.iter().all(|tag| command(tag) == "DROP");
    let hides = |listing: &TableStats| !stats.is_definition() || listing.counts[2] > 0 && !is_drop;
    if stats.catalogs().any(|table| table.name.table == "pg_foreign_table" && hides(table)) {
        return Err(Fault::refused(
            Refusal::ForeignTable,
            "a foreign table that is gone may have had rows changed, which cannot be counted. \
             Make, alter or drop one with a plain statement.",
        ));
    }
    Ok(())
}

/// `old` has the tables that were there before, if the structure has changed. DDL may fill the
/// tables that it makes. A materialized view does not count, since it can be refreshed, and a
/// temporary table does not, since it ends with the call. `scratch_inserts` are the rows that have
/// a cap of their own, since the caller has lately made their tables.
pub fn stays_within_cap(
    stats: &WriteStats,
    limits: &Limits,
    old: Option<&HashSet<u32>>,
    scratch_inserts: u64,
) -> Result<(), Fault> {
    let made = |table: &TableStats| {
        !table.is_catalog() && old.is_some_and(|old| !old.contains(&table.oid))
    };
    let is_capped = |table: &&TableStats| {
        table.kind == "table" && !(stats.intent.is_structural() && made(table))
    };
    let counted: u64 = stats.changed().filter(is_capped).map(TableStats::total).sum();
    let others = [
        (stats.uncounted, "that only the statements' own counts show"),
        (stats.edited_pages(), "pages of large objects"),
    ];
    let rows = counted + others.iter().map(|(rows, _)| rows).sum::<u64>() - scratch_inserts;
    let (cap, scratch_cap) = (limits.write_rows, limits.scratch_rows());
    let (refusal, key, advice) = match limits.write_rows_from_bulk {
        true => (Refusal::BulkRows, "bulk_rows", RAISE_BULK_ROWS),
        false => (Refusal::WriteRows, "write_rows", ""),
    };
    let inserts = format!("insert {scratch_inserts} rows into tables that you have just made");
    let excess = if rows > cap {
        let besides =
            if scratch_inserts > 0 { format!("{inserts}, and besides ") } else { String::new() };
        format!("{besides}change {rows} rows, over the {key} limit of {cap}")
    } else if scratch_inserts > scratch_cap {
        format!("{inserts}, over the limit of {scratch_cap} for those")
    } else {
        return Ok(());
    };
    let mut parts = vec![largest(stats.changes(stats.visible))];
    parts.extend(others.iter().filter(|it| it.0 > 0).map(|(n, what)| format!("{n} {what}")));
    parts.retain(|part| !part.is_empty());
    let (parts, fewer) = (parts.join("; "), fewer_rows(stats.only_inserts()));
    Err(Fault::refused(refusal, format!("the write would {excess} ({parts}). {fewer}{advice}")))
}

pub fn changes_structure() -> Fault {
    Fault::refused(
        Refusal::ChangesStructure,
        "the statement changes structure (TRUNCATE and temporary tables count), which this tool \
         may not do.",
    )
}

#[cfg(test)]
mod tests {
    use super::super::stats::examples::{catalog, stats, table};
    use super::*;
    use crate::base::names::TableName;
    use Intent::{Rows, Structure};
    use Refusal::*;

    const OLD: u32 = 20_000;
    const NEW: u32 = 30_000;
    const TABLE_TOOL: Intent = Intent::Table { has_returning: false };

    fn reason(outcome: Result<(), Fault>) -> Option<Refusal> {
        match outcome.err()? {
            Fault::Refused(error) => Some(error.refusal.unwrap()),
            fault => panic!("{fault:?}"),
        }
    }

    #[test]
    fn each_rule_on_the_kind_of_write_refuses_with_its_own_reason() {
        let foreign =
            |is_written| TableStats { kind: FOREIGN.into(), is_written, ..table(OLD, [0; 3]) };
        let made = || catalog("pg_class", [1, 0, 0]);
        let unlisted = || catalog("pg_foreign_table", [0, 0, 1]);
        let large_object = |counts| catalog("pg_largeobject_metadata", counts);
        #[rustfmt::skip]
        let cases = [
            (Rows, "UPDATE 1", table(OLD, [0, 1, 0]), None),
            (Rows, "INSERT 0 1", foreign(true), Some(ForeignTable)),
            (Structure, "TRUNCATE TABLE", foreign(false), Some(ForeignTable)),
            (Structure, "ALTER FOREIGN TABLE", foreign(false), None),
            (Rows, "SELECT 1", catalog("pg_authid", [0, 1, 0]), Some(ChangesRole)),
            (Structure, "ALTER ROLE", catalog("pg_db_role_setting", [1, 0, 0]), Some(ChangesRole)),
            (Rows, "SELECT 1", made(), Some(ChangesStructure)),
            (Rows, "DROP TABLE", table(OLD, [0; 3]), Some(ChangesStructure)),
            (Rows, "SELECT 1", large_object([1, 0, 0]), None),
            (Rows, "SELECT 1", large_object([0, 1, 0]), Some(ChangesStructure)),
            (TABLE_TOOL, "INSERT 0 1", made(), None),
            (Structure, "SELECT 1", made(), None),
            (Structure, "DO", table(OLD, [1, 0, 0]), Some(NoStructure)),
            (Rows, "SET", table(OLD, [0; 3]), Some(SessionCommand)),
            (Structure, "DROP FOREIGN TABLE", unlisted(), None),
            (Structure, "ALTER TABLE", unlisted(), Some(ForeignTable)),
            (Structure, "DO", unlisted(), Some(ForeignTable)),
        ];
        for (intent, tag, tables, expected) in cases {
            let case = format!("{intent:?}, {tag}, {}", tables.name);
            assert_eq!(reason(check_kind(&stats(intent, tag, &[tables]))), expected, "{case}");
        }
    }

    #[test]
    fn the_cap_counts_the_lasting_rows_of_all_tables_together() {
        let temporary =
            TableStats { name: TableName::new("pg_temp", "t"), ..table(OLD, [11, 0, 0]) };
        let view = TableStats { kind: "materialized view".into(), ..table(OLD, [11, 0, 0]) };
        #[rustfmt::skip]
        let cases = [
            ("at the cap", Rows, vec![table(OLD, [4, 3, 3])], None),
            ("two tables", Rows, vec![table(OLD, [4, 3, 3]), table(NEW, [1, 0, 0])], Some(WriteRows)),
            ("DDL fills its own table", Structure, vec![table(NEW, [11, 0, 0])], None),
            ("DDL fills an old table", Structure, vec![table(OLD, [11, 0, 0])], Some(WriteRows)),
            ("a trigger fills a new table", TABLE_TOOL, vec![table(NEW, [11, 0, 0])], Some(WriteRows)),
            ("a temporary table", Structure, vec![temporary], None),
            ("a materialized view", Structure, vec![view], None),
            ("a catalog", Structure, vec![catalog("pg_attribute", [11, 0, 0])], None),
            ("large objects", Structure, vec![catalog("pg_largeobject_metadata", [11, 0, 0])], Some(WriteRows)),
        ];
        for (name, intent, tables, expected) in cases {
            let (stats, limits) =
                (stats(intent, "DO", &tables), Limits { write_rows: 10, ..Limits::LEAST });
            let outcome = stays_within_cap(&stats, &limits, Some(&[OLD].into()), 0);
            assert_eq!(reason(outcome), expected, "{name}");
        }
    }
}
