//! MCP on stdin and stdout, one message per line.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use crate::mcp::{self, Client, Endpoint, MAX_MESSAGE, Outlet, Outline, Reply};
use crate::observe::{Event, emit};

/// Replies that may wait for a slow client before we stop reading its requests.
const BACKLOG: usize = 1024;
/// How long the last replies get to leave.
const TIME_TO_FLUSH: Duration = Duration::from_secs(2);

type Input = Box<dyn AsyncRead + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Serves until the input ends, the output closes, or `stop` comes.
pub async fn serve(endpoint: Arc<Endpoint>, client: Client, stop: impl Future<Output = ()>) {
    let (input, output) = polled::streams();
    let input = input.unwrap_or_else(|| Box::new(tokio::io::stdin()));
    let output = output.unwrap_or_else(|| Box::new(tokio::io::stdout()));
    let (outlet, replies) = mpsc::channel(BACKLOG);
    let writer = tokio::spawn(write_lines(output, replies));
    {
        let mut reading = pin!(read_lines(input, &endpoint, client, &outlet));
        let is_still_reading = tokio::select! {
            biased;
            () = stop => true,
            () = outlet.closed() => false,
            _ = &mut reading => false,
        };
        endpoint.stop_admitting();
        // A call that comes while the running ones finish is told that it was not run.
        let refuse_calls = async {
            if is_still_reading {
                let _ = reading.await;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = refuse_calls => {}
            () = endpoint.shut_down() => {}
        }
    }
    drop(outlet);
    if tokio::time::timeout(TIME_TO_FLUSH, writer).await.is_err() {
        emit(Event::AnswersCutOff);
    }
    polled::restore();
}

async fn read_lines(
    input: Input,
    endpoint: &Arc<Endpoint>,
    mut client: Client,
    outlet: &Outlet,
) -> io::Result<()> {
    let mut input = BufReader::new(input);
    loop {
        let (mut line, most) = (Vec::new(), MAX_MESSAGE + "\r\n".len());
        if (&mut input).take(most as u64).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        let has_ended = line.pop_if(|last| *last == b'\n').is_some();
        line.pop_if(|last| *last == b'\r');
        // Windows shells put a byte order mark before what they pipe.
        let whole = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        let message = whole.trim_ascii();
        let mut too_large = (line.len() > MAX_MESSAGE).then(|| Outline::of(whole));
        if let Some(outline) = too_large.as_mut().filter(|_| !has_ended) {
            skim_rest_of_line(&mut input, outline).await?;
        }
        let handle = async {
            if let Some(outline) = &too_large {
                let _ = outlet.send(mcp::too_large(outline)).await;
            } else if !message.is_empty() {
                mcp::receive(endpoint, &mut client, message, outlet).await;
            }
        };
        tokio::select! {
            biased;
            () = handle => {}
            () = abandoned() => return Ok(()),
        }
    }
}

/// Some clients write the id last, so all of the line has to be seen.
async fn skim_rest_of_line(input: &mut BufReader<Input>, outline: &mut Outline) -> io::Result<()> {
    let mut piece = Vec::new();
    while piece.last() != Some(&b'\n') {
        piece.clear();
        if input.take(MAX_MESSAGE as u64).read_until(b'\n', &mut piece).await? == 0 {
            break;
        }
        outline.extend(&piece);
    }
    Ok(())
}

/// Ends when the client has taken no reply for a while, and has closed the input too. While the
/// backlog of replies is full we read no further, so we would never reach the end of the input and
/// learn that the client has gone.
async fn abandoned() {
    tokio::time::sleep(TIME_TO_FLUSH).await;
    polled::input_closed().await;
}

async fn write_lines(mut output: Output, mut replies: mpsc::Receiver<Reply>) -> io::Result<()> {
    while let Some(Reply { json, in_flight, .. }) = replies.recv().await {
        // The call's place is freed before the write, so that a client that calls again as soon as
        // it has the answer is not told that too many calls are in flight.
        drop(in_flight);
        let mut line = json.with("\n");
        while let Some(piece) = line.piece() {
            output.write_all(&piece).await?;
        }
        output.flush().await?;
    }
    Ok(())
}

/// Clients connect by pipes or, from Node, by sockets, and the runtime can poll both. Anything
/// else goes through a thread, whose waking costs as much as a small query.
#[cfg(unix)]
mod polled {
    use std::io::IsTerminal;
    use std::os::fd::{AsFd, OwnedFd};

    use tokio::io::{Interest, Ready};
    use tokio::net::UnixStream;
    use tokio::net::unix::pipe::{Receiver, Sender};

    use super::{Duration, Input, Output, io};

    pub fn streams() -> (Option<Input>, Option<Output>) {
        let stdout = || io::stdout().as_fd().try_clone_to_owned();
        let input = (stdin().and_then(Receiver::from_owned_fd).map(|pipe| Box::new(pipe) as _))
            .or_else(|_| socket(stdin()?).map(|socket| Box::new(socket) as _));
        let output = (stdout().and_then(Sender::from_owned_fd).map(|pipe| Box::new(pipe) as _))
            .or_else(|_| socket(stdout()?).map(|socket| Box::new(socket) as _));
        (input.ok(), output.ok())
    }

    /// Ends when nothing more can be added to the input, however much of it is unread. That is so
    /// from the start for a file, and never known for a terminal.
    pub async fn input_closed() {
        let (pipe, socket) = (stdin().and_then(Receiver::from_owned_fd), stdin().and_then(socket));
        loop {
            let ready = match (&pipe, &socket) {
                (Ok(pipe), _) => pipe.ready(Interest::READABLE).await,
                (_, Ok(socket)) => socket.ready(Interest::READABLE).await,
                _ if io::stdin().is_terminal() => std::future::pending().await,
                _ => return,
            };
            if ready.is_ok_and(Ready::is_read_closed) {
                return;
            }
            // The unread bytes keep it ready, so without a pause this would spin.
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    fn stdin() -> io::Result<OwnedFd> {
        io::stdin().as_fd().try_clone_to_owned()
    }

    /// Whoever shares the pipes, such as the next command of a shell, expects them to block.
    pub fn restore() {
        for stream in [io::stdin().as_fd(), io::stdout().as_fd()] {
            let any = stream.try_clone_to_owned().map(std::os::unix::net::UnixStream::from);
            let _ = any.and_then(|any| any.set_nonblocking(false));
        }
    }

    fn socket(descriptor: OwnedFd) -> io::Result<UnixStream> {
        let socket = std::os::unix::net::UnixStream::from(descriptor);
        socket.local_addr()?;
        socket.set_nonblocking(true)?;
        UnixStream::from_std(socket)
    }
}

#[cfg(not(unix))]
mod polled {
    pub fn streams() -> (Option<super::Input>, Option<super::Output>) {
        (None, None)
    }

    pub async fn input_closed() {
        std::future::pending().await
    }

    pub fn restore() {}
}
