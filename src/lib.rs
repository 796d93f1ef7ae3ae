//! A PostgreSQL server for AI agents. This library is the binary's inside, not a stable interface.
//!
//! A call flows one way: `stdio` or `http`, `mcp`, `call`, `tools`, `db`, and the wire crate.
//! `cli`, `config`, `checks` and `server` set that up at start. What is public here is so for
//! the fuzz targets.

mod access;
mod advice;
mod audit;
mod builtin;
mod calendar;
mod call;
mod checks;
pub mod cli;
pub mod config;
pub mod database;
pub mod db;
mod decimal;
mod error;
mod escape;
mod http;
pub mod json;
mod log;
pub mod mcp;
mod nearest;
mod random;
mod refusal;
pub mod server;
mod stdio;
mod tools;

const NAME: &str = env!("CARGO_PKG_NAME");
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Holds the caller's token on stdio.
const TOKEN_VARIABLE: &str = "ADAPTIVE_PG_MCP_TOKEN";
