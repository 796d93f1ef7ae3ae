//! Puts statements into a connection's outbox. They leave together, when a reply is first awaited.

use std::borrow::Cow;

use adaptive_pg_wire::{self as wire, Outbox};

pub const BEGIN_READ: &str = "BEGIN READ ONLY";
pub const RESET: &str = "DISCARD ALL";
/// After this statement, no function or table of a user's can stand in for one in `pg_catalog`.
pub const PIN_PATH: &str = "SET LOCAL search_path = pg_catalog, pg_temp";
/// JIT compilation would take longer than any query of ours.
pub const NO_JIT: &str = "SET LOCAL jit = off";

/// Ends each query of our own, so that `health` and a DBA can tell it from the application's.
pub const SIGNATURE: &str = " /* adaptive-pg-mcp */";

/// The text of each bound value. `None` is NULL.
pub type Values<'a> = Vec<Option<Cow<'a, str>>>;

const SENDABLE: &str = "our own statements can be sent";

/// Queues a statement of our own whose reply does not matter unless it is an error.
pub fn send(outbox: &mut Outbox, sql: &str) {
    send_with(outbox, sql, &[]);
}

pub fn send_with(outbox: &mut Outbox, sql: &str, params: &[Option<&str>]) {
    bind(outbox, sql, params);
    outbox.execute(0);
}

/// Has Postgres parse and plan a query of our own, and no more.
pub fn plan(outbox: &mut Outbox, sql: &str, params: &[Option<&str>]) {
    bind(outbox, &signed(sql), params);
}

fn bind(outbox: &mut Outbox, sql: &str, params: &[Option<&str>]) {
    outbox.parse_trusted(sql).and_then(|()| outbox.bind(params)).expect(SENDABLE);
}

/// Queues a statement of our own whose reply will be read.
pub fn ask(outbox: &mut Outbox, sql: &str, params: &[Option<&str>]) {
    plan(outbox, sql, params);
    outbox.describe_portal();
    outbox.execute(0);
}

/// Has Postgres parse and plan a query of our own ahead of time, so that [`ask`] finds it ready.
/// Postgres keeps the plan only of a query without parameters.
pub fn prepare_ahead(outbox: &mut Outbox, sql: &str) {
    outbox.prepare(&signed(sql)).expect(SENDABLE);
    ask(outbox, sql, &[]);
}

fn signed(sql: &str) -> String {
    [sql, SIGNATURE].concat()
}

/// Queues a statement with a Describe, which is how its reply is found among the others.
pub fn describe(
    outbox: &mut Outbox,
    sql: &str,
    params: &[Option<&str>],
    max_rows: u32,
) -> Result<(), wire::Error> {
    outbox.parse(sql)?;
    outbox.bind(params)?;
    outbox.describe_portal();
    outbox.execute(max_rows);
    Ok(())
}

pub fn queue_savepoint(outbox: &mut Outbox) {
    send(outbox, "SAVEPOINT apm");
}

/// Undoes all since [`queue_savepoint`], and leaves its subtransaction.
pub fn queue_rollback_to_savepoint(outbox: &mut Outbox) {
    send(outbox, "ROLLBACK TO apm");
    send(outbox, "RELEASE apm");
}

pub fn oid_array(oids: &[u32]) -> String {
    format!("{{{}}}", Vec::from_iter(oids.iter().map(u32::to_string)).join(","))
}

pub fn borrowed<'a>(values: &'a Values) -> Vec<Option<&'a str>> {
    values.iter().map(Option::as_deref).collect()
}
