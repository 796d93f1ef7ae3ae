//! Reads: one round trip, in a read-only transaction that is always rolled back.
//!
//! `READ ONLY` alone is not enough. It lets `EXPLAIN ANALYZE CREATE TABLE AS` through, and
//! Postgres 14 and 15 let a statement lift it.

use serde::de::DeserializeOwned;

use crate::base::error::{Result, ToolError};
use crate::db::pipeline::{BEGIN_READ, NO_JIT, PIN_PATH, SIGNATURE, borrowed, send};
use crate::db::rows::types::LOOKUP;
use crate::db::session::binding::either_meaning;
use crate::db::session::deadline::GRACE;
use crate::db::session::exchange::{Exchange, Overflow, check_tag};
use crate::db::session::fault::Fault;
use crate::db::session::notices;
use crate::db::session::opening::{IDENTITY, READ_GUARD};
use crate::db::session::row_security::{self, Watch};
use crate::db::{Cut, Heading, Rows, Sql, Target};

/// Notes the path that the call has. A login trigger or the connection string may have set it, so
/// the session's default would not do.
const KEEP_PATH: &str = "SELECT pg_catalog.set_config('apm.path', \
    pg_catalog.current_setting('search_path'), true) /* adaptive-pg-mcp */";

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
        pinned.text(
            ") q WHERE (SELECT set_config('search_path', current_setting('apm.path'), true))",
        );
        pinned.text(" IS NOT NULL");
        pinned.text(SIGNATURE);
        let before = [KEEP_PATH, PIN_PATH, NO_JIT];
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
        let explain = |fault: Fault| {
            fault.within(&read.statement).of_statement(&read.statement).explain(self)
        };
        let tables = match outcome.await.map_err(explain)? {
            Some(tables) => Ok(tables),
            None => Box::pin(self.row_security_of(&read.statement)).await,
        };
        match tables {
            Err(fault) if fault.lacks_privilege() => rows.remarks.push(
                "Row security may have hidden rows. Telling where needs SELECT on pg_locks.".into(),
            ),
            tables => rows.row_security = tables.map_err(explain)?,
        }
        Ok(rows)
    }

    /// The tables under row security that parsing a statement locks. It serves where the statement's
    /// own backend could not be asked, and misses the tables that only a function reads.
    async fn row_security_of(&self, sql: &Sql) -> Result<Vec<String>, Fault> {
        let mut exchange = Exchange::open(*self, sql.is_verbatim(), BEGIN_READ).await?;
        let tables = async {
            exchange.outbox().parse(sql.as_str())?;
            row_security::applied(&mut exchange).await
        };
        let tables = self.deadline.guard(GRACE, tables).await;
        exchange.end(tables).await
    }
}

/// Returns the tables whose policies applied, or `None` if that has yet to be asked.
async fn run(
    exchange: &mut Exchange<'_>,
    read: &Read,
    rows: &mut Rows,
) -> Result<Option<Vec<String>>, Fault> {
    exchange.check_identity().await?;
    let bound = exchange.values(&read.statement).await?;
    rows.remarks = bound.lists_as_text.iter().copied().map(either_meaning).collect();
    // Whatever the login or an earlier call made Postgres say is not about this statement.
    exchange.connection().take_notices();
    let mut watch = (!rows.is_own()).then(|| Watch::queue(exchange));
    // Generated SQL has a LIMIT instead, because a row limit in Execute rules out parallel plans.
    let mut max_rows = 0;
    if read.statement.is_verbatim() {
        max_rows = rows.max_rows.saturating_add(1);
        send(exchange.outbox(), READ_GUARD);
    }
    for sql in &read.before {
        let values = exchange.values(sql).await?.values;
        exchange.outbox().statement(sql.as_str(), &borrowed(&values))?;
    }
    exchange.queue(&read.statement, &bound.values, max_rows)?;
    if let Some(watch) = &watch {
        watch.queue_after(exchange);
    }
    // Two Syncs, or an error would skip the cleanup.
    exchange.sync();
    send(exchange.outbox(), "ROLLBACK");
    exchange.queue_reset();
    if let Some(sql) = &read.after {
        send(exchange.outbox(), sql.as_str());
    }
    exchange.sync();

    exchange.opened().await?;
    if let Some(watch) = &mut watch {
        watch.read(exchange).await?;
    }
    if let Some(tag) = exchange.reply(rows, Overflow::Stop).await? {
        check_tag(&tag)?;
    }
    exchange.check_encoding(rows)?;
    let Some(watch) = watch else { return Ok(Some(Vec::new())) };
    rows.notices = notices::take(exchange);
    if matches!(rows.cut, Some(Cut::Bytes { .. })) {
        // The backend may be in the middle of a huge value, so nothing more is read from it.
        return Ok((!watch.is_present()).then(Vec::new));
    }
    let row_security = match watch.read_after(exchange).await {
        Err(fault) if fault.lacks_privilege() => (!watch.is_present()).then(Vec::new),
        tables => tables?,
    };
    exchange.learn_types(rows.type_oids()).await?;
    Ok(row_security)
}
