//! Streamable HTTP. `listener` accepts a client, `connection` serves it, `admission` routes and
//! authenticates each request, and `request` hands the message to the MCP layer. Every HTTP status
//! is chosen in this folder.

mod activity;
mod admin;
mod admission;
mod body;
mod browsers;
mod connection;
mod download;
mod listener;
mod request;
mod response;
mod seats;
mod session;
mod sign_in;
mod socket;
mod tls;
mod uploads;

pub use listener::{serve, serve_admin};
pub use tls::Tls;
