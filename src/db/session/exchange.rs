//! One call's conversation with one backend: pipelined statements and their replies.

use adaptive_pg_wire::{Connection, Message, Outbox};

use crate::base::error::ToolError;
use crate::base::refusal::Refusal;
use crate::db::fault::Fault;
use crate::db::pipeline::send;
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
    /// Whether Postgres waits for the data of a `COPY`.
    is_copying: bool,
    pub(super) outstanding: Outstanding,
    pub(super) opening: OpeningReplies,
    /// The position of the reply to [`Exchange::queue_guard`], until that has been read.
    pub(super) guard: Option<u64>,
}

impl<'a> Exchange<'a> {
    pub fn new(target: Target<'a>, lease: Lease, opening: OpeningReplies) -> Self {
        Self {
            target,
            lease,
            backend: None,
            is_running: false,
            is_copying: false,
            opening,
            guard: None,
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

    /// Queues the rollback, the reset and `after`. The first Sync keeps an error among the statements
    /// queued so far from skipping them.
    pub fn queue_cleanup(&mut self, after: Option<&Sql>) {
        if std::mem::take(&mut self.is_copying) {
            self.outbox().copy_fail();
        }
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

    /// Reads on until Postgres asks for the data of a `COPY`.
    pub async fn begin_copy(&mut self) -> Result<(), Fault> {
        while self.next().await? != Message::Copy {}
        self.is_copying = true;
        Ok(())
    }

    /// Waits until the socket has taken the `data`. Postgres says nothing meanwhile, unless it refuses a row.
    pub async fn copy(&mut self, data: &[u8]) -> Result<(), Fault> {
        self.outbox().copy_data(data)?;
        match self.connection().send_queued().await? {
            None => Ok(()),
            Some(Message::ErrorResponse(error)) => Err(raised(error)),
            Some(_) => Err(UNEXPECTED.into()),
        }
    }

    pub async fn end_copy(&mut self) -> Result<Message, Fault> {
        self.is_copying = false;
        self.outbox().copy_done();
        self.sync();
        self.next().await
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
