//! After the mistakes that agents make, the answer says enough to get the next call right.

use serde_json::json;

use super::{SCHEMA, serve};
use crate::harness::{Config, Database, each};

#[test]
fn a_mistake_is_answered_with_its_fix() {
    let (_db, client) = serve(&format!(
        "{SCHEMA} CREATE TYPE mood AS ENUM ('low', 'high'); ALTER TABLE desks ADD mood mood"
    ));
    let sad = json!([{"column": "mood", "op": "=", "value": "sad"}]);
    let first = json!([{"column": "id", "op": "=", "value": 1}]);
    #[rustfmt::skip]
    let cases = [
        ("query_sql", json!({"sql": "TABLE flight"}), "Nearest: \"flights\""),
        ("explain", json!({"sql": "TABLE leaves"}), "\"leaves\" in schema \"Old.hr\""),
        ("execute_sql", json!({"sql": "DELETE FROM \"Badges\""}), "Nearest: \"badges\""),
        ("query_sql", json!({"sql": "TABLE nowhere"}), "search_schema"),
        ("query_sql", json!({"sql": "SELECT name FROM staff"}), "search_schema"),
        ("query_sql", json!({"sql": "SELECT name FROM staff"}), "staff.id, staff.boss"),
        ("query_sql", json!({"sql": "SELECT d.sitter_id FROM desks d"}), "Nearest: desks.sitter."),
        ("query_sql", json!({"sql": "SELECT FROM desks WHERE mood = 'sad'"}), "labels are 'low', 'high'"),
        ("read_rows", json!({"table": "desks", "where": sad}), "labels are 'low', 'high'"),
        ("query_sql", json!({"sql": "SELECT FROM staff WHERE id = ?", "params": [1]}), "$1"),
        ("query_sql", json!({"sql": "SELECT FROM staff WHERE id IN ($1)", "params": [[1, 2]]}), "= ANY($1)"),
        ("query_sql", json!({"sql": "SELECT 1 = ANY($1)", "params": ["1, 2"]}), "text like {"),
        ("search_schema", json!({"query": "employees"}), "staff"),
        ("describe_table", json!({"table": "public.staff"}), "the name alone"),
        ("read_rows", json!({"table": "staff", "columns": ["*"]}), "without columns"),
        ("read_rows", json!({"table": "staff", "where": {"id": 1}}), r#"[{"column": "id", "op""#),
        ("read_rows", json!({"table": "staff", "order_by": ["id desc"]}), "column, direction"),
        ("execute_batch", json!({"statements": ["DELETE FROM desks"]}), "sql, params"),
        ("update_rows", json!({"table": "staff", "set": {"boss": "boss + 1"}, "where": first}), "literal"),
    ];
    each(cases, |(tool, arguments, fix)| {
        let text = client.call(tool, arguments).text;
        assert!(text.contains(fix), "{text}");
    });
    let others =
        json!({"table": "badges", "where": [{"column": "holder", "op": "!=", "value": 1}]});
    assert_eq!(client.call("read_rows", others).rows(), json!([[2]]));
}

#[test]
fn a_result_of_long_values_advises_a_clip_that_gives_a_page() {
    let db = Database::new(
        "CREATE TABLE t AS SELECT i AS id, repeat('é', 53000) AS body FROM generate_series(1, 30) i",
    );
    let client = Config::new(&db).set("limits.bytes", 40_000).serve();
    each(
        [("read_rows", json!({"table": "t"})), ("query_sql", json!({"sql": "TABLE t"}))],
        |(tool, mut arguments)| {
            let note = client.call(tool, &arguments).ok()["note"].to_string();
            assert!(note.contains("body") && note.contains("clip: 200"), "{note}");
            for (clip, kept) in [(200, 100), (5, 2)] {
                arguments["clip"] = clip.into();
                let page = client.call(tool, &arguments);
                assert_eq!(
                    page.rows()[29],
                    json!([30, format!("{}…[106000 bytes]", "é".repeat(kept))])
                );
            }
        },
    );
}
