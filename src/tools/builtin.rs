//! The names of the built-in tools, and what each one needs.

pub use crate::config::FreeSql;

/// Arguments that some clients add to every call. A tool ignores those that it does not have.
pub const IGNORED_ARGUMENTS: [&str; 5] =
    ["toolCallId", "wait_for_previous", "sessionId", "action", "chatInput"];

/// Arguments that the server takes for itself, so a catalog parameter cannot have these names.
pub const RESERVED_ARGUMENTS: [&str; 5] =
    ["database", "dry_run", "expect_rows", IGNORED_ARGUMENTS[0], IGNORED_ARGUMENTS[1]];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    ListDatabases,
    ListSchemas,
    ListTables,
    DescribeTable,
    SearchSchema,
    JoinPath,
    ReadRows,
    Aggregate,
    QuerySql,
    Explain,
    Health,
    InsertRows,
    UpdateRows,
    DeleteRows,
    ExecuteSql,
    ExecuteBatch,
    ExecuteDdl,
}

impl Builtin {
    /// In the order of `tools/list`.
    pub const ALL: [Self; 17] = [
        Self::ListDatabases,
        Self::ListSchemas,
        Self::ListTables,
        Self::DescribeTable,
        Self::SearchSchema,
        Self::JoinPath,
        Self::ReadRows,
        Self::Aggregate,
        Self::QuerySql,
        Self::Explain,
        Self::Health,
        Self::InsertRows,
        Self::UpdateRows,
        Self::DeleteRows,
        Self::ExecuteSql,
        Self::ExecuteBatch,
        Self::ExecuteDdl,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ListDatabases => "list_databases",
            Self::ListSchemas => "list_schemas",
            Self::ListTables => "list_tables",
            Self::DescribeTable => "describe_table",
            Self::SearchSchema => "search_schema",
            Self::JoinPath => "join_path",
            Self::ReadRows => "read_rows",
            Self::Aggregate => "aggregate",
            Self::QuerySql => "query_sql",
            Self::Explain => "explain",
            Self::Health => "health",
            Self::InsertRows => "insert_rows",
            Self::UpdateRows => "update_rows",
            Self::DeleteRows => "delete_rows",
            Self::ExecuteSql => "execute_sql",
            Self::ExecuteBatch => "execute_batch",
            Self::ExecuteDdl => "execute_ddl",
        }
    }

    /// The least `free_sql` under which the tool is served.
    pub fn needs(self) -> FreeSql {
        match self {
            Self::QuerySql | Self::Explain | Self::Health => FreeSql::Read,
            Self::ExecuteSql | Self::ExecuteBatch | Self::ExecuteDdl => FreeSql::ReadWrite,
            _ => FreeSql::Off,
        }
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::InsertRows | Self::UpdateRows | Self::DeleteRows)
            || self.needs() == FreeSql::ReadWrite
    }
}
