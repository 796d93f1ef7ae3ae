//! A PostgreSQL server for AI agents. This library is the binary's inside, not a stable interface.
//!
//! The modules are layers, listed here from the top. Each imports only from those below it. What is
//! public is so for the tests and the fuzz targets.

pub mod cli;

mod transport;

pub mod mcp;

mod call;

pub mod server;

pub mod tools;

pub mod change;

pub mod schema;

pub mod access;

pub mod config;

pub mod db;

mod observe;

pub mod base;
