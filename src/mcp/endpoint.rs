//! What all clients of one process share: the server, its running calls and its open approvals.

use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::approval::Approvals;
use super::client::Client;
use super::running::Running;
use crate::server::Server;

pub struct Endpoint {
    pub(crate) server: Server,
    pub(super) running: Running,
    pub(super) approvals: Approvals,
    /// Ends the streams that wait for a change of the tools.
    dismissal: Mutex<CancellationToken>,
}

impl Endpoint {
    pub fn new(server: Server) -> Arc<Self> {
        Arc::new(Self {
            server,
            running: Running::default(),
            approvals: Approvals::default(),
            dismissal: Mutex::default(),
        })
    }

    /// The client of a server without files.
    pub fn local_client(&self) -> Option<Client> {
        self.server.snapshot().access.local().map(Client::on_stdio)
    }

    /// Cancels every running call. Each call still sends its answer.
    pub(crate) fn interrupt(&self) {
        self.running.interrupt();
    }

    /// Refuses every call from now on, since the process may be gone before it could answer.
    pub(crate) fn stop_admitting(&self) {
        self.running.close();
        self.dismissal().cancel();
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.running.is_closed()
    }

    pub(super) fn dismissal(&self) -> CancellationToken {
        self.dismissal.lock().unwrap().clone()
    }

    /// Frees the connections of clients that only wait for a change of their tools.
    pub(crate) fn dismiss_listeners(&self) {
        std::mem::take(&mut *self.dismissal.lock().unwrap()).cancel();
    }

    /// Gives running calls `shutdown_grace` to answer, cancels the rest, and closes the databases.
    pub(crate) async fn shut_down(&self) {
        self.running.finish(self.server.snapshot().site.shutdown_grace).await;
        let _ = tokio::time::timeout(std::time::Duration::from_secs(3), self.server.close()).await;
    }
}
