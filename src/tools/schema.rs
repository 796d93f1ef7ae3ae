//! The parts from which a tool's input schema is made.
//!
//! Each property has one `type` and each array has `items`, which is what every client accepts.
//! An argument has a description only where its name and type leave a doubt.

use serde_json::{Value, json};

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

pub fn cursor() -> Argument {
    optional("cursor", text())
}

pub fn no_undo() -> Argument {
    optional("no_undo", boolean("Commit even with no undo."))
}

pub fn clip() -> Argument {
    optional("clip", json!({"type": "integer", "description": "Most bytes per value."}))
}

pub fn count() -> Value {
    json!({"type": "integer"})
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

pub fn text() -> Value {
    json!({"type": "string"})
}

pub fn texts() -> Value {
    json!({"type": "array", "items": text()})
}

pub fn flag() -> Value {
    json!({"type": "boolean"})
}

pub fn string(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

pub fn strings(description: &str) -> Value {
    json!({"type": "array", "items": text(), "description": description})
}

pub fn boolean(description: &str) -> Value {
    json!({"type": "boolean", "description": description})
}
