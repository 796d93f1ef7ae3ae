//! `insert_rows`, `update_rows` and `delete_rows`.

use serde_json::json;

use super::{BOOKS, books, filter, serve};
use crate::harness::{Config, Database, Fault, Proxy, each};

#[test]
fn a_missing_key_takes_the_default_and_null_is_null() {
    let (db, client) = serve("CREATE TABLE t (id serial, a text DEFAULT 'A', b int DEFAULT 7)");
    let rows = json!([{"a": "x"}, {"b": 1, "a": null}, {}]);
    let insert = client
        .call("insert_rows", json!({"table": "t", "rows": rows, "returning": ["b", "a", "id"]}));
    assert_eq!(insert.rows(), json!([[7, "x", 1], [1, null, 2], [7, "A", 3]]));
    assert_eq!(insert.ok()["rowsAffected"], 3);
    assert_eq!(insert.changes(), ["public.t +3 ~0 -0"]);

    let defaults = client.call("insert_rows", json!({"table": "t", "rows": [{}, {}]}));
    assert_eq!([&defaults.ok()["rowsAffected"], &defaults.rows()], [&json!(2), &json!([])]);
    assert_eq!(db.sql("SELECT * FROM t WHERE id > 3"), "4|A|7\n5|A|7");
}

#[test]
fn update_and_delete_touch_only_the_rows_that_match() {
    let (db, client) = serve(BOOKS);
    let set = json!({"price": "1.25", "added": null});
    let update =
        books(json!({"set": set, "where": filter("shelf", "=", "b"), "returning": ["id"]}));
    let update = client.call("update_rows", update);
    assert_eq!(update.rows(), json!([[1], [3]]));
    assert_eq!(update.changes(), ["public.books +0 ~2 -0"]);

    let delete = books(json!({"where": filter("id", "in", json!([3, 9])), "returning": ["price"]}));
    assert_eq!(client.call("delete_rows", &delete).raw_rows(), "[[1.25]]");
    let again = client.call("delete_rows", &delete).ok();
    assert_eq!([&again["rowsAffected"], &again["changes"]], [&json!(0), &json!([])]);
    assert_eq!(
        db.sql("SELECT id, price, added FROM books ORDER BY id"),
        "1|1.25|\n2|12|2024-02-29\n4||2023-12-01"
    );
}

#[test]
fn a_json_value_becomes_what_its_column_holds() {
    let (db, client) = serve(
        "CREATE DOMAIN document AS jsonb; CREATE DOMAIN numbers AS int[];
         CREATE TABLE t (id int, text text, big int8, exact numeric, flag bool, json json,
             jsonb jsonb, texts text[], ints int[], jsonbs jsonb[], document document,
             numbers numbers)",
    );
    // A column, the JSON that goes in, and the text that psql then prints.
    #[rustfmt::skip]
    let cases = [
        ("text", r#""'); DROP TABLE t; --\\""#, r"'); DROP TABLE t; --\"),
        ("text", r#""""#, ""),
        ("text", r#""[1]""#, "[1]"),
        ("text", "1.50", "1.50"),
        ("text", "null", "NULL"),
        ("big", "9007199254740993", "9007199254740993"),
        ("exact", "0.12345678901234567890123", "0.12345678901234567890123"),
        ("flag", "true", "true"),
        ("json", r#"{"b":1,"a":9007199254740993}"#, r#"{"b":1,"a":9007199254740993}"#),
        ("jsonb", r#"[1,"a",null]"#, r#"[1, "a", null]"#),
        ("jsonb", r#""{\"a\":1}""#, r#"{"a": 1}"#),
        ("jsonb", r#""null""#, "null"),
        ("jsonb", "null", "NULL"),
        ("texts", r#"["a,b","\"\\","NULL",null,""]"#, r#"{"a,b","\"\\","NULL",NULL,""}"#),
        ("texts", "[]", "{}"),
        ("texts", r#""{a,b}""#, "{a,b}"),
        ("ints", "[[1,2],[3,4]]", "{{1,2},{3,4}}"),
        ("jsonbs", r#"[{"a":1}]"#, r#"{"{\"a\": 1}"}"#),
        ("document", "[1]", "[1]"),
        ("numbers", "[1]", "{1}"),
    ];
    each(cases, |(column, value, stored)| {
        db.sql("DELETE FROM t; INSERT INTO t (id) VALUES (1)");
        let (values, first) = (format!(r#"{{"{column}": {value}}}"#), filter("id", "=", 1));
        client.call("insert_rows", format!(r#"{{"table": "t", "rows": [{values}]}}"#)).ok();
        client
            .call("update_rows", format!(r#"{{"table": "t", "set": {values}, "where": {first}}}"#))
            .ok();
        let found = db.sql(&format!(r#"SELECT '<' || coalesce("{column}"::text, 'NULL') FROM t"#));
        assert_eq!(found, format!("<{stored}\n<{stored}"));
    });
}

#[test]
fn a_value_too_long_for_its_column_is_an_error_and_is_not_cut() {
    let (db, client) = serve("CREATE TABLE t (code varchar(3), codes varchar(3)[])");
    each([json!({"code": "abcd"}), json!({"codes": ["abcd"]})], |row| {
        let insert = client.call("insert_rows", json!({"table": "t", "rows": [row]}));
        insert.error_with("query_failed", &["22001"]);
    });
    assert_eq!(db.sql("SELECT count(*) FROM t"), "0");
}

#[test]
fn a_deferred_violation_is_an_error_and_returns_no_rows() {
    let (db, client) = serve("CREATE TABLE t (k int CONSTRAINT once UNIQUE INITIALLY DEFERRED)");
    let twice = json!({"table": "t", "rows": [{"k": 1}, {"k": 1}], "returning": ["k"]});
    client.call("insert_rows", twice).error_with("query_failed", &["23505", "once"]);
    assert_eq!(db.sql("SELECT count(*) FROM t"), "0");
}

#[test]
fn write_rows_and_the_ban_on_structure_hold_for_table_tools() {
    let db = Database::new(&format!(
        "{BOOKS}
         CREATE TABLE copies (book int REFERENCES books ON DELETE CASCADE);
         INSERT INTO copies VALUES (1), (1), (1), (2), (2);
         CREATE TABLE wipes (id int);
         CREATE FUNCTION wipe() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN TRUNCATE copies; RETURN NEW; END';
         CREATE TRIGGER t BEFORE INSERT ON wipes FOR EACH ROW EXECUTE FUNCTION wipe()"
    ));
    let client = Config::new(&db).set("limits.write_rows", 3).serve();
    let contents = || db.sql("TABLE books; TABLE copies; TABLE wipes");
    let before = contents();
    each(
        [
            ("insert_rows", json!({"table": "copies", "rows": [{}, {}, {}, {}]})),
            ("update_rows", books(json!({"set": {"price": 0}, "where": filter("id", ">", 0)}))),
            ("delete_rows", books(json!({"where": filter("id", "=", 1)}))),
            ("insert_rows", json!({"table": "wipes", "rows": [{}]})),
        ],
        |(tool, arguments)| client.call(tool, arguments).error_with("query_rejected", &[]),
    );
    assert_eq!(contents(), before);

    let delete = client.call("delete_rows", books(json!({"where": filter("id", "=", 2)})));
    assert_eq!(delete.ok()["rowsAffected"], 1);
    assert_eq!(delete.changes(), ["public.books +0 ~0 -1", "public.copies +0 ~0 -2"]);
}

#[test]
fn a_login_that_may_only_insert_can_insert() {
    let (db, client) = serve(
        "CREATE TABLE t (tags text[]); REVOKE ALL ON t FROM :read, :write; GRANT INSERT ON t TO :write",
    );
    client.call("insert_rows", json!({"table": "t", "rows": [{"tags": ["a"]}]})).ok();
    let delete = json!({"table": "t", "where": [{"column": "tags", "op": "is not null"}]});
    client.call("delete_rows", delete).error_with("query_failed", &["42501"]);
    assert_eq!(db.sql("TABLE t"), "{a}");
}

#[test]
fn a_write_that_loses_its_connection_in_a_lookup_says_that_it_was_not_applied() {
    let db = Database::new(BOOKS);
    // The lookup of the table itself, and that of the names for a hint.
    each([("books", "pg_table_is_visible"), ("boks", "NOT is_system")], |(table, lookup)| {
        let proxy = Proxy::new(db.write.port);
        let client = Config::with_logins(&db.read, &db.write.via(proxy.port))
            .set("limits.timeout", "1500ms")
            .serve();
        proxy.on(lookup.as_bytes(), Fault::SilenceAfter);
        let delete = json!({"table": table, "where": filter("id", "=", 1)});
        let text = client.call("delete_rows", delete).text;
        assert!(proxy.sprung() && text.contains("was not applied"), "{text}");
    });
}

#[test]
fn a_list_fits_any_kind_of_array() {
    let db = Database::new(
        "CREATE DOMAIN doc AS jsonb; CREATE DOMAIN docs AS doc[]; CREATE DOMAIN grid AS int[];
         CREATE TABLE t (a doc[], b docs, c grid, d box[], e text[]);
         ALTER ROLE :write SET array_nulls = off",
    );
    let lists = json!([[1, 2], [3, 4]]);
    let row = json!({"a": lists, "b": lists, "c": lists, "d": ["(1,1),(0,0)", "(2,2),(0,0)"], "e": [null]});
    Config::new(&db).serve().call("insert_rows", json!({"table": "t", "rows": [row]})).ok();
    assert_eq!(
        db.sql("SELECT a[2], b[2], c[2][1], d[2], e[1] IS NULL FROM t"),
        "[3, 4]|[3, 4]|3|(2,2),(0,0)|t"
    );
}

#[test]
fn an_interval_is_stored_as_psql_would_store_it_or_refused() {
    let (db, client) = serve(
        "CREATE TABLE t (id int, note text, term interval month, lap interval minute to second,
             plain interval(3))",
    );
    let insert = |row| client.call("insert_rows", json!({"table": "t", "rows": [{"id": 1}, row]}));
    insert(json!({"note": "x", "term": 6})).error_with("invalid_input", &["term", "6 mons"]);
    insert(json!({"lap": "3:45"})).error_with("invalid_input", &["lap", "00:03:45"]);
    insert(json!({"term": "soon"})).error_with("query_failed", &["22007"]);
    insert(json!({"id": 2, "note": "x", "term": "6 mons", "lap": "00:03:45", "plain": 1.23456}))
        .ok();
    let update = json!({"table": "t", "set": {"term": 12}, "where": filter("id", "=", 2)});
    client.call("update_rows", update).error_with("invalid_input", &["1 year"]);
    assert_eq!(db.sql("TABLE t"), "1||||\n2|x|6 mons|00:03:45|00:00:01.235");
}

#[test]
fn an_object_in_a_condition_is_compared_only_with_json() {
    let (_db, client) = serve(r#"CREATE TABLE t AS SELECT 'x' AS a, '{"k": 1}'::jsonb AS j"#);
    let delete = |filter| client.call("delete_rows", json!({"table": "t", "where": filter}));
    delete(filter("a", "<>", json!({}))).error_with("query_failed", &["42883"]);
    each([1, 1001], |count| {
        let objects = vec![json!({"k": 1}); count];
        delete(filter("a", "not in", objects.clone())).error_with("query_failed", &["42883"]);
        assert_eq!(delete(filter("j", "not in", objects)).ok()["rowsAffected"], 0);
    });
    assert_eq!(delete(filter("j", "=", json!({"k": 1}))).ok()["rowsAffected"], 1);
}
