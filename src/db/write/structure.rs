//! Learns what a change of structure has done to tables: which are new, and which are damaged.

use std::collections::{HashMap, HashSet};

use super::counters::{ALTERED_COLUMNS, DROPPED_UNSEEN, FILES, MADE, REPLACED};
use super::effect::Replaced;
use super::evidence::{Before, Evidence};
use super::fingerprint;
use super::losses::{Damage, Fate};
use super::scratch::Scratch;
use crate::base::refusal::Refusal;
use crate::db::fault::Fault;
use crate::db::pipeline::{oid_array, queue_pinned, send};
use crate::db::session::exchange::Exchange;

const PG_CLASS: u32 = 1259;

/// Those of the tables `$1` whose files hold nothing, as after `TRUNCATE`, and those that are
/// materialized views.
const EMPTY_OR_VIEW: &str = "SELECT oid::int8, relkind = 'm' FROM pg_class
    WHERE oid = ANY ($1::oid[]) AND (relkind = 'm' OR pg_relation_size(oid) = 0)";

/// The relations as they were before the statement. The lists stay Postgres's own text, since most
/// writes change no structure and never look at them.
pub struct Files {
    tables: String,
    files: String,
    relations: String,
}

/// What has become of the old tables.
pub struct Aftermath {
    pub old: HashSet<u32>,
    /// The OIDs of those with another file, and whether each is gone.
    replaced: Vec<(u32, bool)>,
    pub damage: Damage,
}

impl Files {
    /// `is_ddl`: the statement is meant to change structure, which makes a longer list worth it.
    pub fn queue(exchange: &mut Exchange, is_ddl: bool) {
        queue_pinned(exchange.outbox(), FILES, &[Some(&is_ddl.to_string())]);
    }

    pub async fn read(exchange: &mut Exchange<'_>) -> Result<Self, Fault> {
        let (tables, files, relations) = exchange.record().await?;
        Ok(Self { tables, files, relations })
    }

    /// All relations, if the statement is meant to change structure.
    pub fn relations(&self) -> HashSet<u32> {
        oids(&self.relations)
    }

    /// Compares with the present. It drops the temporary objects first, as the reset after the
    /// commit would: that cascades to a table or column of a temporary type, which has to show here.
    pub async fn compare(
        &self,
        exchange: &mut Exchange<'_>,
        evidence: &Evidence<'_>,
        before: &[Before],
    ) -> Result<Aftermath, Fault> {
        let old = oids(&self.tables);
        let new = Vec::from_iter(evidence.new_tables(&old).map(|table| table.oid));
        let catalog = before.iter().find(|table| table.oid == PG_CLASS);
        let inserted = catalog.map_or(0, |catalog| catalog.counts[0]).to_string();

        let outbox = exchange.outbox();
        queue_pinned(outbox, MADE, &[Some(&oid_array(&new))]);
        if !self.relations.is_empty() {
            queue_pinned(outbox, DROPPED_UNSEEN, &[Some(&self.relations), Some(&inserted)]);
        }
        send(outbox, "DISCARD TEMP");
        queue_pinned(outbox, REPLACED, &[Some(&self.tables), Some(&self.files)]);
        queue_pinned(outbox, ALTERED_COLUMNS, &[Some(&self.tables)]);
        exchange.sync();

        // DDL may fill, empty and drop the tables that are new, so they have to be its own.
        if exchange.record::<(usize,)>().await? != (new.len(),)
            || !self.relations.is_empty() && exchange.record::<(bool,)>().await?.0
        {
            return Err(Fault::refused(
                Refusal::ConcurrentChange,
                "another session made one of its tables while the statement waited. Look again, \
                 and repeat the call if it still fits.",
            ));
        }
        let replaced: Vec<(u32, bool)> = exchange.records().await?;
        let columns = exchange.records().await?;
        let damage = damage(exchange, &replaced, columns).await?;
        Ok(Aftermath { old, replaced, damage })
    }
}

fn oids(array: &str) -> HashSet<u32> {
    array.trim_matches(['{', '}']).split(',').filter_map(|oid| oid.parse().ok()).collect()
}

/// `columns` are the rows of [`ALTERED_COLUMNS`].
async fn damage(
    exchange: &mut Exchange<'_>,
    replaced: &[(u32, bool)],
    columns: Vec<(u32, i16, bool, Option<String>)>,
) -> Result<Damage, Fault> {
    let mut damage = Damage::new();
    for &(oid, is_gone) in replaced {
        damage.entry(oid).or_default().fate =
            if is_gone { Fate::DroppedOrEmptied } else { Fate::Rewritten };
    }
    for (oid, number, is_dropped, printer) in columns {
        let harm = damage.entry(oid).or_default();
        match is_dropped {
            true => harm.dropped.push(number),
            false => harm.altered.push((number, printer.unwrap_or_default())),
        }
    }
    damage.retain(|_, harm| harm.fate != Fate::Kept || !harm.dropped.is_empty());
    let rewritten = damage.iter().filter(|(_, harm)| harm.fate == Fate::Rewritten);
    let rewritten = Vec::from_iter(rewritten.map(|(oid, _)| *oid));
    if !rewritten.is_empty() {
        queue_pinned(exchange.outbox(), EMPTY_OR_VIEW, &[Some(&oid_array(&rewritten))]);
        exchange.sync();
        for (oid, is_view) in exchange.records::<(u32, bool)>().await? {
            match is_view {
                true => drop(damage.remove(&oid)),
                false => damage.entry(oid).or_default().fate = Fate::DroppedOrEmptied,
            }
        }
    }
    Ok(damage)
}

impl Aftermath {
    /// The tables that are dropped or rewritten, under the names that they had.
    pub fn replaced(&self, before: &[Before]) -> Vec<Replaced> {
        let before: HashMap<_, _> = before.iter().map(|table| (table.oid, table)).collect();
        let replaced = self.replaced.iter().filter_map(|&(oid, is_gone)| {
            let old = before.get(&oid)?;
            Some(Replaced {
                schema: old.schema.clone(),
                table: old.table.clone(),
                effect: if is_gone { "dropped" } else { "rewritten" },
                estimated_rows: old.estimated_rows,
            })
        });
        replaced.collect()
    }

    /// The tables that the statement has made and filled, for [`super::scratch`].
    pub async fn scratch(
        &self,
        exchange: &mut Exchange<'_>,
        evidence: &Evidence<'_>,
    ) -> Result<Vec<Scratch>, Fault> {
        let filled = evidence.new_tables(&self.old).filter(|table| table.total() > 0);
        let filled = Vec::from_iter(filled.map(|table| table.oid));
        if filled.is_empty() {
            return Ok(Vec::new());
        }
        let mut tables = fingerprint::describe(exchange, &filled).await?;
        tables.retain(|table| table.is_countable);
        for table in &tables {
            let writers = format!(
                "SELECT xmin::text::int8 FROM (SELECT DISTINCT xmin FROM ONLY {}) writers LIMIT 100",
                table.quoted
            );
            queue_pinned(exchange.outbox(), &writers, &[]);
        }
        exchange.sync();
        let mut made = Vec::new();
        for fingerprint::Table { oid, place, .. } in tables {
            let writers =
                exchange.records::<(u32,)>().await?.into_iter().map(|row| row.0).collect();
            made.push(Scratch { oid, place, writers });
        }
        Ok(made)
    }
}
