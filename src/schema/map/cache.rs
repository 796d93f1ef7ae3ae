//! Keeps maps between calls, and notices by the next call when one no longer holds.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use adaptive_pg_wire::SqlState;
use tokio::time::{Instant, sleep};

use super::index::Index;
use super::view::{IndexedMap, MapView};
use super::{inference, load};
use crate::base::error::Result;
use crate::base::names::{Settings, TableName};
use crate::db::{Sql, Target};

/// A map that no call has used for this long is dropped.
const IDLE_LIFETIME: Duration = Duration::from_secs(60);
/// Each list of `tables` that callers have, and each context, needs a map of its own.
const MOST_MAPS: usize = 16;
/// A larger map is not loaded again at once only because estimates of rows have moved.
const QUICKLY_LOADED: usize = 1000;
const ESTIMATES_LIFETIME: Duration = Duration::from_secs(60);

const STAMP: &str = include_str!("stamp.sql");

/// The maps of one login.
#[derive(Default)]
pub struct Maps(Arc<Mutex<HashMap<Scope, (Slot, Instant)>>>);

/// A caller's `tables`, the system's schema that the map is of, if any, and the call's context. A map
/// holds values from the tables, and so is never shown to another tenant.
type Scope = (Option<Vec<TableName>>, Option<String>, Settings);
/// Locked while its map is checked or loaded, so that calls at the same time share that work.
type Slot = Arc<tokio::sync::Mutex<Option<CachedMap>>>;

struct CachedMap {
    indexed: Arc<IndexedMap>,
    moment: String,
    structure: String,
    estimates: String,
    loaded: Instant,
}

impl Maps {
    pub async fn current(
        &self,
        target: &Target<'_>,
        system_schema: Option<&str>,
        shows_values: bool,
    ) -> Result<MapView> {
        let context = target.caller.map(|it| it.context().clone()).unwrap_or_default();
        let slot =
            self.slot((target.tables.map(<[_]>::to_vec), system_schema.map(String::from), context));
        let mut kept = target.computing(slot.lock()).await?;
        let last_moment = kept.as_ref().map_or("", |kept| &kept.moment);
        let stamp = match target.fetch(Sql::with(STAMP, [last_moment.into()])).await {
            // Where a catalog is revoked, a change could go unnoticed, so nothing is kept.
            Err(error) if error.sqlstate == SqlState::INSUFFICIENT_PRIVILEGE => None,
            stamp => stamp?.pop(),
        };
        let Some((moment, structure, estimates)): Option<(String, Option<String>, Option<String>)> =
            stamp
        else {
            *kept = None;
            return Ok(MapView::new(
                load_indexed(target, system_schema).await?,
                String::new(),
                shows_values,
            ));
        };
        let holds = |kept: &CachedMap| {
            let is_due = kept.indexed.map.tables.len() <= QUICKLY_LOADED
                || kept.loaded.elapsed() > ESTIMATES_LIFETIME;
            structure.as_ref().is_none_or(|now| *now == kept.structure)
                && estimates.as_ref().is_none_or(|now| *now == kept.estimates || !is_due)
        };
        // The stamp is older than the map, so a change during the load shows in the next one.
        let current = match kept.take().filter(holds) {
            Some(known) => CachedMap { moment, ..known },
            None => CachedMap {
                indexed: load_indexed(target, system_schema).await?,
                moment,
                structure: structure.unwrap_or_default(),
                estimates: estimates.unwrap_or_default(),
                loaded: Instant::now(),
            },
        };
        let CachedMap { indexed, moment, .. } = kept.insert(current);
        Ok(MapView::new(indexed.clone(), moment.clone(), shows_values))
    }

    fn slot(&self, scope: Scope) -> Slot {
        let mut maps = self.0.lock().unwrap();
        if maps.is_empty() {
            tokio::spawn(sweep(Arc::downgrade(&self.0)));
        }
        if maps.len() >= MOST_MAPS && !maps.contains_key(&scope) {
            let oldest = maps.values().map(|(_, used)| *used).min();
            maps.retain(|_, (_, used)| Some(*used) != oldest);
        }
        let (slot, used) = maps.entry(scope).or_insert_with(|| (Slot::default(), Instant::now()));
        *used = Instant::now();
        slot.clone()
    }
}

async fn load_indexed(target: &Target<'_>, system_schema: Option<&str>) -> Result<Arc<IndexedMap>> {
    let mut map = Box::pin(load::load(target, system_schema)).await?;
    map.add_keys(inference::keys(&map));
    Ok(Arc::new(IndexedMap::new(Index::new(&map), map)))
}

/// Ends when nothing is left, so that an idle server has no timer.
async fn sweep(maps: Weak<Mutex<HashMap<Scope, (Slot, Instant)>>>) {
    let mut oldest = Instant::now();
    loop {
        sleep(IDLE_LIFETIME.saturating_sub(oldest.elapsed())).await;
        let Some(maps) = maps.upgrade() else { return };
        let mut maps = maps.lock().unwrap();
        maps.retain(|_, (_, used)| used.elapsed() < IDLE_LIFETIME);
        let Some(used) = maps.values().map(|(_, used)| *used).min() else { return };
        oldest = used;
    }
}
