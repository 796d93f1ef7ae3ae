//! One call's view of a map. Values come only through here, and only for a caller that may see them.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use adaptive_pg_wire::SqlState;
use tokio::sync::OnceCell;

use super::index::Index;
use super::inference;
use super::model::{Column, Map, Table};
use super::samples::{self, Sample};
use crate::base::error::Result;
use crate::base::secrets::{Kind, looks_secret};
use crate::db::Target;
use crate::db::secret_columns::{self, Carriers, WHOLE_VIEW};

/// Values that only help to rank tables may be this old. Those that are shown are read again
/// after any commit, though statistics are only as new as the last `ANALYZE`.
const RANKING_LIFETIME: Duration = Duration::from_secs(60);
/// Up to this many tables are read again for ranking whenever anything has been committed.
const QUICKLY_READ: usize = 30;
/// Over all tables of a map. A value takes about 100 bytes.
const MOST_KEPT_VALUES: usize = 200_000;

/// A map with all that has been worked out from it, as the cache keeps it.
pub struct IndexedMap {
    pub map: Map,
    pub index: Index,
    /// By table.
    samples: Mutex<HashMap<usize, KeptSample>>,
    /// Read when values are first wanted. `None` if the login may not read the catalogs that tell.
    secrets: OnceCell<Option<Carriers>>,
}

/// With the moment of the database that it shows, and when it was read.
type KeptSample = (Arc<Sample>, String, Instant);

impl IndexedMap {
    pub fn new(index: Index, map: Map) -> Self {
        Self { map, index, samples: Mutex::default(), secrets: OnceCell::new() }
    }
}

pub struct MapView {
    indexed: Arc<IndexedMap>,
    /// Changes whenever a transaction commits.
    moment: String,
    shows_values: bool,
}

/// By table.
pub type Samples = HashMap<usize, Arc<Sample>>;

impl Deref for MapView {
    type Target = IndexedMap;

    fn deref(&self) -> &IndexedMap {
        &self.indexed
    }
}

impl MapView {
    pub fn new(indexed: Arc<IndexedMap>, moment: String, shows_values: bool) -> Self {
        Self { indexed, moment, shows_values }
    }

    /// The present values of these tables' texts, keys, codes and JSON.
    pub async fn fresh_samples(&self, target: &Target<'_>, tables: &[usize]) -> Result<Samples> {
        self.samples(target, tables, Duration::ZERO).await
    }

    /// The same, but possibly a minute old. A policy can hide a row from one moment to the next, so
    /// among many tables those under row security are left out.
    pub async fn recent_samples(&self, target: &Target<'_>, tables: &[usize]) -> Result<Samples> {
        if tables.len() <= QUICKLY_READ {
            return self.fresh_samples(target, tables).await;
        }
        let open = tables.iter().copied().filter(|&table| !self.map.tables[table].has_row_security);
        self.samples(target, &Vec::from_iter(open), RANKING_LIFETIME).await
    }

    /// The present values of every column of one table.
    pub async fn whole_sample(&self, target: &Target<'_>, table: usize) -> Result<Option<Sample>> {
        let Some(secrets) = self.secrets(target).await? else { return Ok(None) };
        let wanted = |table: &Table, column: &Column| may_show(secrets, table, column);
        Ok(samples::read(target, &[&self.map.tables[table]], wanted).await?.pop())
    }

    async fn samples(
        &self,
        target: &Target<'_>,
        tables: &[usize],
        lifetime: Duration,
    ) -> Result<Samples> {
        let (mut found, mut missing) = (Samples::new(), Vec::new());
        let Some(secrets) = self.secrets(target).await? else { return Ok(found) };
        for &table in tables {
            match self.indexed.samples.lock().unwrap().get(&table) {
                Some((sample, moment, read))
                    if *moment == self.moment && !sample.has_failed
                        || read.elapsed() < lifetime =>
                {
                    found.insert(table, sample.clone());
                }
                _ => missing.push(table),
            }
        }
        let wanted = |table: &Table, column: &Column| {
            (column.r#type.is_text()
                || inference::is_key_like(column)
                || column.holds_codes()
                || samples::is_json(column))
                && may_show(secrets, table, column)
        };
        let unread = Vec::from_iter(missing.iter().map(|&table| &self.map.tables[table]));
        let read = samples::read(target, &unread, wanted).await?;
        let mut kept = self.indexed.samples.lock().unwrap();
        if !read.is_empty()
            && kept.values().map(|(sample, ..)| sample.size()).sum::<usize>() > MOST_KEPT_VALUES
        {
            kept.clear();
        }
        for (table, sample) in missing.into_iter().zip(read.into_iter().map(Arc::new)) {
            if !self.map.tables[table].has_row_security {
                kept.insert(table, (sample.clone(), self.moment.clone(), Instant::now()));
            }
            found.insert(table, sample);
        }
        Ok(found)
    }

    /// `None` if no value may be shown at all.
    async fn secrets(&self, target: &Target<'_>) -> Result<Option<&Carriers>> {
        if !self.shows_values {
            return Ok(None);
        }
        let read = || async {
            match Box::pin(secret_columns::by_default(target)).await {
                Err(error) if error.sqlstate == SqlState::INSUFFICIENT_PRIVILEGE => Ok(None),
                found => found.map(Some),
            }
        };
        Ok(self.indexed.secrets.get_or_try_init(read).await?.as_ref())
    }
}

/// A caller can ask for a secret that its login may read, but is not handed one unasked. `secrets` leaves
/// out the system's schemas, so the column's own name is judged too.
fn may_show(secrets: &Carriers, table: &Table, column: &Column) -> bool {
    let names = table.columns.iter().map(|it| it.name.as_str());
    let kind = Kind::of(column.r#type.category, column.r#type.base_oid);
    column.is_readable
        && !column.is_virtual
        && [WHOLE_VIEW, column.number].iter().all(|&it| !secrets.contains(&(table.oid, it)))
        && !looks_secret(&table.name, names, &column.name, kind)
}
