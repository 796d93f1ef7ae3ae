//! Keeps maps between calls, and notices by the next call when one no longer holds.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use adaptive_pg_wire::SqlState;
use tokio::time::{Instant, sleep};

use super::chart::{Chart, Survey};
use super::index::Index;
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

/// A text that changes with any row of a catalog, since a changed row has a newer `xmin`. The rows
/// that came with Postgres have no age.
macro_rules! changes {
    ($rows:literal) => {
        concat!(
            "(SELECT concat(count(*), '/', sum(age) - count(*) * age('3'::xid)) FROM (SELECT age(xmin) FROM ",
            $rows,
            ") ages WHERE age < 2147483647),"
        )
    };
}

/// Gives the moment, the structure with its grants, and the estimates. While the moment is still
/// `$1`, no transaction has committed, and the catalogs are not read. An application's temporary
/// tables come and go all the time, and are no change.
const STAMP: &str = concat!(
    "WITH temporary AS (SELECT oid FROM pg_class WHERE relpersistence = 't'),
      now AS MATERIALIZED (SELECT concat_ws(' ', pg_postmaster_start_time(), current_user,
        current_schemas(true), current_setting('row_security')) AS session, pg_current_snapshot()::text AS snapshot)
    SELECT session || snapshot, CASE WHEN session || snapshot <> $1 THEN concat_ws(' ', session,",
    changes!("pg_class WHERE relpersistence <> 't'"),
    changes!("pg_attribute WHERE attnum > 0 AND attrelid NOT IN (TABLE temporary)"),
    changes!("pg_index WHERE indrelid NOT IN (TABLE temporary)"),
    changes!("pg_constraint WHERE conrelid NOT IN (TABLE temporary)"),
    changes!("pg_type WHERE typrelid NOT IN (TABLE temporary) AND typelem = 0"),
    changes!("pg_namespace"),
    changes!("pg_inherits"),
    changes!("pg_description"),
    changes!("pg_enum"),
    changes!("pg_proc"),
    changes!("pg_auth_members"),
    changes!("pg_database WHERE datname = current_database()"),
    "ARRAY(SELECT concat(oid, rolsuper, rolinherit, rolbypassrls) FROM pg_roles
        WHERE pg_has_role(oid, 'MEMBER') ORDER BY oid)) END,
      CASE WHEN session || snapshot <> $1 THEN (SELECT concat(sum(reltuples::int8), '/', sum(relpages))
        FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't') END
    FROM now"
);

/// The maps of one login.
#[derive(Default)]
pub struct Maps(Arc<Mutex<HashMap<Scope, (Slot, Instant)>>>);

/// A caller's `tables`, the system's schema that the map is of, if any, and the call's context. A map
/// holds values from the tables, and so is never shown to another tenant.
type Scope = (Option<Vec<TableName>>, Option<String>, Settings);
/// Locked while its map is checked or loaded, so that calls at the same time share that work.
type Slot = Arc<tokio::sync::Mutex<Option<Kept>>>;

struct Kept {
    survey: Arc<Survey>,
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
    ) -> Result<Chart> {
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
            return Ok(Chart::new(
                survey(target, system_schema).await?,
                String::new(),
                shows_values,
            ));
        };
        let holds = |kept: &Kept| {
            let is_due = kept.survey.map.tables.len() <= QUICKLY_LOADED
                || kept.loaded.elapsed() > ESTIMATES_LIFETIME;
            structure.as_ref().is_none_or(|now| *now == kept.structure)
                && estimates.as_ref().is_none_or(|now| *now == kept.estimates || !is_due)
        };
        // The stamp is older than the map, so a change during the load shows in the next one.
        let current = match kept.take().filter(holds) {
            Some(known) => Kept { moment, ..known },
            None => Kept {
                survey: survey(target, system_schema).await?,
                moment,
                structure: structure.unwrap_or_default(),
                estimates: estimates.unwrap_or_default(),
                loaded: Instant::now(),
            },
        };
        let Kept { survey, moment, .. } = kept.insert(current);
        Ok(Chart::new(survey.clone(), moment.clone(), shows_values))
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

async fn survey(target: &Target<'_>, system_schema: Option<&str>) -> Result<Arc<Survey>> {
    let mut map = Box::pin(load::load(target, system_schema)).await?;
    map.add_keys(inference::keys(&map));
    Ok(Arc::new(Survey::new(Index::new(&map), map)))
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
