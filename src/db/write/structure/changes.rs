//! Learns what a change of structure has done to tables: which are new, and which are damaged.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use serde::Deserialize;

use super::fingerprint;
use super::losses::{Damage, Storage};
use super::scratch::Scratch;
use crate::base::names::TableName;
use crate::base::refusal::Refusal;
use crate::db::fault::Fault;
use crate::db::pipeline::{oid_array, send};
use crate::db::session::exchange::Exchange;
use crate::db::session::reply::{self, One, Reply};
use crate::db::sql::Sql;
use crate::db::write::effect::Replaced;
use crate::db::write::guard::counters;
use crate::db::write::guard::stats::{BaselineStats, WriteStats};

const PG_CLASS: u32 = 1259;

const FILES: &str = include_str!("relation_files.sql");
static REPLACED: LazyLock<String> =
    LazyLock::new(|| counters::expand(include_str!("replaced_tables.sql")));
static ALTERED_COLUMNS: LazyLock<String> =
    LazyLock::new(|| counters::expand(include_str!("altered_columns.sql")));
const DROPPED_UNSEEN: &str = include_str!("dropped_unseen.sql");
static MADE: LazyLock<String> = LazyLock::new(|| counters::expand(include_str!("made_tables.sql")));

/// Those of the tables `$1` whose files hold nothing, as after `TRUNCATE`, and those that are
/// materialized views.
const EMPTY_OR_VIEW: &str = "SELECT oid::int8, relkind = 'm' FROM pg_class
    WHERE oid = ANY ($1::oid[]) AND (relkind = 'm' OR pg_relation_size(oid) = 0)";

/// The relations as they were before the statement. The lists stay Postgres's own text, since most
/// writes change no structure and never look at them.
#[derive(Deserialize)]
pub struct RelationFiles {
    tables: String,
    files: String,
    relations: String,
}

/// What has become of the old tables.
pub struct StructureChanges {
    pub old: HashSet<u32>,
    /// The OIDs of the tables with another file, and whether each is gone.
    replaced: Vec<(u32, bool)>,
    pub damage: Damage,
}

impl RelationFiles {
    /// With `is_ddl`, the statement is meant to change structure, which makes a longer list worth it.
    pub fn queue(exchange: &mut Exchange, is_ddl: bool) -> Reply<One<Self>> {
        reply::pinned_rows(exchange.outbox(), FILES, &[Some(&is_ddl.to_string())]).one()
    }

    /// All relations, if the statement is meant to change structure.
    pub fn relations(&self) -> HashSet<u32> {
        oids(&self.relations)
    }

    /// Compares these files with the present ones. This drops the temporary objects first, as the reset
    /// after the commit would: that cascades to a table or column of a temporary type, which has to show
    /// here.
    pub async fn compare(
        &self,
        exchange: &mut Exchange<'_>,
        stats: &WriteStats<'_>,
        before: &[BaselineStats],
    ) -> Result<StructureChanges, Fault> {
        let old = oids(&self.tables);
        let new = Vec::from_iter(stats.new_tables(&old).map(|table| table.oid));
        let catalog = before.iter().find(|table| table.oid == PG_CLASS);
        let inserted = catalog.map_or(0, |catalog| catalog.counts[0]).to_string();

        let outbox = exchange.outbox();
        let made = reply::pinned_rows::<(usize,)>(outbox, &MADE, &[Some(&oid_array(&new))]).one();
        let dropped_unseen = (!self.relations.is_empty()).then(|| {
            let params = [Some(self.relations.as_str()), Some(&inserted)];
            reply::pinned_rows::<(bool,)>(outbox, DROPPED_UNSEEN, &params).one()
        });
        let replies = self.queue_damage(exchange);

        // DDL may fill, empty and drop the tables that are new, so they have to be the write's own.
        let mut is_concurrent = made.read(exchange).await? != (new.len(),);
        if let Some(dropped_unseen) = dropped_unseen {
            is_concurrent |= dropped_unseen.read(exchange).await?.0;
        }
        if is_concurrent {
            return Err(Fault::refused(
                Refusal::ConcurrentChange,
                "another session made one of its tables while the statement waited. Look again, \
                 and repeat the call if it still fits.",
            ));
        }
        let (replaced, damage) = replies.read(exchange).await?;
        Ok(StructureChanges { old, replaced, damage })
    }

    /// The old tables with another file, each with whether it is gone, and what has become of their data. This includes
    /// the columns that earlier statements have dropped.
    pub async fn damage(
        &self,
        exchange: &mut Exchange<'_>,
    ) -> Result<(Vec<(u32, bool)>, Damage), Fault> {
        self.queue_damage(exchange).read(exchange).await
    }

    fn queue_damage(&self, exchange: &mut Exchange) -> DamageReplies {
        let outbox = exchange.outbox();
        send(outbox, "DISCARD TEMP");
        let replaced =
            reply::pinned_rows(outbox, &REPLACED, &[Some(&self.tables), Some(&self.files)]);
        let columns = reply::pinned_rows(outbox, &ALTERED_COLUMNS, &[Some(&self.tables)]);
        exchange.sync();
        DamageReplies { replaced, columns }
    }
}

/// A row of [`ALTERED_COLUMNS`].
type AlteredColumn = (u32, i16, bool, Option<String>);

struct DamageReplies {
    replaced: Reply<Vec<(u32, bool)>>,
    columns: Reply<Vec<AlteredColumn>>,
}

impl DamageReplies {
    /// Also gives the tables with another file, each with whether it is gone.
    async fn read(self, exchange: &mut Exchange<'_>) -> Result<(Vec<(u32, bool)>, Damage), Fault> {
        let replaced = self.replaced.read(exchange).await?;
        let columns = self.columns.read(exchange).await?;
        let damage = damage(exchange, &replaced, columns).await?;
        Ok((replaced, damage))
    }
}

fn oids(array: &str) -> HashSet<u32> {
    array.trim_matches(['{', '}']).split(',').filter_map(|oid| oid.parse().ok()).collect()
}

async fn damage(
    exchange: &mut Exchange<'_>,
    replaced: &[(u32, bool)],
    columns: Vec<AlteredColumn>,
) -> Result<Damage, Fault> {
    let mut damage = Damage::new();
    for &(oid, is_gone) in replaced {
        damage.entry(oid).or_default().storage =
            if is_gone { Storage::DroppedOrEmptied } else { Storage::Rewritten };
    }
    for (oid, number, is_dropped, output_function) in columns {
        let table = damage.entry(oid).or_default();
        match is_dropped {
            true => table.dropped.push(number),
            false => table.altered.push((number, output_function.unwrap_or_default())),
        }
    }
    damage.retain(|_, table| table.storage != Storage::Kept || !table.dropped.is_empty());
    let rewritten = damage.iter().filter(|(_, table)| table.storage == Storage::Rewritten);
    let rewritten = Vec::from_iter(rewritten.map(|(oid, _)| *oid));
    if !rewritten.is_empty() {
        let found = reply::pinned_rows::<(u32, bool)>(
            exchange.outbox(),
            EMPTY_OR_VIEW,
            &[Some(&oid_array(&rewritten))],
        );
        exchange.sync();
        for (oid, is_view) in found.read(exchange).await? {
            match is_view {
                true => drop(damage.remove(&oid)),
                false => damage.entry(oid).or_default().storage = Storage::DroppedOrEmptied,
            }
        }
    }
    Ok(damage)
}

impl StructureChanges {
    /// The tables that are dropped or rewritten, under the names that they had.
    pub fn replaced(&self, before: &[BaselineStats]) -> Vec<Replaced> {
        let before: HashMap<_, _> = before.iter().map(|table| (table.oid, table)).collect();
        let replaced = self.replaced.iter().filter_map(|&(oid, is_gone)| {
            let old = before.get(&oid)?;
            let name = TableName { schema: old.schema.clone(), table: old.table.clone() };
            Some(Replaced::new(name, is_gone, old.estimated_rows))
        });
        replaced.collect()
    }

    /// The tables that the statement has made, for [`super::scratch`].
    pub async fn scratch(
        &self,
        exchange: &mut Exchange<'_>,
        stats: &WriteStats<'_>,
    ) -> Result<Vec<Scratch>, Fault> {
        let new = Vec::from_iter(stats.new_tables(&self.old).map(|table| table.oid));
        if new.is_empty() {
            return Ok(Vec::new());
        }
        let tables = fingerprint::describe(exchange, &new).await?;
        let mut replies = Vec::new();
        for table in &tables {
            let mut writers =
                Sql::new("SELECT xmin::text::int8 FROM (SELECT DISTINCT xmin FROM ONLY ");
            writers.quoted_name(&table.quoted).text(") writers LIMIT 100");
            let is_filled = table.is_countable && stats.changed().any(|it| it.oid == table.oid);
            replies.push(
                is_filled.then(|| {
                    reply::pinned_rows::<(u32,)>(exchange.outbox(), writers.as_str(), &[])
                }),
            );
        }
        exchange.sync();
        let mut made = Vec::new();
        for (fingerprint::Table { oid, name_stamp, file, .. }, reply) in
            tables.into_iter().zip(replies)
        {
            let mut writers = Vec::new();
            if let Some(reply) = reply {
                writers.extend(reply.read(exchange).await?.into_iter().map(|row| row.0));
            }
            made.push(Scratch { oid, name_stamp, file, writers });
        }
        Ok(made)
    }
}
