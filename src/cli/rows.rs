//! The rows of a result as CSV or as lines of JSON, for another program to read.

use std::io::{self, IsTerminal, Write};

use super::output::print_error;
use crate::base::json::{Json, Kind};
use crate::base::text::printable;
use crate::db::{Format, csv};

/// The note goes to stderr, so that nobody takes a result that was cut for the whole.
pub fn print(answer: Json, format: Format) -> bool {
    let list = |key| answer.get(key).and_then(Json::list);
    let Some((columns, rows)) = list("columns").zip(list("rows")) else {
        print_error("this tool gives no rows. Call it without -format.");
        return false;
    };
    let [names, types] = ["name", "type"].map(|key| {
        Vec::from_iter(
            columns.iter().map(|it| it.get(key).and_then(Json::string).unwrap_or_default()),
        )
    });
    let (mut out, mut formulas) = (Vec::new(), 0);
    let leads = format.begin(&Vec::from_iter(names.iter().map(String::as_str)), &mut out);
    for row in rows {
        out.extend(format.frame()[0]);
        for ((value, lead), kind) in row.list().into_iter().flatten().zip(&leads).zip(&types) {
            out.extend(lead);
            if format == Format::Jsonl {
                out.extend(value.text().bytes());
            } else if value.kind() != Kind::Null {
                // A JSON value that is a string keeps its quotes, unless it came as the text of a whole one.
                let is_json = matches!(kind.as_str(), "json" | "jsonb");
                let text = value.string().filter(|text| {
                    !is_json || text.starts_with(['{', '[']) && Json::parse(text.as_bytes()).is_ok()
                });
                let text = text.as_deref().unwrap_or(value.text());
                formulas += u32::from(csv::write(csv::type_named(kind), text.as_bytes(), &mut out));
            }
        }
        out.extend(format.frame()[1]);
    }
    if io::stdout().is_terminal() {
        out = String::from_iter(
            String::from_utf8_lossy(&out).lines().map(|line| printable(line) + "\n"),
        )
        .into();
    }
    let formulas = (formulas > 0).then(|| format!("{formulas} cells that a spreadsheet would run as formulas start with an added apostrophe."));
    answer
        .get("note")
        .and_then(Json::string)
        .into_iter()
        .chain(formulas)
        .for_each(|note| print_error(&printable(&note)));
    io::stdout().write_all(&out).is_ok()
}
