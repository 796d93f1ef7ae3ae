//! Streamable HTTP: accepts connections, and bounds how long one may stay silent.

mod activity;
mod body;
mod request;
mod tls;

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

pub use tls::Tls;

use self::activity::Activity;
use crate::log;
use crate::mcp::Endpoint;

/// For a TLS handshake, for a request's headers, for its body, and for each piece of an answer.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_HEADERS: usize = 64 * 1024;
/// How long the last replies get to leave.
const TIME_TO_FLUSH: Duration = Duration::from_secs(2);

/// Plain or TLS behind one type, so that the binary holds one copy of hyper.
trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Serves until `stop` comes.
pub async fn serve(
    endpoint: Arc<Endpoint>,
    address: &str,
    tls: Option<Tls>,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let listener = TcpListener::bind(address).await?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    log::info(format_args!("serving on {scheme}://{}{}", listener.local_addr()?, request::PATH));
    let tls = tls.map(Arc::new);
    // Each connection holds a receiver.
    let stopping = watch::Sender::new(());
    let accept = async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(open(
                    stream,
                    tls.clone(),
                    endpoint.clone(),
                    stopping.subscribe(),
                ))),
                Err(error) => {
                    log::warn(format_args!("cannot accept a connection: {error}"));
                    sleep(Duration::from_millis(500)).await;
                }
            }
        }
    };
    tokio::select! {
        () = accept => {}
        () = stop => {}
    }
    drop(listener);
    stopping.send_replace(());
    endpoint.shut_down().await;
    let _ = timeout(TIME_TO_FLUSH, stopping.closed()).await;
    Ok(())
}

async fn open(
    stream: TcpStream,
    tls: Option<Arc<Tls>>,
    endpoint: Arc<Endpoint>,
    stopping: watch::Receiver<()>,
) {
    let _ = stream.set_nodelay(true);
    match tls {
        None => converse(Box::new(stream), endpoint, stopping).await,
        Some(tls) => {
            if let Ok(Ok(stream)) = timeout(PATIENCE, tls.acceptor().accept(stream)).await {
                converse(Box::new(stream), endpoint, stopping).await;
            }
        }
    }
}

async fn converse(
    stream: Box<dyn Stream>,
    endpoint: Arc<Endpoint>,
    mut stopping: watch::Receiver<()>,
) {
    let activity = Activity::default();
    let service = service_fn(|request| {
        let (endpoint, open) = (endpoint.clone(), activity.begin());
        async move {
            let response = request::answer(&endpoint, request).await;
            Ok::<_, Infallible>(response.map(|content| body::Body::new(content, open)))
        }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(MAX_HEADERS);
    builder.http2().max_header_list_size(MAX_HEADERS as u32).max_concurrent_streams(512);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        _ = &mut connection => return,
        () = activity.neglected() => {}
        _ = stopping.changed() => {}
    }
    connection.as_mut().graceful_shutdown();
    tokio::select! {
        _ = connection => {}
        () = activity.over() => {}
    }
}
