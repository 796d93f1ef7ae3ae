//! JSON-RPC envelopes: what a message is, and how an answer is wrapped.

mod error;
mod id;
mod message;
mod outline;
mod payload;
mod reply;

pub use error::{
    HEADER_MISMATCH, INVALID_REQUEST, METHOD_NOT_FOUND, MISSING_CAPABILITY, PARSE_ERROR, RpcError,
    UNSUPPORTED_REVISION,
};
pub use id::Id;
pub use message::{Message, Request};
pub use outline::Outline;
pub use payload::Payload;
pub use reply::{NotAdmitted, Obstacle, Outlet, Reply, ReplyKind};
