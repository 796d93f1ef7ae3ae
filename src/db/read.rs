//! Reads: one round trip, in a read-only transaction that is always rolled back.
//!
//! `READ ONLY` alone is not enough. It lets `EXPLAIN ANALYZE CREATE TABLE AS` through, and
//! Postgres 14 and 15 let a statement lift it.

use serde::de::DeserializeOwned;

use crate::base::error::{Result, ToolError};
use crate::db::deadline::GRACE;
use crate::db::fault::Fault;
use crate::db::pipeline::{BEGIN_READ, NO_JIT, PIN_PATH, SIGNATURE, borrowed, send};
use crate::db::pool::preamble::READ_GUARD;
use crate::db::report::{Report, Returned};
use crate::db::rows::budget::Cut;
use crate::db::rows::reader::Rows;
use crate::db::rows::sink::Sink;
use crate::db::rows::types::Heading;
use crate::db::session::binding::{self, either_meaning};
use crate::db::session::ending;
use crate::db::session::exchange::{Exchange, Overflow, check_tag};
use crate::db::session::notices;
use crate::db::session::opening::{self, IDENTITY};
use crate::db::session::row_security::{self, Watch};
use crate::db::session::terms::Terms;
use crate::db::sql::{Origin, Sql};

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

/// Whom the rows are for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Audience {
    /// A caller, who also gets a [`Report`] and the names of the columns' types.
    Caller,
    /// The server itself, which needs only the rows.
    Server,
}

pub async fn for_caller(terms: Terms<'_>, read: &Read) -> Result<Returned> {
    let mut rows = Rows::new(terms.limits.rows, terms.limits.bytes);
    let report = read_into(terms, read, &mut rows, Audience::Caller).await?;
    Ok(Returned { rows, report })
}

pub async fn fetch<T: DeserializeOwned>(terms: Terms<'_>, statement: Sql) -> Result<Vec<T>> {
    // The query's names are bound under a pinned path, so that nobody's function can stand in
    // for the system's. The login's path is back before the first row, so that names print
    // as in psql.
    let mut pinned = Sql::new("SELECT * FROM (");
    pinned.append(statement);
    pinned.text(") q WHERE (SELECT set_config('search_path', current_setting('apm.path'), true))");
    pinned.text(" IS NOT NULL");
    pinned.text(SIGNATURE);
    let before = [KEEP_PATH, PIN_PATH, NO_JIT];
    let read = Read { before: before.map(Sql::new).into(), ..pinned.into() };
    let mut rows = Rows::for_records();
    read_into(terms, &read, &mut rows, Audience::Server).await?;
    rows.records()
}

pub async fn identity(terms: Terms<'_>) -> Result<String> {
    let identity = fetch::<(String,)>(terms, Sql::new(IDENTITY)).await?.pop();
    identity.map(|(identity,)| identity).ok_or_else(|| ToolError::internal("no database row"))
}

pub async fn parameter_types(terms: Terms<'_>, sql: &str) -> Result<Vec<u32>> {
    let types = async {
        let mut exchange = opening::open(terms, Origin::Generated, BEGIN_READ).await?;
        let types = terms.deadline.guard(GRACE, exchange.parameter_types(sql)).await;
        ending::end(exchange, types).await
    };
    types.await.map_err(|fault| terms.explain(fault))
}

/// The call's own backend has mostly learnt the types already. It has not if it was left in the
/// middle of a huge value, or if it changed structure and so may have renamed a type.
pub async fn headings(terms: Terms<'_>, rows: &Rows) -> Vec<Heading> {
    let types = &terms.pool.types;
    if types.unknown(rows.type_oids()).is_some() {
        // After a failure, a heading shows the OID in place of the name.
        let _ = Box::pin(learn_types(terms, rows)).await;
    }
    rows.columns.iter().map(|column| types.heading(column)).collect()
}

async fn learn_types(terms: Terms<'_>, rows: &Rows) -> Result<(), Fault> {
    loop {
        let mut exchange = opening::open(terms, Origin::Generated, BEGIN_READ).await?;
        let learnt = async {
            exchange.sync();
            exchange.opened().await?;
            exchange.learn_types(rows.type_oids()).await
        };
        let learnt = terms.deadline.guard(GRACE, learnt).await;
        if !learnt.as_ref().is_err_and(|fault| exchange.was_stale(fault)) {
            return ending::end(exchange, learnt).await;
        }
    }
}

/// Runs the read, on another backend if the first had died while it waited in the pool.
async fn read_into(
    terms: Terms<'_>,
    read: &Read,
    rows: &mut Rows<impl Sink>,
    audience: Audience,
) -> Result<Report> {
    let origin = Origin::of(read.before.iter().chain([&read.statement]));
    let mut report = Report::default();
    let outcome = async {
        loop {
            let mut exchange = opening::open(terms, origin, BEGIN_READ).await?;
            let work = run(&mut exchange, read, rows, &mut report, audience);
            let outcome = terms.deadline.guard(GRACE, work).await;
            if !outcome.as_ref().is_err_and(|fault| exchange.was_stale(fault)) {
                return ending::end(exchange, outcome).await;
            }
        }
    };
    let explain =
        |fault: Fault| terms.explain(fault.within(&read.statement).of_statement(&read.statement));
    let tables = match outcome.await.map_err(explain)? {
        Some(tables) => Ok(tables),
        None => Box::pin(row_security_of(terms, &read.statement)).await,
    };
    match tables {
        Err(fault) if fault.lacks_privilege() => report.remarks.push(
            "Row security may have hidden rows. Telling where needs SELECT on pg_locks.".into(),
        ),
        tables => report.row_security = tables.map_err(explain)?,
    }
    Ok(report)
}

/// The tables under row security that parsing a statement locks. It serves where the statement's
/// own backend could not be asked, and misses the tables that only a function reads.
async fn row_security_of(terms: Terms<'_>, sql: &Sql) -> Result<Vec<String>, Fault> {
    let mut exchange = opening::open(terms, Origin::of([sql]), BEGIN_READ).await?;
    let tables = async {
        exchange.outbox().parse(sql.as_str())?;
        row_security::applied(&mut exchange).await
    };
    let tables = terms.deadline.guard(GRACE, tables).await;
    ending::end(exchange, tables).await
}

/// Returns the tables whose policies applied, or `None` if that has yet to be asked.
async fn run(
    exchange: &mut Exchange<'_>,
    read: &Read,
    rows: &mut Rows<impl Sink>,
    report: &mut Report,
    audience: Audience,
) -> Result<Option<Vec<String>>, Fault> {
    opening::check_identity(exchange).await?;
    let bound = binding::values(exchange, &read.statement).await?;
    report.remarks = bound.lists_as_text.iter().copied().map(either_meaning).collect();
    // Whatever the login or an earlier call made Postgres say is not about this statement.
    exchange.connection().take_notices();
    let mut watch = (audience == Audience::Caller).then(|| Watch::queue(exchange));
    // Generated SQL has a LIMIT instead, because a row limit in Execute rules out parallel plans.
    let mut max_rows = 0;
    if read.statement.is_verbatim() {
        max_rows = rows.budget.max_rows.saturating_add(1);
        send(exchange.outbox(), READ_GUARD);
    }
    for sql in &read.before {
        let values = binding::values(exchange, sql).await?.values;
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
    report.notices = notices::take(exchange);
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
