//! Drives the codec over a socket.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Buf;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::config::SessionKind;
use crate::failure::{Cause, ConnectStep, Failure};
use crate::route::Stream;
use crate::tls::Tls;
use crate::{Canceller, Decoder, Error, Field, Message, Outbox, Route, ServerError};

/// The free space offered to each read.
const READ_SIZE: usize = 32 * 1024;
/// Of each severity, so that a flood of notices hides no warning.
const KEPT_NOTICES: usize = 4;

/// A session with one backend.
///
/// Queue any number of messages in [`Connection::outbox`], then read the replies. Queued messages
/// are sent while replies are awaited, so a long pipeline cannot deadlock. Reading is cancel safe.
pub struct Connection {
    stream: Box<dyn Stream>,
    outbox: Outbox,
    decoder: Decoder,
    unflushed: bool,
    left_utf8: bool,
    time_zone: String,
    describes_passed: u64,
    notices: Vec<ServerError>,
    pub(crate) canceller: Canceller,
    /// The kind of session that it was chosen as.
    pub(crate) kind: SessionKind,
}

impl Connection {
    pub(crate) fn new(stream: Box<dyn Stream>, route: Route, tls: Option<Tls>) -> Self {
        Self {
            stream,
            outbox: Outbox::default(),
            decoder: Decoder::default(),
            unflushed: false,
            left_utf8: false,
            time_zone: String::new(),
            describes_passed: 0,
            notices: Vec::new(),
            canceller: Canceller { route, tls, pid: 0, key: Vec::new() },
            kind: SessionKind::Any,
        }
    }

    /// The address that was reached.
    pub fn route(&self) -> &Route {
        &self.canceller.route
    }

    /// Whether it runs over TLS.
    pub fn is_encrypted(&self) -> bool {
        self.canceller.tls.is_some()
    }

    /// The process id from BackendKeyData, or 0 if none came. A pooler invents one.
    pub fn pid(&self) -> i32 {
        self.canceller.pid
    }

    /// A handle that cancels this session's running statement.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// The messages to send.
    pub fn outbox(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    /// How many of [`Outbox::describes`] have been answered, or skipped by the server after an error.
    pub fn describes_passed(&self) -> u64 {
        self.describes_passed
    }

    /// The next reply. Notices, notifications and setting reports, which come at any time, are
    /// passed over.
    pub async fn message(&mut self) -> Result<Message, Error> {
        loop {
            match self.decoder.message()? {
                None => self.receive().await?,
                Some(Message::NoticeResponse(notice)) => self.keep(*notice),
                Some(Message::NotificationResponse) => {}
                Some(Message::ParameterStatus { name, value }) => {
                    self.left_utf8 |= name == "client_encoding" && value != "UTF8";
                    if name == "TimeZone" {
                        self.time_zone = value;
                    }
                }
                Some(Message::ReadyForQuery) => {
                    if let Some(describes) = self.outbox.unanswered.pop_front() {
                        self.describes_passed = describes;
                    }
                    return Ok(Message::ReadyForQuery);
                }
                Some(message @ (Message::RowDescription(_) | Message::NoData)) => {
                    self.describes_passed += 1;
                    return Ok(message);
                }
                Some(message) => return Ok(message),
            }
        }
    }

    /// Waits until all queued messages have left, or gives the reply that comes before that.
    pub async fn send_queued(&mut self) -> Result<Option<Message>, Error> {
        poll_fn(|cx| {
            let reply = pin!(self.message()).poll(cx);
            match reply {
                Poll::Pending if self.outbox.bytes.is_empty() && !self.unflushed => {
                    Poll::Ready(Ok(None))
                }
                reply => reply.map_ok(Some),
            }
        })
        .await
    }

    /// The next field of the current row. A value longer than `limit` is never buffered.
    pub async fn field(&mut self, limit: usize) -> Result<Field<'_>, Error> {
        loop {
            match self.decoder.advance_field(limit).map_err(Error::Protocol)? {
                Some(arrived) => return Ok(self.decoder.view(arrived)),
                None => self.receive().await?,
            }
        }
    }

    /// From now on, only this many bytes are kept of each value.
    pub fn clip(&mut self, bytes: Option<usize>) {
        self.decoder.clip(bytes);
    }

    /// The number of fields, if the next reply is a row that has begun to arrive. With
    /// [`Connection::arrived_field`] it saves a large result the cost of a future per value.
    #[inline(always)]
    pub fn arrived_row(&mut self) -> Option<usize> {
        self.decoder.row()
    }

    /// What [`Connection::field`] would give, if that needs no wait and is no error.
    #[inline(always)]
    pub fn arrived_field(&mut self, limit: usize) -> Option<Field<'_>> {
        let arrived = self.decoder.advance_field(limit).ok()??;
        Some(self.decoder.view(arrived))
    }

    /// Whether the server has ever reported a `client_encoding` other than UTF8.
    pub fn left_utf8(&self) -> bool {
        self.left_utf8
    }

    /// The `TimeZone` that the server has reported last.
    pub fn time_zone(&self) -> &str {
        &self.time_zone
    }

    /// The first few notices and warnings since they were last taken.
    pub fn take_notices(&mut self) -> Vec<ServerError> {
        std::mem::take(&mut self.notices)
    }

    /// Whether an idle session has stayed quiet. A server that ends one sends an error or hangs up.
    pub fn is_quiet(&mut self) -> bool {
        pin!(self.message()).poll(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    /// Asks an idle session whether it is still of the kind that `target_session_attrs` chose it
    /// as: a standby may have been promoted. The caller bounds the time.
    pub async fn still_fits(&mut self) -> bool {
        self.check_kind(self.kind).await.is_ok()
    }

    /// Fails unless the session answers, and is of the wanted kind.
    pub(crate) async fn check_kind(&mut self, kind: SessionKind) -> Result<(), Failure> {
        const READ_ONLY: &str = "SELECT pg_catalog.current_setting('transaction_read_only')::bool";
        const STANDBY: &str = "SELECT pg_catalog.pg_is_in_recovery()";
        let (question, wanted, otherwise) = match kind {
            SessionKind::Any => ("SELECT true", true, "the server gave no answer"),
            SessionKind::ReadOnly(true) => (READ_ONLY, true, "the session is not read-only"),
            SessionKind::ReadOnly(false) => (READ_ONLY, false, "the session is read-only"),
            SessionKind::Standby(true) => (STANDBY, true, "the server is not a standby"),
            SessionKind::Standby(false) => (STANDBY, false, "the server is a standby"),
        };
        let unfit = |reason| ConnectStep::SessionCheck.failed(Cause::Unavailable, reason);
        self.outbox().statement(question, &[])?;
        self.outbox().sync();
        let mut answer = None;
        loop {
            match self.message().await? {
                Message::DataRow { .. } => {
                    answer = Some(self.field(1).await? == Field::Value(b"t"));
                }
                Message::ErrorResponse(error) => return Err(unfit(error.to_string())),
                Message::ReadyForQuery if answer == Some(wanted) => return Ok(()),
                Message::ReadyForQuery => {
                    return Err(unfit(format!("{otherwise}; list another host")));
                }
                _ => {}
            }
        }
    }

    /// Passes over replies and errors until every Sync is answered.
    pub async fn drain(&mut self) -> Result<(), Error> {
        while !self.outbox.unanswered.is_empty() {
            self.message().await?;
        }
        Ok(())
    }

    /// Closes our direction of the socket, and waits until the server closes its own. Unlike a
    /// Terminate message, a busy backend can notice this, by `client_connection_check_interval`.
    pub async fn hang_up(&mut self) {
        self.outbox.bytes.clear();
        _ = self.stream.shutdown().await;
        while self.message().await.is_ok() {}
    }

    /// Ends an idle session, and waits until the backend has exited and so freed its slot.
    pub async fn close(mut self) {
        self.outbox.terminate();
        while self.message().await.is_ok() {}
    }

    fn keep(&mut self, notice: ServerError) {
        let alike = self.notices.iter().filter(|kept| kept.severity == notice.severity);
        if matches!(&*notice.severity, "NOTICE" | "WARNING") && alike.count() < KEPT_NOTICES {
            self.notices.push(notice);
        }
    }

    async fn receive(&mut self) -> Result<(), Error> {
        self.decoder.input().reserve(READ_SIZE);
        let received = poll_fn(|cx| {
            self.poll_send(cx);
            pin!(self.stream.read_buf(self.decoder.input())).poll(cx)
        });
        match received.await? {
            0 => Err(Error::Closed),
            _ => Ok(()),
        }
    }

    /// A failed write is left for the read to report, which may find the server's reason first.
    fn poll_send(&mut self, cx: &mut Context<'_>) {
        let unsent = &mut self.outbox.bytes;
        while !unsent.is_empty() {
            match Pin::new(&mut self.stream).poll_write(cx, unsent) {
                Poll::Ready(Ok(sent @ 1..)) => unsent.advance(sent),
                Poll::Ready(_) => unsent.clear(),
                Poll::Pending => return,
            }
            self.unflushed = true;
        }
        self.unflushed = self.unflushed && Pin::new(&mut self.stream).poll_flush(cx).is_pending();
    }
}
