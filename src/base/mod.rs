//! What every layer uses, and that knows of none: JSON, text, time, names, limits and errors.

pub mod calendar;
pub mod cancel;
pub mod changes;
pub mod decimal;
pub mod duration;
pub mod error;
pub mod escape;
pub mod files;
mod hidden;
pub mod json;
pub mod lexer;
pub mod limits;
pub mod names;
pub mod nearest;
pub mod random;
pub mod recheck;
pub mod refusal;
pub mod secrets;
pub mod stream;
pub mod text;
pub mod user_folders;
pub mod words;

pub const NAME: &str = env!("CARGO_PKG_NAME");
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Starts the comment on each role that `setup` has made. JSON follows.
pub const SETUP_MARK: &str = "Made by adaptive-pg-mcp setup: ";
/// Holds the caller's token on stdio.
pub const TOKEN_VARIABLE: &str = "ADAPTIVE_PG_MCP_TOKEN";
