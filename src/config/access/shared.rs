//! A caller's `shared`: what is the same for all tenants, and so needs no row security.

use crate::base::names::SharedName;
use crate::config::names::{schema_wildcard, table_name};
use crate::config::yaml::reader::Field;

#[derive(Clone, Debug, PartialEq)]
pub enum Shared {
    /// The context is not there to keep tenants apart.
    All,
    Only(Vec<SharedName>),
}

pub fn read(field: &Field, has_context: bool) -> Option<Shared> {
    if !has_context {
        field.fault("has no effect without `context`; add that, or remove `shared`");
    }
    if field.is("all") {
        return Some(Shared::All);
    }
    let what = "a relation or function as schema.name, or schema.* for a whole schema";
    field.list(|item| item.parse(what, name)).map(Shared::Only)
}

fn name(text: &str) -> Option<SharedName> {
    match schema_wildcard(text) {
        Some(schema) => Some(SharedName { schema, name: None }),
        None => table_name(text).map(|it| SharedName { schema: it.schema, name: Some(it.table) }),
    }
}
