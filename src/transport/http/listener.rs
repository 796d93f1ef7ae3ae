//! Accepts connections until the server stops, and then lets them finish.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::admission::PATH;
use super::connection::{Site, attend};
use super::seats::Seats;
use super::socket;
use super::tls::Tls;
use crate::mcp::Endpoint;
use crate::observe::{Event, emit};

/// How long the last replies get to leave.
const TIME_TO_FLUSH: Duration = Duration::from_secs(2);
const ADMIN_SEATS: usize = 8;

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
    emit(Event::Serving(&format!("{scheme}://{}{}", listener.local_addr()?, PATH)));
    let stopping = CancellationToken::new();
    let site =
        Arc::new(Site { endpoint, is_admin: false, tls, seats, uploads: Arc::default(), stopping });
    let connections = TaskTracker::new();
    tokio::select! {
        biased;
        () = stop => {}
        () = accept(&listener, &site, &connections) => {}
    }
    site.endpoint.stop_admitting();
    drop(listener);
    connections.close();
    site.stopping.cancel();
    site.endpoint.shut_down().await;
    let _ = timeout(TIME_TO_FLUSH, connections.wait()).await;
    Ok(())
}

/// Serves the probes and metrics until the process ends, so that they can say when it is stopping.
pub async fn serve_admin(endpoint: Arc<Endpoint>, address: &str) -> io::Result<()> {
    let listener = socket::listen(address).await?;
    emit(Event::Admin(&format!("http://{}", listener.local_addr()?)));
    let (seats, stopping) = (Seats::new(ADMIN_SEATS), CancellationToken::new());
    let site = Arc::new(Site {
        endpoint,
        is_admin: true,
        tls: None,
        seats,
        uploads: Arc::default(),
        stopping,
    });
    tokio::spawn(async move { accept(&listener, &site, &TaskTracker::new()).await });
    Ok(())
}

async fn accept(listener: &TcpListener, site: &Arc<Site>, connections: &TaskTracker) {
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                if site.seats.are_taken() && !site.is_admin {
                    site.endpoint.dismiss_listeners();
                }
                // While this client waits for a seat, the next ones wait in the system's queue.
                let seat = site.seats.take().await;
                connections.spawn(attend(stream, peer.ip(), seat, site.clone()));
            }
            Err(error) => {
                emit(Event::CannotAccept(&error));
                sleep(Duration::from_millis(500)).await;
            }
        }
    }
}
