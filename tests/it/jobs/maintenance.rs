//! `maintain` leaves a valid index or none, and runs no code that a rollback would have to cover.

use serde_json::{Value, json};

use crate::harness::{Config, Database, Fault, Pooler, Proxy, each, wait_until};

const TABLES: &str = r#"CREATE EXTENSION pg_trgm; SET ROLE :write; CREATE TYPE mood AS ENUM ('low');
    CREATE TABLE "My t" (id int, email text, mood mood); INSERT INTO "My t" VALUES (1, 'a'), (2, 'A');
    CREATE TABLE p (id int, n int) PARTITION BY LIST (id);
    CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); CREATE TABLE p2 PARTITION OF p DEFAULT PARTITION BY LIST (id);
    CREATE TABLE p3 PARTITION OF p2 DEFAULT; INSERT INTO p VALUES (1, 1), (3, 0);"#;
pub const INDEXES: &str = "SELECT coalesce(string_agg(indexrelid::regclass || CASE WHEN indisvalid THEN '' ELSE '!' END, ' '
    ORDER BY indexrelid::regclass::text), '') FROM pg_index WHERE indrelid::regclass::text !~ '^pg_'";

pub fn create(table: &str, definition: &str) -> Value {
    json!({"action": "create_index", "table": table, "definition": definition})
}

#[test]
fn each_action_works_on_plain_and_partitioned_tables_also_through_a_pooler() {
    let db = Database::new(TABLES);
    let pooler = Pooler::new(&db, 4);
    each([db.write.port, pooler.port], |port| {
        let client = Config::with_logins(&db.read.via(port), &db.write.via(port)).serve();
        let maintain = |arguments: Value| client.call("maintain", arguments).ok();
        maintain(create("My t", "(lower(email)) WHERE mood = 'low';"));
        maintain(create("My t", "USING gin (email gin_trgm_ops)"));
        maintain(
            json!({"action": "create_index", "table": "p", "index": "whole", "definition": "(id)", "unique": true}),
        );
        assert_eq!(
            db.sql(INDEXES),
            r#""My t_email_idx" "My t_lower_idx" p1_id_idx p2_id_idx p3_id_idx whole"#
        );
        maintain(json!({"action": "reindex", "index": "whole"}));
        for action in ["reindex", "vacuum", "analyze"] {
            maintain(json!({"action": action, "table": "My t"}));
        }
        for index in ["whole", "My t_email_idx", "My t_lower_idx"] {
            maintain(json!({"action": "drop_index", "index": index}));
        }
        assert_eq!(db.sql(INDEXES), "");
    });
    assert_eq!(db.sql(r#"SELECT reltuples FROM pg_class WHERE relname = 'My t'"#), "2");
}

#[test]
fn a_build_that_fails_or_is_refused_leaves_nothing() {
    let db = Database::new(&format!(
        "CREATE TABLE theirs (); REVOKE ALL ON theirs FROM :write; GRANT SELECT ON theirs TO :write;
         CREATE OPERATOR CLASS own_ops FOR TYPE int USING btree AS OPERATOR 1 <, FUNCTION 1 btint4cmp(int, int);
         {TABLES} CREATE INDEX there ON p1 (id);
         CREATE TABLE log (n int); CREATE FUNCTION writes(int) RETURNS void LANGUAGE sql AS 'INSERT INTO public.log VALUES ($1)';
         CREATE FUNCTION own(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN PERFORM public.writes($1); RETURN 1; END';
         CREATE OPERATOR ! (RIGHTARG = int, FUNCTION = own); CREATE DOMAIN checked AS int CHECK (own(VALUE) = 1);
         CREATE INDEX by_own ON p3 (own(n)); DELETE FROM log"
    ));
    let client = Config::new(&db).serve();
    let with = |mut call: Value, key: &str, value: Value| {
        call[key] = value;
        call
    };
    let cases = [
        (with(create("My t", "(lower(email))"), "unique", json!(true)), "no invalid index is left"),
        (create("p", "((1 / n))"), "no invalid index is left"),
        (with(create("p", "(n)"), "unique", json!(true)), "partition"),
        (with(create("p1", "(n)"), "index", json!("there")), "exists already"),
        (create("p1", "(own(n))"), "use migrate"),
        (create("p1", "(n) WHERE ! n = 1"), "use migrate"),
        (create("p1", "(n own_ops)"), "use migrate"),
        (create("p1", "((n::checked))"), "use migrate"),
        (json!({"action": "reindex", "table": "p"}), "use migrate"),
        (create("p1", "(n); DROP TABLE p"), "one statement"),
        (create("p1", "(absent)"), "absent"),
        (json!({"action": "drop_index", "index": "there", "table": "p3"}), "no index"),
        (json!({"action": "vacuum", "table": "theirs"}), "owns"),
    ];
    each(cases, |(call, why)| {
        let refusal = client.call("maintain", call);
        assert!(refusal.is_error && refusal.text.contains(why), "{}", refusal.text);
        assert_eq!((db.sql(INDEXES), db.sql("TABLE log")), ("by_own there".into(), String::new()));
    });
}

#[test]
fn a_cancel_or_a_lost_connection_leaves_no_invalid_index() {
    let db = Database::new(&format!("{TABLES} CREATE INDEX there ON p1 (id)"));
    let proxy = Proxy::new(db.write.port);
    let client = Config::with_logins(&db.read, &db.write.via(proxy.port)).serve();
    let calls = [create("p1", "(n)"), json!({"action": "reindex", "index": "there"})];
    each([(&calls[0], true), (&calls[1], true), (&calls[0], false)], |(call, cancels)| {
        // A concurrent build waits for this transaction, after it has made its index.
        let older = db.psql.hold("BEGIN; DELETE FROM p1;");
        let call = client.start("maintain", call);
        wait_until("it waits", || db.backends("wait_event = 'virtualxid'") == 1);
        if cancels {
            client.cancel(call)
        } else {
            proxy.cut()
        }
        wait_until("the index is being dropped", || db.backends("query LIKE 'DROP INDEX%'") == 1);
        drop(older);
        wait_until("it is gone", || db.sql(INDEXES) == "there");
        if !cancels {
            client.outcome(call).error("connection_failed");
        }
    });
    proxy.on(b"CREATE INDEX CONCURRENTLY", Fault::CutAfter);
    client.call("maintain", &calls[0]).error("connection_failed");
    assert!(!db.sql(INDEXES).contains('!'));
}

#[test]
fn a_build_is_stopped_although_no_answer_to_it_has_arrived() {
    let db = Database::new(TABLES);
    let proxy = Proxy::new(db.write.port);
    let client = Config::with_logins(&db.read, &db.write.via(proxy.port)).serve();
    let older = db.psql.hold("BEGIN; DELETE FROM p1;");
    proxy.on(b"CREATE INDEX CONCURRENTLY", Fault::SilenceAfter);
    let call = client.start("maintain", create("p1", "(n)"));
    wait_until("it waits", || db.backends("wait_event = 'virtualxid'") == 1);
    proxy.cut();
    wait_until("the index is being dropped", || db.backends("query LIKE 'DROP INDEX%'") == 1);
    drop(older);
    client.outcome(call).error("connection_failed");
    wait_until("its index is gone", || db.sql(INDEXES).is_empty());
}

#[test]
fn a_login_that_starts_as_the_owner_stops_its_build_after_a_lost_connection() {
    let db = Database::new(TABLES);
    let login = db.login("agent", "IN ROLE :write");
    db.sql(&format!("ALTER ROLE {} SET role = :write", login.user));
    let proxy = Proxy::new(login.port);
    let client = Config::with_logins(&db.read, &login.via(proxy.port)).serve();
    let older = db.psql.hold("BEGIN; DELETE FROM p1;");
    let call = client.start("maintain", create("p1", "(n)"));
    wait_until("it waits", || db.backends("wait_event = 'virtualxid'") == 1);
    proxy.cut();
    wait_until("the build has ended", || db.backends("query LIKE 'CREATE INDEX%'") == 0);
    drop(older);
    client.outcome(call).error("connection_failed");
    wait_until("its index is gone", || db.sql(INDEXES).is_empty());
}

#[test]
fn health_advises_calls_that_work() {
    let db = Database::new(
        "SET ROLE :write; CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (a int REFERENCES a) WITH (autovacuum_enabled = off);
         RESET ROLE; UPDATE pg_index SET indisvalid = false WHERE indrelid = 'a'::regclass",
    );
    let client = Config::new(&db).serve();
    let advice = || {
        client
            .call("health", json!({"checks": ["invalid_indexes", "unindexed_foreign_keys"]}))
            .column("advice")
    };
    let first = advice();
    for advice in first.as_array().unwrap() {
        client
            .call(
                "maintain",
                advice.as_str().unwrap().split_once("maintain does that with ").unwrap().1,
            )
            .ok();
    }
    assert_eq!((first.as_array().unwrap().len(), advice()), (2, json!([])));
}

#[test]
fn a_partition_that_has_the_index_already_gets_no_second() {
    let db = Database::new(
        "SET ROLE :write; CREATE TABLE p (k int, v int) PARTITION BY LIST (k);
         CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); CREATE TABLE p2 PARTITION OF p DEFAULT; CREATE INDEX mine ON p1 (v)",
    );
    Config::new(&db).serve().call("maintain", create("p", "(v)")).ok();
    let indexes = "SELECT string_agg(indexname, ' ' ORDER BY indexname) FROM pg_indexes WHERE tablename IN ('p1', 'p2')";
    assert_eq!(db.sql(indexes), "mine p2_v_idx");
}

#[test]
fn an_index_on_the_applications_own_function_is_built_as_migrate_advises() {
    let db = Database::new(&format!(
        "{TABLES} CREATE FUNCTION own(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN -$1; END'"
    ));
    let client = Config::new(&db).serve();
    super::migrate(&client, &["CREATE INDEX CONCURRENTLY ON p1 (own(n))"])
        .error_with("query_rejected", &["use maintain"]);
    client.call("maintain", create("p", "(own(n), id, (n + 1))")).ok();
    client.call("maintain", create("My t", "(email) WHERE own(id) < 0")).ok();
    client.call("maintain", json!({"action": "reindex", "table": "p"})).ok();
    let indexes = db.sql(INDEXES);
    assert!(indexes.matches("_idx").count() == 5 && !indexes.contains('!'), "{indexes}");
}

#[test]
fn every_job_names_the_roles_timeout_and_the_cleanup_outlasts_it() {
    let db = Database::new(&format!(
        "ALTER ROLE :write SET statement_timeout = '1s'; ALTER ROLE :read SET statement_timeout = '1s';
         {TABLES} CREATE TABLE keyed (id int PRIMARY KEY); INSERT INTO keyed VALUES (1)"
    ));
    let config = Config::new(&db).with_jobs();
    let client = config.serve();
    let older = db.psql.hold("BEGIN; DELETE FROM p1;");
    let calls = [
        ("maintain", create("p1", "(n)")),
        ("migrate", super::statements(&["SELECT pg_sleep(9)"])),
        ("export", json!({"sql": "SELECT pg_sleep(9)"})),
        (
            "execute_bulk",
            json!({"table": "keyed", "action": "delete", "where": "pg_sleep(9) IS NULL"}),
        ),
    ];
    for call in calls.map(|(tool, arguments)| client.start(tool, arguments)) {
        let outcome = client.outcome(call);
        outcome.error_with("query_rejected", &["statement_timeout", "ALTER ROLE"]);
        assert!(!outcome.text.contains("job_timeout"), "{}", outcome.text);
    }
    drop(older);
    wait_until("the invalid index is gone", || db.sql(INDEXES) == "keyed_pkey");
}
