//! Streamable HTTP: accepts connections, and bounds how long one may stay silent.

mod activity;
mod body;
mod request;
mod seats;
mod socket;
mod tls;
mod uploads;

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::service::service_fn;
use hyper::{Request, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

pub use tls::Tls;

use self::activity::Activity;
use self::seats::{Seat, Seats};
use self::socket::Watcher;
use self::uploads::Uploads;
use crate::mcp::Endpoint;
use crate::observe::{Event, emit};

/// For a TLS handshake, for a request's headers, for its body, and for each piece of an answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a connection may go without a request while other clients wait for its seat.
const IDLE_IN_A_CROWD: Duration = Duration::from_secs(1);
const MAX_STREAMS: u32 = 512;
const MAX_HEADERS: usize = 64 * 1024;
/// How long the last replies get to leave.
const TIME_TO_FLUSH: Duration = Duration::from_secs(2);

/// Plain or TLS behind one type, so that the binary holds one copy of hyper.
trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// What all connections share.
struct Site {
    endpoint: Arc<Endpoint>,
    tls: Option<Tls>,
    seats: Seats,
    uploads: Arc<Uploads>,
}

/// Serves until `stop` comes.
pub async fn serve(
    endpoint: Arc<Endpoint>,
    address: &str,
    tls: Option<Tls>,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let seats = Seats::beside(&endpoint.server);
    let listener = socket::listen(address).await?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    emit(Event::Serving(&format!("{scheme}://{}{}", listener.local_addr()?, request::PATH)));
    let site = Arc::new(Site { endpoint, tls, seats, uploads: Arc::default() });
    // Each connection holds a receiver.
    let stopping = watch::Sender::new(());
    let accept = async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    // While this client waits for a seat, the next ones wait in the system's queue.
                    let seat = site.seats.take().await;
                    tokio::spawn(attend(stream, seat, site.clone(), stopping.subscribe()));
                }
                Err(error) => {
                    emit(Event::CannotAccept(&error));
                    sleep(Duration::from_millis(500)).await;
                }
            }
        }
    };
    tokio::select! {
        biased;
        () = stop => {}
        () = accept => {}
    }
    site.endpoint.stop_admitting();
    drop(listener);
    stopping.send_replace(());
    site.endpoint.shut_down().await;
    let _ = timeout(TIME_TO_FLUSH, stopping.closed()).await;
    Ok(())
}

/// Serves one connection. Dropping it, as happens when the client leaves, cancels its calls.
async fn attend(stream: TcpStream, _seat: Seat, site: Arc<Site>, stopping: watch::Receiver<()>) {
    let (stream, watcher) = socket::watch(stream);
    let talk = async {
        let stream: Box<dyn Stream> = match &site.tls {
            None => Box::new(stream),
            Some(tls) => tokio::select! {
                biased;
                shaken = timeout(PATIENCE, tls.acceptor().accept(stream)) => match shaken {
                    Ok(Ok(stream)) => Box::new(stream),
                    _ => return,
                },
                // A handshake is a round trip or two more than a request.
                () = async { sleep(2 * IDLE_IN_A_CROWD).await; site.seats.wanted().await } => return,
            },
        };
        converse(stream, &watcher, &site, stopping).await;
    };
    tokio::select! {
        biased;
        () = talk => {}
        () = watcher.departure() => {}
    }
}

async fn converse(
    stream: Box<dyn Stream>,
    watcher: &Watcher,
    site: &Arc<Site>,
    mut stopping: watch::Receiver<()>,
) {
    let (activity, had_its_turn) = (Activity::default(), Arc::new(Notify::new()));
    let service = service_fn(|request: Request<Incoming>| {
        let (site, had_its_turn, open) = (site.clone(), had_its_turn.clone(), activity.begin());
        let watcher = watcher.clone();
        async move {
            let is_http2 = request.version() == Version::HTTP_2;
            let response = request::answer(&site.endpoint, &site.uploads, &watcher, request).await;
            let mut response = response.ok_or("too many bytes follow the request")?;
            // The client is told that the connection ends, so that it sends no request into it.
            match (site.seats.are_wanted(), is_http2) {
                (false, _) => {}
                (true, true) => had_its_turn.notify_one(),
                (true, false) => {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
            }
            Ok::<_, &str>(response.map(|content| body::Body::new(content, open)))
        }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(MAX_HEADERS);
    // Every stream can fill its own window, so one that waits for room never holds up another.
    builder
        .http2()
        .max_header_list_size(MAX_HEADERS as u32)
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(uploads::WINDOW as u32)
        .initial_connection_window_size(MAX_STREAMS * uploads::WINDOW as u32);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = activity.neglected() => {}
        () = in_the_way(&activity, &site.seats) => {}
        () = had_its_turn.notified() => {}
        _ = stopping.changed() => {}
    }
    connection.as_mut().graceful_shutdown();
    tokio::select! {
        _ = connection => {}
        () = activity.over() => {}
    }
}

/// Ends when the connection is idle while another client waits for a seat.
async fn in_the_way(activity: &Activity, seats: &Seats) {
    loop {
        activity.idle_for(IDLE_IN_A_CROWD).await;
        tokio::select! {
            biased;
            () = activity.stirred() => {}
            () = seats.wanted() => return,
        }
    }
}
