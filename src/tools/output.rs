//! What a tool answers when it succeeds, and the schema of that.

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Value, json};

use crate::db::{Cut, Effect, Heading, Rows, Target};

pub enum Answer {
    Rows(Box<Output>),
    /// The list of databases.
    Objects(Value),
}

/// The fields stand in the order in which they are written. `rows` comes last, so that a client
/// that cuts the text keeps the warning.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Output {
    pub row_count: u32,
    pub truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    dry_run: bool,
    #[serde(flatten)]
    effect: Option<Effect>,
    duration_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<Value>,
    columns: Vec<Heading>,
    #[serde(skip)]
    rows: Vec<u8>,
}

impl Output {
    /// Rows from Postgres. `advice` says how to get the rest of a result that was cut.
    pub async fn of(target: &Target<'_>, rows: Rows, advice: &str) -> Self {
        let shrink = "Ask for fewer columns, or for a part of the value, as with left().";
        Self::new(target.headings(&rows).await, rows, advice, shrink)
    }

    /// Rows that the server makes itself, under columns given by name and type.
    pub fn made(
        columns: &[(&str, &str)],
        mut rows: Rows,
        items: impl IntoIterator<Item = impl Serialize>,
        advice: &str,
    ) -> Self {
        let _ = items.into_iter().all(|item| rows.push(&item));
        let heading =
            |&(name, kind): &(&str, &str)| Heading { name: name.into(), r#type: kind.into() };
        Self::new(columns.iter().map(heading).collect(), rows, advice, advice)
    }

    /// `shrink` is the advice when not even one row fits.
    fn new(columns: Vec<Heading>, rows: Rows, advice: &str, shrink: &str) -> Self {
        let Rows { max_rows, max_bytes, count, .. } = rows;
        let note = rows.cut.as_ref().map(|cut| match *cut {
            Cut::Rows => format!("Stopped at the limit of {max_rows} rows. {advice}"),
            Cut::Bytes { widest: Some((index, size)) } if count == 0 => format!(
                "No row fits in the limit of {max_bytes} bytes: in the first, column {:?} has \
                 {size} bytes. {shrink}",
                columns[index].name
            ),
            Cut::Bytes { .. } => format!("Stopped at the limit of {max_bytes} bytes. {advice}"),
        });
        Self {
            row_count: count,
            truncated: note.is_some(),
            note,
            next_cursor: None,
            dry_run: false,
            effect: None,
            duration_ms: 0,
            table: None,
            columns,
            rows: rows.into_json(),
        }
    }

    pub fn of_write(mut self, effect: Effect, dry_run: bool) -> Self {
        if !effect.notices.is_empty() {
            let said = effect.notices.join("; ");
            self.add_note(format!("Check that it did what you meant. Postgres said: {said}"));
        }
        Self { effect: Some(effect), dry_run, ..self }
    }

    pub fn add_note(&mut self, note: String) {
        self.note = Some(self.note.take().map_or(note.clone(), |first| format!("{first} {note}")));
    }

    /// Adds `note` if there is neither a row nor a note.
    pub fn or_note(mut self, note: &str) -> Self {
        if self.row_count == 0 {
            self.note.get_or_insert_with(|| note.into());
        }
        self
    }
}

impl Answer {
    /// The answer's JSON in parts, so that the rows stay where they are.
    pub fn into_json(self, duration_ms: u64) -> Vec<Bytes> {
        match self {
            Self::Objects(objects) => vec![objects.to_string().into()],
            Self::Rows(mut output) => {
                output.duration_ms = duration_ms;
                let mut head = serde_json::to_string(&output).expect("an answer serialises");
                head.pop();
                vec![(head + r#","rows":"#).into(), output.rows.into(), "}".into()]
            }
        }
    }
}

pub fn rows_schema(writes: bool) -> Value {
    let typed = |kind: &str| json!({"type": kind});
    let list = |items: Value| json!({"type": "array", "items": items});
    let object = |members: &[(&str, &str)]| {
        let mut object = typed("object");
        members.iter().for_each(|(name, kind)| object["properties"][name] = typed(kind));
        object
    };
    let mut schema = object(&[
        ("rowCount", "integer"),
        ("truncated", "boolean"),
        ("note", "string"),
        ("durationMs", "integer"),
    ]);
    let mut required = vec!["rowCount", "truncated", "durationMs", "columns", "rows"];
    let mut add = |name: &str, property| schema["properties"][name] = property;
    if writes {
        let table = [("schema", "string"), ("table", "string")];
        let counts = ["inserted", "updated", "deleted"].map(|count| (count, "integer"));
        add("dryRun", typed("boolean"));
        add("rowsAffected", typed("integer"));
        add("changes", list(object(&[&table[..], &counts].concat())));
        let mut replaced = object(&[&table[..], &[("effect", "string")]].concat());
        replaced["properties"]["estimatedRows"] = json!({});
        add("replaced", list(replaced));
        required.extend(["rowsAffected", "changes"]);
    } else {
        add("nextCursor", typed("string"));
        add("table", typed("object"));
    }
    add("columns", list(object(&[("name", "string"), ("type", "string")])));
    add("rows", list(list(json!({}))));
    schema["required"] = required.into();
    schema
}

pub fn objects_schema() -> Value {
    let text = json!({"type": "string"});
    let properties = json!({"value": text, "id": text, "description": text});
    let object = json!({"type": "object", "properties": properties, "required": ["value"]});
    json!({
        "type": "object",
        "properties": {"objects": {"type": "array", "items": object}, "nextCursor": text, "note": text},
        "required": ["objects"],
    })
}
