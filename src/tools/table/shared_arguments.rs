//! The arguments that several table tools take.

use serde_json::{Value, json};

use crate::tools::schema;
use crate::tools::schema::Argument;
use crate::tools::table::filter::{AS_TEXT, OPERATORS};

pub fn table() -> Argument {
    schema::required("table", schema::string("Unqualified."))
}

pub fn schema() -> Argument {
    schema::optional("schema", schema::text())
}

pub fn returning() -> Argument {
    schema::optional("returning", schema::texts())
}

/// The schema of `where`.
pub fn conditions() -> Value {
    let condition = json!({
        "column": {"type": "string"},
        "op": schema::one_of(&OPERATORS),
        "value": {"type": "string"},
        "values": schema::texts(),
        AS_TEXT: {"type": "boolean"},
    });
    let mut conditions = schema::records(condition, &["column", "op"]);
    conditions["description"] = "Joined by AND.".into();
    conditions
}
