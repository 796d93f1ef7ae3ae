//! A caller's own logins, limits and date, and the columns that a login must not read.

use serde_json::json;

use crate::harness::{Config, Database, each, pg_version, run};

#[test]
fn a_callers_own_login_serves_its_reads_and_its_diffs() {
    let db = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, ssn text); INSERT INTO t VALUES (1, 'hidden')",
    );
    let narrow = db.login("narrow", "");
    db.sql(&format!("GRANT SELECT (id) ON t TO {}", narrow.user));
    let config = Config::new(&db)
        .database("db", &[("read", &db.read), ("write", &db.write), ("narrow", &narrow)]);
    let config = config.caller("logins", json!({"read": "narrow"}));
    let client = config.serve();
    assert_eq!(client.query("SELECT session_user").rows(), json!([[narrow.user]]));
    let calls = [
        ("read_rows", json!({"table": "t"})),
        ("describe_table", json!({"table": "t"})),
        ("execute_sql", json!({"sql": "DELETE FROM t"})),
    ];
    each(calls, |(tool, arguments)| {
        assert!(!client.call(tool, arguments).ok().to_string().contains("hidden"))
    });
    assert!(
        config
            .caller("logins", json!({"read": "absent"}))
            .check()
            .found("refusal", &["needs a login `absent`"])
    );
}

#[test]
fn a_callers_limits_replace_the_servers_and_only_lower_a_catalog_tools() {
    let db = Database::new("");
    let tool = |rows| json!({"description": "Counts.", "mode": "read", "databases": ["db"], "login": "read", "limits": {"rows": rows}});
    let sql = "SELECT generate_series(1, 9)";
    let config = Config::new(&db).set("limits.rows", 2).caller("limits", json!({"rows": 5}));
    let config = config.catalog(
        &format!("-- name: few\n{sql}\n-- name: many\n{sql}"),
        json!({"few": tool(3), "many": tool(8)}),
    );
    let client = config.serve();
    let counts = [client.query(sql), client.call("few", "{}"), client.call("many", "{}")]
        .map(|it| it.ok()["rowCount"].take());
    assert_eq!(counts, [5, 3, 5]);
    assert!(client.instructions().contains("5 rows"));
    let description = |tool| crate::catalog::listed(&client, tool)["description"].to_string();
    assert!(description("few").contains("3 rows") && !description("many").contains("Limits"));
}

#[test]
fn a_costly_statement_is_refused_before_it_runs() {
    let db = Database::new(
        "CREATE TABLE big AS SELECT generate_series(1, 50000) id, 0 n; ALTER TABLE big ADD PRIMARY KEY (id); ANALYZE big",
    );
    let config = Config::new(&db).with_jobs().set("limits.cost", 100);
    let client = config.serve();
    let sql = |sql| json!({"sql": sql});
    let costly = [
        ("query_sql", json!({"sql": "SELECT count(*) FROM big WHERE n <> $1;", "params": [5]})),
        ("explain", json!({"sql": "SELECT count(*) FROM big", "analyze": true})),
        ("aggregate", json!({"table": "big", "function": "count", "group_by": ["n"]})),
        ("export", sql("TABLE big")),
        ("execute_sql", sql("UPDATE big SET n = 1 WHERE n = 7")),
        ("execute_ddl", sql("CREATE TABLE copy AS TABLE big")),
    ];
    each(costly, |(tool, arguments)| {
        client
            .call(tool, arguments)
            .error_with("query_rejected", &["cost limit of 100", "Seq Scan on big"]);
    });
    let cheap = [
        ("query_sql", sql("TABLE big")),
        ("query_sql", sql("SHOW port")),
        ("explain", sql("SELECT count(*) FROM big")),
        ("execute_sql", sql("UPDATE big SET n = 1 WHERE id = 7")),
        ("execute_ddl", sql("CREATE TABLE empty ()")),
    ];
    each(cheap, |(tool, arguments)| drop(client.call(tool, arguments).ok()));
    client.query("TABLE absent").error_with("query_failed", &["42P01"]);
}

#[test]
fn any_way_to_a_column_that_must_not_be_read_refuses_the_start() {
    let db = Database::new(
        "ALTER DEFAULT PRIVILEGES REVOKE SELECT ON TABLES FROM :read;
         CREATE TABLE people (id int, ssn text) PARTITION BY LIST (id); GRANT SELECT (id) ON people TO :read;
         CREATE TABLE staff PARTITION OF people DEFAULT PARTITION BY LIST (id); CREATE TABLE few PARTITION OF staff DEFAULT;
         CREATE VIEW ids AS SELECT id FROM staff; GRANT SELECT ON ids TO :read;
         CREATE VIEW direct AS SELECT ssn FROM people; CREATE MATERIALIZED VIEW nested AS TABLE direct;
         CREATE VIEW whole AS SELECT id, to_json(f) FROM few f",
    );
    let other = db.login("other", "").user;
    db.sql(&format!("ALTER ROLE :read NOINHERIT; GRANT {other} TO :read"));
    let config =
        Config::new(&db).set("databases.db.logins.read.must_not_read", json!(["public.staff.ssn"]));
    if pg_version() >= 15 {
        db.sql("CREATE VIEW invoked WITH (security_invoker = on) AS TABLE staff; GRANT SELECT ON invoked TO :read");
    }
    assert_eq!(config.check().code, Some(0), "{}", config.check());
    let ways = [
        ("people", ":read"),
        ("few", "PUBLIC"),
        ("direct", ":read"),
        ("nested", ":read"),
        ("whole", ":read"),
        ("staff", &other),
    ];
    each(ways, |(table, role)| {
        db.sql(&format!("GRANT SELECT ON {table} TO {role}"));
        let check = config.check();
        assert!(
            check.found("refusal", &["must_not_read", &format!("through: {table}")]),
            "{check}"
        );
        db.sql(&format!("REVOKE SELECT ON {table} FROM {role}"));
    });
    let misspelt = config.set("databases.db.logins.read.must_not_read", json!(["staff.SSN"]));
    assert!(misspelt.check().found("refusal", &["does not exist"]));
}

#[test]
fn a_caller_is_let_in_until_its_date() {
    let db = Database::new("");
    let config = Config::new(&db).caller("expires", "2999-12-31");
    config.serve().query("SELECT 1").ok();
    let config = config.caller("expires", "2020-02-29");
    assert!(run(&mut config.command(&["call", "list_schemas"])).stderr.contains("has expired"));
    assert!(config.caller("expires", "2021-02-29").check().found("refusal", &["must be a date"]));
}

#[test]
fn the_error_of_a_cascade_quotes_no_hidden_column() {
    each(["NOT NULL", "CHECK (parent IS NOT NULL)"], |constraint| {
        let db = Database::new(&format!(
            "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child (parent int {constraint} REFERENCES t ON DELETE SET NULL, ssn text);
             INSERT INTO t VALUES (1); INSERT INTO child VALUES (1, 'hidden'); REVOKE ALL ON child FROM :read, :write"
        ));
        assert!(
            !Config::new(&db)
                .serve()
                .execute("DELETE FROM t")
                .error("query_failed")
                .contains("hidden")
        );
    });
}
