//! How the server gets, keeps and gives up its connections to Postgres.

mod failover;
mod limits;
mod settings;
mod spares;
mod stalls;
