//! Typed handles for the replies of a pipeline.
//!
//! Each function here queues a request and returns a [`Reply`], whose `read` gives the answer:
//!
//! ```text
//! let clock = reply::row::<(f64,)>(exchange.outbox(), CLOCK, &[]);
//! let locks = reply::pinned_rows::<Lock>(exchange.outbox(), LOCKS, &[]);
//! exchange.sync();
//! let (clock, locks) = (clock.read(exchange).await?, locks.read(exchange).await?);
//! ```
//!
//! Postgres answers in order, so handles have to be read in the order in which they were made, and
//! after [`Exchange::opened`]. After an error Postgres skips to the next Sync, so the later handles
//! of that segment have no reply and must be dropped. To pass over replies on purpose, drop their
//! handles and call [`Exchange::finish_segment`] or [`Exchange::catch_up`]. Any other order is an
//! internal error, and never gives the rows of another query.

use std::marker::PhantomData;

use adaptive_pg_wire::{Column, Message, Outbox};
use serde::de::DeserializeOwned;

use crate::base::error::ToolError;
use crate::db::fault::Fault;
use crate::db::pipeline::{
    NO_JIT, PIN_PATH, Values, ask, borrowed, describe, queue_rollback_to_savepoint,
    queue_savepoint, send,
};
use crate::db::rows::budget::Budget;
use crate::db::rows::json::JsonSink;
use crate::db::rows::keys::Keys;
use crate::db::rows::reader::Rows;
use crate::db::rows::sink::Sink;
use crate::db::session::exchange::{Exchange, Overflow};
use crate::db::session::outstanding::UNEXPECTED;
use crate::db::sql::Sql;

/// The reply to one queued request. `T` is `Vec<Row>` for all the rows of a query, or one of
/// [`One`], [`Optional`], [`Statement`], [`Parse`] and [`ParameterTypes`].
#[must_use = "replies have to be read in the order of their requests"]
pub struct Reply<T> {
    /// The number of the request's Describe message on its connection.
    position: u64,
    kind: PhantomData<fn() -> T>,
}

/// The one row of a query.
pub struct One<T>(PhantomData<T>);
/// The rows of a query whose failure leaves the transaction usable.
pub struct Optional<T>(PhantomData<T>);
/// A statement's rows, which go into a sink, and its command tag.
pub struct Statement;
/// The description of a statement that is parsed and not run.
pub struct Parse;
/// The OIDs of the types of a statement's parameters.
pub struct ParameterTypes;

/// Queues a query of our own that returns one row.
pub fn row<T>(outbox: &mut Outbox, sql: &str, params: &[Option<&str>]) -> Reply<One<T>> {
    rows(outbox, sql, params).one()
}

/// Queues a query of our own.
pub fn rows<T>(outbox: &mut Outbox, sql: &str, params: &[Option<&str>]) -> Reply<Vec<T>> {
    ask(outbox, sql, params);
    Reply::to_last(outbox)
}

/// Like [`rows`], where the caller's `search_path` cannot put another `pg_class` or `>` first.
/// The savepoint gives later triggers their path back.
pub fn pinned_rows<T>(outbox: &mut Outbox, sql: &str, params: &[Option<&str>]) -> Reply<Vec<T>> {
    let reply = in_savepoint(outbox, &PINNED, sql, params);
    queue_rollback_to_savepoint(outbox);
    reply
}

/// Like [`pinned_rows`], for a query that the call can do without: a DBA may have revoked the
/// catalog that it reads. A Sync is queued too.
pub fn optional_rows<T>(
    exchange: &mut Exchange,
    sql: &str,
    params: &[Option<&str>],
) -> Reply<Optional<T>> {
    optional_rows_under(exchange, &PINNED, sql, params)
}

/// Like [`optional_rows`], under the given `SET LOCAL` statements in place of the pinned path.
pub fn optional_rows_under<T>(
    exchange: &mut Exchange,
    settings: &[&str],
    sql: &str,
    params: &[Option<&str>],
) -> Reply<Optional<T>> {
    let reply = in_savepoint(exchange.outbox(), settings, sql, params);
    exchange.sync();
    // The rollback also frees the query's locks before the next query runs.
    queue_rollback_to_savepoint(exchange.outbox());
    reply
}

pub const PINNED: [&str; 2] = [PIN_PATH, NO_JIT];

/// The `settings` last until the rollback to that savepoint.
pub fn queue_savepoint_with(outbox: &mut Outbox, settings: &[&str]) {
    queue_savepoint(outbox);
    settings.iter().for_each(|setting| send(outbox, setting));
}

fn in_savepoint<T>(
    outbox: &mut Outbox,
    settings: &[&str],
    sql: &str,
    params: &[Option<&str>],
) -> Reply<T> {
    queue_savepoint_with(outbox, settings);
    ask(outbox, sql, params);
    Reply::to_last(outbox)
}

/// Queues a statement that may hold a caller's text. Postgres stops after `max_rows`, unless that is 0.
pub fn statement(
    outbox: &mut Outbox,
    sql: &Sql,
    values: &Values,
    max_rows: u32,
) -> Result<Reply<Statement>, Fault> {
    describe(outbox, sql.as_str(), &borrowed(values), max_rows)?;
    Ok(Reply::to_last(outbox))
}

/// Like [`statement`], for one of ours that is proven to run nobody's code, and so leaves the named statements
/// open. It becomes one itself only if `keeps_plan`.
pub fn harmless_statement(
    outbox: &mut Outbox,
    sql: &Sql,
    values: &Values,
    keeps_plan: bool,
) -> Result<Reply<Statement>, Fault> {
    if keeps_plan {
        outbox.parse_trusted(sql.as_str())?
    } else {
        outbox.parse_once(sql.as_str())?
    }
    outbox.bind(&borrowed(values))?;
    outbox.describe_portal();
    outbox.execute(0);
    Ok(Reply::to_last(outbox))
}

/// Queues a Parse that only proves the text to be one statement.
pub fn parse(outbox: &mut Outbox, sql: &str) -> Result<Reply<Parse>, Fault> {
    outbox.parse(sql)?;
    outbox.describe_statement();
    Ok(Reply::to_last(outbox))
}

/// Queues a Parse and a Sync. The Parse is rolled back, since it can run a domain's check, whose
/// writes would come before the write guard starts to count.
pub fn parameter_types(exchange: &mut Exchange, sql: &str) -> Result<Reply<ParameterTypes>, Fault> {
    queue_savepoint(exchange.outbox());
    let reply = parse(exchange.outbox(), sql)?;
    exchange.sync();
    queue_rollback_to_savepoint(exchange.outbox());
    Ok(Reply::at(reply.position))
}

/// What Postgres answers to a Describe.
struct Description {
    parameter_types: Vec<u32>,
    /// `None` if the statement returns no rows.
    columns: Option<Vec<Column>>,
}

impl<T> Reply<T> {
    pub(super) fn at(position: u64) -> Self {
        Self { position, kind: PhantomData }
    }

    fn to_last(outbox: &Outbox) -> Self {
        Self::at(outbox.describes())
    }

    /// Reads up to the start of this reply, past the replies to statements that have no handle.
    async fn description(self, exchange: &mut Exchange<'_>) -> Result<Description, Fault> {
        let mut parameter_types = Vec::new();
        while exchange.connection().describes_passed() < self.position {
            let columns = match exchange.next().await? {
                Message::RowDescription(columns) => Some(columns),
                Message::NoData => None,
                Message::ParameterDescription(types) => {
                    parameter_types = types;
                    continue;
                }
                _ => continue,
            };
            if exchange.connection().describes_passed() < self.position {
                return Err(self.out_of_order("before an earlier one"));
            }
            return Ok(Description { parameter_types, columns });
        }
        Err(self.out_of_order("after it was passed over, or skipped because of an error"))
    }

    fn out_of_order(&self, when: &str) -> Fault {
        ToolError::internal(format!("reply {} of the pipeline was read {when}", self.position))
            .into()
    }
}

impl<T> Reply<Vec<T>> {
    /// Narrows the reply of a query that always returns exactly one row.
    pub fn one(self) -> Reply<One<T>> {
        Reply::at(self.position)
    }
}

impl<T: DeserializeOwned> Reply<Vec<T>> {
    /// Each row is a tuple, or a struct whose fields stand in the order of the columns.
    pub async fn read(self, exchange: &mut Exchange<'_>) -> Result<Vec<T>, Fault> {
        let mut rows = Rows::for_records();
        Reply::<Statement>::at(self.position).read(exchange, &mut rows, Overflow::Stop).await?;
        exchange.check_encoding(&rows)?;
        Ok(rows.records()?)
    }
}

impl<T: DeserializeOwned> Reply<One<T>> {
    pub async fn read(self, exchange: &mut Exchange<'_>) -> Result<T, Fault> {
        Ok(Reply::<Vec<T>>::at(self.position).read(exchange).await?.pop().ok_or(UNEXPECTED)?)
    }
}

impl<T> Reply<Optional<T>> {
    /// Like [`Reply::read_best_effort`], and gives the values as [`Keys`] holds them.
    pub async fn read_as_text(
        self,
        exchange: &mut Exchange<'_>,
        room: &mut usize,
    ) -> Result<Option<String>, Fault> {
        let rows = self.read_into(exchange, Keys::default(), room).await?;
        Ok(rows.and_then(|rows| String::from_utf8(rows.sink.0).ok()))
    }

    async fn read_into<S: Sink>(
        self,
        exchange: &mut Exchange<'_>,
        sink: S,
        room: &mut usize,
    ) -> Result<Option<Rows<S>>, Fault> {
        let mut rows = Rows::with_sink(Budget { max_rows: u32::MAX, max_bytes: *room }, sink);
        let reply = Reply::<Statement>::at(self.position);
        let rows = match reply.read(exchange, &mut rows, Overflow::Drain).await {
            Err(Fault::Server(_)) => None,
            Err(fault) => return Err(fault),
            Ok(_) if rows.cut.is_some() => None,
            Ok(_) => {
                exchange.check_encoding(&rows)?;
                *room = room.saturating_sub(rows.sink.size());
                Some(rows)
            }
        };
        exchange.finish_segment().await?;
        Ok(rows)
    }
}

impl<T: DeserializeOwned> Reply<Optional<T>> {
    /// Gives `None` if the login lacks a privilege for the query. Any other error is a fault.
    pub async fn read(self, exchange: &mut Exchange<'_>) -> Result<Option<Vec<T>>, Fault> {
        let records = match Reply::<Vec<T>>::at(self.position).read(exchange).await {
            Err(fault) if fault.lacks_privilege() => None,
            records => Some(records?),
        };
        exchange.finish_segment().await?;
        Ok(records)
    }

    /// Gives `None` after any error of Postgres, or if the rows take more than `room` bytes. Rows
    /// that are kept count against `room`.
    pub async fn read_best_effort(
        self,
        exchange: &mut Exchange<'_>,
        room: &mut usize,
    ) -> Result<Option<Vec<T>>, Fault> {
        let rows = self.read_into(exchange, JsonSink::new(), room).await?;
        Ok(rows.map(Rows::records).transpose()?)
    }
}

impl Reply<Statement> {
    /// Types the reply of a statement whose rows the server reads itself, such as an `EXPLAIN`.
    pub fn rows<T>(self) -> Reply<Vec<T>> {
        Reply::at(self.position)
    }

    /// Returns the command tag, or `None` if the statement was stopped at a cap.
    pub async fn read(
        self,
        exchange: &mut Exchange<'_>,
        rows: &mut Rows<impl Sink>,
        overflow: Overflow,
    ) -> Result<Option<String>, Fault> {
        rows.describe(self.description(exchange).await?.columns.unwrap_or_default());
        exchange.read_rows(rows, overflow).await
    }
}

impl Reply<Parse> {
    /// Tells whether the statement returns rows.
    pub async fn read(self, exchange: &mut Exchange<'_>) -> Result<bool, Fault> {
        Ok(self.description(exchange).await?.columns.is_some())
    }
}

impl Reply<ParameterTypes> {
    pub async fn read(self, exchange: &mut Exchange<'_>) -> Result<Vec<u32>, Fault> {
        let types = self.description(exchange).await?.parameter_types;
        exchange.finish_segment().await?;
        Ok(types)
    }
}
