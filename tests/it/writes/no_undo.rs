//! A write that would lose data for good needs `no_undo`.

use serde_json::json;

use crate::harness::{Config, Database, each};

/// A value of over 1 MB is not recorded.
const TABLE: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v text);
    INSERT INTO t VALUES (1, repeat('x', 2000000)), (2, 'small');";
const LOSS: &str = "DELETE FROM t WHERE id = 1";
const COUNT: &str = "SELECT count(*) FROM t";

#[test]
fn every_tool_refuses_the_loss_until_the_call_permits_it() {
    let first = json!([{"column": "id", "op": "=", "value": 1}]);
    let calls = [
        ("execute_sql", json!({"sql": LOSS})),
        ("execute_batch", json!({"statements": [{"sql": LOSS}]})),
        ("migrate", json!({"statements": [{"sql": LOSS}]})),
        ("migrate", json!({"statements": [{"sql": "CREATE TABLE other ()"}, {"sql": LOSS}]})),
        ("delete_rows", json!({"table": "t", "where": first})),
        ("update_rows", json!({"table": "t", "set": {"v": ""}, "where": first})),
        ("execute_bulk", json!({"table": "t", "action": "delete", "where": "id = 1"})),
    ];
    each(calls, |(tool, mut call)| {
        let db = Database::new(TABLE);
        let client = Config::new(&db).with_jobs().serve();
        let large = || db.sql("SELECT count(*) FROM t WHERE length(v) > 9");
        client
            .call(tool, &call)
            .error_with("query_rejected", &["could not be undone", "no_undo: true"]);
        assert_eq!(large(), "1");
        call["no_undo"] = true.into();
        assert!(client.call(tool, &call).ok()["undo"].is_null());
        assert_eq!(large(), "0");
    });
}

#[test]
fn it_only_permits_and_the_audit_line_shows_it() {
    let db = Database::new(TABLE);
    let config = Config::new(&db).set("audit", "audit.log");
    let client = config.serve();
    let id = client.execute_for_good("DELETE FROM t WHERE id = 2").ok()["undo"].take();
    client.call("undo", json!({"id": id})).ok();
    let tried = client.call("execute_sql", json!({"sql": LOSS, "dry_run": true})).ok();
    assert!(tried["note"].to_string().contains("needs no_undo"), "{tried}");
    let strict = Config::new(&db).set("undo.required", true).serve();
    strict.execute_for_good(LOSS).error_with("query_rejected", &["takes only changes"]);
    assert_eq!(db.sql(COUNT), "2");
    let log = config.folder.read("audit.log");
    let is_marked = |tool: &str| {
        let line = log.lines().find(|line| line.contains(&format!(r#""tool":"{tool}""#)));
        line.unwrap().contains(r#""noUndo":true"#)
    };
    assert_eq!([is_marked("execute_sql"), is_marked("undo")], [true, false]);
}

#[test]
fn it_is_not_needed_where_nothing_is_lost_or_nobody_counts_on_an_undo() {
    let ways: [fn(Config) -> Config; 2] =
        [|it| it.set("undo", "off"), |it| it.caller("tools", json!(["execute_sql"]))];
    each(ways, |way| {
        let db = Database::new(TABLE);
        way(Config::new(&db)).serve().execute(LOSS).ok();
        assert_eq!(db.sql(COUNT), "1");
    });
    let db = Database::new(TABLE);
    let entry =
        json!({"description": "Ours.", "mode": "write", "databases": ["db"], "login": "write"});
    let statements = format!("-- name: lose\n{LOSS}");
    let client = Config::new(&db).catalog(&statements, json!({"lose": entry})).serve();
    assert!(
        client.execute("INSERT INTO t VALUES (4, lo_from_bytea(0, 'abc'))").ok()["undo"].is_null()
    );
    client.call("lose", "{}").ok();
    assert_eq!(db.sql("SELECT min(id) FROM t"), "2");
}
