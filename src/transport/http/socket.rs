//! The listening socket, and a client's socket with a way to notice that the client has left.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, Interest, Join, ReadBuf, join};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpSocket, TcpStream, lookup_host};
use tokio::time::sleep;

/// How many clients may wait for a seat in the system's queue. The system may allow fewer.
const BACKLOG: u32 = 4096;
/// Unread bytes keep a socket ready, so the wait for its end has to pause between looks.
const LOOK_AGAIN: Duration = Duration::from_millis(20);
/// This many unread bytes count as a flood. The number has to be below the size of a socket's
/// receive buffer on every system, or it would never be reached.
const FLOOD: usize = 32 * 1024;

/// Listens on the first of the name's addresses that can be bound.
pub async fn listen(address: &str) -> io::Result<TcpListener> {
    let bind = |address: SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // This allows a quick restart. On Windows it would let two servers share the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let none = Err(io::ErrorKind::AddrNotAvailable.into());
    lookup_host(address).await?.fold(none, |bound, address| bound.or_else(|_| bind(address)))
}

/// Returns the stream to talk on, and its watcher.
pub fn watch(stream: TcpStream) -> (Join<Reader, OwnedWriteHalf>, Watcher) {
    let _ = stream.set_nodelay(true);
    let (reader, writer) = stream.into_split();
    let reader = Arc::new(reader);
    (join(Reader(reader.clone()), writer), Watcher(reader))
}

/// hyper stops reading while it holds bytes that follow a request, such as a CRLF after the body.
/// It would then miss the end of the stream, and the call would commit with nobody to answer to.
#[derive(Clone)]
pub struct Watcher(Arc<OwnedReadHalf>);

impl Watcher {
    /// Ends when the client has closed its side.
    pub async fn departure(&self) {
        while self.0.ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed()) {
            sleep(LOOK_AGAIN).await;
        }
    }

    /// Ends when so much is unread that the client's departure could be stuck behind it, since the
    /// end of a stream does not overtake bytes for which the socket has no room.
    pub async fn flood(&self) {
        let socket: &TcpStream = (*self.0).as_ref();
        loop {
            sleep(LOOK_AGAIN).await;
            // Almost no client sends anything during its call. So we wait for one byte first, and
            // allocate the large buffer only if that byte comes.
            if socket.peek(&mut [0]).await.is_ok()
                && socket.peek(&mut vec![0; FLOOD]).await.is_ok_and(|unread| unread == FLOOD)
            {
                return;
            }
        }
    }
}

/// Reads from a socket that is shared with its watcher.
pub struct Reader(Arc<OwnedReadHalf>);

impl AsyncRead for Reader {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let socket: &TcpStream = (*self.0).as_ref();
        loop {
            ready!(socket.poll_read_ready(context))?;
            match socket.try_read_buf(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return Poll::Ready(read.map(drop)),
            }
        }
    }
}
