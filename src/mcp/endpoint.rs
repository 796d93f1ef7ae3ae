//! What all clients of one process share: the server, its running calls and its open approvals.

use std::sync::Arc;

use super::approval::Approvals;
use super::client::Client;
use super::running::Running;
use crate::server::Server;

pub struct Endpoint {
    pub(crate) server: Server,
    pub(super) running: Running,
    pub(super) approvals: Approvals,
}

impl Endpoint {
    pub fn new(server: Server) -> Arc<Self> {
        Arc::new(Self { server, running: Running::default(), approvals: Approvals::default() })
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
    }

    /// Gives running calls two seconds to answer, cancels the rest, and closes the databases.
    pub(crate) async fn shut_down(&self) {
        self.running.finish().await;
        let _ = tokio::time::timeout(std::time::Duration::from_secs(3), self.server.close()).await;
    }
}
