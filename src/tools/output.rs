//! What a tool answers when it succeeds.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Value, json};

use crate::base::json::Json;
use crate::base::text::shortened;
use crate::change::show::diff::{self, TableDiff};
use crate::db::{Budget, Cut, Effect, Heading, LONGEST_TEXT, Report, Returned, Rows, Target};
use crate::tools::toolbox::Toolbox;

/// A statement on a table with thousands of partitions must not flood its result.
const MOST_LISTED: usize = 50;
/// The start of a note says how to get the rest of a result, so this much of it always stays.
const SHORTEST_NOTE: usize = 700;

/// Enough of a text to tell what it is about.
const USUAL_CLIP: usize = 200;

const POSTGIS: &str = "A PostGIS value shows as hex. To read it, select ST_AsText(column).";

pub enum Answer {
    Rows(Box<Output>),
    /// The list of databases.
    Objects(Value),
    /// A job's handle, or the result that has been kept for it.
    Json(Vec<Bytes>),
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
    /// The tables whose policies applied to the call.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    row_security: Vec<String>,
    /// Where a time has an offset, the zone that it comes from, unless that is UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    time_zone: Option<String>,
    #[serde(flatten)]
    effect: Option<Effect>,
    /// The id by which the write can be undone, or null. Absent where the caller has no `undo`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo: Option<Option<String>>,
    /// The writes that an undo has taken back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undid: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differs: Option<Vec<Value>>,
    /// In a dry run, the SQL by which an undo would put structure back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    /// The rows of a bulk change that no longer matched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<u64>,
    #[serde(flatten)]
    pub file: Option<ExportedFile>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    diff: Vec<TableDiff>,
    duration_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<Value>,
    columns: Vec<Heading>,
    #[serde(skip)]
    rows: Vec<u8>,
    #[serde(skip)]
    max_bytes: usize,
    /// How many items of each list have been cut to make the text fit.
    #[serde(skip)]
    left_out: BTreeMap<String, usize>,
}

#[derive(Serialize)]
pub struct ExportedFile {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    pub bytes: usize,
}

impl Output {
    /// Rows from Postgres. `advice` says how to get the rest of a result that was cut.
    pub async fn of(target: &Target<'_>, returned: Returned, advice: &str) -> Self {
        let shrink = "Ask for fewer columns, or for a part of the value, as with left().";
        Self::from_postgres(
            target,
            target.headings(&returned.rows).await,
            returned,
            [advice, shrink],
        )
    }

    /// Like [`Output::of`], for a tool that takes `clip`.
    pub async fn clippable(target: &Target<'_>, returned: Returned, advice: &str) -> Self {
        let columns = target.headings(&returned.rows).await;
        let Some(Cut::Bytes { widest: Some((index, _)) }) = returned.rows.cut else {
            return Self::from_postgres(target, columns, returned, [advice, advice]);
        };
        // Even a row in which every value is long fits with this.
        let clip = (returned.rows.budget.max_bytes / (8 * columns.len())).clamp(1, USUAL_CLIP);
        let shrink = format!("Pass clip: {clip} to cut long values, or ask for fewer columns.");
        let advice = format!("{advice} The widest column is {:?}. {shrink}", columns[index].name);
        Self::from_postgres(target, columns, returned, [&advice, &shrink])
    }

    fn from_postgres(
        target: &Target,
        columns: Vec<Heading>,
        mut returned: Returned,
        [advice, shrink]: [&str; 2],
    ) -> Self {
        let has = |types: &[&str]| {
            columns.iter().any(|it| types.contains(&it.r#type.trim_start_matches('_')))
        };
        let zone = has(&["timestamptz", "tstzrange"]).then(|| {
            returned.report.time_zone.take().unwrap_or_else(|| target.pool.login.time_zone())
        });
        if has(&["geometry", "geography"]) && returned.rows.count > 0 {
            returned.report.remarks.push(POSTGIS.into());
        }
        Self {
            time_zone: zone.filter(|it| !is_utc(it)),
            ..Self::new(columns, returned, advice, shrink)
        }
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
        let returned = Returned { rows, report: Report::default() };
        Self::new(columns.iter().map(heading).collect(), returned, advice, advice)
    }

    /// `shrink` is the advice when not even one row fits.
    fn new(columns: Vec<Heading>, returned: Returned, advice: &str, shrink: &str) -> Self {
        let Returned { rows, mut report } = returned;
        let Rows { budget: Budget { max_rows, max_bytes }, count, .. } = rows;
        let note = rows.cut.as_ref().map(|cut| match *cut {
            Cut::Rows => format!("Stopped at the limit of {max_rows} rows. {advice}"),
            Cut::Bytes { widest: Some((index, size)) } if count == 0 => format!(
                "No row fits in the limit of {max_bytes} bytes: in the first, column {:?} has \
                 {size} bytes. {shrink}",
                columns[index].name
            ),
            Cut::Bytes { .. } => format!("Stopped at the limit of {max_bytes} bytes. {advice}"),
        });
        let mut notes = Vec::from_iter(note);
        let truncated = !notes.is_empty();
        notes.append(&mut report.remarks);
        let mut row_security = report.row_security;
        if !row_security.is_empty() {
            notes.push("Row security applies, so rows may be hidden: see rowSecurity.".into());
        }
        notes.extend(bound("rowSecurity", &mut row_security));
        notes.extend(json_nulls(&columns, &rows.sink.json_nulls, count));
        notes.extend(said(&report.notices));
        Self {
            row_count: count,
            truncated,
            note: (!notes.is_empty()).then(|| notes.join(" ")),
            next_cursor: None,
            dry_run: false,
            row_security,
            time_zone: None,
            effect: None,
            undo: None,
            undid: Vec::new(),
            differs: None,
            script: None,
            skipped: None,
            file: None,
            diff: Vec::new(),
            duration_ms: 0,
            table: None,
            columns,
            rows: rows.into_json(),
            max_bytes,
            left_out: BTreeMap::new(),
        }
    }

    pub fn of_write(mut self, mut effect: Effect, dry_run: bool) -> Self {
        let cuts = [
            bound("changes", &mut effect.changes),
            bound("schemaDiff", &mut effect.schema_diff),
            bound("destroyed", &mut effect.destroyed),
            effect.breaks.as_mut().and_then(|breaks| bound("breaks", breaks)),
            effect.replaced.as_mut().and_then(|replaced| bound("replaced", replaced)),
        ];
        let notes = effect.remarks.iter().cloned().chain(cuts.into_iter().flatten());
        notes.chain(said(&effect.notices)).for_each(|note| self.add_note(note));
        Self { effect: Some(effect), dry_run, ..self }
    }

    /// The diff gets what the rows have left of the byte cap.
    pub fn with_diff(mut self, target: &Target, mut diff: Vec<TableDiff>) -> Self {
        if diff.iter().any(|table| table.has_timestamptz) {
            self.time_zone = Some(target.pool.login.time_zone()).filter(|it| !is_utc(it));
        }
        if diff.iter().any(|it| it.has_geometry) {
            self.add_note(POSTGIS.into());
        }
        bound("diff", &mut diff).into_iter().for_each(|note| self.add_note(note));
        diff::fit(&mut diff, target.limits.bytes.saturating_sub(self.rows.len()));
        Self { diff, ..self }
    }

    /// Keeps the whole text within [`LONGEST_TEXT`], where the cap on rows is no higher. The rows
    /// have left room for a usual head, so this acts only on long lists and long notes.
    fn fit(&mut self) -> String {
        loop {
            let head = serde_json::to_string(self).expect("an answer serialises");
            let length = head.len() + r#","rows":"#.len() + self.rows.len();
            if length <= LONGEST_TEXT
                || self.max_bytes > LONGEST_TEXT
                || !self.shrink(length - LONGEST_TEXT)
            {
                return head;
            }
        }
    }

    /// Cuts whatever is least missed. A read's rows stay, since its note may say where the next
    /// page starts. Returns whether anything was left to cut.
    fn shrink(&mut self, excess: usize) -> bool {
        let lists = self.table.iter_mut().filter_map(Value::as_object_mut).flatten();
        let lists = lists.filter_map(|(key, value)| Some((key.clone(), value.as_array_mut()?)));
        if let Some((key, list)) = lists
            .filter(|(_, list)| list.len() > 1)
            .max_by_key(|(_, list)| json!(list).to_string().len())
        {
            let left_out = list.drain(list.len() / 2..).count();
            self.note_left_out(&format!("of {key}"), left_out);
        } else if self.diff.iter().any(|table| table.rows.as_ref().is_some_and(|it| !it.is_empty()))
        {
            let size = diff::json_size(&self.diff);
            diff::fit(&mut self.diff, size.saturating_sub(excess.max(size / 4)));
        } else if let Some(steps) =
            self.effect.as_mut().map(|it| &mut it.steps).filter(|it| it.len() > 1)
        {
            let left_out = steps.drain(steps.len() / 2..).count();
            self.note_left_out("steps", left_out);
        } else if let Some(objects) =
            self.effect.as_mut().map(|it| &mut it.schema_diff).filter(|it| it.len() > 1)
        {
            let left_out = objects.drain(objects.len() / 2..).count();
            self.note_left_out("of schemaDiff", left_out);
        } else if let Some(breaks) =
            self.effect.as_mut().and_then(|it| it.breaks.as_mut()).filter(|it| it.len() > 1)
        {
            let left_out = breaks.drain(breaks.len() / 2..).count();
            self.note_left_out("of breaks", left_out);
        } else if self.effect.is_some() && self.row_count > 0 {
            let rows = Json::parse(&self.rows).ok().and_then(Json::list).unwrap_or_default();
            let rows = Vec::from_iter(rows[..rows.len() / 2].iter().map(|row| row.text()));
            (self.row_count, self.rows) =
                (rows.len() as u32, format!("[{}]", rows.join(",")).into());
            if !std::mem::replace(&mut self.truncated, true) {
                self.add_note("Not all returned rows fit. The write itself was not cut.".into());
            }
        } else if let Some(note) = &mut self.note
            && note.chars().count() > SHORTEST_NOTE + 1
        {
            let kept = note.chars().count().saturating_sub(excess + "…".len()).max(SHORTEST_NOTE);
            *note = shortened(note, kept);
        } else {
            return false;
        }
        true
    }

    /// A list can be cut several times, and the note then has one sentence with the total.
    fn note_left_out(&mut self, what: &str, count: usize) {
        let total = self.left_out.entry(what.into()).or_default();
        let [old, new] = [*total, *total + count].map(|it| format!("{it} more {what} do not fit."));
        let is_first = std::mem::replace(total, *total + count) == 0;
        match &mut self.note {
            Some(note) if !is_first => *note = note.replacen(&old, &new, 1),
            _ => self.add_note(new),
        }
    }

    /// Adds sentences to the note, unless it has them already.
    pub fn add_note(&mut self, sentences: String) {
        match &mut self.note {
            Some(note) if format!(" {note} ").contains(&format!(" {sentences} ")) => {}
            Some(note) => *note += &format!(" {sentences}"),
            None => self.note = Some(sentences),
        }
    }

    /// Where rows were cut, points to `export` if the caller has it.
    pub fn offering_export(mut self, toolbox: &Toolbox) -> Self {
        let offer = toolbox.offer("To hand all rows over in a file", &["export"]);
        offer.filter(|_| self.truncated).into_iter().for_each(|offer| self.add_note(offer));
        self
    }

    /// Adds `note` if there is neither a row nor a note.
    pub fn or_note(mut self, note: &str) -> Self {
        if self.row_count == 0 {
            self.note.get_or_insert_with(|| note.into());
        }
        self
    }
}

/// Cuts a long list of a result, and says so.
fn bound<T>(key: &str, list: &mut Vec<T>) -> Option<String> {
    let length = list.len();
    list.truncate(MOST_LISTED);
    (length > MOST_LISTED).then(|| {
        format!("{key} shows {MOST_LISTED} of {length}, and leaves out {}.", length - MOST_LISTED)
    })
}

fn is_utc(zone: &str) -> bool {
    let names =
        ["UTC", "UCT", "GMT", "GMT0", "GMT+0", "GMT-0", "UTC0", "Universal", "Zulu", "Greenwich"];
    names.iter().any(|name| name.eq_ignore_ascii_case(zone.trim_start_matches("Etc/")))
}

fn said(notices: &[String]) -> Option<String> {
    let is_first = |(at, notice): &(usize, &String)| !notices[..*at].contains(notice);
    let distinct = Vec::from_iter(notices.iter().enumerate().filter(is_first).map(|it| &**it.1));
    (!distinct.is_empty()).then(|| format!("Postgres said: {}", distinct.join("; ")))
}

/// JSON's null and SQL's NULL both arrive as `null`, so the note says which are JSON's.
fn json_nulls(columns: &[Heading], nulls: &[(u32, usize)], row_count: u32) -> Option<String> {
    let in_column = |(index, column): (usize, &Heading)| {
        let rows = nulls.iter().filter(|(_, column)| *column == index);
        let rows: Vec<_> = rows.map(|(row, _)| (row + 1).to_string()).collect();
        let place = format!("column {} ({:?})", index + 1, column.name);
        match rows.len() {
            0 => None,
            count if count == row_count as usize => Some(format!("every row of {place}")),
            1..=MOST_LISTED => Some(format!("{place}, row {}", rows.join(", "))),
            count => Some(format!("{count} rows of {place}, which IS NULL does not match")),
        }
    };
    let places = (!nulls.is_empty()).then(|| columns.iter().enumerate().filter_map(in_column))?;
    Some(format!(
        "null is JSON null in {}. Any other null is SQL NULL.",
        Vec::from_iter(places).join("; ")
    ))
}

impl Answer {
    /// The answer's JSON in parts, so that the rows stay where they are.
    pub fn into_json(self, duration_ms: u64) -> Vec<Bytes> {
        match self {
            Self::Objects(objects) => vec![objects.to_string().into()],
            Self::Json(parts) => parts,
            Self::Rows(mut output) => {
                output.duration_ms = duration_ms;
                let mut head = output.fit();
                head.pop();
                vec![(head + r#","rows":"#).into(), output.rows.into(), "}".into()]
            }
        }
    }
}
