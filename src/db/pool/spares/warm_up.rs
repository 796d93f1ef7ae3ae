//! What a spare does while it waits, so that its call does not have to.
//!
//! A new backend has empty catalog caches, and has planned nothing. Filling them takes longer than
//! a small query does. Only SQL of our own runs here, so the backend still counts as unused.

use adaptive_pg_wire::{self as wire, Connection, Message};

use crate::db::pipeline::{PIN_PATH, ask, oid_array, plan, prepare_ahead, send};
use crate::db::pool::login::Login;
use crate::db::pool::login::preamble::{BACKEND, ask_for_backend, queue_opening, queue_reset};
use crate::db::pool::login::stored_settings::{self, Timeouts};
use crate::db::pool::spares::recent_load::WarmupQuery;

/// A deferrable transaction would wait for other sessions' writes.
const BEGIN: &str = "BEGIN READ ONLY, NOT DEFERRABLE";
const TIMEOUT_MS: u64 = 5000;

/// Uses what most queries do: a scan with and without an index, statistics, a sort, and the
/// comparison and printing of the common types. It reads only what every login may.
const COMMON_WORK: [&str; 2] = [
    "SELECT attnum::int4, attnum::int8, attnum::numeric, attname::text, attname::varchar,
      attnotnull, now(), now()::timestamp, now()::date
    FROM pg_catalog.pg_attribute WHERE attrelid = 'pg_class'::regclass AND attnum = 1",
    "SELECT * FROM (SELECT oid::int4 a, oid::int8 b, amname::text c FROM pg_catalog.pg_am) t
    WHERE a = 403 AND b = 403 AND a <= 403 AND b > 0 AND c = 'btree' ORDER BY a LIMIT 1",
];

const OPEN_TABLES: &str = include_str!("open_tables.sql");

/// What the next call will probably need, going by the last ones.
pub(in crate::db::pool) struct Forecast {
    pub timeout_ms: u64,
    pub tables: Vec<u32>,
    pub warmup_queries: &'static [WarmupQuery],
    pub row_security_query: Option<String>,
}

/// Without a `forecast` the spare does only the minimum, since calls are already waiting for backends.
/// Returns whether the backend is fit for a call.
pub(in crate::db::pool) async fn warm(
    connection: &mut Connection,
    login: &Login,
    forecast: Option<Forecast>,
) -> Result<bool, wire::Error> {
    let (outbox, server) = (connection.outbox(), login.server());
    queue_opening(outbox, login, BEGIN, TIMEOUT_MS, Some(Timeouts::NONE), None);
    ask_for_backend(outbox, login, TIMEOUT_MS, Some(Timeouts::NONE));
    // A pooler gives the call another backend, on which none of this would be there.
    let forecast = forecast.filter(|_| !server.is_pooler);
    if let Some(Forecast { timeout_ms, row_security_query, .. }) = &forecast {
        // These statements come before the path is pinned, since Postgres plans again under another path.
        prepare_ahead(outbox, BACKEND);
        row_security_query.iter().for_each(|sql| prepare_ahead(outbox, sql));
        prepare_ahead(
            outbox,
            stored_settings::query(*timeout_ms, server.shows_stored_settings).as_str(),
        );
    }
    outbox.sync();
    send(outbox, PIN_PATH);
    COMMON_WORK.iter().for_each(|sql| ask(outbox, sql, &[]));
    if let Some(Forecast { tables, warmup_queries, .. }) = forecast {
        // A spare must not join the queue behind someone's change of structure.
        send(outbox, "SET LOCAL lock_timeout = 1");
        if !tables.is_empty() {
            ask(outbox, OPEN_TABLES, &[Some(&oid_array(&tables))]);
        }
        for query in warmup_queries {
            match query {
                WarmupQuery::Plan(sql, params) => plan(outbox, sql, params),
                WarmupQuery::Run(sql) => ask(outbox, sql, &[]),
            }
        }
    }
    outbox.sync();
    send(outbox, "ROLLBACK");
    // A pooler's backend may have served others, so it is reset. On a direct connection a reset
    // would only undo what a login trigger has set.
    if server.is_pooler {
        queue_reset(outbox, server);
    }
    outbox.sync();
    // After an error in the first part, some of the prepared statements would be missing.
    let mut is_fit = true;
    loop {
        match connection.message().await? {
            Message::ErrorResponse(_) => is_fit = false,
            Message::ReadyForQuery => break,
            _ => {}
        }
    }
    connection.drain().await?;
    Ok(is_fit)
}
