//! What agents read about the built-in tools. Every byte here is paid for in every conversation.
//!
//! Each property has one `type` and each array has `items`, which is what every client accepts.

use serde_json::{Value, json};

use super::discover::health;
use super::filter::{AS_TEXT, OPERATORS};
use super::table::FUNCTIONS;
use crate::base::limits::Limits;
use crate::tools::builtin::Builtin::{self, *};

/// An argument besides `database`: its name, whether it is required, and its schema.
pub type Argument = (&'static str, bool, Value);

pub fn description(tool: Builtin, limits: &Limits) -> String {
    let purpose = match tool {
        ListDatabases => {
            return "Lists the databases, 25 a page. Pass `value` as `database`.".into();
        }
        ListSchemas => "Lists the schemas, 100 a page.",
        ListTables => "Lists tables and views with estimated rows, 100 a page.",
        DescribeTable => {
            "Shows a table's columns, defaults, enum labels, keys, indexes and checks."
        }
        SearchSchema => {
            "Start here. Finds tables by words in their names, columns or comments, and shows \
             their columns, types and keys: enough to write a query."
        }
        JoinPath => {
            "Gives the shortest FROM … JOIN clauses that connect tables over foreign keys. \
             fans_out: rows of the first table can repeat."
        }
        ReadRows => "Reads rows of one table or view.",
        Aggregate => {
            "Computes one aggregate of a table, optionally per group. To rank groups, use SQL."
        }
        QuerySql => {
            "Runs one SQL statement, read-only. Numbers too long for a double come as strings."
        }
        Explain => "Shows the plan of one SQL statement, read-only.",
        Health => "Checks the database for problems, worst first, with advice.",
        InsertRows => "Inserts rows.",
        UpdateRows => "Updates the rows that match `where`.",
        DeleteRows => "Deletes the rows that match `where`.",
        ExecuteSql => "Runs and commits one statement that changes rows, not structure.",
        ExecuteBatch => {
            "Runs several statements as execute_sql does, all or nothing, under one set of limits. \
             Returns the last one's rows. rowsAffected is the total."
        }
        ExecuteDdl => &format!(
            "Runs and commits one DDL statement or TRUNCATE. Refused if it destroys the data of \
             over {} rows.",
            limits.drop_rows()
        ),
    };
    let is_paged = matches!(tool, ListSchemas | ListTables | DescribeTable);
    format!("{purpose} {}", caps(limits, !is_paged, tool.writes()))
}

pub fn caps(limits: &Limits, by_rows: bool, writes: bool) -> String {
    let Limits { rows, bytes, timeout, write_rows, .. } = limits;
    let rows = if by_rows { format!("{rows} rows, ") } else { String::new() };
    let mut caps = format!("Limits: {rows}{bytes} bytes, {timeout:?}.");
    if writes {
        caps +=
            &format!(" Undone if over {write_rows} rows change, triggers and cascades included.");
    }
    caps
}

pub fn arguments(tool: Builtin) -> Vec<Argument> {
    let table = || ("table", true, string("Exact name, unquoted, without the schema."));
    let schema = || ("schema", false, string("Default: by search_path."));
    let any_schema = || ("schema", false, string("Default: all."));
    let cursor = || ("cursor", false, string("The last page's nextCursor."));
    let sql = || ("sql", true, string("One statement."));
    let params = || ("params", false, strings("Values of $1, $2, …"));
    let count = |name| (name, false, json!({"type": "integer", "minimum": 0}));
    let returning = || ("returning", false, strings("Columns to return."));
    let mut arguments = match tool {
        ListDatabases | ListSchemas => vec![cursor()],
        ListTables => vec![any_schema(), cursor()],
        DescribeTable => vec![table(), schema()],
        SearchSchema => vec![
            ("query", false, string("Words. Without: all tables, largest first.")),
            any_schema(),
        ],
        JoinPath => vec![("tables", true, strings("Two or more, as name or schema.name."))],
        ReadRows => vec![
            table(),
            schema(),
            ("columns", false, strings("Default: all.")),
            ("where", false, conditions()),
            ("order_by", false, ordering()),
            count("limit"),
            count("offset"),
        ],
        Aggregate => vec![
            table(),
            ("function", true, one_of(&FUNCTIONS)),
            ("column", false, string("Leave out to count rows.")),
            schema(),
            ("where", false, conditions()),
            ("group_by", false, strings("Columns.")),
            count("offset"),
        ],
        QuerySql | ExecuteSql => vec![sql(), params()],
        Explain => vec![
            ("sql", true, string("One statement, without EXPLAIN.")),
            params(),
            ("analyze", false, boolean("Run it, for real times and rows.")),
            (
                "indexes",
                false,
                strings("CREATE INDEX statements to try without building (HypoPG)."),
            ),
        ],
        Health => {
            let names = one_of(&health::names());
            let checks = json!({"type": "array", "items": names, "description": "Default: all."});
            vec![("checks", false, checks)]
        }
        InsertRows => {
            let description = "Objects from column to value. A missing column takes its default.";
            let rows = json!({"type": "array", "items": open_object(), "description": description});
            vec![table(), ("rows", true, rows), schema(), returning()]
        }
        UpdateRows => {
            let mut set = open_object();
            set["description"] = "From column to new value, not an expression.".into();
            vec![table(), ("set", true, set), ("where", true, conditions()), schema(), returning()]
        }
        DeleteRows => vec![table(), ("where", true, conditions()), schema(), returning()],
        ExecuteBatch => {
            let statement = json!({"sql": sql().2, "params": params().2});
            vec![("statements", true, records(statement, &["sql"]))]
        }
        ExecuteDdl => vec![sql()],
    };
    if tool.writes() {
        arguments.push(("dry_run", false, boolean("Run, report the changes, and roll back.")));
    }
    if tool.writes() && tool != ExecuteDdl {
        let description = "Roll back unless rowsAffected is this.";
        let expect_rows = json!({"type": "integer", "minimum": 0, "description": description});
        arguments.push(("expect_rows", false, expect_rows));
    }
    arguments
}

fn conditions() -> Value {
    let condition = json!({
        "column": {"type": "string"},
        "op": one_of(&OPERATORS),
        "value": {"type": "string"},
        "values": strings("For in and not in."),
        AS_TEXT: {"type": "boolean"},
    });
    let mut conditions = records(condition, &["column", "op"]);
    conditions["description"] = "Joined by AND.".into();
    conditions
}

fn ordering() -> Value {
    let key = json!({"column": {"type": "string"}, "direction": one_of(&["asc", "desc"])});
    records(key, &["column"])
}

fn records(properties: Value, required: &[&str]) -> Value {
    let record = json!({"type": "object", "properties": properties, "required": required});
    json!({"type": "array", "items": record})
}

/// Strict clients close an object that does not say this, and then allow no key in it.
fn open_object() -> Value {
    json!({"type": "object", "additionalProperties": true})
}

fn one_of(choices: &[&str]) -> Value {
    json!({"type": "string", "enum": choices})
}

fn string(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

fn strings(description: &str) -> Value {
    json!({"type": "array", "items": {"type": "string"}, "description": description})
}

fn boolean(description: &str) -> Value {
    json!({"type": "boolean", "description": description})
}
