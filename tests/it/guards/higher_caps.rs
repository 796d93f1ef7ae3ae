//! A write may pass `write_rows` to fill the caller's own new table, or as a migration under `bulk_rows`.

use serde_json::{Value, json};

use crate::harness::{Client, Config, Database, Outcome, each};

const SCHEMA: &str = "SET ROLE :write;
    CREATE TABLE old (id int PRIMARY KEY, n int); INSERT INTO old SELECT generate_series(1, 600);
    CREATE TABLE log (id int); CREATE TABLE whole (id int) PARTITION BY RANGE (id);
    CREATE FUNCTION copy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      EXECUTE format('INSERT INTO %I SELECT generate_series(1, %s)', TG_ARGV[0], TG_ARGV[1]); RETURN NEW;
    END $$";

fn ddl(client: &Client, sql: &str) -> Outcome {
    client.call("execute_ddl", json!({"sql": sql}))
}

fn list(statements: &[&str]) -> Value {
    json!({"statements": Value::from_iter(statements.iter().map(|sql| json!({"sql": sql})))})
}

fn fill(table: &str, rows: u32) -> String {
    format!("INSERT INTO {table} SELECT generate_series(1001, 1000 + {rows})")
}

#[test]
fn a_caller_may_fill_its_own_new_table_with_any_tool() {
    let db = Database::new(SCHEMA);
    let client = Config::new(&db).serve();
    ddl(&client, "CREATE TABLE mine (id int)").ok();
    let rows = Value::from_iter((0..500).map(|id| json!({"id": id})));
    let cases = [
        ("insert_rows", json!({"table": "mine", "rows": rows})),
        ("execute_sql", json!({"sql": format!("DO $$ BEGIN {}; END $$", fill("mine", 500))})),
        ("execute_batch", list(&[&fill("mine", 500), "UPDATE old SET n = 1 WHERE id <= 100"])),
        ("migrate", list(&["ALTER TABLE mine ADD v text", &fill("mine", 500)])),
    ];
    each(cases, |(tool, arguments)| _ = client.call(tool, arguments).ok());
    let most = client.execute(&fill("mine", 10_000)).ok();
    assert_eq!(db.sql("SELECT count(*) FROM mine"), "12000");
    client.call("undo", json!({"id": most["undo"]})).ok();

    let refused = |outcome: Outcome, words| outcome.error_with("query_rejected", &[words]);
    refused(client.execute(&fill("mine", 10_001)), "over the limit of 10000");
    refused(
        client.execute(&fill("mine", 1_000_000)),
        "the 10000 for a table that you have just made",
    );
    refused(client.execute("UPDATE mine SET id = 0"), "write_rows limit of 100");
    refused(client.execute("DELETE FROM mine"), "write_rows limit of 100");
    refused(client.execute(&fill("old", 101)), "write_rows limit of 100");
    let both = list(&[&fill("mine", 500), &fill("old", 101)]);
    refused(
        client.call("execute_batch", both),
        "change 101 rows, over the write_rows limit of 100",
    );
    assert_eq!(db.sql("SELECT count(*) FROM mine; SELECT count(*) FROM old"), "2000\n600");

    let client = Config::new(&db).set("limits.bulk_rows", 10_001).serve();
    ddl(&client, "CREATE TABLE larger (id int)").ok();
    client.execute(&fill("larger", 10_001)).ok();
}

#[test]
fn a_table_that_is_put_to_real_use_has_the_usual_cap() {
    let db = Database::new(&format!("{SCHEMA}; RESET ROLE; CREATE SCHEMA live"));
    let client = Config::new(&db).serve();
    #[rustfmt::skip]
    let cases = [
        ("(id int)", "CREATE INDEX ON mine (id)", true),
        ("AS SELECT 1 AS id", "", true),
        ("(id int)", "ALTER TABLE mine RENAME TO live; ALTER TABLE live RENAME TO mine", false),
        ("(id int)", "ALTER TABLE mine SET SCHEMA live; ALTER TABLE live.mine SET SCHEMA public", false),
        ("(id int)", "ALTER TABLE mine ALTER id TYPE int8", false),
        ("(id int)", "ALTER TABLE whole ATTACH PARTITION mine DEFAULT", false),
        ("(id int)", "DROP TABLE mine; CREATE TABLE mine (id int)", false),
        ("PARTITION OF whole DEFAULT", "", false),
        ("() INHERITS (log)", "", false),
    ];
    each(cases, |(definition, meanwhile, may_fill)| {
        db.sql("DROP TABLE IF EXISTS mine");
        ddl(&client, &format!("CREATE TABLE mine {definition}")).ok();
        db.sql(meanwhile);
        match client.execute(&fill("mine", 101)) {
            outcome if may_fill => _ = outcome.ok(),
            outcome => outcome.error_with("query_rejected", &["write_rows limit of 100"]),
        }
    });
}

#[test]
fn what_triggers_and_rules_insert_has_the_usual_cap() {
    let db = Database::new(SCHEMA);
    let client = Config::new(&db).serve();
    let trigger = |on: &str, into: &str, rows: u32| {
        format!("CREATE TRIGGER t {on} FOR EACH ROW EXECUTE FUNCTION copy({into}, {rows})")
    };
    let (on_mine, on_front) = ("BEFORE INSERT ON mine", "AFTER INSERT ON front");
    let instead =
        format!("CREATE VIEW v AS TABLE mine; {}", trigger("INSTEAD OF INSERT ON v", "mine", 1));
    #[rustfmt::skip]
    let cases = [
        (trigger(on_mine, "log", 0), fill("mine", 500), true),
        (trigger(on_mine, "log", 1), fill("mine", 100), true),
        (trigger(on_mine, "log", 1), fill("mine", 101), false),
        (trigger(on_mine, "second", 1), fill("mine", 101), false),
        (trigger(on_front, "mine", 500), fill("front", 1), false),
        (trigger(on_front, "mine", 1), fill("front", 51), false),
        (trigger(on_front, "mine", 500), format!("DO $$ BEGIN {}; END $$", fill("front", 1)), false),
        (instead, fill("v", 500), false),
        ("CREATE RULE r AS ON INSERT TO front DO INSTEAD INSERT INTO mine VALUES (NEW.id)".into(), fill("front", 500), false),
    ];
    each(cases, |(definition, sql, is_allowed)| {
        db.sql("DROP TABLE IF EXISTS mine, second, front CASCADE; CREATE TABLE front (id int)");
        client
            .call("migrate", list(&["CREATE TABLE mine (id int)", "CREATE TABLE second (id int)"]))
            .ok();
        db.sql(&definition);
        match client.execute(&sql) {
            outcome if is_allowed => _ = outcome.ok(),
            outcome => outcome.error_with("query_rejected", &["write_rows limit of 100"]),
        }
    });
}

#[test]
fn a_migration_follows_bulk_rows_for_a_caller_that_has_execute_bulk() {
    let db = Database::new(SCHEMA);
    let backfill = list(&["ALTER TABLE old ADD v int", "UPDATE old SET v = id"]);
    let serve = |rows| Client::with_dsn(&db.write.dsn(), &["-ddl", "-bulk-rows", rows]);

    let without_tool = Config::new(&db).set("limits.bulk_rows", 600).serve();
    let clients = [without_tool, serve("0"), serve("50")];
    each(0..clients.len(), |index| {
        let client = &clients[index];
        let instructions = client.instructions();
        assert!(instructions.contains("over 100 rows change"));
        assert!(
            !instructions.lines().any(|it| it.contains("migrate") && it.contains("may change"))
        );
        client
            .call("migrate", &backfill)
            .error_with("query_rejected", &["write_rows limit of 100"]);
    });
    let refused = serve("599").call("migrate", &backfill);
    refused.error_with("query_rejected", &["bulk_rows limit of 599", "-bulk-rows N"]);
    assert!(
        !["execute_bulk", "write_rows"].iter().any(|it| refused.text.contains(it)),
        "{}",
        refused.text
    );

    let client = serve("600");
    let said = client.instructions();
    assert!(
        said.contains("migrate, execute_bulk may change 600 rows")
            && said.contains("data of over 100 rows"),
        "{said}"
    );
    client.call("migrate", &backfill).ok();
    assert_eq!(db.sql("SELECT count(v) FROM old"), "600");
    client
        .call("migrate", list(&["ALTER TABLE old DROP v"]))
        .error_with("query_rejected", &["drop_rows limit of 100"]);
    client
        .execute("UPDATE old SET v = 0")
        .error_with("query_rejected", &["write_rows limit of 100"]);
}
