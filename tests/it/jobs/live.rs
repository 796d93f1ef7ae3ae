//! A whole job on a table that an application is using, done with the tools and their advice.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::json;

use super::{migrate, statements};
use crate::harness::{Config, Database, Random};

#[test]
fn a_column_is_added_filled_required_and_indexed_while_no_query_fails_or_waits_a_second() {
    let db = Database::new(
        "SET ROLE :write; CREATE TABLE users AS SELECT i AS id, 'U' || i AS name, 0 AS visits FROM generate_series(1, 200000) i;
         ALTER TABLE users ADD PRIMARY KEY (id); ANALYZE users",
    );
    // A build without optimisation would take a minute to record so many rows.
    let client = Config::new(&db).with_jobs().set("undo", "memory").serve();
    let is_done = AtomicBool::new(false);
    // Any error ends the session, and fails the test.
    let load = || {
        let (mut session, mut random) = (db.psql.hold("SET lock_timeout = '1s';"), Random(15));
        let mut turns = 0;
        while !is_done.load(Ordering::Relaxed) {
            let id = 1 + random.below(200_000);
            session.run(&format!(
                "UPDATE users SET visits = visits + 1 WHERE id = {id}; SELECT name FROM users WHERE id = {id};
                 INSERT INTO users VALUES (-1 - {turns}, 'New', 0); SELECT pg_sleep(0.005);"
            ));
            turns += 1;
        }
        turns
    };
    let job = || {
        let advice = |sql: &str| {
            let mut call = statements(&[sql]);
            call["dry_run"] = true.into();
            client.call("migrate", call).ok()["note"].to_string()
        };
        migrate(
            &client,
            &["ALTER TABLE users ADD login text", "ALTER TABLE users ALTER login SET DEFAULT ''"],
        )
        .ok();
        client
            .execute("UPDATE users SET login = lower(name) WHERE id > 0")
            .error_with("query_rejected", &["use execute_bulk"]);
        let fill = json!({"table": "users", "action": "update", "set": "login = lower(name)", "where": "login IS NULL", "no_undo": true});
        assert!(client.call("execute_bulk", fill).ok()["rowsAffected"].as_u64() >= Some(200_000));
        assert!(advice("ALTER TABLE users ALTER login SET NOT NULL").contains("NOT VALID"));
        for sql in [
            "ALTER TABLE users ADD CONSTRAINT filled CHECK (login IS NOT NULL) NOT VALID",
            "ALTER TABLE users VALIDATE CONSTRAINT filled",
            "ALTER TABLE users ALTER login SET NOT NULL",
        ] {
            assert!(!migrate(&client, &[sql]).text.contains("blocks others"));
        }
        assert!(advice("CREATE INDEX ON users (id)").contains("use maintain"));
        client
            .call(
                "maintain",
                json!({"action": "create_index", "table": "users", "definition": "(login)"}),
            )
            .ok();
    };
    let turns = thread::scope(|scope| {
        let load = scope.spawn(load);
        let done = catch_unwind(AssertUnwindSafe(job));
        is_done.store(true, Ordering::Relaxed);
        done.unwrap();
        load.join().unwrap()
    });
    assert_eq!(
        db.sql(
            "SELECT sum(visits), count(*) FILTER (WHERE login = lower(name) AND id > 0) FROM users"
        ),
        format!("{turns}|200000")
    );
    assert_eq!(
        db.sql("SELECT indisvalid FROM pg_index WHERE indexrelid = 'users_login_idx'::regclass"),
        "t"
    );
}
