//! Arguments: generous with their spelling, strict about their meaning.

use serde_json::{Value, json};

use super::{BOOKS, books, filter, serve};
use crate::harness::{Client, Config, Database, each, modern, tool_call};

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
        ("sessionId", "s1".into()),
        ("action", "sendMessage".into()),
        ("chatInput", "Which books?".into()),
    ];
    each(spellings, |(key, value)| {
        let mut arguments = plain.clone();
        arguments[key] = value;
        assert_eq!(client.call("read_rows", arguments).rows(), json!([[3], [2]]));
    });
}

#[test]
fn an_optional_argument_at_its_zero_is_absent() {
    let (db, client) = serve(BOOKS);
    let blank =
        json!([{"column": "", "op": "=", "value": "", "values": [""], "brackets_are_text": false}]);
    let first = json!([
        {"column": "id", "op": "=", "value": "1", "values": [""], "brackets_are_text": false},
        {"column": "id", "op": "in", "value": "", "values": ["1"]},
        {"column": "id", "op": "is not null", "value": "", "values": []},
    ]);
    #[rustfmt::skip]
    let cases = [
        ("read_rows", books(json!({})), json!({"schema": "", "columns": [], "where": [], "order_by": [], "limit": 0, "offset": 0})),
        ("read_rows", books(json!({})), json!({"columns": [""], "where": blank, "order_by": [{"column": "", "direction": "asc"}]})),
        ("read_rows", books(json!({})), json!({"where": {}, "order_by": {}, "limit": "0"})),
        ("read_rows", books(json!({"where": filter("id", "=", 1)})), json!({"where": first})),
        ("aggregate", books(json!({"function": "count"})), json!({"column": "", "group_by": [""], "where": blank, "offset": 0})),
        ("list_tables", json!({}), json!({"schema": "", "cursor": ""})),
        ("search_schema", json!({}), json!({"schema": "", "query": ""})),
        ("explain", json!({"sql": "SELECT"}), json!({"params": [], "analyze": false, "indexes": [""]})),
    ];
    each(cases, |(tool, plain, zeros)| {
        let mut filled = plain.clone();
        filled.as_object_mut().unwrap().extend(zeros.as_object().unwrap().clone());
        assert_eq!(client.call(tool, filled).rows(), client.call(tool, plain).rows());
    });
    let empty = client.call("query_sql", json!({"sql": "SELECT $1::text", "params": [""]}));
    assert_eq!(empty.rows(), json!([[""]]));

    let mut delete = books(json!({"where": first, "returning": [""], "dry_run": false}));
    delete["expect_rows"] = 0.into();
    client.call("delete_rows", &delete).error_with("query_rejected", &["expect_rows"]);
    delete["expect_rows"] = 1.into();
    client.call("delete_rows", &delete).ok();
    assert_eq!(db.sql("SELECT count(*) FROM books"), "3");
}

#[test]
fn a_tool_keeps_its_own_argument_that_clients_also_add() {
    let db = Database::new("");
    let params = [json!({"name": "action", "description": "Which."})];
    let echo = json!({"description": "Echoes.", "mode": "read", "databases": ["db"], "login": "read", "params": params});
    let config = Config::new(&db).catalog("-- name: echo\nSELECT $1::text", json!({"echo": echo}));
    let echoed = config.serve().call("echo", json!({"action": "lend", "sessionId": "s1"}));
    assert_eq!(echoed.rows(), json!([["lend"]]));
}

#[test]
fn an_approval_covers_such_an_argument_and_not_one_that_is_ignored() {
    let db = Database::new("CREATE TABLE log (action text)");
    let params = [json!({"name": "action", "description": "Which."})];
    let note = json!({"description": "Notes.", "mode": "write", "databases": ["db"], "login": "write", "params": params});
    let config = Config::new(&db).caller("approve_writes", true);
    let config =
        config.catalog("-- name: note\nINSERT INTO log VALUES ($1)", json!({"note": note}));
    let client = Client::spawn(&mut config.command(&["serve"]));
    let send = |action: &str, session: &str, state: Option<&Value>| {
        let mut call =
            modern(tool_call(1, "note", json!({"action": action, "sessionId": session})));
        let params = &mut call["params"];
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {}});
        if let Some(state) = state {
            params["requestState"] = state.clone();
            params["inputResponses"]["approval"] =
                json!({"action": "accept", "content": {"approve": true}});
        }
        client.send(call.to_string());
        client.receive()
    };
    let state = send("lend", "s1", None)["result"]["requestState"].take();
    assert_eq!(send("burn", "s1", Some(&state))["error"]["code"], -32602);
    send("lend", "s2", Some(&state));
    assert_eq!(db.sql("TABLE log"), "lend");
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
        (json!({"where": false}), "where"),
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
        ("delete_rows", json!({"where": {}}), "where"),
        ("delete_rows", json!({"where": [{"column": "", "op": "=", "value": ""}]}), "where"),
        ("read_rows", json!({"where": [{"column": "", "op": "=", "value": "1"}]}), "column"),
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
