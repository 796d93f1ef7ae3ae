//! The parts from which a tool's description and input schema are made.
//!
//! Each property has one `type` and each array has `items`, which is what every client accepts.

use serde_json::{Value, json};

use crate::base::limits::Limits;

pub struct Argument {
    pub name: String,
    pub is_required: bool,
    pub schema: Value,
}

pub fn required(name: &str, schema: Value) -> Argument {
    Argument { name: name.into(), is_required: true, schema }
}

pub fn optional(name: &str, schema: Value) -> Argument {
    Argument { name: name.into(), is_required: false, schema }
}

/// The description of a read whose result is cut at the limit on rows.
pub fn read_description(purpose: &str, limits: &Limits) -> String {
    let Limits { rows, bytes, timeout, .. } = limits;
    format!("{purpose} Limits: {rows} rows, {bytes} bytes, {timeout:?}.")
}

/// The description of a read to which the limit on rows does not apply.
pub fn listing_description(purpose: &str, limits: &Limits) -> String {
    format!("{purpose} Limits: {} bytes, {:?}.", limits.bytes, limits.timeout)
}

pub fn write_description(purpose: &str, limits: &Limits) -> String {
    let (opening, most) = (read_description(purpose, limits), limits.write_rows);
    format!("{opening} Undone if over {most} rows change, triggers and cascades included.")
}

pub fn cursor() -> Argument {
    optional("cursor", string("The last page's nextCursor."))
}

pub fn no_undo() -> Argument {
    optional("no_undo", boolean("Commit even with no undo."))
}

pub fn clip() -> Argument {
    optional("clip", json!({"type": "integer", "description": "Cut values after this many bytes."}))
}

pub fn count() -> Value {
    json!({"type": "integer", "minimum": 0})
}

pub fn records(properties: Value, required: &[&str]) -> Value {
    let record = json!({"type": "object", "properties": properties, "required": required});
    json!({"type": "array", "items": record})
}

/// Strict clients close an object that does not say this, and then allow no key in it.
pub fn open_object() -> Value {
    json!({"type": "object", "additionalProperties": true})
}

pub fn one_of(choices: &[&str]) -> Value {
    json!({"type": "string", "enum": choices})
}

pub fn string(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

pub fn strings(description: &str) -> Value {
    json!({"type": "array", "items": {"type": "string"}, "description": description})
}

pub fn boolean(description: &str) -> Value {
    json!({"type": "boolean", "description": description})
}
