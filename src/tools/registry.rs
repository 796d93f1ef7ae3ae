//! The list of the built-in tools.

use super::definition::Definition;
use crate::base::changes::Changes;
use crate::config::{BuiltinTool, CatalogTool, Config, Mode, Undo};

/// Declares each tool's file as a module, and lists the `TOOL` that it defines. So a new tool needs
/// no other line than its own below.
macro_rules! builtins {
    ($($tool:ident: $file:literal,)+) => {
        $(#[path = $file] mod $tool;)+

        /// In the order of `tools/list`.
        pub static BUILTINS: &[Definition] = &[$($tool::TOOL),+];
    };
}

builtins! {
    list_databases: "discover/list_databases.rs",
    list_schemas: "discover/list_schemas.rs",
    list_tables: "discover/list_tables.rs",
    describe_table: "discover/describe_table.rs",
    describe_function: "discover/describe_function.rs",
    search_schema: "discover/search_schema.rs",
    join_path: "discover/join_path.rs",
    read_rows: "table/read_rows.rs",
    aggregate: "table/aggregate.rs",
    query_sql: "sql/query_sql.rs",
    explain: "sql/explain.rs",
    health: "discover/health.rs",
    insert_rows: "table/insert_rows.rs",
    update_rows: "table/update_rows.rs",
    delete_rows: "table/delete_rows.rs",
    execute_sql: "sql/execute_sql.rs",
    execute_batch: "sql/execute_batch.rs",
    execute_ddl: "sql/execute_ddl.rs",
    migrate: "jobs/migrate.rs",
    maintain: "jobs/maintain.rs",
    execute_bulk: "jobs/execute_bulk.rs",
    export: "jobs/export.rs",
    import: "jobs/import.rs",
    job: "jobs/job.rs",
    undo: "history/undo.rs",
    list_writes: "history/list_writes.rs",
}

/// The built-in tools that keep their names. A catalog tool may have any of these names, and then takes its place.
pub fn not_replaced_by(catalog: &[CatalogTool]) -> impl Iterator<Item = &'static Definition> {
    BUILTINS.iter().filter(|builtin| catalog.iter().all(|tool| tool.name != builtin.name))
}

pub fn named(name: &str) -> Option<&'static Definition> {
    BUILTINS.iter().find(|tool| tool.name == name)
}

/// Why the configuration leaves out a tool that needs a setting of its own.
pub fn why_left_out(name: &str, config: &Config) -> Option<&'static str> {
    match name {
        "undo" | "list_writes" if config.undo == Undo::Off => Some("undo is off"),
        // Behind the gateway all agents are one caller, and would see each other's ids.
        "list_writes" if matches!(config.mode, Mode::Straza { .. }) => Some("the mode is straza"),
        "list_writes" if config.may_change == Changes::Nothing => Some("nothing is written"),
        "execute_bulk" if config.limits.bulk_rows == 0 => Some("limits.bulk_rows is not set"),
        "export" if config.exports.is_none() => Some("exports is not set"),
        "import" if config.imports.is_none() => Some("imports is not set"),
        _ => None,
    }
}

/// What `config`, which is below this layer, has to be told.
pub fn for_config() -> Vec<BuiltinTool> {
    BUILTINS.iter().map(|tool| BuiltinTool { name: tool.name, needs: tool.needs }).collect()
}
