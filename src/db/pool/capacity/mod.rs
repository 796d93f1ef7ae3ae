//! Shares a server's `max_connections` among the pools of this process, and with other programs.

pub(super) mod idle_limit;
pub(super) mod registry;
