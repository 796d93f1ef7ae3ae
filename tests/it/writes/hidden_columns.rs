//! Diff and undo for a login that may not read every column.

use serde_json::json;

use crate::harness::{Config, Database, each};

/// The grants are those of `setup`. The table is large enough for its rows to be looked up by key.
const USERS: &str = "
    CREATE TABLE users (id int PRIMARY KEY, name text, digest text NOT NULL);
    INSERT INTO users SELECT n, 'name ' || n, 'secret' || n FROM generate_series(1, 20000) n;
    REVOKE ALL ON users FROM :read, :write;
    GRANT SELECT (id, name) ON users TO :read;
    GRANT SELECT (id, name, ctid, xmin, xmax, cmin, cmax, tableoid), UPDATE (id, name), INSERT, DELETE
      ON users TO :write;";
const DUMP: &str = "SELECT md5(string_agg(users::text, '' ORDER BY id)) FROM users";

#[test]
fn updates_and_inserts_keep_their_diff_and_undo() {
    let db = Database::new(USERS);
    let (client, before) = (Config::new(&db).serve(), db.sql(DUMP));
    let sql = |sql: &str| ("execute_sql", json!({"sql": sql}));
    let writes = [
        (
            "update_rows",
            json!({"table": "users", "set": {"name": "x"}, "where": [{"column": "id", "op": "=", "value": 7}]}),
        ),
        sql("UPDATE users SET name = 'x' WHERE id < 5"),
        sql("UPDATE users SET id = 0, name = 'x' WHERE id = 5"),
        sql("DO $$ BEGIN UPDATE users SET name = 'x' WHERE id < 5; END $$"),
        sql("INSERT INTO users VALUES (0, 'x', 'secret0')"),
    ];
    each(writes, |(tool, arguments)| {
        let written = client.call(tool, arguments);
        assert!(written.ok()["diff"].to_string().contains(r#""name":"x""#), "{}", written.text);
        assert!(!written.text.contains("digest") && !written.text.contains("secret"));
        client.call("undo", json!({"id": written.ok()["undo"]})).ok();
        assert_eq!(db.sql(DUMP), before);
    });
}

#[test]
fn no_id_is_given_where_hidden_values_would_be_lost_or_misplaced() {
    let db = Database::new(USERS);
    let client = Config::new(&db).serve();
    let is_irreversible = |sql: &str| {
        let tried = client.call("execute_sql", json!({"sql": sql, "dry_run": true}));
        assert!(tried.text.contains("hidden columns"), "{sql}: {}", tried.text);
    };
    is_irreversible("DELETE FROM users WHERE id = 1");
    is_irreversible("UPDATE users SET id = -id WHERE id < 3");
    is_irreversible(
        "DO $$ BEGIN UPDATE users SET id = 0 WHERE id = 1; UPDATE users SET id = 1 WHERE id = 2;
           UPDATE users SET id = 2 WHERE id = 0; END $$",
    );
    db.sql("GRANT UPDATE (digest) ON users TO :write");
    is_irreversible("UPDATE users SET digest = '' WHERE id = 1");
}

#[test]
fn a_column_that_only_the_reader_sees_is_not_shown_as_null() {
    let db = Database::new(&format!("{USERS} GRANT SELECT ON users TO :read"));
    let written = Config::new(&db).serve().execute("INSERT INTO users VALUES (0, 'x', 's')").ok();
    assert_eq!(written["diff"][0]["unseen"], "the login that writes may not read all of it");
}

#[test]
fn an_inserted_row_stays_once_a_hidden_value_may_have_changed() {
    let db = Database::new(USERS);
    let client = Config::new(&db).serve();
    let id = client.execute("INSERT INTO users VALUES (0, 'invited', '')").ok()["undo"].take();
    db.sql("UPDATE users SET digest = 'later' WHERE id = 0");
    client.call("undo", json!({"id": id})).error_with("query_rejected", &["changed", "since"]);
    assert_eq!(db.sql("SELECT digest FROM users WHERE id = 0"), "later");
}
