//! A caller's `tables`.

use serde_json::json;

use super::{BOOKS, books, filter};
use crate::harness::{Client, Config, Database, each};

/// The login may use everything. The caller may not learn of any name that holds `secret`.
fn serve_narrowed() -> (Database, Client) {
    let db = Database::new(&format!(
        "{BOOKS}
         CREATE TABLE books_secret (id int PRIMARY KEY, book int REFERENCES books ON DELETE CASCADE);
         INSERT INTO books_secret VALUES (1, 1);
         ALTER TABLE books ADD CONSTRAINT link FOREIGN KEY (id) REFERENCES books_secret NOT VALID;
         CREATE SCHEMA secret CREATE TABLE books (id int);
         CREATE TABLE \"Books\" (id int);
         CREATE TABLE secret_years (id int) PARTITION BY LIST (id);
         CREATE TABLE this_year PARTITION OF secret_years DEFAULT"
    ));
    let tools = [
        "list_tables",
        "describe_table",
        "read_rows",
        "aggregate",
        "insert_rows",
        "update_rows",
        "delete_rows",
    ];
    let config = Config::new(&db).caller("tools", json!(tools));
    let client = config.caller("tables", json!(["public.books", "public.this_year"])).serve();
    (db, client)
}

#[test]
fn every_table_tool_refuses_a_table_outside_them() {
    let (db, client) = serve_narrowed();
    let any = filter("id", ">", 0);
    let calls = [
        ("describe_table", json!({})),
        ("read_rows", json!({})),
        ("aggregate", json!({"function": "count"})),
        ("insert_rows", json!({"rows": [{"id": 2}]})),
        ("update_rows", json!({"set": {"id": 2}, "where": any})),
        ("delete_rows", json!({"where": any, "dry_run": true})),
    ];
    let outside = [
        ("public", "books_secret"),
        ("secret", "books"),
        ("public", "Books"),
        ("pg_catalog", "pg_class"),
    ];
    each(calls, |(tool, mut arguments)| {
        each(outside, |(schema, table)| {
            (arguments["schema"], arguments["table"]) = (schema.into(), table.into());
            client.call(tool, &arguments).error("query_rejected");
        });
    });
    assert_eq!(db.sql("TABLE books_secret; TABLE secret.books"), "1|1");
    assert_eq!(client.call("read_rows", books(json!({}))).ok()["rowCount"], 4);
}

#[test]
fn nothing_lists_suggests_or_confirms_a_table_outside_them() {
    let (_db, client) = serve_narrowed();
    assert_eq!(client.call("list_tables", "{}").column("name"), json!(["books", "this_year"]));
    each(
        [
            ("describe_table", books(json!({}))),
            ("describe_table", json!({"table": "this_year"})),
            ("describe_table", json!({"table": "books_secre"})),
            ("read_rows", json!({"table": "books_secre"})),
            ("read_rows", books(json!({"schema": "secre"}))),
            ("delete_rows", books(json!({"where": filter("id", "=", 1)}))),
        ],
        |(tool, arguments)| {
            let text = client.call(tool, arguments).text;
            assert!(!text.contains("secret"), "{text}");
        },
    );
    let answer =
        |table: &str| client.call("read_rows", json!({"table": table})).text.replace(table, "");
    assert_eq!(answer("books_secret"), answer("books_absent"));
}

#[test]
fn a_violated_constraint_quotes_no_row_of_another_table() {
    let (db, client) = serve_narrowed();
    db.sql(
        "CREATE TABLE pay (amount text CHECK (false));
         CREATE FUNCTION copy() RETURNS trigger LANGUAGE plpgsql AS
           $$ BEGIN RAISE WARNING 'secret'; INSERT INTO pay SELECT 'secret' WHERE NEW.id = 1; RETURN NULL; END $$;
         CREATE TRIGGER t AFTER INSERT ON this_year FOR EACH ROW EXECUTE FUNCTION copy();
         ALTER TABLE this_year ADD CHECK (id < 9)",
    );
    let insert =
        |id| client.call("insert_rows", json!({"table": "this_year", "rows": [{"id": id}]}));
    assert!(!insert(1).error("query_failed").contains("secret"));
    assert_eq!(insert(2).ok().get("note"), None);
    insert(9).error_with("query_failed", &["contains (9)"]);
}

#[test]
fn a_write_shows_under_the_nearest_partitioned_table_that_the_caller_has() {
    let db = Database::new(
        "CREATE TABLE top (id int) PARTITION BY LIST (id);
         CREATE TABLE middle PARTITION OF top DEFAULT PARTITION BY LIST (id);
         CREATE TABLE leaf PARTITION OF middle DEFAULT",
    );
    let config = Config::new(&db).caller("tools", json!(["insert_rows"]));
    let client = config.caller("tables", json!(["public.middle"])).serve();
    let insert = |table| client.call("insert_rows", json!({"table": table, "rows": [{"id": 1}]}));
    assert_eq!(insert("middle").ok()["changes"][0]["table"], "middle");
    insert("public.middle").error_with("query_rejected", &["the name alone"]);
}
