//! Names of schemas, tables and columns are taken exactly, and never as SQL.

use serde_json::json;

use super::{BOOKS, books, filter, serve};
use crate::harness::each;

#[test]
fn any_name_works_in_every_place() {
    let longest = "é".repeat(31) + "x";
    let names = [
        "select",
        "Mixed Case",
        "a.b",
        "*",
        "$1",
        "%s",
        "\"",
        "'",
        "\\",
        " padded ",
        "line\nbreak",
        "漱石😀",
        "x\"; DROP TABLE books; --",
        &longest,
    ];
    let (db, client) = serve(BOOKS);
    each(names, |name| {
        let quoted = format!("\"{}\"", name.replace('"', "\"\""));
        db.sql(&format!("CREATE SCHEMA {quoted} CREATE TABLE {quoted} ({quoted} int)"));
        let call = |tool, mut arguments: serde_json::Value| {
            (arguments["schema"], arguments["table"]) = (name.into(), name.into());
            client.call(tool, arguments)
        };
        let insert = call("insert_rows", json!({"rows": [{name: 1}], "returning": [name]}));
        assert_eq!(insert.changes(), [format!("{name}.{name} +1 ~0 -0")]);
        call("update_rows", json!({"set": {name: 2}, "where": filter(name, "=", 1)})).ok();
        for columns in [json!([name]), json!(null)] {
            let read =
                call("read_rows", json!({"columns": columns, "order_by": [{"column": name}]}));
            assert_eq!(read.column(name), json!([2]));
        }
        let sum = call("aggregate", json!({"function": "sum", "column": name, "group_by": [name]}));
        assert_eq!(sum.rows(), json!([[2, 2]]));
        assert_eq!(call("describe_table", json!({})).column("name"), json!([name]));
        let listed = client.call("list_tables", json!({"schema": name}));
        assert_eq!(listed.column("name"), json!([name]));
        assert_eq!(
            call("delete_rows", json!({"where": filter(name, "=", 2)})).ok()["rowsAffected"],
            1
        );
    });
    assert_eq!(db.sql("SELECT count(*) FROM books"), "4");
}

#[test]
fn case_tells_tables_apart() {
    let (_db, client) = serve(
        r#"CREATE TABLE "Order" AS SELECT 1 AS "userId"; CREATE TABLE "order" AS SELECT 2 AS id"#,
    );
    each([("Order", "userId", 1), ("order", "id", 2)], |(table, column, value)| {
        let table = json!({"table": table});
        assert_eq!(client.call("describe_table", &table).column("name"), json!([column]));
        assert_eq!(client.call("read_rows", &table).column(column), json!([value]));
    });
}

#[test]
fn a_name_that_postgres_would_alter_is_refused() {
    let longest = "n".repeat(63);
    let (_db, client) = serve(&format!("{BOOKS} CREATE TABLE {longest} ({longest} int)"));
    each(
        [
            json!({"table": format!("{longest}x")}),
            json!({"table": longest, "columns": [format!("{longest}x")]}),
            json!({"table": ""}),
            json!({"table": "books\0x"}),
            books(json!({"columns": ["id", ""]})),
        ],
        |arguments| client.call("read_rows", arguments).error_with("invalid_input", &[]),
    );
}

#[test]
fn an_unknown_name_gets_the_nearest_that_the_login_may_see() {
    let (_db, client) = serve(&format!(
        "{BOOKS}
         CREATE TABLE bookz (); REVOKE ALL ON bookz FROM :read, :write;
         ALTER TABLE books ADD titles text; REVOKE ALL ON books FROM :read;
         GRANT SELECT (id, title) ON books TO :read"
    ));
    let first = filter("id", "=", 1);
    #[rustfmt::skip]
    let cases = [
        ("describe_table", json!({"table": "book"}), "books"),
        ("read_rows", json!({"table": "book"}), "books"),
        ("read_rows", json!({"table": "BOOKS"}), "books"),
        ("read_rows", json!({"table": "book", "schema": "pubilc"}), "public"),
        ("aggregate", json!({"table": "boks", "function": "count"}), "books"),
        ("delete_rows", json!({"table": "book", "where": first}), "books"),
        ("read_rows", books(json!({"columns": ["titel"]})), "title"),
        ("read_rows", books(json!({"columns": ["id"], "where": filter("Title", "=", "")})), "title"),
        ("read_rows", books(json!({"columns": ["id"], "order_by": [{"column": "titel"}]})), "title"),
        ("aggregate", books(json!({"function": "count", "group_by": ["titel"]})), "title"),
        ("insert_rows", books(json!({"rows": [{"prize": 1}]})), "price"),
        ("update_rows", books(json!({"set": {"prize": 1}, "where": first})), "price"),
        ("delete_rows", books(json!({"where": first, "returning": ["prize"]})), "price"),
    ];
    each(cases, |(tool, arguments, nearest)| {
        let outcome = client.call(tool, arguments);
        outcome.error_with("invalid_input", &[nearest]);
        let hidden = if nearest == "title" { "titles" } else { "bookz" };
        assert!(!outcome.text.contains(hidden), "{}", outcome.text);
    });
}

#[test]
fn a_column_name_never_stands_for_the_whole_row_or_a_function() {
    let (db, client) = serve(BOOKS);
    each(["books", "row_to_json", "current_user"], |name| {
        client.call("read_rows", books(json!({"columns": [name]}))).error("invalid_input");
        let delete = books(json!({"where": [{"column": name, "op": "is not null"}]}));
        client.call("delete_rows", delete).error("invalid_input");
    });
    assert_eq!(db.sql("SELECT count(*) FROM books"), "4");
}
