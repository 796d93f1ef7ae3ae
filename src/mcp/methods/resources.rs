//! The one resource: the view, which a client with MCP Apps shows beside a result.

use serde_json::{Value, json};

use crate::base::json::Object;
use crate::base::text::quoted;
use crate::mcp::client::VIEW_TYPE;
use crate::mcp::jsonrpc::RpcError;
use crate::mcp::results::cacheable;
use crate::mcp::revision::Revision;

pub const URI: &str = concat!("ui://adaptive-pg-mcp/result-", env!("CARGO_PKG_VERSION"));
/// What an unknown resource gets before the modern revision.
const NOT_FOUND: i32 = -32002;

/// The scripts share one scope, so each may use what those before it declare.
const PAGE: &str = concat!(
    r#"<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">"#,
    "<title>Result</title><style>",
    include_str!("../view/style.css"),
    r#"</style><main></main><script>"use strict";"#,
    include_str!("../view/shapes.js"),
    include_str!("../view/elements.js"),
    include_str!("../view/values.js"),
    include_str!("../view/times.js"),
    include_str!("../view/order.js"),
    include_str!("../view/table.js"),
    include_str!("../view/csv.js"),
    include_str!("../view/axes.js"),
    include_str!("../view/series.js"),
    include_str!("../view/plot.js"),
    include_str!("../view/readout.js"),
    include_str!("../view/bars.js"),
    include_str!("../view/rows.js"),
    include_str!("../view/words.js"),
    include_str!("../view/diff.js"),
    include_str!("../view/structure.js"),
    include_str!("../view/reports.js"),
    include_str!("../view/result.js"),
    include_str!("../view/page.js"),
    "</script></html>"
);

const _: () = assert!(PAGE.len() < 80_000);

pub fn list(revision: Revision) -> Value {
    cacheable(
        revision,
        json!({"resources": [{"uri": URI, "name": "result", "mimeType": VIEW_TYPE}]}),
    )
}

pub fn read(revision: Revision, params: &Object) -> Result<Value, RpcError> {
    let uri = params.get("uri").and_then(|uri| uri.string()).unwrap_or_default();
    if uri != URI {
        let why = format!("unknown resource {}", quoted(&uri));
        return Err(if revision == Revision::Modern {
            RpcError::params(why)
        } else {
            RpcError::new(NOT_FOUND, why)
        });
    }
    let page = json!({"uri": URI, "mimeType": VIEW_TYPE, "text": PAGE, "_meta": {"ui": {"prefersBorder": true}}});
    Ok(cacheable(revision, json!({"contents": [page]})))
}
