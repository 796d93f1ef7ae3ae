//! An error of the protocol. A tool that fails is no such error: it answers with a result.

use serde_json::{Value, json};

use super::id::Id;
use super::reply::{Reply, ReplyKind};

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const HEADER_MISMATCH: i32 = -32020;
pub const MISSING_CAPABILITY: i32 = -32021;
pub const UNSUPPORTED_REVISION: i32 = -32022;

pub struct RpcError {
    code: i32,
    message: String,
    data: Option<Box<Value>>,
    kind: ReplyKind,
}

impl RpcError {
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None, kind: ReplyKind::Answer }
    }

    pub fn params(message: impl Into<String>) -> Self {
        Self::new(INVALID_PARAMS, message)
    }

    pub fn malformed(self) -> Self {
        self.kind(ReplyKind::Malformed)
    }

    pub fn kind(self, kind: ReplyKind) -> Self {
        Self { kind, ..self }
    }

    pub fn data(self, data: Value) -> Self {
        Self { data: Some(data.into()), ..self }
    }

    /// An unknown id is left out, because the TypeScript clients refuse a null one.
    pub fn reply(self, id: Option<&Id>) -> Reply {
        let mut error = json!({"code": self.code, "message": self.message});
        if let Some(data) = self.data {
            error["data"] = *data;
        }
        let opening = id.map_or(r#"{"jsonrpc":"2.0","error":"#.into(), |id| id.opening("error"));
        Reply::new(format!("{opening}{error}}}"), self.kind)
    }
}
