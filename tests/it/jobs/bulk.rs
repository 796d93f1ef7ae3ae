//! A bulk change touches the rows that it found, each once, and says how far it got.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::{Value, json};

use crate::harness::{Client, Config, Database, Fault, Proxy, each, wait_until};

const TABLE: &str =
    "CREATE TABLE t (id int PRIMARY KEY, n int, hits int DEFAULT 0 CHECK (hits < 2));
    INSERT INTO t SELECT i, i FROM generate_series(1, 3000) i;";
const HITS: &str =
    "SELECT count(*) FILTER (WHERE hits = 1), max(id) FILTER (WHERE hits = 1) FROM t";

/// Each changed row raises the average, so a condition that drifted would take more rows.
fn below_average() -> Value {
    json!({"table": "t", "action": "update", "set": "n = n + 100000, hits = hits + 1 -- once",
        "where": "t.n < (SELECT avg(n) FROM t WHERE id > 0) AND id > 0"})
}

pub fn with(mut call: Value, more: Value) -> Value {
    call.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    call
}

fn listed_cursor(client: &Client) -> Value {
    let summary = client.call("list_writes", "{}").column("summary")[0].take();
    json!({"cursor": summary.as_str().unwrap().split_once("nextCursor: ").unwrap().1})
}

#[test]
fn only_the_rows_that_matched_at_first_change_and_one_undo_takes_them_back() {
    let db = Database::new(TABLE);
    let config = Config::new(&db).with_jobs().set("undo.folder", "./undo");
    let client = config.serve();
    let dry = client.call("execute_bulk", with(below_average(), json!({"dry_run": true}))).ok();
    assert_eq!(
        (&dry["rowsAffected"], dry["diff"][0]["rows"].as_array().unwrap().len()),
        (&json!(1500), 100)
    );
    let done = client.call("execute_bulk", with(below_average(), json!({"expect_rows": 1500})));
    assert_eq!(
        (done.changes(), db.sql(HITS)),
        (vec!["public.t +0 ~1500 -0".into()], "1500|1500".into())
    );
    assert_eq!(client.call("list_writes", "{}").column("id"), json!([done.ok()["undo"]]));

    let undo = json!({"id": done.ok()["undo"]});
    db.sql("UPDATE t SET n = 0 WHERE id = 1");
    client.call("undo", &undo).error_with("query_rejected", &["changed since", "not applied"]);
    assert_eq!(db.sql(HITS), "1500|1500");
    db.sql("UPDATE t SET n = 100001 WHERE id = 1");
    let undone = client.call("undo", &undo).ok();
    assert_eq!(
        (&undone["rowsAffected"], db.sql("SELECT count(*) FROM t WHERE n = id AND hits = 0")),
        (&json!(1500), "3000".into())
    );
    client.call("undo", json!({"id": undone["undo"]})).ok();
    assert_eq!(db.sql(HITS), "1500|1500");
}

#[test]
fn a_delete_follows_a_composite_key_through_partitions_and_counts_its_cascade() {
    let db = Database::new(
        r#"CREATE TABLE "T" (day date, name text, PRIMARY KEY (day, name)) PARTITION BY RANGE (day);
           CREATE TABLE old PARTITION OF "T" FOR VALUES FROM (MINVALUE) TO ('2024-01-03'); CREATE TABLE new PARTITION OF "T" DEFAULT;
           CREATE TABLE child (id serial PRIMARY KEY, day date, name text, FOREIGN KEY (day, name) REFERENCES "T" ON DELETE CASCADE);
           INSERT INTO "T" SELECT date '2024-01-01' + i % 5, '["a,\' || i FROM generate_series(1, 600) i;
           INSERT INTO child (day, name) TABLE "T""#,
    );
    let call = json!({"table": "T", "action": "delete", "where": "true"});
    let tight = Config::new(&db)
        .with_jobs()
        .set("limits.bulk_rows", 600)
        .serve()
        .call("execute_bulk", &call)
        .ok();
    assert!(
        tight["nextCursor"].is_string() && tight["note"].to_string().contains("bulk_rows"),
        "{tight}"
    );
    let left = 600 - tight["rowsAffected"].as_u64().unwrap();
    assert!(left >= 300 && db.sql("SELECT count(*) FROM child") == left.to_string());
    // Another process has not kept the rows that were found.
    let rest = Config::new(&db)
        .with_jobs()
        .set("undo", "memory")
        .serve()
        .call("execute_bulk", with(call, json!({"cursor": tight["nextCursor"], "no_undo": true})))
        .ok();
    assert_eq!(
        (&rest["rowsAffected"], &rest["undo"], db.sql(r#"TABLE "T""#)),
        (&json!(left), &json!(null), String::new())
    );
}

#[test]
fn what_cannot_be_done_safely_is_refused_before_any_row_changes() {
    let db = Database::new(&format!(
        "{TABLE} CREATE TABLE loose AS TABLE t;
         CREATE TABLE derived (n int, id int GENERATED ALWAYS AS (-n) STORED PRIMARY KEY); INSERT INTO derived VALUES (1)"
    ));
    let client = Config::new(&db).with_jobs().set("limits.bulk_rows", 2000).serve();
    let cases = [
        (json!({"table": "loose"}), "primary key"),
        (json!({"set": "id = -id"}), "change the key"),
        (json!({"set": "(hits, id) = (1, -id)"}), "change the key"),
        (json!({"table": "derived", "set": "n = 2", "where": "true"}), "change the key"),
        (json!({"set": "hits = 1 WHERE true"}), "nothing but assignments"),
        (json!({"set": "hits = 1 /*", "where": "*/ true"}), "where: "),
        (json!({"where": "id = 1) OR (true"}), "where: "),
        (json!({"where": "id = 1 UNION SELECT"}), "42601"),
        (json!({"where": "id = $1"}), "no params"),
        (json!({"where": "true"}), "bulk_rows"),
        (json!({"expect_rows": 7}), "expect_rows"),
        (json!({"action": "delete"}), "takes none"),
        (json!({"cursor": "nonsense"}), "cursor"),
    ];
    each(cases, |(change, why)| {
        let refusal = client.call("execute_bulk", with(below_average(), change));
        assert!(
            refusal.is_error && refusal.text.contains(why) && refusal.text.contains("not applied"),
            "{}",
            refusal.text
        );
    });
    assert_eq!(db.sql(HITS), "0|");
    let none = client.call("execute_bulk", with(below_average(), json!({"where": "false"}))).ok();
    assert_eq!((&none["rowsAffected"], none.get("nextCursor")), (&json!(0), None));
    client.execute("DELETE FROM t").error_with("query_rejected", &["use execute_bulk"]);
}

#[test]
fn a_row_that_another_session_holds_delays_no_other_and_is_skipped_unless_it_still_matches() {
    let db = Database::new(TABLE);
    let client = Config::new(&db).with_jobs().serve();
    let mut other = db.psql.hold("BEGIN; UPDATE t SET n = CASE id WHEN 500 THEN 1 ELSE 9999999 END WHERE id IN (500, 501); DELETE FROM t WHERE id = 502;");
    let call = client.start("execute_bulk", below_average());
    wait_until("every row before the held one has committed", || db.sql(HITS) == "499|499");
    other.run("COMMIT;");
    let result = client.outcome(call).ok();
    assert_eq!(
        (&result["rowsAffected"], &result["skipped"], db.sql(HITS)),
        (&json!(1498), &json!(2), "1498|1500".into())
    );
}

#[test]
fn a_job_that_fails_says_how_far_it_got_and_goes_on_with_the_same_rows() {
    let db =
        Database::new(&format!("{TABLE} ALTER TABLE t ADD CONSTRAINT snag CHECK (n <> 100900)"));
    let client = Config::new(&db).with_jobs().serve();
    let stopped = client.call("execute_bulk", below_average()).ok();
    let done = &stopped["rowsAffected"];
    assert!(
        db.sql(HITS) == format!("{done}|{done}") && stopped["note"].to_string().contains("snag"),
        "{stopped}"
    );
    let again = with(below_average(), json!({"cursor": stopped["nextCursor"]}));
    assert_eq!(listed_cursor(&client)["cursor"], again["cursor"]);
    client
        .call("execute_bulk", with(again.clone(), json!({"where": "true"})))
        .error_with("invalid_input", &["another change"]);
    db.sql("ALTER TABLE t DROP CONSTRAINT snag");
    client.call("execute_bulk", &again).ok();
    client.call("execute_bulk", &again).error_with("invalid_input", &["has finished"]);
    assert_eq!(db.sql(HITS), "1500|1500");
}

#[test]
fn a_job_that_is_killed_and_resumed_changes_each_row_once_while_others_insert_and_delete() {
    let db = Database::new(TABLE);
    let proxy = Proxy::new(db.write.port);
    let config = Config::with_logins(&db.read, &db.write.via(proxy.port))
        .with_jobs()
        .set("undo.folder", "./undo");
    let call = with(below_average(), json!({"where": "n <= 3000"}));
    let is_done = AtomicBool::new(false);
    let churn = || {
        let mut other = db.psql.hold("");
        for turn in (1..150).take_while(|_| !is_done.load(Ordering::Relaxed)) {
            other.run(&format!("DELETE FROM t WHERE id = 3001 - 20 * {turn}; INSERT INTO t VALUES (3000 + {turn}, 0); SELECT pg_sleep(0.01);"));
        }
    };
    let mut cursor = json!({});
    thread::scope(|scope| {
        for (turn, fault) in
            [Fault::SilenceAfter, Fault::SilenceBefore, Fault::SilenceAfter, Fault::SilenceAfter]
                .into_iter()
                .enumerate()
        {
            let (client, before) = (config.serve(), db.sql("SELECT max(id) FROM t WHERE hits = 1"));
            proxy.on(b"SET TRANSACTION READ ONLY", fault);
            client.start("execute_bulk", with(call.clone(), cursor.clone()));
            let has_moved = || db.sql("SELECT max(id) FROM t WHERE hits = 1") != before;
            wait_until("a batch is at its commit", || {
                proxy.sprung() && (fault == Fault::SilenceBefore || has_moved())
            });
            client.signal("KILL");
            client.wait();
            proxy.cut();
            // The first cursor is used throughout, although it soon lies behind.
            if turn == 0 {
                cursor = listed_cursor(&config.serve());
                scope.spawn(churn);
            }
        }
        let finished = config.serve().call("execute_bulk", with(call, cursor)).ok();
        is_done.store(true, Ordering::Relaxed);
        assert!(finished.get("nextCursor").is_none() && finished["undo"].is_string(), "{finished}");
    });
    assert_eq!(db.sql("SELECT count(*) FILTER (WHERE hits <> (id <= 3000)::int), count(*) FILTER (WHERE id > 3000) > 0 FROM t"), "0|t");
}

#[test]
fn a_row_that_the_jobs_own_cascade_has_changed_is_checked_again() {
    let db = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t ON DELETE SET NULL);
         INSERT INTO t SELECT i, nullif(greatest(i - 150, 0), 0) FROM generate_series(1, 300) i;
         CREATE TABLE lists (id int[] PRIMARY KEY)",
    );
    let config = Config::new(&db).with_jobs();
    let (client, call) = (
        config.serve(),
        json!({"table": "t", "action": "delete", "where": "id <= 150 OR parent IS NOT NULL"}),
    );
    let done = client.call("execute_bulk", &call).ok();
    // The first batch has taken the parents of 151 to 250.
    let kept = db.sql("SELECT count(*) FROM t WHERE id BETWEEN 151 AND 250");
    assert_eq!(
        (done["skipped"].to_string(), kept),
        (db.sql("SELECT count(*) FROM t"), "100".into())
    );
    client
        .call("execute_bulk", with(call, json!({"table": "lists", "where": "true"})))
        .error_with("query_rejected", &["holds an array"]);
}

#[test]
fn a_dry_run_warns_where_cascades_would_pass_the_cap() {
    let db = Database::new(&format!(
        "{TABLE} CREATE TABLE child (t int PRIMARY KEY REFERENCES t ON DELETE CASCADE); INSERT INTO child SELECT id FROM t"
    ));
    let client = Config::new(&db).with_jobs().set("limits.bulk_rows", 4000).serve();
    let warns = |condition: &str| {
        let call = json!({"table": "t", "action": "delete", "where": condition, "dry_run": true});
        client.call("execute_bulk", call).ok()["note"].to_string().contains("stop part of the way")
    };
    assert_eq!([warns("true"), warns("id <= 2000")], [true, false]);
}

#[test]
fn a_row_that_another_session_and_then_the_jobs_cascade_have_changed_is_skipped() {
    let db = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, status text, boss int REFERENCES t ON DELETE SET NULL);
         INSERT INTO t SELECT i, 'left', CASE i WHEN 900 THEN 150 END FROM generate_series(1, 1000) i",
    );
    let config = Config::new(&db).with_jobs().set("undo.folder", "./undo");
    let client = config.serve();
    let mut other = db.psql.hold("BEGIN; SELECT FROM t WHERE id = 101 FOR UPDATE;");
    let call = json!({"table": "t", "action": "delete", "where": "status = 'left'"});
    let call = client.start("execute_bulk", call);
    wait_until("the first batch is done", || db.sql("SELECT min(id) FROM t") == "101");
    other.run("UPDATE t SET status = 'active' WHERE id = 900; DELETE FROM t WHERE id IN (901, 902); COMMIT;");
    let done = client.outcome(call).ok();
    assert_eq!((&done["skipped"], db.sql("SELECT id FROM t")), (&json!(3), "900".into()));
    let note = done["note"].to_string();
    assert!(note.contains("1 no longer matched") && note.contains("2 were gone"), "{note}");
}

#[test]
fn a_delete_spares_a_user_who_has_ordered_since_or_is_ordering_now() {
    let db = Database::new(
        "CREATE TABLE users (id int PRIMARY KEY); INSERT INTO users SELECT generate_series(1, 400);
         CREATE TABLE orders (buyer int PRIMARY KEY REFERENCES users ON DELETE CASCADE);
         CREATE TABLE snag (id int REFERENCES users); INSERT INTO snag VALUES (101)",
    );
    let config = Config::new(&db).with_jobs().set("undo.folder", "./undo");
    let client = config.serve();
    let call = json!({"table": "users", "action": "delete", "where": "NOT EXISTS (SELECT FROM orders WHERE buyer = users.id)"});
    let stopped = client.call("execute_bulk", &call).ok();
    db.sql("DELETE FROM snag; INSERT INTO orders VALUES (300)");
    let mut ordering = db.psql.hold("BEGIN; INSERT INTO orders VALUES (200);");
    let call = client.start("execute_bulk", with(call, json!({"cursor": stopped["nextCursor"]})));
    wait_until("a lone row waits for its lock", || {
        db.backends("wait_event_type = 'Lock' AND query_start < now() - interval '300ms'") == 1
    });
    ordering.run("COMMIT;");
    let done = client.outcome(call).ok();
    let left = db.sql("SELECT id, buyer FROM users LEFT JOIN orders ON buyer = id ORDER BY id");
    assert_eq!((&done["skipped"], &*left), (&json!(2), "200|200\n300|300"));
    client.call("undo", json!({"id": done["undo"]})).ok();
    assert_eq!(db.sql("SELECT count(*) FROM users"), "400");
}

#[test]
fn an_update_checks_a_row_that_its_own_trigger_has_changed() {
    let db = Database::new(&format!(
        "{TABLE} CREATE FUNCTION close() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN UPDATE t SET n = 0 WHERE id = 2000; RETURN NULL; END';
         CREATE TRIGGER close AFTER UPDATE ON t FOR EACH ROW WHEN (new.id = 1) EXECUTE FUNCTION close()"
    ));
    let call = json!({"table": "t", "action": "update", "set": "hits = 1", "where": "n > 0"});
    let done = Config::new(&db).with_jobs().serve().call("execute_bulk", call).ok();
    assert_eq!(
        (&done["skipped"], db.sql("SELECT id FROM t WHERE hits = 0")),
        (&json!(1), "2000".into())
    );
}
