//! `read_rows` and `aggregate`.

use serde_json::json;

use super::{BOOKS, books, filter, serve};
use crate::harness::{Config, Database, each};

#[test]
fn every_operator_filters_by_the_column_s_type() {
    let (_db, client) = serve(BOOKS);
    let cheap_on_b = [filter("shelf", "=", "b")[0].take(), filter("price", "<", "50")[0].take()];
    let cases: [(_, &[u32]); _] = [
        (filter("title", "=", "King Solomon's Mines"), &[4]),
        (filter("title", "=", ""), &[]),
        (filter("title", "=", "' OR true --"), &[]),
        (filter("shelf", "<>", "b"), &[2]),
        (filter("price", "<", "12"), &[1]),
        (filter("price", "<=", "12"), &[1, 2]),
        (filter("price", ">", "12"), &[3]),
        (filter("added", ">=", "2024-01-31"), &[1, 2]),
        (filter("title", "like", "%a"), &[1, 3]),
        (filter("title", "like", "emma"), &[]),
        (filter("title", "ilike", "e_ma"), &[1]),
        (json!([{"column": "id", "op": "in", "values": ["1", "3"]}]), &[1, 3]),
        (
            json!([{"column": "title", "op": "in", "values": ["Emma,Walden", "\"", "Dracula"]}]),
            &[3],
        ),
        (json!([{"column": "id", "op": "not in", "values": ["1", "3"]}]), &[2, 4]),
        (json!([{"column": "shelf", "op": "is null"}]), &[4]),
        (json!([{"column": "added", "op": "is not null"}]), &[1, 2, 4]),
        (json!(cheap_on_b), &[1]),
        (json!([]), &[1, 2, 3, 4]),
    ];
    each(cases, |(filter, ids)| {
        let read = books(json!({"where": filter, "order_by": [{"column": "id"}]}));
        assert_eq!(client.call("read_rows", read).column("id"), json!(ids));
        let count = books(json!({"where": filter, "function": "count"}));
        assert_eq!(client.call("aggregate", count).rows(), json!([[ids.len()]]));
    });
}

#[test]
fn in_takes_a_long_list() {
    let (_db, client) = serve(BOOKS);
    let ids: Vec<_> = (4..20_000).collect();
    let read = client.call("read_rows", books(json!({"where": filter("id", "in", ids)})));
    assert_eq!(read.column("id"), json!([4]));
}

#[test]
fn columns_and_order_follow_the_arguments() {
    let (_db, client) = serve(BOOKS);
    let order =
        json!([{"column": "shelf", "direction": "asc"}, {"column": "id", "direction": "desc"}]);
    let read =
        client.call("read_rows", books(json!({"columns": ["price", "id"], "order_by": order})));
    assert_eq!(read.raw_rows(), "[[12,2],[100,3],[9.50,1],[null,4]]");

    let whole = client.call("read_rows", books(json!({}))).ok();
    let same = client.query("TABLE books").ok();
    assert_eq!([&whole["columns"], &whole["rows"]], [&same["columns"], &same["rows"]]);
}

#[test]
fn truncated_is_true_exactly_when_more_rows_follow() {
    let db = Database::new(BOOKS);
    let client = Config::new(&db).set("limits.rows", 3).serve();
    let cases: [(_, &[u32], _); _] = [
        (json!({}), &[1, 2, 3], true),
        (json!({"limit": 1000}), &[1, 2, 3], true),
        (json!({"offset": 1}), &[2, 3, 4], false),
        (json!({"offset": 1, "limit": 2}), &[2, 3], true),
        (json!({"offset": 1, "limit": 3}), &[2, 3, 4], false),
        (json!({"offset": 4}), &[], false),
    ];
    each(cases, |(mut page, ids, truncated)| {
        page["order_by"] = json!([{"column": "id"}]);
        let read = client.call("read_rows", books(page));
        assert_eq!(read.column("id"), json!(ids));
        assert_eq!(read.ok()["truncated"], truncated);
    });
    let groups = client.call("aggregate", books(json!({"function": "count", "group_by": ["id"]})));
    assert_eq!(groups.column("id"), json!([1, 2, 3]));
    assert_eq!(groups.ok()["truncated"], true);
}

#[test]
fn without_columns_a_read_follows_the_grants_and_the_table_as_they_are_now() {
    let (db, client) = serve(&format!("{BOOKS} DELETE FROM books WHERE id > 1"));
    let read = || client.call("read_rows", books(json!({})));
    assert_eq!(read().raw_rows(), r#"[[1,"Emma","b",9.50,"2024-01-31"]]"#);
    db.sql("ALTER TABLE books DROP price, DROP added, ADD lent bool");
    assert_eq!(read().rows(), json!([[1, "Emma", "b", null]]));
    db.sql("REVOKE ALL ON books FROM :read; GRANT SELECT (id, shelf) ON books TO :read");
    assert_eq!(read().rows(), json!([[1, "b"]]));
    assert!(client.call("read_rows", books(json!({"columns": ["title"]}))).is_error);
    db.sql("GRANT SELECT (title) ON books TO :read");
    assert_eq!(read().rows(), json!([[1, "Emma", "b"]]));
}

#[test]
fn a_view_that_writes_fails_in_a_read() {
    let db = Database::new("CREATE SEQUENCE s; CREATE VIEW next AS SELECT nextval('s') AS n");
    let client = Config::with_logins(&db.write, &db.write).serve();
    client.call("read_rows", json!({"table": "next"})).error("query_rejected");
    assert_eq!(db.sql("SELECT is_called FROM s"), "f");
}

#[test]
fn aggregate_gives_the_groups_in_order_and_then_the_value() {
    let (_db, client) = serve(BOOKS);
    #[rustfmt::skip]
    let cases = [
        (json!({"function": "count"}), "[[4]]"),
        (json!({"function": "count", "column": "price"}), "[[3]]"),
        (json!({"function": "sum", "column": "price"}), "[[121.50]]"),
        (json!({"function": "avg", "column": "id"}), "[[2.5000000000000000]]"),
        (json!({"function": "min", "column": "added"}), r#"[["2023-12-01"]]"#),
        (json!({"function": "max", "column": "title"}), r#"[["Walden"]]"#),
        (json!({"function": "sum", "column": "id", "where": filter("id", ">", 9)}), "[[null]]"),
        (json!({"function": "sum", "column": "id", "group_by": ["shelf"]}), r#"[["a",2],["b",4],[null,4]]"#),
        (json!({"function": "count", "group_by": ["shelf", "price"], "where": filter("id", "<", 4)}), r#"[["a",12,1],["b",9.50,1],["b",100,1]]"#),
    ];
    each(cases, |(arguments, rows)| {
        assert_eq!(client.call("aggregate", books(arguments)).raw_rows(), rows);
    });
}

#[test]
fn aggregate_groups_by_a_column_named_like_its_function() {
    let (_db, client) = serve("CREATE TABLE t AS SELECT unnest(ARRAY[7, 5, 5]) AS count");
    let groups = json!({"table": "t", "function": "count", "group_by": ["count"]});
    assert_eq!(client.call("aggregate", groups).rows(), json!([[5, 2], [7, 1]]));
}

#[test]
fn in_takes_arrays_and_lists_of_any_length() {
    let (_db, client) =
        serve("CREATE TABLE t AS SELECT id, ARRAY[id] a FROM generate_series(1, 3) id");
    let many = json!(Vec::from_iter(2..70_000));
    let cases = [("a", json!(["{2}", "{3}", "{}"])), ("id", many)];
    each(cases, |(column, values)| {
        for (op, ids) in [("in", json!([2, 3])), ("not in", json!([1]))] {
            let arguments = json!({"table": "t", "where": filter(column, op, values.clone())});
            assert_eq!(client.call("read_rows", arguments).column("id"), ids);
        }
    });
}
