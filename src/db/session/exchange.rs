//! One call's conversation with one backend: pipelined statements and their replies.

use adaptive_pg_wire::{Connection, Message, Outbox};
use serde::de::DeserializeOwned;

use crate::base::error::ToolError;
use crate::base::refusal::Refusal;
use crate::db::fault::Fault;
use crate::db::pipeline::{
    NO_JIT, PIN_PATH, Values, ask, borrowed, describe, queue_savepoint, queue_undo, send,
};
use crate::db::pool::Lease;
use crate::db::pool::login::preamble::{OpeningReplies, queue_reset};
use crate::db::rows::reader::Rows;
use crate::db::rows::sink::Sink;
use crate::db::session::outstanding::{Outstanding, Reset, UNEXPECTED, raised};
use crate::db::session::target::Target;
use crate::db::sql::Sql;

/// What to do with rows past the caps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::db) enum Overflow {
    Stop,
    /// A write has to run to its end.
    Drain,
}

pub(in crate::db) struct Exchange<'a> {
    pub target: Target<'a>,
    pub lease: Lease,
    /// The backend's pid and the start of its transaction, once known.
    pub backend: Option<(i32, String)>,
    /// Whether the caller's statement may still be producing output that nobody wants.
    pub is_running: bool,
    pub(super) outstanding: Outstanding,
    pub(super) opening: OpeningReplies,
}

impl<'a> Exchange<'a> {
    pub fn new(target: Target<'a>, lease: Lease, opening: OpeningReplies) -> Self {
        Self {
            target,
            lease,
            backend: None,
            is_running: false,

            opening,
            outstanding: Outstanding::default(),
        }
    }

    pub fn connection(&mut self) -> &mut Connection {
        &mut self.lease.backend.connection
    }

    pub fn outbox(&mut self) -> &mut Outbox {
        self.connection().outbox()
    }

    pub fn sync(&mut self) {
        self.outbox().sync();
        self.outstanding.syncs += 1;
    }

    /// The pid of the backend itself, also behind a pooler. It is 0 until the opening has been read.
    pub fn pid(&self) -> i32 {
        self.backend.as_ref().map_or(0, |(pid, _)| *pid)
    }

    /// Whether `fault` shows only that the connection had died while it waited in the pool.
    pub fn was_stale(&self, fault: &Fault) -> bool {
        self.lease.was_waiting
            && self.backend.is_none()
            && matches!(fault, Fault::Broken(_) | Fault::Terminated(_))
    }

    /// Queues the caller's statement.
    pub fn queue(&mut self, sql: &Sql, values: &Values, max_rows: u32) -> Result<(), Fault> {
        Ok(describe(self.outbox(), sql.as_str(), &borrowed(values), max_rows)?)
    }

    /// Queues the rollback, the reset and `after`. The first Sync keeps an error among the statements
    /// queued so far from skipping them.
    pub fn queue_cleanup(&mut self, after: Option<&Sql>) {
        self.sync();
        send(self.outbox(), "ROLLBACK");
        self.queue_reset();
        if let Some(sql) = after {
            send(self.outbox(), sql.as_str());
        }
        self.sync();
    }

    /// Queues the reset of the session, which has to follow the end of the transaction directly.
    pub fn queue_reset(&mut self) {
        let server = self.target.pool.login.server();
        queue_reset(self.outbox(), server);
        self.outstanding.reset = Reset::Queued;
    }

    /// Reads the reply to the next statement that was described; others' replies are passed over.
    /// Returns its command tag, or `None` if it was stopped at a cap.
    pub async fn reply(
        &mut self,
        rows: &mut Rows<impl Sink>,
        overflow: Overflow,
    ) -> Result<Option<String>, Fault> {
        let columns = loop {
            match self.next().await? {
                Message::RowDescription(columns) => break columns,
                Message::NoData => break Vec::new(),
                _ => {}
            }
        };
        rows.describe(columns);
        self.read_rows(rows, overflow).await
    }

    /// Reads the rows that follow a description. Returns the command tag, or `None` if the statement
    /// was stopped at a cap.
    pub(super) async fn read_rows(
        &mut self,
        rows: &mut Rows<impl Sink>,
        overflow: Overflow,
    ) -> Result<Option<String>, Fault> {
        loop {
            match self.connection().message().await? {
                Message::DataRow { fields } if fields == rows.fields => {
                    rows.read(self.connection()).await?;
                    if rows.sink.is_full() {
                        self.target.status.inspect(|status| status.rows(rows.count.into(), None));
                        rows.sink.spill().await.inspect_err(|_| self.is_running = true)?;
                    }
                    if rows.cut.is_some() && overflow == Overflow::Stop {
                        self.is_running = true;
                        return Ok(None);
                    }
                }
                Message::CommandComplete(tag) => return Ok(Some(tag)),
                Message::EmptyQueryResponse => {
                    return Err(ToolError::invalid("the statement is empty.").into());
                }
                Message::Copy => {
                    // After `COPY FROM STDIN` Postgres takes our next statement for bad data, and
                    // ends the session. A CopyFail sent ahead of time would avoid that, but when
                    // no `COPY` came, PgBouncer 1.24 would wait for its reply for ever.
                    self.is_running = true;
                    return Err(Fault::refused(Refusal::Copy, COPY));
                }
                Message::ErrorResponse(error) => return Err(raised(error)),
                _ => return Err(UNEXPECTED.into()),
            }
        }
    }

    /// The rows of the next described statement, which is one of our own.
    pub async fn records<T: DeserializeOwned>(&mut self) -> Result<Vec<T>, Fault> {
        Ok(self.own_rows().await?.records()?)
    }

    async fn own_rows(&mut self) -> Result<Rows, Fault> {
        let mut rows = Rows::for_records();
        self.reply(&mut rows, Overflow::Stop).await?;
        self.check_encoding(&rows)?;
        Ok(rows)
    }

    /// Queues a pinned query of our own that the write can do without, and a Sync. A DBA may have
    /// revoked the catalog that it reads, and then the transaction goes on.
    pub fn queue_optional(&mut self, sql: &str, params: &[Option<&str>]) {
        queue_savepoint(self.outbox());
        send(self.outbox(), PIN_PATH);
        send(self.outbox(), NO_JIT);
        ask(self.outbox(), sql, params);
        self.sync();
        queue_undo(self.outbox());
    }

    /// The reply to [`Exchange::queue_optional`], or `None` if the login lacks a privilege for it.
    pub async fn optional_records<T: DeserializeOwned>(&mut self) -> Result<Option<Vec<T>>, Fault> {
        let records = match self.records().await {
            Err(fault) if fault.lacks_privilege() => None,
            records => Some(records?),
        };
        self.finish_segment().await?;
        Ok(records)
    }

    pub async fn record<T: DeserializeOwned>(&mut self) -> Result<T, Fault> {
        Ok(self.records().await?.pop().ok_or(UNEXPECTED)?)
    }

    /// Opens a savepoint, which whoever calls has to undo: parsing can run a domain's check, whose
    /// writes would come before the count starts.
    pub fn queue_parameter_types(&mut self, sql: &str) -> Result<(), Fault> {
        queue_savepoint(self.outbox());
        self.outbox().parse(sql)?;
        self.outbox().describe_statement();
        self.sync();
        Ok(())
    }

    pub async fn read_parameter_types(&mut self) -> Result<Vec<u32>, Fault> {
        loop {
            if let Message::ParameterDescription(types) = self.next().await? {
                self.finish_segment().await?;
                return Ok(types);
            }
        }
    }

    /// Reads on until the next Sync is answered. After an error, the replies to whatever was
    /// queued behind that Sync follow.
    pub async fn finish_segment(&mut self) -> Result<(), Fault> {
        while self.next().await? != Message::ReadyForQuery {}
        Ok(())
    }

    /// Whether all that is still to come is the reply to the rollback and the reset.
    pub fn awaits_only_cleanup(&self) -> bool {
        self.outstanding.syncs == 1 && self.outstanding.reset == Reset::Queued
    }

    /// Queues a Parse that only proves the text to be one statement.
    pub fn queue_parse(&mut self, sql: &Sql) -> Result<(), Fault> {
        self.outbox().parse(sql.as_str())?;
        self.outbox().describe_statement();
        Ok(())
    }

    /// Reads the reply to [`Exchange::queue_parse`], which tells whether the statement returns rows.
    pub async fn parsed(&mut self) -> Result<bool, Fault> {
        while !matches!(self.next().await?, Message::ParameterDescription(_)) {}
        Ok(self.next().await? != Message::NoData)
    }

    /// Whether the statement that was queued next could be parsed. If not, the transaction has failed.
    pub async fn parses_next(&mut self) -> Result<bool, Fault> {
        match self.next().await {
            Err(Fault::Server(error)) if error.code.is_about_form() => Ok(false),
            reply => reply.map(|_| true),
        }
    }

    /// Reads on until every Sync is answered.
    pub async fn catch_up(&mut self) -> Result<(), Fault> {
        self.outstanding.catch_up(&mut self.lease.backend.connection).await
    }

    pub fn check_encoding(&mut self, rows: &Rows<impl Sink>) -> Result<(), Fault> {
        if self.connection().left_utf8() || !rows.sink.is_utf8() {
            return Err(not_utf8());
        }
        Ok(())
    }

    pub(super) async fn next(&mut self) -> Result<Message, Fault> {
        self.outstanding.next(&mut self.lease.backend.connection).await
    }
}

const COPY: &str = "COPY is not allowed. Read with SELECT, and write with INSERT.";

/// Refuses, by its tag, a statement that no tool takes.
pub(in crate::db) fn check_tag(tag: &str) -> Result<(), Fault> {
    match command(tag) {
        "BEGIN" | "START" | "COMMIT" | "ROLLBACK" | "SAVEPOINT" | "RELEASE" => {
            Err(Fault::transaction_control())
        }
        "COPY" => Err(Fault::refused(Refusal::Copy, COPY)),
        _ => Ok(()),
    }
}

/// The first word of a command tag.
pub(in crate::db) fn command(tag: &str) -> &str {
    tag.split(' ').next().unwrap_or_default()
}

pub(in crate::db) fn not_utf8() -> Fault {
    Fault::refused(Refusal::Encoding, "a statement may not move client_encoding off UTF8.")
}
