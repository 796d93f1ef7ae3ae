//! After the mistakes that agents make, the answer says enough to get the next call right.

use serde_json::json;

use super::{SCHEMA, serve};
use crate::harness::each;

#[test]
fn a_mistake_is_answered_with_its_fix() {
    let (_db, client) = serve(SCHEMA);
    let first = json!([{"column": "id", "op": "=", "value": 1}]);
    #[rustfmt::skip]
    let cases = [
        ("query_sql", json!({"sql": "TABLE flight"}), "Nearest: \"flights\""),
        ("explain", json!({"sql": "TABLE leaves"}), "\"leaves\" in schema \"Old.hr\""),
        ("execute_sql", json!({"sql": "DELETE FROM \"Badges\""}), "Nearest: \"badges\""),
        ("query_sql", json!({"sql": "TABLE nowhere"}), "search_schema"),
        ("query_sql", json!({"sql": "SELECT name FROM staff"}), "search_schema"),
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
