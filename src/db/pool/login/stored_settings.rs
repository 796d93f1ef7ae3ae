//! The timeouts that a DBA has stored on the role or the database, which ours never lift.
//!
//! The timeouts come from the catalog and not from the session: a kept backend, ours or a pooler's, still
//! has the values of the moment when it started.

use std::sync::Mutex;
use std::time::Duration;

use adaptive_pg_wire::Outbox;
use tokio::time::Instant;

use crate::db::pipeline::send;
use crate::db::sql::Sql;

/// How long a reading is trusted. The first call after that reads again, within its own pipeline.
const LIFETIME: Duration = Duration::from_secs(1);

const STATEMENT: &str = "statement_timeout";
const IDLE: &str = "idle_in_transaction_session_timeout";

const FROM_CATALOG: &str = include_str!("stored_settings.sql");
/// Where the catalog is revoked, the session's values stand in for the stored ones.
const FROM_SESSION: &str = "SELECT ARRAY[
    pg_catalog.concat('statement_timeout=', pg_catalog.current_setting('statement_timeout')),
    pg_catalog.concat('idle_in_transaction_session_timeout=',
      pg_catalog.current_setting('idle_in_transaction_session_timeout'))]";

/// Sets each timeout to the lower of the stored one and `ours`, and gives a row for
/// [`StoredSettings::learn`]. The inner `set_config` turns any spelling, such as `1500` or `1.5s`, into one
/// that reads as an interval. `ours` stands in the text, since Postgres keeps the plan only of a
/// query without parameters.
pub(in crate::db::pool) fn query(ours: u64, may_read_catalog: bool) -> Sql {
    let settings = if may_read_catalog { FROM_CATALOG } else { FROM_SESSION };
    let mut sql = Sql::new("WITH stored (settings, ours) AS MATERIALIZED (\n");
    sql.text(settings).text(", ").number(ours).text("::pg_catalog.int8)\n");
    sql.text(include_str!("lower_timeouts.sql"));
    sql
}

/// A timeout's name, its stored milliseconds or 0, all stored settings, and the value now in force.
type Row = (String, u64, String, String);

#[derive(Clone, Copy)]
pub(in crate::db) struct Timeouts {
    pub statement: Option<Duration>,
    idle_in_transaction: Option<Duration>,
}

impl Timeouts {
    pub const NONE: Self = Self { statement: None, idle_in_transaction: None };

    /// Queues the timeouts of a transaction. `ours` is in milliseconds, and has been shortened to
    /// the stored `statement_timeout` already.
    pub fn queue_lower(self, outbox: &mut Outbox, ours: u64) {
        let idle = self.idle_in_transaction.map_or(ours, |idle| ours.min(idle.as_millis() as u64));
        // Postgres runs these `SET` statements in less time than one query that calls `set_config` for
        // each.
        for (name, value) in [(STATEMENT, ours), (IDLE, idle)] {
            send(outbox, &format!("SET LOCAL {name} = {value}"));
        }
    }
}

/// The last reading of one login: its timeouts, all its stored settings, and when it was made.
#[derive(Default)]
pub(in crate::db) struct StoredSettings(Mutex<Option<(Timeouts, String, Instant)>>);

impl StoredSettings {
    pub fn recent(&self) -> Option<Timeouts> {
        let last = self.0.lock().unwrap();
        last.as_ref()
            .filter(|(.., since)| since.elapsed() < LIFETIME)
            .map(|(timeouts, ..)| *timeouts)
    }

    /// Returns the timeouts, and whether any stored setting has changed since the last reading.
    pub fn learn(&self, mut rows: Vec<Row>) -> (Timeouts, bool) {
        let find = |wanted| {
            let (_, ms, ..) = rows.iter().find(|(name, ms, ..)| name == wanted && *ms > 0)?;
            Some(Duration::from_millis(*ms))
        };
        let timeouts = Timeouts { statement: find(STATEMENT), idle_in_transaction: find(IDLE) };
        let settings = rows.pop().map(|(_, _, settings, _)| settings).unwrap_or_default();
        let mut last = self.0.lock().unwrap();
        let has_changed = last.as_ref().is_some_and(|(_, before, _)| *before != settings);
        *last = Some((timeouts, settings, Instant::now()));
        (timeouts, has_changed)
    }
}
