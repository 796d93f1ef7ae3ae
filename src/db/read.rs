//! Reads: one round trip, in a read-only transaction that is always rolled back.
//!
//! `READ ONLY` alone is not enough. It lets `EXPLAIN ANALYZE CREATE TABLE AS` through, and
//! Postgres 14 and 15 let a statement lift it.
//!
//! Free and reviewed SQL first run inside `SELECT * FROM (…) LIMIT n`. The planner then knows of the
//! cap, and can sort only the top rows or stop a join early. What does not parse there, such as
//! `SHOW`, runs as it is, in a second round trip.

use serde::de::DeserializeOwned;

use crate::base::error::{Result, ToolError};
use crate::db::call_settings::CallSettings;
use crate::db::deadline::GRACE;
use crate::db::fault::Fault;
use crate::db::pipeline::{BEGIN_READ, NO_JIT, PIN_PATH, SIGNATURE, borrowed, send};
use crate::db::report::{Report, Returned};
use crate::db::rows::budget::Cut;
use crate::db::rows::reader::Rows;
use crate::db::rows::sink::Sink;
use crate::db::rows::types::{Heading, LOOKUP};
use crate::db::session::binding::{self, either_meaning};
use crate::db::session::exchange::{Exchange, Overflow, check_tag};
use crate::db::session::notices;
use crate::db::session::opening::{self, IDENTITY};
use crate::db::session::row_security::{self, Among, Watch};
use crate::db::session::target::Target;
use crate::db::session::{cost, ending, reply};
use crate::db::sql::{Origin, Param, Sql};

/// Notes the `search_path` that the call has. A login trigger or the connection string may have set it, so
/// the session's default would not do.
const KEEP_PATH: &str = "SELECT pg_catalog.set_config('apm.path', \
    pg_catalog.current_setting('search_path'), true) /* adaptive-pg-mcp */";

/// Makes `PREPARE TRANSACTION` fail, which would leave a transaction that outlives the connection.
const READ_GUARD: &str = "DECLARE apm_guard CURSOR WITH HOLD FOR SELECT";

pub struct Read {
    pub settings: CallSettings,
    /// Statements that prepare the transaction. Their rows are dropped.
    pub before: Vec<Sql>,
    pub statement: Sql,
    /// Undoes what `before` left in the backend that neither a rollback nor a reset removes.
    pub after: Option<Sql>,
    /// The form to try first.
    pub form: Form,
    /// The most bytes to keep of each value.
    pub clip: Option<usize>,
    /// The statement that `statement` runs without showing its cost, as `EXPLAIN ANALYZE` does. Both take
    /// the same values.
    pub runs: Option<Sql>,
}

/// How a statement is sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// The statement goes inside a query of ours that ends in the row cap.
    Limited,
    AsWritten,
}

/// How one try at a read has ended.
enum ReadOutcome {
    /// The statement has run. The list has the tables whose policies applied, or `None` if that has yet to
    /// be asked.
    Ran(Option<Vec<String>>),
    /// The text is one statement, but no query that fits inside another. It has not run.
    DoesNotFit,
}

impl From<Sql> for Read {
    fn from(statement: Sql) -> Self {
        // Generated SQL has a `LIMIT` of its own.
        let form = if statement.is_verbatim() { Form::Limited } else { Form::AsWritten };
        let (settings, before) = Default::default();
        Self { settings, before, statement, after: None, form, clip: None, runs: None }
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

pub async fn for_caller(target: Target<'_>, read: &Read) -> Result<Returned> {
    let mut rows = Rows::new(target.limits.rows, target.limits.bytes);
    rows.clip = read.clip;
    let report = read_into(target, read, &mut rows, Audience::Caller).await?;
    Ok(Returned { rows, report })
}

pub async fn into_sink(
    target: Target<'_>,
    read: &Read,
    rows: &mut Rows<impl Sink>,
) -> Result<Report> {
    read_into(target, read, rows, Audience::Caller).await
}

pub async fn fetch<T: DeserializeOwned>(target: Target<'_>, statement: Sql) -> Result<Vec<T>> {
    fetch_rows(target, statement).await?.records()
}

async fn fetch_rows(target: Target<'_>, statement: Sql) -> Result<Rows> {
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
    read_into(target, &read, &mut rows, Audience::Server).await?;
    Ok(rows)
}

pub async fn identity(target: Target<'_>) -> Result<String> {
    let identity = fetch::<(String,)>(target, Sql::new(IDENTITY)).await?.pop();
    identity.map(|(identity,)| identity).ok_or_else(|| ToolError::internal("no database row"))
}

pub async fn parameter_types(target: Target<'_>, sql: &str) -> Result<Vec<u32>> {
    let types = async {
        let mut exchange = opening::open(target, Origin::Verbatim, BEGIN_READ).await?;
        let types =
            target.deadline.guard(GRACE, binding::parameter_types(&mut exchange, sql)).await;
        ending::end(exchange, types).await
    };
    types.await.map_err(|fault| target.explain(fault))
}

/// The call's own backend has mostly learnt the types already. It has not if it was left in the
/// middle of a huge value, or if it changed structure and so may have renamed a type.
pub async fn headings(target: Target<'_>, rows: &Rows) -> Vec<Heading> {
    let types = &target.pool.types;
    if let Some(unknown) = types.unknown(rows.type_oids()) {
        let lookup = Box::pin(fetch(target, Sql::with(LOOKUP, [Param::Text(unknown)])));
        // After a failure, a heading shows the OID in place of the name.
        types.learn(lookup.await.unwrap_or_default());
    }
    rows.columns.iter().map(|column| types.heading(column)).collect()
}

/// Runs the read, on another backend if the first had died while it waited in the pool.
async fn read_into(
    target: Target<'_>,
    read: &Read,
    rows: &mut Rows<impl Sink>,
    audience: Audience,
) -> Result<Report> {
    let origin = Origin::of(read.before.iter().chain([&read.statement]));
    let mut report = Report::default();
    let outcome = async {
        let mut form = read.form;
        let mut exchange = opening::open(target, origin, BEGIN_READ).await?;
        loop {
            let work = run(&mut exchange, read, form, rows, &mut report, audience);
            exchange = match target.deadline.guard(GRACE, work).await {
                Ok(ReadOutcome::Ran(tables)) if target.caller.is_some() && !exchange.is_running => {
                    return ending::end_after_answer(exchange, tables).await;
                }
                Ok(ReadOutcome::Ran(tables)) => return ending::end(exchange, Ok(tables)).await,
                Ok(ReadOutcome::DoesNotFit) => {
                    form = Form::AsWritten;
                    Box::pin(begin_again(exchange, origin)).await?
                }
                Err(fault) if exchange.was_stale(&fault) => {
                    drop(exchange);
                    opening::open(target, origin, BEGIN_READ).await?
                }
                Err(fault) => return ending::end(exchange, Err(fault)).await,
            };
        }
    };
    let explain = |fault: Fault| target.explain(fault.of_statement(&read.statement));
    let tables = match outcome.await.map_err(explain)? {
        Some(tables) => Ok(tables),
        None => Box::pin(row_security_of(target, read))
            .await
            .map_err(|fault| fault.within(&read.statement)),
    };
    match tables {
        Err(fault) if fault.lacks_privilege() => report.remarks.push(
            "Row security may have hidden rows. Telling where needs SELECT on pg_locks.".into(),
        ),
        tables => report.row_security = tables.map_err(explain)?,
    }
    Ok(report)
}

/// Opens a second transaction for a call whose first has been rolled back and reset. The reset has
/// undone whatever a login trigger had set, so with such a trigger it takes another backend.
async fn begin_again(mut exchange: Exchange<'_>, origin: Origin) -> Result<Exchange<'_>, Fault> {
    let target = exchange.target;
    if target.pool.login.server().has_login_trigger {
        ending::end(exchange, Ok(())).await?;
        return opening::open(target, origin, BEGIN_READ).await;
    }
    exchange.lease.was_waiting = false;
    Ok(opening::open_on(target, exchange.lease, origin, BEGIN_READ))
}

/// The tables under row security that parsing a statement locks. This serves where the statement's own
/// backend could not be asked, and misses the tables that only a function reads.
async fn row_security_of(target: Target<'_>, read: &Read) -> Result<Vec<String>, Fault> {
    let sql = &read.statement;
    let mut exchange = opening::open(target, Origin::of([sql]), BEGIN_READ).await?;
    let tables = async {
        read.settings.queue(exchange.outbox())?;
        exchange.outbox().parse(sql.as_str())?;
        row_security::applied(&mut exchange, Among::Used).await
    };
    let tables = target.deadline.guard(GRACE, tables).await;
    ending::end(exchange, tables).await
}

async fn run(
    exchange: &mut Exchange<'_>,
    read: &Read,
    form: Form,
    rows: &mut Rows<impl Sink>,
    report: &mut Report,
    audience: Audience,
) -> Result<ReadOutcome, Fault> {
    let written = &read.statement;
    opening::check_identity(exchange).await?;
    read.settings.queue(exchange.outbox())?;
    report.time_zone = read.settings.time_zone().map(String::from);
    let bound = binding::values(exchange, written).await.map_err(|it| it.within(written))?;
    report.remarks = bound.lists_as_text.iter().copied().map(either_meaning).collect();
    // One row beyond the cap shows that the result is cut.
    let most_rows = rows.budget.max_rows.saturating_add(1);
    let is_watched = audience == Audience::Caller && exchange.target.caller.is_some();
    if is_watched && exchange.target.limits.cost.is_some() {
        let limited = |sql: &Sql| sql.limited_to(most_rows.into());
        let priced =
            read.runs.as_ref().map(limited).or((form == Form::Limited).then(|| limited(written)));
        Box::pin(cost::check(exchange, priced.as_ref().unwrap_or(written), &bound.values)).await?;
    }
    // Whatever the login or an earlier call made Postgres say is not about this statement.
    exchange.connection().take_notices();
    let mut watch = is_watched.then(|| Watch::queue(exchange));

    let limited = (form == Form::Limited).then(|| written.limited_to(most_rows.into()));
    // A row limit in Execute rules out parallel plans, so it is only for what has no `LIMIT`. That
    // is also all that could be `PREPARE TRANSACTION`.
    let is_unbounded = written.is_verbatim() && limited.is_none();
    if is_unbounded {
        send(exchange.outbox(), READ_GUARD);
    }
    for sql in &read.before {
        let values = binding::values(exchange, sql).await?.values;
        exchange.outbox().statement(sql.as_str(), &borrowed(&values))?;
    }
    let asks_first = exchange.target.has_context();
    if let Some(watch) = watch.as_mut().filter(|_| asks_first) {
        exchange.outbox().parse(written.as_str())?;
        watch.queue_applied(exchange);
    }
    let parse =
        limited.is_some().then(|| reply::parse(exchange.outbox(), written.as_str())).transpose()?;
    let sent = limited.as_ref().unwrap_or(written);
    let max_rows = if is_unbounded { most_rows } else { 0 };
    let statement = reply::statement(exchange.outbox(), sent, &bound.values, max_rows)?;
    if let Some(watch) = watch.as_mut().filter(|_| !asks_first) {
        watch.queue_applied(exchange);
    }
    exchange.queue_cleanup(read.after.as_ref());

    exchange.opened().await?;
    if let Some(watch) = &mut watch {
        watch.read(exchange).await?;
        if asks_first {
            watch.read_early(exchange).await.map_err(|fault| fault.within(written))?;
        }
    }
    if let Some(parse) = parse {
        parse.read(exchange).await.map_err(|fault| fault.within(written))?;
        // Parsing the statement again repeats its notices, such as that of a name that was cut.
        exchange.connection().take_notices();
        if !exchange.parses_next().await? {
            exchange.catch_up().await?;
            return Ok(ReadOutcome::DoesNotFit);
        }
    }
    let tag =
        statement.read(exchange, rows, Overflow::Stop).await.map_err(|fault| fault.within(sent))?;
    tag.as_deref().map(check_tag).transpose()?;
    exchange.check_encoding(rows)?;
    Ok(ReadOutcome::Ran(match watch {
        Some(watch) => finish_for_caller(exchange, watch, rows, report).await?,
        None => Some(Vec::new()),
    }))
}

/// Reads what a caller is told besides the rows. Returns the tables whose policies applied, or
/// `None` if that has yet to be asked.
async fn finish_for_caller(
    exchange: &mut Exchange<'_>,
    mut watch: Watch,
    rows: &Rows<impl Sink>,
    report: &mut Report,
) -> Result<Option<Vec<String>>, Fault> {
    report.notices = notices::take(exchange);
    let tables = rows.columns.iter().map(|column| column.table_oid);
    exchange.target.pool.recent_load.lock().unwrap().note_tables(tables);
    if matches!(rows.cut, Some(Cut::Bytes { .. })) {
        // The backend may be in the middle of a huge value, so nothing more is read from it.
        return Ok((!watch.is_present()).then(Vec::new));
    }
    let row_security = match watch.read_applied(exchange, Among::Used).await {
        Err(fault) if fault.lacks_privilege() => (!watch.is_present()).then(Vec::new),
        tables => tables?,
    };
    // Postgres reports a changed encoding only at the end of the statement's part of the pipeline.
    if rows.cut.is_none() {
        exchange.finish_segment().await?;
    }
    exchange.learn_types(rows.type_oids()).await?;
    Ok(row_security)
}
