//! Reads: one round trip, in a read-only transaction that is always rolled back.
//!
//! `READ ONLY` alone is not enough. It lets `EXPLAIN ANALYZE CREATE TABLE AS` through, and
//! Postgres 14 and 15 let a statement lift it.

use serde::de::DeserializeOwned;

use super::deadline::GRACE;
use super::exchange::{Exchange, Overflow, check_tag};
use super::fault::Fault;
use super::opening::{IDENTITY, READ_GUARD};
use super::pipeline::{BEGIN_READ, NO_JIT, PIN_PATH, SIGNATURE, borrowed, send};
use super::types::LOOKUP;
use super::{Cut, Heading, Rows, Sql, Target};
use crate::error::{Result, ToolError};

pub struct Read {
    /// Statements that prepare the transaction. Their rows are dropped.
    pub before: Vec<Sql>,
    pub statement: Sql,
    /// Undoes what `before` left in the backend that neither a rollback nor a reset removes.
    pub after: Option<Sql>,
}

impl From<Sql> for Read {
    fn from(statement: Sql) -> Self {
        Self { before: Vec::new(), statement, after: None }
    }
}

impl Target<'_> {
    /// Runs a read under the caps.
    pub async fn read(&self, read: impl Into<Read>) -> Result<Rows> {
        self.read_into(&read.into(), Rows::new(self.limits.rows, self.limits.bytes)).await
    }

    /// Runs a query of our own on the system catalogs. Each row becomes a tuple, or a struct
    /// whose fields stand in the order of the columns.
    pub async fn fetch<T: DeserializeOwned>(&self, statement: Sql) -> Result<Vec<T>> {
        // The query's names are bound under a pinned path, so that nobody's function can stand in
        // for the system's. The login's path is back before the first row, so that names print
        // as in psql.
        let mut pinned = Sql::new("SELECT * FROM (");
        pinned.append(statement);
        pinned.text(") q WHERE (SELECT set_config('search_path', NULL, true)) IS NOT NULL");
        pinned.text(SIGNATURE);
        let before = [PIN_PATH, NO_JIT];
        let read = Read { before: before.map(Sql::new).into(), ..pinned.into() };
        self.read_into(&read, Rows::uncapped()).await?.records()
    }

    /// The database's `SYSTEM_IDENTIFIER:DATABASE_OID`.
    pub async fn read_identity(&self) -> Result<String> {
        let identity = self.fetch::<(String,)>(Sql::new(IDENTITY)).await?.pop();
        identity.map(|(identity,)| identity).ok_or_else(|| ToolError::internal("no database row"))
    }

    /// The type OID of each parameter of a statement, which is not run.
    pub async fn parameter_types(&self, sql: &str) -> Result<Vec<u32>> {
        let types = async {
            let mut exchange = Exchange::open(*self, false, BEGIN_READ).await?;
            let types = self.deadline.guard(GRACE, exchange.parameter_types(sql)).await;
            exchange.end(types).await
        };
        types.await.map_err(|fault| fault.explain(self))
    }

    /// Names the columns and their types, which the call's own backend has mostly told already.
    /// It cannot fail, as it also follows a commit.
    pub async fn headings(&self, rows: &Rows) -> Vec<Heading> {
        let types = &self.pool.types;
        if let Some(unknown) = types.unknown(rows.type_oids()) {
            let target = Target { identity: None, ..*self };
            let lookup = target.fetch(Sql::with(LOOKUP, [unknown.as_str().into()]));
            types.learn(Box::pin(lookup).await.unwrap_or_default());
        }
        rows.columns.iter().map(|column| types.heading(column)).collect()
    }

    async fn read_into(&self, read: &Read, mut rows: Rows) -> Result<Rows> {
        let verbatim = read.before.iter().chain([&read.statement]).any(Sql::is_verbatim);
        let outcome = async {
            loop {
                let mut exchange = Exchange::open(*self, verbatim, BEGIN_READ).await?;
                let outcome = self.deadline.guard(GRACE, run(&mut exchange, read, &mut rows)).await;
                if !outcome.as_ref().is_err_and(|fault| exchange.was_stale(fault)) {
                    return exchange.end(outcome).await;
                }
            }
        };
        match outcome.await {
            Ok(()) => Ok(rows),
            Err(fault) => Err(fault.within(&read.statement).explain(self)),
        }
    }
}

async fn run(exchange: &mut Exchange<'_>, read: &Read, rows: &mut Rows) -> Result<(), Fault> {
    exchange.check_identity().await?;
    let values = exchange.values(&read.statement).await?;
    // Generated SQL has a LIMIT instead, because a row limit in Execute rules out parallel plans.
    let mut max_rows = 0;
    if read.statement.is_verbatim() {
        max_rows = rows.max_rows.saturating_add(1);
        send(exchange.outbox(), READ_GUARD);
    }
    for sql in &read.before {
        let values = exchange.values(sql).await?;
        exchange.outbox().statement(sql.as_str(), &borrowed(&values))?;
    }
    exchange.queue(&read.statement, &values, max_rows)?;
    // Two Syncs, or an error would skip the cleanup.
    exchange.sync();
    send(exchange.outbox(), "ROLLBACK");
    exchange.queue_reset();
    if let Some(sql) = &read.after {
        send(exchange.outbox(), sql.as_str());
    }
    exchange.sync();

    exchange.opened().await?;
    if let Some(tag) = exchange.reply(rows, Overflow::Stop).await? {
        check_tag(&tag)?;
    }
    exchange.check_encoding(rows)?;
    // Another backend may be far off under load, but this one is busy if it was cut in mid-row.
    if !rows.is_own() && !matches!(rows.cut, Some(Cut::Bytes { .. })) {
        exchange.learn_types(rows.type_oids()).await?;
    }
    Ok(())
}
