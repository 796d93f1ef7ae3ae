//! What the files must respect about the built-in tools. Those are defined in a layer above, so
//! whoever loads the files says which there are.

use crate::config::server::policy::FreeSql;

#[derive(Clone, Copy)]
pub struct BuiltinTool {
    pub name: &'static str,
    /// The least `free_sql` under which it is served.
    pub needs: FreeSql,
}

/// Arguments that some clients add to every call. A tool ignores those that it does not have.
pub const IGNORED_ARGUMENTS: [&str; 5] =
    ["toolCallId", "wait_for_previous", "sessionId", "action", "chatInput"];

/// Arguments that the server takes for itself, so a catalog parameter cannot have these names.
pub const RESERVED_ARGUMENTS: [&str; 5] =
    ["database", "dry_run", "expect_rows", IGNORED_ARGUMENTS[0], IGNORED_ARGUMENTS[1]];
