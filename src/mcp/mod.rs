//! MCP over JSON-RPC, the same for both transports. A transport hands each message to
//! [`Endpoint::receive`], and sends whatever comes out of its [`Outlet`].

mod approval;
mod batch;
mod dispatch;
mod jsonrpc;
mod listing;
mod payload;
mod question;
mod revision;
mod running;
mod ticket;
mod tool_call;

use std::sync::Arc;

pub use jsonrpc::{Kind, Reply};
pub use payload::Payload;
pub use revision::{Handshake, Headers, Revision};

use self::approval::Approvals;
use self::running::Running;
use crate::access::Principal;
use crate::server::Server;

/// The largest message that either transport takes.
pub const MAX_MESSAGE: usize = 1 << 20;

/// Where replies go. When its receiver is dropped, the calls that would answer there are cancelled.
pub type Outlet = tokio::sync::mpsc::Sender<Reply>;

pub struct Endpoint {
    pub(crate) server: Server,
    running: Running,
    approvals: Approvals,
}

/// What is known about the sender of a message.
#[derive(Clone)]
pub struct Client {
    pub(crate) caller: Arc<Principal>,
    pub(crate) handshake: Handshake,
    /// Keeps apart the request ids of clients that share a token. Without one, no later message
    /// can refer to a request.
    pub(crate) session: Option<Arc<str>>,
    /// Present on HTTP.
    pub(crate) headers: Option<Headers>,
}

impl Endpoint {
    pub fn new(server: Server) -> Arc<Self> {
        Arc::new(Self { server, running: Running::default(), approvals: Approvals::default() })
    }

    /// The client of a server without files.
    pub fn local_client(&self) -> Client {
        Client::on_stdio(self.server.access.callers()[0].clone())
    }

    /// Cancels every running call. Each still answers.
    pub(crate) fn interrupt(&self) {
        self.running.interrupt();
    }

    /// Refuses every call from now on, since the process may be gone before it could answer.
    pub(crate) fn stop_admitting(&self) {
        self.running.close();
    }

    /// Gives running calls two seconds to answer, cancels the rest, and closes the databases.
    pub(crate) async fn shut_down(&self) {
        self.stop_admitting();
        self.running.finish().await;
        let _ = tokio::time::timeout(std::time::Duration::from_secs(3), self.server.close()).await;
    }
}

impl Client {
    pub(crate) fn on_stdio(caller: Arc<Principal>) -> Self {
        Self {
            caller,
            handshake: Handshake::default(),
            session: Some("stdio".into()),
            headers: None,
        }
    }
}
