//! Carries messages to and from clients, and learns who sends them.

pub mod http;
pub mod stdio;
