//! Watches the steps by which an undo puts structure back, as a migration is watched.
//!
//! Their statements come from a record, so what they have done is taken from the catalogs, and they may destroy
//! only what the undo has set out to drop. The same readings give the undo a record of its own.

use std::collections::{BTreeSet, HashMap};

use super::attempt::LIMIT_LOCK_WAIT;
use super::effect::{Destroyed, Effect, Replaced};
use super::guard::counters::{COUNT, CountReplies};
use super::guard::extensions::ExtensionsReply;
use super::guard::stats::WriteStats;
use super::intent::Intent;
use super::steps::{Steps, guarded};
use super::structure::changes::RelationFiles;
use super::structure::losses::{Damage, Storage};
use super::structure::observer::{Observed, Observer};
use super::structure::record::StructureRecord;
use super::structure::steps::StatementProfiler;
use super::structure::{images, recorder};
use crate::base::error::Result;
use crate::base::refusal::Refusal;
use crate::db::capture::changes::CapturedTable;
use crate::db::definitions::diff;
use crate::db::definitions::object::{Address, Definitions, Object, PG_CLASS, key_of, unquoted};
use crate::db::definitions::reading::{QUOTING, Wanted};
use crate::db::fault::Fault;
use crate::db::own_xids::OwnXidsReply;
use crate::db::pipeline::{NO_JIT, send, send_with};
use crate::db::session::exchange::Exchange;
use crate::db::table_stats::{Counts, TableStats};

/// From the start of the steps that change structure to their end.
pub struct Restoration {
    profiler: StatementProfiler,
    files: RelationFiles,
    counters: HashMap<u32, Counts>,
    zone: String,
}

/// What has to be read before the steps.
#[derive(Clone, Default)]
pub struct Reach {
    pub objects: BTreeSet<Address>,
    /// The tables whose rows they write or convert.
    pub tables: BTreeSet<u32>,
}

/// A table or a column that the undo sets out to drop.
pub struct Doomed {
    pub object: Object,
    /// Those that lose data by that.
    pub rows: u64,
}

/// What was read before the steps.
pub struct Watch {
    observer: Observer,
    doomed: HashMap<String, Doomed>,
    tables: BTreeSet<u32>,
}

pub enum Ending {
    /// It gives the objects that the transaction has touched so far.
    Done(BTreeSet<Address>),
    /// The steps have reached further than was read, and have to be rolled back and taken again.
    Again(Reach),
}

impl Doomed {
    /// Whether it comes back as it is without any row being recorded.
    fn is_empty(&self) -> bool {
        self.rows == 0
            && self.object.column().is_none_or(|it| it.is_generated || it.missing.is_none())
    }
}

impl Steps<'_, '_> {
    /// The steps convert times in this `zone`, or else in the session's.
    pub async fn begin_restoration(&mut self, zone: Option<&str>) -> Result<Restoration> {
        let zone = zone.unwrap_or(&self.settled.progress.state.time_zone).replace('\0', "");
        send_with(
            self.settled.exchange.outbox(),
            "SELECT pg_catalog.set_config('TimeZone', $1, true)",
            &[Some(&zone)],
        );
        let counters = self.settled.progress.counters.clone();
        guarded!(self, async {
            let exchange = &mut self.settled.exchange;
            // A function may come back before the tables that it uses.
            QUOTING
                .iter()
                .chain(&["SET LOCAL check_function_bodies = off"])
                .for_each(|it| send(exchange.outbox(), it));
            let (files, relations) =
                (RelationFiles::queue(exchange, true), StatementProfiler::queue_start(exchange));
            let clock = StatementProfiler::queue_clock(exchange);
            exchange.sync();
            let files = files.read(exchange).await?;
            let mut profiler = StatementProfiler::read_start(
                exchange,
                relations,
                Default::default(),
                files.relations(),
            )
            .await?;
            profiler.read_before(exchange, clock, None).await?;
            exchange.catch_up().await.map(|()| Restoration { profiler, files, counters, zone })
        })
    }

    /// Reads the rows that are about to be lost, and those of the `tables`.
    pub async fn watch(
        &mut self,
        before: Definitions,
        doomed: Vec<Doomed>,
        tables: BTreeSet<u32>,
    ) -> Result<Watch> {
        let mut damage = Damage::new();
        for Doomed { object, .. } in doomed.iter().filter(|it| !it.is_empty()) {
            let ((_, oid), column) = object.address();
            match (damage.entry(oid).or_default(), column) {
                (table, 0) => table.storage = Storage::DroppedOrEmptied,
                (table, _) => table.dropped.push(column as i16),
            }
        }
        let all = BTreeSet::from_iter(tables.iter().chain(damage.keys()).copied());
        let all = Vec::from_iter(all.into_iter().map(|oid| (oid, tables.contains(&oid))));
        let observer = guarded!(self, async {
            let exchange = &mut self.settled.exchange;
            let images =
                images::take(exchange, &before, &all, &damage, |oid| damage.contains_key(&oid))
                    .await?;
            Observer::new(exchange, before, images).await
        })?;
        Ok(Watch {
            observer,
            doomed: doomed.into_iter().map(|it| (it.object.key.clone(), it)).collect(),
            tables,
        })
    }

    /// Reports the locks and the changes as a migration does, and leaves the transaction ready for more steps.
    pub async fn end_restoration(
        &mut self,
        restoration: Restoration,
        watch: Watch,
        may_repeat: bool,
    ) -> Result<Ending> {
        guarded!(self, self.end_restoration_unguarded(restoration, watch, may_repeat))
    }

    async fn end_restoration_unguarded(
        &mut self,
        Restoration { mut profiler, files, counters, zone }: Restoration,
        watch: Watch,
        may_repeat: bool,
    ) -> Result<Ending, Fault> {
        let (exchange, effect) = (&mut self.settled.exchange, &mut self.settled.effect);
        let stats = measure(exchange, &mut profiler, &counters).await?;
        let (relations, (replaced, mut damage)) =
            (files.relations(), files.damage(exchange).await?);
        let written =
            BTreeSet::from_iter(stats.changed().filter(|it| it.kind == "table").map(|it| it.oid));
        // A table that stores another's whole rows loses a field with that one's column, and is not even locked.
        let reached = written.iter().chain(damage.keys()).copied().collect();
        let touched = watch.observer.touched(exchange, &stats, &relations, &reached).await?;
        let tables =
            watch.surviving(&damage, written.iter().copied().filter(|oid| relations.contains(oid)));
        let has_missed = watch.observer.has_missed(&touched);
        if may_repeat && (has_missed || !tables.is_subset(&watch.tables)) {
            return Ok(Ending::Again(Reach { objects: touched.old, tables }));
        }
        if has_missed || !touched.is_known {
            return Err(Fault::refused(
                Refusal::Undo,
                "cannot undo, since what its statements change could not be read.",
            ));
        }
        watch.judge(&mut damage)?;
        effect.destroyed.extend(watch.destroyed());
        effect.replaced.get_or_insert_default().extend(watch.replaced(&replaced));

        let observed = watch.observer.observe(exchange, &stats, touched, damage).await?;
        effect.schema_diff.extend(diff::shown(&observed.changes));
        effect.affected.extend(diff::affected(
            &observed.before,
            &observed.after,
            &observed.changes,
        ));
        effect.steps.extend(profiler.into_report());
        let reached = observed.touched.clone();
        let record =
            recorder::record(exchange, observed, &written, &[], &Effect::default(), &zone).await?;

        exchange.queue_first_settings();
        ExtensionsReply::queue_setting(exchange);
        [LIMIT_LOCK_WAIT, "SET LOCAL array_nulls = on", NO_JIT]
            .iter()
            .for_each(|it| send(exchange.outbox(), it));
        self.add_stage(record);
        self.settled.footprint.has_changed_structure = true;
        self.settled.facts.tables.clear();
        Ok(Ending::Done(reached))
    }

    /// Records the rows that an undo has changed between two changes of structure, as one more stage.
    pub async fn record_rows(&mut self, captured: &[CapturedTable]) -> Result<()> {
        let written = BTreeSet::from_iter(captured.iter().map(|it| it.table.oid));
        if written.is_empty() {
            return Ok(());
        }
        let addresses = written.iter().map(|&oid| (PG_CLASS, oid)).collect();
        let before = self.definitions(&Wanted { addresses, ..Wanted::default() }).await?;
        let (observed, effect) =
            (Observed { after: before.clone(), before, ..Observed::default() }, Effect::default());
        let record = guarded!(
            self,
            recorder::record(
                &mut self.settled.exchange,
                observed,
                &written,
                captured,
                &effect,
                "UTC"
            )
        )?;
        self.add_stage(record);
        Ok(())
    }

    fn add_stage(&mut self, record: Result<StructureRecord, String>) {
        let stages = &mut self.settled.progress.stages;
        *stages = Some(stages.take().unwrap_or(Ok(Vec::new())).and_then(|mut earlier| {
            earlier.push(record?);
            Ok(earlier)
        }));
    }
}

/// Ends the profile, and counts what has changed since the `counters` were read.
async fn measure<'a>(
    exchange: &mut Exchange<'a>,
    profiler: &mut StatementProfiler,
    counters: &HashMap<u32, Counts>,
) -> Result<WriteStats<'a>, Fault> {
    let profile = StatementProfiler::queue_step_end(exchange);
    let count = CountReplies::<TableStats>::queue(exchange.outbox(), &COUNT, &[]);
    let own_xids = OwnXidsReply::queue(exchange);
    exchange.sync();
    profiler.note_tag("DO");
    profiler.read_step_end(exchange, profile).await?;
    let (mut tables, own_xids) = (count.read(exchange).await?, own_xids.read(exchange).await?);
    exchange.catch_up().await?;
    own_xids.note(exchange);
    tables
        .iter_mut()
        .for_each(|table| table.subtract(counters.get(&table.oid).copied().unwrap_or_default()));
    Ok(WriteStats::of_steps(Intent::Migration, tables, exchange.target.tables))
}

impl Watch {
    /// The tables that are not to be dropped, and that have a new file or are among the `written`.
    fn surviving(&self, damage: &Damage, written: impl Iterator<Item = u32>) -> BTreeSet<u32> {
        let replaced =
            damage.iter().filter(|(_, it)| it.storage != Storage::Kept).map(|(oid, _)| *oid);
        let stays = |oid: &u32| {
            let known = self.observer.before.get(&key_of((PG_CLASS, *oid)));
            known.is_none_or(|it| it.table().is_some() && !self.doomed.contains_key(&it.key))
        };
        replaced.chain(written).filter(stays).collect()
    }

    /// Refuses any loss that was not meant. What is left in `damage` has to be recorded.
    fn judge(&self, damage: &mut Damage) -> Result<(), Fault> {
        let Observer { before, images, .. } = &self.observer;
        // A materialized view holds no data of its own.
        damage.retain(|oid, _| before.table(*oid).is_some());
        let matters = |object: &Object| match self.doomed.get(&object.key) {
            Some(doomed) => Ok(!doomed.is_empty()),
            None => Err(Fault::refused(
                Refusal::DropRows,
                format!(
                    "cannot undo: a statement in its record would destroy the data of {}, which the change had not made.",
                    object.title()
                ),
            )),
        };
        for (oid, done) in damage.iter_mut() {
            let Some(table) = before.table(*oid) else { continue };
            if done.storage == Storage::DroppedOrEmptied {
                // A table without rows looks emptied once it is rewritten.
                let had_rows = images.get(oid).is_none_or(|it| !it.is_whole || !it.rows.is_empty());
                if !had_rows && !self.doomed.contains_key(&table.key) {
                    done.storage = Storage::Rewritten;
                } else if !matters(table)? {
                    *done = Default::default();
                }
                continue;
            }
            let mut dropped = Vec::new();
            for column in before.stored_columns(&table.key) {
                let number = column.address().1 as i16;
                if done.dropped.contains(&number) && matters(column)? {
                    dropped.push(number);
                }
            }
            done.dropped = dropped;
        }
        damage.retain(|_, done| done.storage != Storage::Kept || !done.dropped.is_empty());
        Ok(())
    }

    /// `tables` have another file, and each comes with whether it is gone.
    fn replaced(&self, tables: &[(u32, bool)]) -> Vec<Replaced> {
        let Observer { before, images, .. } = &self.observer;
        let replaced = |&(oid, is_gone): &(u32, bool)| {
            let rows = images.get(&oid).filter(|it| it.is_whole).map(|it| it.rows.len() as u64);
            Some(Replaced::new(before.table(oid)?.plain_name(), is_gone, rows))
        };
        tables.iter().filter_map(replaced).collect()
    }

    fn destroyed(&self) -> Vec<Destroyed> {
        let mut doomed = Vec::from_iter(self.doomed.values().filter(|it| it.rows > 0));
        doomed.sort_by_key(|it| &it.object.name);
        let destroyed = |Doomed { object, rows }: &Doomed| {
            let name = self.observer.before.top(object).plain_name();
            let column = object.column().map(|_| unquoted(&object.own));
            Destroyed { schema: name.schema, table: name.table, column, rows: *rows }
        };
        doomed.into_iter().map(destroyed).collect()
    }
}
