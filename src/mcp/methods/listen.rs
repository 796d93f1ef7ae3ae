//! Tells a client when a reload has changed its tools. A modern one asks with `subscriptions/listen`.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio_util::sync::CancellationToken;

use super::list_tools;
use crate::access::Principal;
use crate::base::json::Object;
use crate::mcp::client::{Client, Handshake};
use crate::mcp::endpoint::Endpoint;
use crate::mcp::jsonrpc::{INVALID_REQUEST, Id, Outlet, Reply, ReplyKind, RpcError};
use crate::mcp::results;
use crate::mcp::revision::Revision;
use crate::server::Snapshot;

const CHANGED: &str = "notifications/tools/list_changed";

static PLACES: Semaphore = Semaphore::const_new(4096);

struct Listener {
    caller: Arc<Principal>,
    outlet: Outlet,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    known: Arc<Snapshot>,
    dismissal: CancellationToken,
    _place: SemaphorePermit<'static>,
}

impl Listener {
    /// `None` if the tools cannot change, or if too many listen already.
    fn new(endpoint: &Endpoint, caller: &Arc<Principal>, outlet: &Outlet) -> Option<Self> {
        let mut snapshots = endpoint.server.reloads()?;
        let known = snapshots.borrow_and_update().clone();
        let (caller, outlet, dismissal) = (caller.clone(), outlet.clone(), endpoint.dismissal());
        Some(Self {
            caller,
            outlet,
            snapshots,
            known,
            dismissal,
            _place: PLACES.try_acquire().ok()?,
        })
    }

    /// Ends when the client leaves, is dismissed, or has lost its access.
    async fn tell(mut self, notification: String) {
        let tools = |snapshot: &Snapshot| {
            let caller = snapshot.access.renew(&self.caller).ok()?;
            Some(list_tools::tools(snapshot, &caller, Handshake::default()))
        };
        loop {
            tokio::select! {
                Ok(()) = self.snapshots.changed() => {}
                () = self.outlet.closed() => return,
                () = self.dismissal.cancelled() => return,
            }
            let before =
                std::mem::replace(&mut self.known, self.snapshots.borrow_and_update().clone());
            let (is_same, has_access) = {
                let now = tools(&self.known);
                (now == tools(&before), now.is_some())
            };
            if !is_same {
                let _ = self.outlet.try_send(Reply::new(notification.clone(), ReplyKind::Progress));
            }
            if !has_access {
                return;
            }
        }
    }
}

/// Returns whether the client will be told.
pub fn as_legacy(endpoint: &Endpoint, caller: &Arc<Principal>, outlet: &Outlet) -> bool {
    let notification = format!(r#"{{"jsonrpc":"2.0","method":"{CHANGED}"}}"#);
    Listener::new(endpoint, caller, outlet).map(|it| tokio::spawn(it.tell(notification))).is_some()
}

/// The acknowledgement says what will be sent, and the answer ends the subscription.
pub fn subscribe(
    endpoint: &Arc<Endpoint>,
    client: &Client,
    id: &Id,
    params: &Object,
    outlet: &Outlet,
) -> Result<(), RpcError> {
    let wish = params
        .get("notifications")
        .ok_or_else(|| RpcError::params("notifications must be an object"))?;
    let is_wanted = wish.get("toolsListChanged").is_some_and(|it| it.text() == "true");
    let listener = Listener::new(endpoint, &client.caller, outlet).filter(|_| is_wanted);
    let begun = endpoint.running.begin(client.request_key(id));
    let begun =
        begun.ok_or_else(|| RpcError::new(INVALID_REQUEST, "the server is shutting down"))?;
    let (endpoint, id, outlet) = (endpoint.clone(), id.clone(), outlet.clone());
    tokio::spawn(async move {
        let _task = begun.task;
        let honoured = if listener.is_some() { r#"{"toolsListChanged":true}"# } else { "{}" };
        let acknowledgement = id.of_subscription(
            "notifications/subscriptions/acknowledged",
            &format!(r#","notifications":{honoured}"#),
        );
        let _ = outlet.send(Reply::new(acknowledgement, ReplyKind::Progress)).await;
        if let Some(listener) = listener {
            tokio::select! {
                () = listener.tell(id.of_subscription(CHANGED, "")) => {}
                () = begun.cancel.fired() => {}
            }
        }
        if endpoint.running.end(begun.serial) {
            let mut result = results::complete(Revision::Modern, json!({}));
            result["_meta"][Id::SUBSCRIPTION] = id.to_value();
            let _ = outlet.send(Reply::result(&id, &result)).await;
        }
    });
    Ok(())
}
