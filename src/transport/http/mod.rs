//! Streamable HTTP. `listener` accepts a client, `connection` serves it, `admission` routes and
//! authenticates each request, and `request` hands the message to the MCP layer. Every HTTP status
//! is chosen in this folder.

mod activity;
mod admission;
mod body;
mod connection;
mod download;
mod listener;
mod request;
mod response;
mod seats;
mod session;
mod socket;
mod tls;
mod uploads;

pub use listener::serve;
pub use tls::Tls;
