//! Each value becomes one line of JSON that means what Postgres sent. A result is the longest run
//! of whole rows that fits the budget, and is marked as cut exactly when more rows followed.
//!
//! Input: a byte for each cap, a letter of [`TYPES`] per column, and a `;` before each row.
//! `|` parts the values, and a missing one is NULL.
#![no_main]

use adaptive_pg_fuzz::{connect, frame, read_rows};
use adaptive_pg_mcp::db::{Rows, oid, value};
use adaptive_pg_wire::Column;
use serde_json::Value;
use serde_json::value::RawValue;

/// Any other letter is `text`.
const TYPES: [(char, u32); 7] = [
    ('b', oid::BOOL),
    ('i', oid::INT8),
    ('n', oid::NUMERIC),
    ('f', oid::FLOAT8),
    ('j', oid::JSON),
    ('s', oid::TIMESTAMP),
    ('z', oid::TIMESTAMPTZ),
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [max_rows, max_bytes, table @ ..] = input else { return };
    let (max_rows, max_bytes) = (u32::from(max_rows % 8) + 1, usize::from(*max_bytes) + 2);
    let table = String::from_utf8_lossy(table);
    let mut lines = table.split(';');
    let type_of = |letter| TYPES.iter().find(|known| known.0 == letter).map_or(25, |known| known.1);
    let types: Vec<_> = lines.next().unwrap().chars().take(8).map(type_of).collect();

    let mut stream = [frame(b'R', &[0; 4]), frame(b'Z', b"I")].concat();
    // The JSON of each row, and the most that it can be charged.
    let mut sent = Vec::new();
    for line in lines {
        let mut texts = line.split('|');
        let mut body = Vec::from((types.len() as u16).to_be_bytes());
        let (mut values, mut shrunk) = (Vec::new(), 0);
        for &type_oid in &types {
            let text = texts.next();
            body.extend(text.map_or(-1, |text| text.len() as i32).to_be_bytes());
            body.extend(text.unwrap_or_default().bytes());
            let json = text.map_or("null".into(), |text| encode(type_oid, text));
            // A value is admitted by its announced length, and JSON loses its spaces only later.
            shrunk += text.unwrap_or_default().len().saturating_sub(json.len());
            values.push(json);
        }
        stream.extend(frame(b'D', &body));
        let json = format!("[{}]", values.join(","));
        sent.push((json.len() + shrunk, json));
    }
    stream.extend(frame(b'C', b"SELECT\0"));

    let mut stream = Some(stream);
    let mut connection = connect("user=app", 64, move |_| stream.take()).unwrap();
    let mut rows = Rows::new(max_rows, max_bytes);
    let column = |&type_oid| Column { name: "c".into(), type_oid, table_oid: 0, number: 0 };
    rows.describe(types.iter().map(column).collect());
    read_rows(&mut connection, &mut rows).unwrap();

    let (count, is_cut, json) = (rows.count, rows.cut.is_some(), rows.into_json());
    let (kept, dropped) = sent.split_at(count as usize);
    let kept: Vec<_> = kept.iter().map(|(_, json)| json.as_str()).collect();
    assert_eq!(str::from_utf8(&json).unwrap(), format!("[{}]", kept.join(",")));
    assert!(count <= max_rows && json.len() <= max_bytes);
    assert_eq!(is_cut, !dropped.is_empty());
    if let Some((charge, _)) = dropped.first().filter(|_| count < max_rows) {
        assert!(json.len() + usize::from(count > 0) + charge > max_bytes, "another row fitted");
    }
});

fn encode(type_oid: u32, text: &str) -> String {
    let mut json = Vec::new();
    value::write(type_oid, text.as_bytes(), &mut json);
    let json = String::from_utf8(json).unwrap();
    serde_json::from_str::<&RawValue>(&json).unwrap();
    assert!(!json.contains(['\n', '\r']));
    if serde_json::from_str::<String>(&json).is_ok_and(|string| string == text) {
        return json;
    }
    let parse = |json| serde_json::from_str::<Value>(json).unwrap();
    match type_oid {
        oid::BOOL => assert!(matches!((text, &*json), ("t", "true") | ("f", "false"))),
        oid::FLOAT8 => assert_eq!(json, text),
        oid::INT8 | oid::NUMERIC => {
            assert_eq!(json, text);
            let double = format!("{:e}", text.parse::<f64>().unwrap());
            assert_eq!(significant(&double), significant(text), "a client rounds it");
        }
        oid::JSON => assert_eq!(parse(&json), parse(text)),
        oid::TIMESTAMP => assert_eq!(parse(&json), text.replacen(' ', "T", 1)),
        oid::TIMESTAMPTZ => assert!(&json[11..12] == "T" && json.ends_with("Z\"")),
        _ => panic!("text has changed to {json}"),
    }
    json
}

fn significant(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap();
    mantissa.replace(['-', '.'], "").trim_matches('0').into()
}
