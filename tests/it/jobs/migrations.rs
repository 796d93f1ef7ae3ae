//! A migration is whole or nothing, says what it locks, and gets out of the way.

use serde_json::{Value, json};

use super::{migrate, statements};
use crate::harness::{Config, Database, each, wait_until};

const SHOP: &str = "SET ROLE :write;
    CREATE TABLE customers (id int PRIMARY KEY); INSERT INTO customers VALUES (1);
    CREATE TABLE orders (id int PRIMARY KEY, customer int, total int, note varchar(9), spare int);
    INSERT INTO orders VALUES (1, 1, 5, 'a'), (2, 1, 7, 'b'); CREATE INDEX by_total ON orders (total);
    ALTER TABLE orders ADD CONSTRAINT positive CHECK (total > 0) NOT VALID;
    CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';";
const COLUMNS: &str = "SELECT string_agg(attname, ' ' ORDER BY attnum) FROM pg_attribute
    WHERE attrelid = 'orders'::regclass AND attnum > 0 AND NOT attisdropped";

#[test]
fn structure_and_rows_change_together_and_each_step_is_measured() {
    let db = Database::new(SHOP);
    let mut call = statements(&[
        "SET LOCAL lock_timeout = '1s'",
        "CREATE TYPE state AS ENUM ('new', 'paid')",
        "ALTER TABLE orders ADD state state",
        "UPDATE orders SET state = ($1::state[])[id]",
        "ALTER TABLE orders ALTER total TYPE int8",
        "CREATE TABLE notes AS SELECT id, note FROM orders",
        "ALTER TABLE orders DROP note",
    ]);
    call["statements"][3]["params"] = json!([["paid", "new"]]);
    let result = Config::new(&db).serve().call("migrate", call).ok();
    assert_eq!(
        db.sql("SELECT state, note FROM orders JOIN notes USING (id) ORDER BY id"),
        "paid|a\nnew|b"
    );
    let steps = result["steps"].as_array().unwrap();
    let lock = json!({"schema": "public", "table": "orders", "mode": "AccessExclusiveLock", "blocks": "reads and writes"});
    assert_eq!(
        (steps.len(), &steps[2]["locks"], &steps[2]["scanned"]),
        (7, &json!([lock]), &json!([]))
    );
    // It has run twice, since it destroys data.
    assert_eq!(locks(&result), ["", "", "orders: reads and writes", "", "", "", ""]);
    assert_eq!([&steps[4]["rewrote"], &steps[3]["scanned"]], [&json!(["public.orders"]); 2]);
    assert_eq!(result["destroyed"][0]["column"], "note");
    assert!(result["note"].to_string().contains("Step 5 rewrote public.orders"));
}

/// The locks of each step, as in `orders: writes`.
fn locks(result: &Value) -> Vec<String> {
    let lock = |it: &Value| format!("{}: {}", it["table"], it["blocks"]).replace('"', "");
    let of_step = |it: &Value| Vec::from_iter(it["locks"].as_array().unwrap().iter().map(lock));
    result["steps"].as_array().unwrap().iter().map(|step| of_step(step).join(", ")).collect()
}

#[test]
fn a_step_lists_only_the_blocking_locks_that_it_adds() {
    let db = Database::new(SHOP);
    let client = Config::new(&db).serve();
    let cases = [
        ("SELECT FROM customers", ""),
        ("CREATE INDEX ON orders (note)", "orders: writes"),
        ("CREATE INDEX ON orders (spare)", ""),
        ("ALTER TABLE customers ADD name text", "customers: reads and writes"),
        ("ALTER TABLE orders ADD extra int", "orders: reads and writes"),
        ("CREATE INDEX ON orders (extra)", ""),
    ];
    let result = migrate(&client, &cases.map(|it| it.0)).ok();
    assert_eq!(locks(&result), cases.map(|it| it.1));

    let mut long = vec!["SELECT 1"; 60];
    (long[3], long[30]) = ("LOCK orders IN SHARE MODE", "LOCK customers IN SHARE MODE");
    long[40] = "ALTER TABLE orders ADD last int";
    let joined = migrate(&client, &long).ok();
    assert_eq!(locks(&joined), ["orders: reads and writes, customers: writes"]);
}

#[test]
fn a_note_gives_each_reason_and_each_way_once() {
    let db = Database::new(SHOP);
    let steps = [
        "CREATE INDEX ON orders (note)",
        "ALTER TABLE orders ADD CHECK (total < 9)",
        "CREATE INDEX ON orders (spare)",
        "DROP TABLE IF EXISTS absent",
        "DROP TABLE IF EXISTS absent",
    ];
    let note = migrate(&Config::new(&db).serve(), &steps).ok()["note"].to_string();
    let once = [
        "Step 1 scanned public.orders and step 3 scanned public.orders",
        "Step 2 scanned",
        "on a large table",
        "To build an index without blocking",
        "NOT VALID",
        "does not exist",
    ];
    each(once, |words| assert_eq!(note.matches(words).count(), 1, "{note}"));
}

#[test]
fn a_list_that_is_cut_several_times_gets_one_sentence_with_the_total() {
    let db = Database::new("");
    let text = "é".repeat(20) + &"\"".repeat(450);
    let views = (0..48).map(|n| format!("CREATE VIEW v{n} AS SELECT '{text}'::text AS a;"));
    let script = String::from_iter(views) + "SELECT 1";
    let client = Config::new(&db).set("limits.bytes", 40_000).serve();
    let result = client.call("migrate", json!({"script": script})).ok();
    let (note, shown) = (result["note"].to_string(), result["steps"].as_array().unwrap().len());
    assert!(shown < 49 / 2 && note.contains(&format!("{} more steps", 49 - shown)), "{note}");
    assert_eq!(note.matches("more steps").count(), 1, "{note}");
}

#[test]
fn a_failure_at_any_step_leaves_nothing_and_names_the_step() {
    let db = Database::new(SHOP);
    let (client, first) = (Config::new(&db).set("limits.write_rows", 1).serve(), db.sql(COLUMNS));
    let cases = [
        ("SELECT 1 / 0", "statement 2: "),
        ("ALTR TABLE orders", "statement 2: "),
        ("COMMIT", "statement 2: transaction control"),
        ("ROLLBACK", "statement 2: transaction control"),
        ("BEGIN", "statement 2: transaction control"),
        ("DO $$ BEGIN COMMIT; END $$", "statement 2: transaction control"),
        ("SELECT 1; SELECT 2", "an item of its own"),
        ("CREATE INDEX CONCURRENTLY ON orders (note)", "use maintain"),
        ("UPDATE orders SET total = 9", "-bulk-rows"),
        ("ALTER TABLE orders DROP note", "drop_rows"),
    ];
    each(cases, |(sql, why)| {
        let refusal = migrate(&client, &["ALTER TABLE orders ADD extra int", sql, "SELECT 1"]);
        assert!(
            refusal.refused().contains(why) && refusal.text.contains("not applied"),
            "{}",
            refusal.text
        );
        assert_eq!(db.sql(COLUMNS), first);
    });
}

#[test]
fn the_steps_agree_with_what_another_session_can_do_meanwhile() {
    let db = Database::new(SHOP);
    let client = Config::new(&db).set("limits.blocking", "1m").serve();
    // Each statement, and whether it scans and rewrites the table.
    let cases = [
        ("ALTER TABLE orders ADD x int DEFAULT 1", false, false),
        ("ALTER TABLE orders ADD x float8 DEFAULT random()", true, true),
        ("ALTER TABLE orders DROP spare", false, false),
        ("ALTER TABLE orders RENAME note TO remark", false, false),
        ("ALTER TABLE orders ALTER note TYPE text", false, false),
        ("ALTER TABLE orders ALTER total SET NOT NULL", true, false),
        ("ALTER TABLE orders ALTER total SET DEFAULT 1", false, false),
        ("ALTER TABLE orders ALTER total SET STATISTICS 50", false, false),
        ("ALTER TABLE orders SET (fillfactor = 70)", false, false),
        ("ALTER TABLE orders ADD CHECK (total < 9)", true, false),
        ("ALTER TABLE orders ADD CHECK (total < 9) NOT VALID", false, false),
        ("ALTER TABLE orders VALIDATE CONSTRAINT positive", true, false),
        ("ALTER TABLE orders ADD FOREIGN KEY (customer) REFERENCES customers", true, false),
        ("ALTER TABLE orders ADD UNIQUE (note)", true, false),
        ("ALTER TABLE orders ENABLE ROW LEVEL SECURITY", false, false),
        ("CREATE INDEX ON orders (note)", true, false),
        ("REINDEX INDEX by_total", true, false),
        ("DROP INDEX by_total", false, false),
        ("ALTER INDEX by_total RENAME TO by_sum", false, false),
        (
            "CREATE TRIGGER t BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION nothing()",
            false,
            false,
        ),
        ("CREATE TABLE lines (id int REFERENCES orders)", false, false),
        ("CREATE VIEW sums AS SELECT sum(total) FROM orders", false, false),
        ("COMMENT ON TABLE orders IS 'x'", false, false),
        ("ANALYZE orders", false, false),
    ];
    let (mut gate, mut other) =
        (db.psql.hold(""), db.psql.hold("SET lock_timeout = 20; CREATE FUNCTION pg_temp.can(sql text) RETURNS bool LANGUAGE plpgsql
           AS 'BEGIN EXECUTE sql; RETURN true; EXCEPTION WHEN lock_not_available THEN RETURN false; END';"));
    each(cases, |(sql, scans, rewrites)| {
        // The migration stays open until the gate lets it through.
        gate.run("SELECT pg_advisory_lock(1);");
        let mut call =
            statements(&[sql, "SET lock_timeout = 0", "SELECT pg_advisory_xact_lock(1)"]);
        call["dry_run"] = true.into();
        let call = client.start("migrate", call);
        wait_until("it is at the gate", || {
            gate.run("SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database());") == "1"
        });
        let mut can = |sql: &str| other.run(&format!("SELECT pg_temp.can('{sql}');")) == "t";
        let (reads, writes) =
            (can("SELECT FROM orders WHERE total = 0"), can("DELETE FROM orders WHERE total = 0"));
        gate.run("SELECT pg_advisory_unlock(1);");
        let step = client.outcome(call).ok()["steps"][0].take();
        let lock = step["locks"].as_array().unwrap().iter().find(|lock| lock["table"] == "orders");
        let blocks = [None, Some("writes"), Some("reads and writes")]
            [usize::from(!reads) + usize::from(!writes)];
        let has = |list: &str| step[list].as_array().unwrap().contains(&json!("public.orders"));
        assert_eq!(
            (lock.map(|it| it["blocks"].as_str().unwrap()), has("scanned"), has("rewrote")),
            (blocks, scans, rewrites)
        );
    });
}

#[test]
fn a_change_yields_to_a_waiting_session_or_where_it_cannot_look() {
    let db = Database::new(SHOP);
    let config = || Config::new(&db).set("limits.blocking", "200ms");
    let slow = |seconds| json!({"sql": format!("DO $$ BEGIN ALTER TABLE orders ADD x int; PERFORM pg_sleep({seconds}); END $$"), "dry_run": true});
    let client = config().serve();
    client.call("execute_ddl", slow(0.6)).ok();
    let call = client.start("execute_ddl", slow(50.0));
    db.wait_until_sleeping();
    assert_eq!(db.sql("SELECT count(*) FROM orders"), "2");
    client
        .outcome(call)
        .error_with("query_rejected", &["another session", "blocking", "maintain", "not applied"]);
    let alone = config().set("databases.db.max_connections", 1).serve();
    alone.call("execute_ddl", slow(50.0)).error_with("query_rejected", &["No second connection"]);
}

#[test]
fn the_cap_holds_where_no_step_changes_structure() {
    let db = Database::new(SHOP);
    let client = Config::new(&db).set("limits.write_rows", 1).serve();
    client
        .call("migrate", statements(&["DELETE FROM orders"]))
        .error_with("query_rejected", &["write_rows"]);
    assert_eq!(db.sql("SELECT count(*) FROM orders"), "2");
}

#[test]
fn a_change_yields_to_queries_that_each_give_up_sooner_than_the_limit() {
    let db = Database::new(SHOP);
    let client = Config::new(&db).set("limits.blocking", "1s").serve();
    let slow = statements(&["ALTER TABLE orders ADD x int", "SELECT pg_sleep(8)"]);
    let call = client.start("migrate", slow);
    db.wait_until_sleeping();
    db.sql(
        "SET lock_timeout = 200; DO $$ BEGIN LOOP
           BEGIN LOCK orders IN ACCESS SHARE MODE; RETURN; EXCEPTION WHEN lock_not_available THEN END;
         END LOOP; END $$",
    );
    client.outcome(call).error_with("query_rejected", &["blocking limit", "not applied"]);
}
