//! What the modern revision adds to results.

use serde_json::{Value, json};

use super::revision::Revision;

pub fn server_info() -> Value {
    json!({"name": crate::base::NAME, "version": crate::base::VERSION})
}

/// Adds what every modern result carries.
pub fn complete(revision: Revision, mut result: Value) -> Value {
    if revision == Revision::Modern {
        if result["resultType"].is_null() {
            result["resultType"] = "complete".into();
        }
        result["_meta"] = json!({"io.modelcontextprotocol/serverInfo": server_info()});
    }
    result
}

/// Lets a client keep the result. Its scope is private, or a shared cache could hand one token's
/// answer to another.
pub fn cacheable(revision: Revision, mut result: Value) -> Value {
    if revision == Revision::Modern {
        result["ttlMs"] = 60_000.into();
        result["cacheScope"] = "private".into();
    }
    result
}
