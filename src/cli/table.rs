//! A result as a table, for a person at a terminal.

use crate::base::json::{Json, Kind};
use crate::base::text::printable;

/// A longer value sticks out, rather than widening every row.
const WIDEST: usize = 100;

pub fn render(answer: Json) -> String {
    let mut members = answer.object().unwrap_or_default();
    let mut take = |key| members.remove(key).and_then(Json::list).unwrap_or_default();
    let names =
        take("columns").into_iter().map(|column| column.get("name").map(cell).unwrap_or_default());
    let mut table = vec![Vec::from_iter(names)];
    table.extend(
        take("rows").iter().map(|row| row.list().into_iter().flatten().map(cell).collect()),
    );
    for object in take("objects") {
        let keys = ["value", "id", "description"];
        table[0] = keys.map(String::from).into();
        table.push(keys.map(|key| object.get(key).map(cell).unwrap_or_default()).into());
    }
    let diff = take("diff");
    let mut lines = aligned(&table);
    lines.extend(diff.into_iter().flat_map(diff_lines));
    members.retain(|key, value| key != "truncated" || value.text() == "true");
    lines.extend(members.into_iter().map(|(key, value)| format!("{key}: {}", cell(value))));
    lines.join("\n")
}

/// A table's name, and under it each row with `-` before its old values and `+` before its new ones.
fn diff_lines(table: Json) -> Vec<String> {
    let text = |object: Json, key| object.get(key).map(cell);
    let mut lines = vec![
        [text(table, "schema"), text(table, "table")].map(Option::unwrap_or_default).join("."),
    ];
    for row in table.get("rows").and_then(Json::list).unwrap_or_default() {
        lines.push(format!(
            "  {}",
            Vec::from_iter(["op", "key"].into_iter().filter_map(|key| text(row, key))).join(" ")
        ));
        lines.extend(
            [("before", '-'), ("after", '+')]
                .into_iter()
                .filter_map(|(key, sign)| Some(format!("    {sign} {}", text(row, key)?))),
        );
    }
    lines.extend(
        ["more", "unseen"]
            .into_iter()
            .filter_map(|key| Some(format!("  {key}: {}", text(table, key)?))),
    );
    lines
}

/// The first row is the heading.
fn aligned(table: &[Vec<String>]) -> Vec<String> {
    let width =
        |column: usize| table.iter().map(|row| row[column].chars().count().min(WIDEST)).max();
    let widths: Vec<_> = (0..table[0].len()).filter_map(width).collect();
    if widths.is_empty() {
        return Vec::new();
    }
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}"));
        cells.collect::<Vec<_>>().join(" | ").trim_end().to_owned()
    };
    let mut lines: Vec<_> = table.iter().map(line).collect();
    lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect::<Vec<_>>().join("-+-"));
    lines
}

fn cell(value: Json) -> String {
    match value.kind() {
        Kind::Null => "NULL".into(),
        _ => printable(value.string().as_deref().unwrap_or(value.text())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_shows_old_and_new_values_under_each_row() {
        let answer = r#"{"diff":[{"schema":"s","table":"t","more":2,
            "rows":[{"op":"update","key":{"id":1},"before":{"n":4.50},"after":{"n":0.00}}]}]}"#;
        let expected =
            "s.t\n  update {\"id\":1}\n    - {\"n\":4.50}\n    + {\"n\":0.00}\n  more: 2";
        assert_eq!(render(Json::parse(answer.as_bytes()).unwrap()), expected);
    }

    #[test]
    fn columns_line_up_and_values_cannot_steer_the_terminal() {
        let answer = r#"{"rowCount":2,"truncated":false,"columns":[{"name":"id"},{"name":"t"}],
            "rows":[[19.90,"é\u001b[2J"],[1,null]]}"#;
        let expected =
            "id    | t\n------+-----------\n19.90 | é\\u{1b}[2J\n1     | NULL\nrowCount: 2";
        assert_eq!(render(Json::parse(answer.as_bytes()).unwrap()), expected);
    }
}
