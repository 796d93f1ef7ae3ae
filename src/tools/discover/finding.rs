//! One row of `health`.

use serde::Deserialize;
use serde_json::Value;

use crate::tools::context::Context;

/// Where `maintain` can follow the advice, its arguments stand behind that, on a line of their own.
#[derive(Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub text: String,
    pub advice: String,
}

/// The worst first.
#[derive(Clone, Copy, Deserialize, serde::Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Critical,
    Warning,
    Info,
}

impl Finding {
    pub fn info(text: impl Into<String>, advice: &str) -> Self {
        Self { severity: Severity::Info, text: text.into(), advice: advice.into() }
    }

    /// The advice, with the call of `maintain` only for a caller that can make it.
    pub fn advice_for(&self, context: &Context) -> String {
        let split =
            self.advice.rsplit_once('\n').filter(|(_, call)| call.starts_with(r#"{"action""#));
        let Some((words, call)) = split else { return self.advice.clone() };
        match serde_json::from_str::<Value>(call).ok().filter(|_| context.can_maintain()) {
            Some(call) => {
                format!("{}. maintain does that with {call}", words.trim_end_matches('.'))
            }
            None => words.into(),
        }
    }
}
