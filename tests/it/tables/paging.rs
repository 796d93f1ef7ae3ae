//! Following the note of a result that was cut gives each row once.

use serde_json::{Value, json};

use super::{filter, serve};
use crate::harness::{Client, Config, Database, each};

/// Enough rows, out of order, for a sort with a limit to shuffle its ties.
const ROWS: &str = "SELECT n * 7 % 30 + 1 AS id, n % 2 AS tie FROM generate_series(1, 30) n";

/// The sorted `id` of every page.
fn page_through(client: &Client, tool: &str, mut arguments: Value) -> Vec<u64> {
    let mut ids = Vec::new();
    loop {
        let page = client.call(tool, &arguments);
        let id = |id: &Value| id.as_u64().unwrap();
        ids.extend(page.column("id").as_array().unwrap().iter().map(id));
        let Some(note) = page.ok()["note"].as_str().map(str::to_owned) else { break };
        match note.split_once("offset ") {
            Some((_, next)) => arguments["offset"] = next.split('.').next().into(),
            None => {
                assert!(note.contains("start again") && arguments.get("order_by").is_none());
                arguments["order_by"] = json!([{"column": "tie"}]);
                ids.clear();
            }
        }
    }
    ids.sort();
    ids
}

#[test]
fn pages_hold_each_row_once_whatever_keys_the_table_has() {
    let tables = [
        ("keyed", "ALTER TABLE keyed ADD PRIMARY KEY (id)"),
        (
            "pair",
            "ALTER TABLE pair ALTER id SET NOT NULL, ALTER tie SET NOT NULL, ADD UNIQUE (tie, id)",
        ),
        ("keyless", "ALTER TABLE keyless ADD j json DEFAULT '{}', ADD p point"),
        ("as_json", "ALTER TABLE as_json ALTER id TYPE json USING to_json(id)"),
        ("nulls", "ALTER TABLE nulls ADD k int UNIQUE"),
        (
            "part",
            "ALTER TABLE part ALTER tie SET NOT NULL; CREATE UNIQUE INDEX ON part (tie) WHERE id = 1",
        ),
        (
            "hidden",
            "ALTER TABLE hidden ADD k serial PRIMARY KEY; REVOKE ALL ON hidden FROM :read; GRANT SELECT (id, tie) ON hidden TO :read",
        ),
        (
            "parent",
            "CREATE TABLE child () INHERITS (parent); INSERT INTO child TABLE parent; DELETE FROM ONLY parent; ALTER TABLE parent ADD PRIMARY KEY (tie)",
        ),
        ("viewed", "ALTER TABLE viewed RENAME TO under; CREATE VIEW viewed AS TABLE under"),
    ];
    let setup = tables.map(|(name, rest)| format!("CREATE TABLE {name} AS {ROWS}; {rest};"));
    let (_db, client) = serve(&setup.concat());
    each(tables, |(table, _)| {
        let by_tie = json!({"order_by": [{"column": "tie", "direction": "desc"}]});
        each([json!({}), by_tie], |mut arguments| {
            (arguments["table"], arguments["limit"]) = (table.into(), 4.into());
            assert_eq!(page_through(&client, "read_rows", arguments), Vec::from_iter(1..=30));
        });
    });
}

#[test]
fn pages_follow_a_cut_at_the_byte_cap_and_go_through_groups() {
    let db = Database::new(&format!(
        "CREATE TABLE t AS {ROWS}; ALTER TABLE t ADD PRIMARY KEY (id), ADD pad text DEFAULT repeat('x', 300)"
    ));
    let client = Config::new(&db).set("limits.bytes", 2000).set("limits.rows", 8).serve();
    let groups = json!({"table": "t", "function": "count", "group_by": ["id"]});
    each([("read_rows", json!({"table": "t"})), ("aggregate", groups)], |(tool, arguments)| {
        assert_eq!(page_through(&client, tool, arguments), Vec::from_iter(1..=30));
    });
}

#[test]
fn the_very_next_read_sees_a_key_come_or_go() {
    let (db, client) = serve(&format!("CREATE TABLE t AS {ROWS}"));
    let steps = [
        ("SELECT", false),
        ("ALTER TABLE t ADD UNIQUE (id)", false),
        ("ALTER TABLE t ALTER id SET NOT NULL", true),
        ("ALTER TABLE t ALTER id DROP NOT NULL", false),
        ("ALTER TABLE t DROP CONSTRAINT t_id_key, ADD PRIMARY KEY (id)", true),
        ("ALTER TABLE t RENAME id TO k", true),
        ("ALTER TABLE t DROP CONSTRAINT t_pkey", false),
        ("CREATE UNIQUE INDEX ON t (k)", true),
        ("ALTER TABLE t ADD PRIMARY KEY (k)", true),
        ("CREATE TABLE child () INHERITS (t)", false),
    ];
    for (change, has_key) in steps {
        db.sql(change);
        let page = client.call("read_rows", json!({"table": "t", "limit": 1})).ok();
        assert_eq!(page["note"].as_str().unwrap().contains("offset 1"), has_key, "{change}");
        assert_eq!(page["rows"][0][0] == 1, has_key, "{change}");
    }
}

#[test]
fn a_read_of_one_row_by_a_key_that_has_gone_advises_no_offset() {
    let (db, client) = serve("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let first = json!({"table": "t", "limit": 1, "where": filter("id", "=", 1)});
    assert_eq!(client.call("read_rows", &first).ok()["truncated"], false);
    db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1)");
    assert!(client.call("read_rows", &first).text.contains("start again"));
}

#[test]
fn a_unique_column_that_kept_its_nulls_is_no_key() {
    let (db, client) = serve(&format!("CREATE TABLE t AS {ROWS}; ALTER TABLE t ADD k int UNIQUE"));
    // From Postgres 18 on, the catalogs then mark the column as not null.
    let has_syntax = db.sql("SELECT current_setting('server_version_num')::int >= 180000") == "t";
    let constraint = if has_syntax { "NOT NULL k" } else { "CHECK (k IS NOT NULL)" };
    db.sql(&format!("ALTER TABLE t ADD {constraint} NOT VALID"));
    let by_tie = json!({"table": "t", "limit": 4, "order_by": [{"column": "tie"}]});
    assert_eq!(page_through(&client, "read_rows", by_tie), Vec::from_iter(1..=30));
}
