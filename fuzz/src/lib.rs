//! A Postgres server in memory, for the targets that need a whole connection.

use std::collections::VecDeque;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use adaptive_pg_mcp::db::Rows;
use adaptive_pg_wire::{Config, Connection, Connector, Error, Message};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Logs in to `server`, which is given all that the client has sent and returns its next bytes,
/// or `None` to hang up. The client gets at most `chunk` bytes per read.
pub fn connect(
    dsn: &str,
    chunk: usize,
    server: impl FnMut(&[u8]) -> Option<Vec<u8>> + Send + Sync + Unpin + 'static,
) -> Result<Connection, Error> {
    let connector = Connector::new(Config::parse_with(dsn, no_files).unwrap());
    let stream = Stream { server, chunk, received: Vec::new(), unread: VecDeque::new() };
    at_once(connector.connect_over(stream, None))
}

/// An environment that keeps the user's password and service files out of the run.
pub fn no_files(variable: &str) -> Option<String> {
    matches!(variable, "HOME" | "PGSYSCONFDIR" | "USER").then(|| "/nonexistent".into())
}

/// Reads rows up to the end of a statement. As in a write, it goes on past the caps.
pub fn read_rows(connection: &mut Connection, rows: &mut Rows) -> Result<(), Error> {
    at_once(async {
        loop {
            match connection.message().await? {
                Message::RowDescription(columns) => rows.describe(columns),
                Message::DataRow { .. } => rows.read(connection).await?,
                Message::CommandComplete(_) => return Ok(()),
                _ => {}
            }
        }
    })
}

/// A message as a server frames it.
pub fn frame(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

/// The stream is always ready, so a client that waits would wait for ever.
fn at_once<T>(work: impl Future<Output = T>) -> T {
    match pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => panic!("the client hangs"),
    }
}

struct Stream<S> {
    server: S,
    chunk: usize,
    received: Vec<u8>,
    unread: VecDeque<u8>,
}

impl<S: FnMut(&[u8]) -> Option<Vec<u8>> + Unpin> AsyncRead for Stream<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { server, chunk, received, unread } = self.get_mut();
        while unread.is_empty()
            && let Some(bytes) = server(received)
        {
            *unread = bytes.into();
        }
        let length = unread.len().min(*chunk).min(buffer.remaining());
        Poll::Ready(io::Read::read_exact(unread, buffer.initialize_unfilled_to(length)))
            .map_ok(|()| buffer.advance(length))
    }
}

impl<S: Unpin> AsyncWrite for Stream<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().received.extend(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
