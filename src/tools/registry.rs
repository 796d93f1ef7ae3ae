//! The list of the built-in tools.

use super::definition::Definition;
use super::{discover, sql, table};
use crate::config::BuiltinTool;

/// In the order of `tools/list`.
pub static BUILTINS: &[Definition] = &[
    discover::list_databases::TOOL,
    discover::list_schemas::TOOL,
    discover::list_tables::TOOL,
    discover::describe_table::TOOL,
    discover::search_schema::TOOL,
    discover::join_path::TOOL,
    table::read_rows::TOOL,
    table::aggregate::TOOL,
    sql::query_sql::TOOL,
    sql::explain::TOOL,
    discover::health::TOOL,
    table::insert_rows::TOOL,
    table::update_rows::TOOL,
    table::delete_rows::TOOL,
    sql::execute_sql::TOOL,
    sql::execute_batch::TOOL,
    sql::execute_ddl::TOOL,
];

pub fn named(name: &str) -> Option<&'static Definition> {
    BUILTINS.iter().find(|tool| tool.name == name)
}

/// What `config`, which is below this layer, has to be told.
pub fn for_config() -> Vec<BuiltinTool> {
    BUILTINS.iter().map(|tool| BuiltinTool { name: tool.name, needs: tool.needs }).collect()
}
