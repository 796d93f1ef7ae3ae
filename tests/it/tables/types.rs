//! Values and operators follow the type of their column.

use serde_json::json;

use super::{filter, serve};
use crate::harness::each;

#[test]
fn a_string_that_looks_like_a_list_is_not_compared_as_one_text_unless_that_is_meant() {
    let (db, client) = serve(
        r#"CREATE DOMAIN word AS varchar(20);
           CREATE TABLE w AS SELECT k, k::word AS d, '["a","b"]'::jsonb AS b, '["a","b"]'::json AS j,
               '[1,2]'::int4range AS r FROM unnest(ARRAY['a', 'b', 'c']) k"#,
    );
    let list = r#"["a","b"]"#;
    let delete = |filter| client.call("delete_rows", json!({"table": "w", "where": filter}));
    let unclear = [
        filter("k", "not in", json!([list])),
        filter("d", "not in", json!(["c", list])),
        filter("k", "in", json!([list])),
        filter("k", "<>", list),
        filter("k", "not in", json!(["['a', 'b']"])),
        filter("k", "not in", json!(["{a,b}"])),
    ];
    each(unclear, |filter| {
        delete(filter).error_with("invalid_input", &["brackets_are_text", "was not applied"]);
    });
    let read = json!({"table": "w", "where": filter("k", "not in", json!([list]))});
    client.call("read_rows", read).error("invalid_input");
    each([("b", list), ("j", list), ("r", "[1,2]")], |(column, value)| {
        assert_eq!(delete(filter(column, "not in", json!([value]))).ok()["rowsAffected"], 0);
    });

    let store = json!({"table": "w", "set": {"k": list}, "where": filter("k", "=", "c")});
    client.call("update_rows", store).ok();
    delete(json!([{"column": "k", "op": "not in", "values": [list], "brackets_are_text": true}]))
        .ok();
    assert_eq!(db.sql("SELECT k FROM w"), list);
}

#[test]
fn a_whole_number_with_a_point_fits_an_integer() {
    let (db, client) = serve(
        "CREATE DOMAIN age AS int2; CREATE DOMAIN ages AS age[];
         CREATE TABLE t (i int8, d age, a int[], s ages, n numeric, t text)",
    );
    let row = r#"{"i": 9007199254740993.0, "d": "1e3", "a": [[3.0, null], ["-4.0", 0.0]], "s": "{3.0}", "n": 3.0, "t": 3.0}"#;
    client.call("insert_rows", format!(r#"{{"table": "t", "rows": [{row}]}}"#)).ok();
    assert_eq!(db.sql("TABLE t"), "9007199254740993|1000|{{3,NULL},{-4,0}}|{3}|3.0|3.0");
    let update = |value: f64| {
        let filter = filter("d", "in", json!([1000.0]));
        client.call("update_rows", json!({"table": "t", "set": {"i": value}, "where": filter}))
    };
    update(3.5).error_with("query_failed", &["22P02"]);
    update(3.0).ok();
    let read = |value: f64| {
        client.call("read_rows", json!({"table": "t", "where": filter("i", "=", value)}))
    };
    read(3.5).error_with("query_failed", &["22P02"]);
    assert_eq!(read(3.0).column("i"), json!([3]));
    db.sql("ALTER TABLE t ADD PRIMARY KEY (d)");
    assert_eq!(read(3.0).column("i"), json!([3]));
    db.sql("ALTER TABLE t ALTER i TYPE text USING '3.0'");
    assert_eq!(read(3.0).column("i"), json!(["3.0"]));
}

#[test]
fn operators_work_on_types_that_lack_them() {
    let (_db, client) = serve(
        "CREATE SCHEMA closed; REVOKE ALL ON SCHEMA closed FROM :read, :write;
         CREATE TYPE closed.mood AS ENUM ('sad', 'happy'); CREATE DOMAIN feeling AS closed.mood;
         CREATE TYPE closed.pair AS (a int, b text); CREATE DOMAIN couple AS closed.pair;
         CREATE TABLE t (id int PRIMARY KEY, u uuid, e closed.mood, f feeling, p closed.pair,
             c couple, a int[], b box);
         INSERT INTO t VALUES
             (1, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'sad', 'sad', '(1,x)', '(1,x)', '{1}', '(1,1),(0,0)'),
             (20, 'b0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'happy', 'happy', '(2,y)', '(2,y)', '{2}', '(2,2),(0,0)')",
    );
    let long = |filler: &str, last: &str| json!([vec![filler; 1500], vec![last]].concat());
    let cases = [
        ("u", "ilike", json!("A0EE%")),
        ("e", "ilike", json!("SA%")),
        ("f", "like", json!("s_d")),
        ("id", "like", json!("_")),
        ("p", "like", json!("%x%")),
        ("f", "=", json!("sad")),
        ("f", "<", json!("happy")),
        ("f", "in", json!(["sad", "sad"])),
        ("f", "not in", long("happy", "happy")),
        ("p", "=", json!("(1,x)")),
        ("c", "<>", json!("(2,y)")),
        ("c", "in", json!(["(1,x)", "(3,z)"])),
        ("p", "in", long("(3,z)", "(1,x)")),
        ("a", "not in", long("{3}", "{2}")),
        ("b", "in", long("(3,3),(0,0)", "(1,1),(0,0)")),
    ];
    each(cases, |(column, op, value)| {
        let mut arguments = json!({"table": "t", "where": filter(column, op, value)});
        assert_eq!(client.call("read_rows", &arguments).column("id"), json!([1]));
        (arguments["dry_run"], arguments["returning"]) = (true.into(), json!(["id"]));
        assert_eq!(client.call("delete_rows", &arguments).rows(), json!([[1]]));
    });
    let most = json!({"table": "t", "function": "max", "column": "f", "group_by": ["f", "c"]});
    assert_eq!(client.call("aggregate", most).column("max"), json!(["sad", "happy"]));
}
