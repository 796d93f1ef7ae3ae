//! Accepts connections until the server stops, and then lets them finish.

use std::io;
use std::sync::Arc;
use std::time::Duration;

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
    let site = Arc::new(Site { endpoint, tls, seats, uploads: Arc::default(), stopping });
    let connections = TaskTracker::new();
    let accept = async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    // While this client waits for a seat, the next ones wait in the system's queue.
                    let seat = site.seats.take().await;
                    connections.spawn(attend(stream, seat, site.clone()));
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
    connections.close();
    site.stopping.cancel();
    site.endpoint.shut_down().await;
    let _ = timeout(TIME_TO_FLUSH, connections.wait()).await;
    Ok(())
}
