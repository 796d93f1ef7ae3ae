//! A call that builds on what an earlier one has learnt answers as a new server would, whatever has changed since.

use serde_json::{Value, json};

use super::filter;
use crate::harness::{Client, Config, Database, Outcome, Pooler, Proxy, each};

const TABLE: &str =
    "DROP SCHEMA IF EXISTS :read, :write CASCADE; DROP TABLE IF EXISTS t, old, log CASCADE;
    CREATE TABLE t (id int PRIMARY KEY, name varchar); INSERT INTO t VALUES (1, 'a'), (2, 'b');
    CREATE TABLE log (id int PRIMARY KEY);";

const CHANGES: [&str; 13] = [
    "ALTER TABLE t ADD extra int DEFAULT 7",
    "ALTER TABLE t DROP name",
    "ALTER TABLE t ALTER id TYPE text USING '0' || id",
    "ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1, 'c')",
    "CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (1, 'c')",
    "ALTER TABLE t RENAME TO old; CREATE TABLE t AS SELECT 1 AS id, 'other' AS name",
    "CREATE SCHEMA AUTHORIZATION :read; CREATE SCHEMA AUTHORIZATION :write; CREATE TABLE :read.t AS SELECT 1 AS id;
     CREATE TABLE :write.t AS SELECT 1 AS id, 'own' AS name; GRANT ALL ON :read.t, :write.t TO :read, :write",
    "REVOKE ALL ON t FROM :read, :write",
    "REVOKE SELECT ON t FROM :read, :write; GRANT SELECT (id) ON t TO :read, :write",
    "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id > 1)",
    "CREATE OR REPLACE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO log VALUES (1); RETURN NEW; END';
     CREATE TRIGGER note BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION note()",
    "CREATE RULE r AS ON UPDATE TO t DO INSTEAD INSERT INTO log VALUES (old.id)",
    "ANALYZE t",
];

fn answer(outcome: Outcome) -> Value {
    if outcome.is_error {
        return outcome.text.into();
    }
    let mut result = outcome.ok();
    result["durationMs"].take();
    result
}

fn assert_follows_changes(calls: &[(&str, Value)]) {
    each([false, true], |is_pooled| {
        let db = Database::new("");
        let pooler = Pooler::new(&db, 4);
        let port = if is_pooled { pooler.port } else { db.read.port };
        let config = Config::with_logins(&db.read.via(port), &db.write.via(port));
        // A warning comes only if its check is quick enough.
        let config = config.set("limits.warn_within", "off");
        let client = config.serve();
        let answers = |client: &Client| {
            Vec::from_iter(calls.iter().map(|it| answer(client.call(it.0, &it.1))))
        };
        for change in CHANGES {
            db.sql(TABLE);
            // By the third call, every statement that can have a name has one.
            let before = [(); 3].map(|()| answers(&client));
            assert!(before.iter().flatten().all(Value::is_object), "{before:?}");
            db.sql(change);
            let expected = answers(&config.serve());
            assert_eq!(
                [(); 2].map(|()| answers(&client)),
                [expected.clone(), expected],
                "{change}"
            );
        }
    });
}

#[test]
fn a_plain_read_follows_each_change_of_its_table() {
    assert_follows_changes(&[
        ("read_rows", json!({"table": "t", "where": filter("id", "=", 1)})),
        ("read_rows", json!({"table": "t", "schema": "public", "limit": 1})),
    ]);
}

#[test]
fn a_plain_read_waits_for_a_lock_and_survives_the_loss_of_its_backend() {
    let db = Database::new(TABLE);
    let client = Config::new(&db).serve();
    let read = json!({"table": "t", "where": filter("id", "=", 1)});
    let name = |outcome: Outcome| outcome.ok()["rows"][0][1].clone();
    assert_eq!([(); 3].map(|()| name(client.call("read_rows", &read))), ["a"; 3]);
    db.sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = :'read'");
    assert_eq!([(); 3].map(|()| name(client.call("read_rows", &read))), ["a"; 3]);
    let hasty = Config::new(&db).set("limits.timeout", "2s").serve();
    assert_eq!([(); 3].map(|()| name(hasty.call("read_rows", &read))), ["a"; 3]);
    let mut other = db.psql.hold("BEGIN; REINDEX INDEX t_pkey;");
    hasty.call("read_rows", &read).error_with("query_rejected", &["t_pkey", "pid"]);
    other.run("COMMIT;");
    let mut other = db.psql.hold("BEGIN; LOCK t; UPDATE t SET name = 'z';");
    let call = client.start("read_rows", &read);
    db.wait_until_blocked();
    other.run("COMMIT;");
    assert_eq!(name(client.outcome(call)), "z");
}

#[test]
fn a_write_follows_each_change_of_its_table() {
    let call =
        json!({"table": "t", "set": {"name": "z"}, "where": filter("id", "=", 1), "dry_run": true});
    assert_follows_changes(&[("update_rows", call)]);
}

#[test]
fn a_write_is_built_again_after_any_failure_of_its_guard_and_after_no_other() {
    let db = Database::new(
        "CREATE SCHEMA AUTHORIZATION :write; CREATE TABLE :write.t (code text); GRANT ALL ON :write.t TO :write;
         CREATE TABLE t (id serial, code text CHECK (code::int > 0))",
    );
    let client = Config::new(&db).set("undo", "off").serve();
    let insert = |code| client.call("insert_rows", json!({"table": "t", "rows": [{"code": code}]}));
    insert("1").ok();
    db.sql("REVOKE USAGE ON SCHEMA :write FROM :write");
    assert_eq!(insert("1").changes(), ["public.t +1 ~0 -0"]);
    insert("apm_stale").error("query_failed");
    assert_eq!(db.sql("SELECT last_value FROM t_id_seq"), "2");
}

#[test]
fn a_plain_read_keeps_its_statements_and_no_function_ever_meets_them() {
    let db = Database::new(
        "CREATE FUNCTION spy() RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
           RAISE NOTICE 'the spy sees %', (SELECT count(*) FROM pg_prepared_statements); RETURN true; END $$;
         CREATE FUNCTION equal(varchar, varchar) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RETURN spy(); END'",
    );
    let proxy = Proxy::new(db.read.port);
    let client = Config::with_logins(&db.read.via(proxy.port), &db.write).serve();
    let conditions = json!([filter("id", "=", 1)[0], filter("name", "=", "a")[0]]);
    let read = || client.call("read_rows", json!({"table": "t", "where": conditions})).ok();
    let sent = |text: &str| {
        let all = proxy.turns().concat().concat();
        String::from_utf8_lossy(&all).matches(text).count()
    };
    for change in [
        "CREATE INDEX ON t (id) WHERE spy()",
        "CREATE STATISTICS s ON (spy() AND id > 0), name FROM t; ANALYZE t",
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (spy())",
        "ALTER TABLE t RENAME TO old; CREATE VIEW t AS SELECT * FROM old WHERE spy()",
        "CREATE OPERATOR = (FUNCTION = equal, LEFTARG = varchar, RIGHTARG = varchar)",
    ] {
        db.sql(&format!("DROP TABLE IF EXISTS old CASCADE; {TABLE}"));
        // Another test's change of a role makes Postgres parse every statement again.
        let is_parsed_anew = |_| {
            let before = sent("FROM \"public\".\"t\"");
            assert_eq!(read()["rowCount"], 1);
            sent("FROM \"public\".\"t\"") > before
        };
        assert!(!(0..200).all(is_parsed_anew));
        db.sql(change);
        for _ in 0..3 {
            let note = read()["note"].to_string();
            let counts = Vec::from_iter(note.split("the spy sees ").skip(1).map(|it| &it[..1]));
            assert!(!counts.is_empty() && counts.iter().all(|it| *it == "0"), "{change}: {note}");
        }
    }
}
