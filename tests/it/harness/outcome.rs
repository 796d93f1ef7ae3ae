//! The result of a tool call, with the checks that hold for every one.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Debug)]
pub struct Outcome {
    /// The single text block: the result's JSON as it was written, or the error.
    pub text: String,
    pub is_error: bool,
}

impl Outcome {
    /// Reads a JSON-RPC response of a revision that has `structuredContent`.
    #[track_caller]
    pub fn from_response(response: &str) -> Self {
        #[derive(Deserialize)]
        struct Response {
            result: ToolResult,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct ToolResult {
            content: [Block; 1],
            structured_content: Option<Box<RawValue>>,
            #[serde(default)]
            is_error: bool,
        }
        #[derive(Deserialize)]
        struct Block {
            text: String,
        }
        let ToolResult { content: [Block { text }], structured_content, is_error } =
            match serde_json::from_str::<Response>(response) {
                Ok(response) => response.result,
                Err(error) => panic!("not a tool result ({error}): {response:.2000}"),
            };
        assert!(
            structured_content.as_deref().map(RawValue::get) == (!is_error).then_some(&text),
            "structuredContent must equal the text, and be absent from an error: {response:.2000}"
        );
        Self { text, is_error }
    }

    /// Asserts success and returns the result.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(!self.is_error, "the call failed: {:.2000}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub fn rows(&self) -> Value {
        self.ok()["rows"].take()
    }

    /// `rows` as the server wrote it, every digit included.
    #[track_caller]
    pub fn raw_rows(&self) -> &str {
        #[derive(Deserialize)]
        struct Rows<'a> {
            #[serde(borrow)]
            rows: &'a RawValue,
        }
        assert!(!self.is_error, "the call failed: {:.2000}", self.text);
        serde_json::from_str::<Rows>(&self.text).unwrap().rows.get()
    }

    /// The values of one column.
    #[track_caller]
    pub fn column(&self, name: &str) -> Value {
        let result = self.ok();
        let columns = result["columns"].as_array().unwrap();
        let index = columns.iter().position(|column| column["name"] == name).expect(name);
        result["rows"].as_array().unwrap().iter().map(|row| row[index].clone()).collect()
    }

    /// A write's `changes` in name order, as `public.books +1 ~2 -3` for one inserted, two
    /// updated and three deleted rows.
    #[track_caller]
    pub fn changes(&self) -> Vec<String> {
        let line = |change: &Value| {
            let [schema, table] = ["schema", "table"].map(|key| change[key].as_str().unwrap());
            let [i, u, d] = ["inserted", "updated", "deleted"].map(|key| &change[key]);
            format!("{schema}.{table} +{i} ~{u} -{d}")
        };
        let mut lines: Vec<_> = self.ok()["changes"].as_array().unwrap().iter().map(line).collect();
        lines.sort();
        lines
    }

    /// Asserts a tool error of this category, and returns its text.
    #[track_caller]
    pub fn error(&self, category: &str) -> &str {
        let fits = self.is_error && self.text.starts_with(&format!("{category}: "));
        assert!(fits, "expected {category}, got: {:.2000}", self.text);
        &self.text
    }

    /// Asserts a refusal by this server or by Postgres, for cases that either may catch first.
    #[track_caller]
    pub fn refused(&self) -> &str {
        let by_postgres = self.text.starts_with("query_failed");
        self.error(if by_postgres { "query_failed" } else { "query_rejected" })
    }

    /// Asserts a tool error of this category that holds all the words.
    #[track_caller]
    pub fn error_with(&self, category: &str, words: &[&str]) {
        let text = self.error(category);
        assert!(words.iter().all(|word| text.contains(word)), "expected {words:?} in: {text}");
    }
}
