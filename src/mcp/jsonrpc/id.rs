//! The id that ties an answer to its request.

use serde_json::{Value, json};

use crate::base::json::{self, Json};

/// A request's id, as the JSON of a string or an integer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Id(String);

impl Id {
    pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

    pub fn read(value: Json) -> Option<Self> {
        match value.kind() {
            json::Kind::String => value.string().map(|text| Self::named(&text)),
            json::Kind::Number if !value.text().contains(['.', 'e', 'E']) => {
                Some(Self(value.text().into()))
            }
            _ => None,
        }
    }

    pub fn named(text: &str) -> Self {
        Self(Value::from(text).to_string())
    }

    /// The notification that takes back our request of this id.
    pub fn cancellation(&self, reason: &str) -> String {
        let params = format!(r#"{{"requestId":{},"reason":{}}}"#, self.0, json!(reason));
        format!(r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{params}}}"#)
    }

    /// The notification of progress under this token, which has the form of an id. `params` has the rest.
    pub fn progress(&self, params: &Value) -> String {
        let (token, rest) = (&self.0, &params.to_string()[1..]);
        format!(
            r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{{"progressToken":{token},{rest}}}"#
        )
    }

    /// A notification of the subscription that has this id. `more` goes on with its `params`.
    pub fn of_subscription(&self, method: &str, more: &str) -> String {
        let meta = format!(r#""_meta":{{"{}":{}}}"#, Self::SUBSCRIPTION, self.0);
        format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{{{meta}{more}}}}}"#)
    }

    pub fn to_value(&self) -> Value {
        serde_json::from_slice(self.0.as_bytes()).unwrap_or_default()
    }

    /// The start of an answer, up to its `result` or `error`.
    pub fn opening(&self, member: &str) -> String {
        format!(r#"{{"jsonrpc":"2.0","id":{},"{member}":"#, self.0)
    }
}
