//! Arguments: generous with their spelling, strict about their meaning.

use serde_json::{Value, json};

use super::{BOOKS, books, filter, serve};
use crate::harness::{Config, Database, each};

#[test]
fn every_spelling_of_a_read_gives_the_same_rows() {
    let (_db, client) = serve(BOOKS);
    let plain = books(json!({
        "columns": ["id"],
        "where": [{"column": "id", "op": "in", "values": ["1", "2", "3"]}],
        "order_by": [{"column": "id", "direction": "desc"}],
        "limit": 2,
    }));
    let as_text = |key: &'static str| (key, plain[key].to_string().into());
    let spellings: [(_, Value); _] = [
        as_text("columns"),
        as_text("where"),
        as_text("order_by"),
        as_text("limit"),
        ("where", json!([{"column": "id", "op": "in", "values": [1, 2, 3]}])),
        ("where", json!([{"column": "id", "op": "in", "values": "[1, 2, 3]"}])),
        ("where", json!([plain["where"][0].to_string()])),
        ("where", filter("id", "in", json!([1, "2", 3]))),
        ("where", filter("id", "<", 4)),
        ("where", filter("price", ">", 9.5e-1)),
        ("database", "db".into()),
        ("schema", "public".into()),
        ("schema", "".into()),
        ("schema", Value::Null),
        ("offset", "".into()),
        ("offset", Value::Null),
        ("toolCallId", "c1".into()),
        ("wait_for_previous", true.into()),
    ];
    each(spellings, |(key, value)| {
        let mut arguments = plain.clone();
        arguments[key] = value;
        assert_eq!(client.call("read_rows", arguments).rows(), json!([[3], [2]]));
    });
}

#[test]
fn a_number_in_a_filter_keeps_every_digit() {
    let (_db, client) =
        serve("CREATE TABLE t AS SELECT generate_series(9007199254740992, 9007199254740994) AS id");
    let condition = r#"[{"column": "id", "op": "=", "value": 9007199254740993}]"#;
    each([condition.to_owned(), json!(condition).to_string()], |condition| {
        let read = client.call("read_rows", format!(r#"{{"table": "t", "where": {condition}}}"#));
        assert_eq!(read.rows(), json!([["9007199254740993"]]));
    });
}

#[test]
fn the_lists_and_objects_of_a_write_may_come_as_json_text() {
    let (db, client) = serve(BOOKS);
    let insert = json!({"rows": r#"[{"id": 5}]"#, "returning": r#"["id"]"#, "expect_rows": "1"});
    assert_eq!(client.call("insert_rows", books(insert)).rows(), json!([[5]]));
    let fifth = filter("id", "=", 5).to_string();
    let update =
        json!({"set": r#"{"title": "Kim"}"#, "where": fifth, "returning": "", "dry_run": null});
    client.call("update_rows", books(update)).ok();
    let delete = client.call("delete_rows", books(json!({"where": fifth, "dry_run": "true"})));
    assert_eq!(delete.ok()["dryRun"], true);
    assert_eq!(db.sql("SELECT title FROM books WHERE id = 5"), "Kim");
}

#[test]
fn a_filter_that_does_not_fit_never_widens_a_call() {
    let (db, client) = serve(BOOKS);
    let before = db.sql("TABLE books");
    #[rustfmt::skip]
    let cases = [
        (json!({"wher": filter("id", "=", 1)}), "wher"),
        (json!({"where": "id = 1"}), "where"),
        (json!({"where": r#"[{"column": "id""#}), "where"),
        (json!({"where": 1}), "where"),
        (json!({"where": {}}), "where"),
        (json!({"where": [{}]}), "column"),
        (json!({"where": [null]}), "where"),
        (json!({"where": [{"column": "id", "value": 1}]}), "op"),
        (json!({"where": [{"column": "id", "op": "="}]}), "value"),
        (json!({"where": [{"column": "id", "op": "in"}]}), "values"),
        (json!({"where": [{"column": "id", "op": ">", "value": 0, "negate": true}]}), "negate"),
        (json!({"where": [{"column": "id", "op": "not in", "values": []}]}), "values"),
        (json!({"where": [{"column": "id", "op": "is not null", "value": "false"}]}), "value"),
        (json!({"where": filter("id", "> 0 OR id =", 1)}), "op"),
        (json!({"where": filter("shelf", "=", Value::Null)}), "is null"),
        (json!({"where": filter("shelf", "<>", Value::Null)}), "null"),
        (json!({"where": filter("shelf", "not in", json!(["a", null]))}), "null"),
    ];
    let tools = [
        ("read_rows", json!({})),
        ("aggregate", json!({"function": "count"})),
        ("update_rows", json!({"set": {"price": 0}})),
        ("delete_rows", json!({})),
    ];
    each(tools, |(tool, rest)| {
        each(cases.clone(), |(mut arguments, named)| {
            arguments.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
            client.call(tool, books(arguments)).error_with("invalid_input", &[named]);
        });
    });
    let (one, all) = (filter("id", "=", 1), filter("id", ">", 0));
    let twice = format!(r#"{{"table": "books", "where": {one}, "where": {all}}}"#);
    client.call("delete_rows", twice).error("invalid_input");
    assert_eq!(db.sql("TABLE books"), before);
}

#[test]
fn an_argument_that_does_not_fit_is_named() {
    let (db, client) = serve(BOOKS);
    let before = db.sql("TABLE books");
    let first = filter("id", "=", 1);
    #[rustfmt::skip]
    let cases = [
        ("read_rows", json!({"limit": -1}), "limit"),
        ("read_rows", json!({"limit": 1.5}), "limit"),
        ("read_rows", json!({"limit": "1; DROP TABLE books"}), "limit"),
        ("read_rows", json!({"offset": -1}), "offset"),
        ("read_rows", json!({"columns": [["id"]]}), "columns"),
        ("read_rows", json!({"order_by": [{"column": "id", "direction": "desc, 1"}]}), "direction"),
        ("read_rows", json!({"order_by": [{"column": "id", "dir": "desc"}]}), "dir"),
        ("read_rows", json!({"dry_run": true}), "dry_run"),
        ("aggregate", json!({}), "function"),
        ("aggregate", json!({"function": "pg_sleep", "column": "id"}), "function"),
        ("aggregate", json!({"function": "sum"}), "column"),
        ("insert_rows", json!({}), "rows"),
        ("insert_rows", json!({"rows": []}), "rows"),
        ("insert_rows", json!({"rows": [[5]]}), "rows"),
        ("update_rows", json!({"set": {}, "where": first}), "set"),
        ("update_rows", json!({"set": {"price": 0}}), "where"),
        ("update_rows", json!({"set": {"price": 0}, "where": []}), "where"),
        ("delete_rows", json!({}), "where"),
        ("delete_rows", json!({"where": []}), "where"),
        ("delete_rows", json!({"where": "[]"}), "where"),
        ("delete_rows", json!({"where": ""}), "where"),
        ("delete_rows", json!({"where": null}), "where"),
        ("delete_rows", json!({"where": first, "limit": 1}), "limit"),
        ("delete_rows", json!({"where": first, "dryRun": true}), "dryRun"),
        ("delete_rows", json!({"where": first, "dry_run": ""}), "dry_run"),
        ("delete_rows", json!({"where": first, "dry_run": "perhaps"}), "dry_run"),
        ("delete_rows", json!({"where": first, "expect_rows": ""}), "expect_rows"),
        ("delete_rows", json!({"where": first, "expect_rows": -1}), "expect_rows"),
    ];
    each(cases, |(tool, arguments, named)| {
        client.call(tool, books(arguments)).error_with("invalid_input", &[named]);
    });
    client.call("read_rows", "{}").error_with("invalid_input", &["table"]);
    assert_eq!(db.sql("TABLE books"), before);
}

#[test]
fn a_call_names_one_of_its_caller_s_databases() {
    let (db, other) = (Database::new(BOOKS), Database::new("CREATE TABLE books (id int)"));
    let config = Config::new(&db)
        .database("archive", &[("read", &other.read)])
        .database("payroll", &[("read", &other.read)]);
    let client = config.caller("databases", json!(["db", "archive"])).serve();
    let read = |database: Value| client.call("read_rows", books(json!({"database": database})));
    assert_eq!(read("db".into()).ok()["rowCount"], 4);
    assert_eq!(read("archive".into()).ok()["rowCount"], 0);
    read(Value::Null).error_with("invalid_input", &["database"]);

    let (forbidden, missing) = (read("payroll".into()), read("nowhere".into()));
    assert_eq!(forbidden.error("invalid_input").replace("payroll", "nowhere"), missing.text);

    let insert = books(json!({"database": "archive", "rows": [{"id": 9}]}));
    client.call("insert_rows", insert).error("invalid_input");
}
