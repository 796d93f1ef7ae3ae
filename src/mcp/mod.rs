//! MCP over JSON-RPC, the same for both transports. A transport hands each message to
//! [`receive`], and sends whatever comes out of its [`Outlet`].
//!
//! A message goes from `inbox` (through `batch`, if it is a list) to `dispatch`, which settles its
//! revision in `negotiation` and calls its file in `methods`.

mod approval;
mod batch;
mod client;
mod dispatch;
mod endpoint;
mod handover;
mod inbox;
mod jsonrpc;
mod methods;
mod negotiation;
mod progress;
mod results;
mod revision;
mod running;

pub use client::{Carrier, Client, Handshake, Headers};
pub use endpoint::Endpoint;
pub use inbox::{MAX_MESSAGE, TOO_LARGE, receive, too_large};
pub use jsonrpc::{NotAdmitted, Obstacle, Outlet, Outline, Payload, Reply, ReplyKind, RpcError};
pub use methods::listen::as_legacy as listen;
pub use revision::Revision;
