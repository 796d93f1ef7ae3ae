//! What the tests are made of: Postgres clusters, configurations, an MCP client and a proxy.
//!
//! ```ignore
//! let db = Database::new("CREATE TABLE t (id int); INSERT INTO t VALUES (1)");
//! let client = Config::new(&db).serve();
//! assert_eq!(client.query("TABLE t").rows(), json!([[1]]));
//! client.query("DELETE FROM t").error("query_rejected");
//! assert_eq!(db.sql("SELECT count(*) FROM t"), "1");
//! ```
//!
//! The benchmarks include this module too.

mod cases;
mod certs;
mod client;
mod cluster;
mod config;
mod database;
mod direct;
mod folder;
mod http;
mod issuer;
mod manual;
mod message;
mod outcome;
mod pooler;
mod program;
mod proxy;
mod random;
mod types;
mod wait;

pub use cases::each;
pub use certs::{Cert, Certs};
pub use client::{Client, Message};
pub use cluster::{Cluster, ClusterOptions, Psql, Session, free_port, pg_bin};
pub use config::{BUILT_IN_TOOLS, Config, TOKEN, sha256_hex};
pub use database::{Database, Login, scram_verifier};
pub use direct::{Shell, block_on, closed_port, pg_version, value};
pub use folder::{Folder, Watchdog};
pub use http::{HttpServer, Link, Pending, Post, Response, Transport};
pub use issuer::{AUDIENCE, Issuer};
pub use manual::{blocks, project};
pub use message::{LEGACY, MODERN, modern, notification, request, sql_call, tool_call};
pub use outcome::Outcome;
pub use pooler::{Pooler, on_each_pooler};
pub use program::{Finished, binary, run, run_with_input, signal};
pub use proxy::{Fault, Proxy};
pub use random::Random;
pub use types::TYPES;
pub use wait::{PATIENCE, wait_for, wait_until};
