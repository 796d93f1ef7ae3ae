//! Serves one connection, and bounds how long it may stay silent.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::service::service_fn;
use hyper::{Request, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::activity::{Activity, PATIENCE};
use super::request::{self, Link};
use super::seats::{Seat, Seats};
use super::socket::{self, Watcher};
use super::tls::Tls;
use super::uploads::{self, Uploads};
use super::{admin, body};
use crate::base::stream::Stream;
use crate::mcp::Endpoint;

/// How long a connection may go without a request while other clients wait for its seat.
const IDLE_IN_A_CROWD: Duration = Duration::from_secs(1);
const MAX_STREAMS: u32 = 512;
const MAX_HEADERS: usize = 64 * 1024;

/// What all connections share.
pub struct Site {
    pub endpoint: Arc<Endpoint>,
    /// It serves the probes and metrics, and no MCP.
    pub is_admin: bool,
    pub tls: Option<Tls>,
    pub seats: Seats,
    pub uploads: Arc<Uploads>,
    /// Tells each connection to answer its open requests and then close.
    pub stopping: CancellationToken,
}

/// Serves one connection. Dropping it, as happens when the client leaves, cancels its calls.
pub async fn attend(stream: TcpStream, peer: IpAddr, _seat: Seat, site: Arc<Site>) {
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
                // A stalled handshake gives up its seat as an idle connection does. It gets twice
                // the time, since it takes a round trip or two more than a request.
                () = async { sleep(2 * IDLE_IN_A_CROWD).await; site.seats.wanted().await } => return,
            },
        };
        converse(stream, peer, &watcher, &site).await;
    };
    tokio::select! {
        biased;
        () = talk => {}
        () = watcher.departure() => {}
    }
}

async fn converse(stream: Box<dyn Stream>, peer: IpAddr, watcher: &Watcher, site: &Arc<Site>) {
    let (activity, had_its_turn) = (Activity::default(), Arc::new(Notify::new()));
    let service = service_fn(|request: Request<Incoming>| {
        let (site, had_its_turn, open) = (site.clone(), had_its_turn.clone(), activity.begin());
        let watcher = watcher.clone();
        async move {
            let scheme = if site.tls.is_some() { "https" } else { "http" };
            let is_http2 = request.version() == Version::HTTP_2;
            let link = Link { uploads: &site.uploads, watcher: &watcher, scheme, peer };
            let response = match site.is_admin {
                true => Some(Box::pin(admin::answer(&site.endpoint, request.uri().path())).await),
                false => request::answer(&site.endpoint, link, request).await,
            };
            let mut response = response.ok_or("too many bytes follow the request")?;
            // While others wait for a seat, a connection ends after this answer. Its client is told
            // so, by GOAWAY or by a header, and sends no further request into it.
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
        () = site.stopping.cancelled() => {}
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
