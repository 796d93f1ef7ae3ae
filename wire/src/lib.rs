#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod auth;
mod backend;
mod cancel;
mod config;
mod connect_error;
mod connection;
mod connector;
mod dsn;
mod environment;
mod error;
mod failure;
mod frontend;
mod history;
mod other_login;
mod passfile;
mod route;
mod secret;
mod sqlstate;
mod startup;
mod tls;

pub use auth::scram_verifier;
pub use backend::{Authentication, Column, Decoder, Field, Message};
pub use cancel::Canceller;
pub use config::Config;
pub use connect_error::ConnectError;
pub use connection::Connection;
pub use connector::Connector;
pub use dsn::DsnError;
pub use error::{Error, ServerError};
pub use failure::Limit;
pub use frontend::Outbox;
pub use other_login::for_login;
pub use route::Route;
pub use secret::Secret;
pub use sqlstate::SqlState;
pub use tls::certificate_expiry;
