//! The arguments that several table tools take.

use serde_json::{Value, json};

use crate::tools::schema;
use crate::tools::schema::Argument;
use crate::tools::table::filter::{AS_TEXT, OPERATORS};

pub fn table() -> Argument {
    schema::required("table", schema::string("Exact name, unquoted, without the schema."))
}

pub fn schema() -> Argument {
    schema::optional("schema", schema::string("Default: by search_path."))
}

pub fn returning() -> Argument {
    schema::optional("returning", schema::strings("Columns to return."))
}

/// The schema of `where`.
pub fn conditions() -> Value {
    let condition = json!({
        "column": {"type": "string"},
        "op": schema::one_of(&OPERATORS),
        "value": {"type": "string"},
        "values": schema::strings("For in and not in."),
        AS_TEXT: {"type": "boolean"},
    });
    let mut conditions = schema::records(condition, &["column", "op"]);
    conditions["description"] = "Joined by AND.".into();
    conditions
}
