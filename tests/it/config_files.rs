//! server.yaml and access.yaml as the commands meet them. The rules of each key are unit tests.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::catalog::{entry, listed, publish, with};
use crate::harness::{
    Client, Cluster, ClusterOptions, Config, Database, Folder, Login, TOKEN, binary, each,
    free_port, run, wait_until,
};
use crate::start_checks::Checked;

#[test]
fn a_file_that_does_not_load_refuses_every_command() {
    let db = Database::new("");
    let config = Config::new(&db).set("limits.timeout", 30).caller("tabels", json!(["t"]));
    let check = config.check();
    check.assert_refused(&["server.yaml", "limits.timeout"]);
    check.assert_refused(&["access.yaml", "tabels", "`tables`"]);
    each([&["serve"][..], &["call", "list_databases"]], |arguments| {
        let finished = run(&mut config.command(arguments));
        assert_eq!((finished.code, &*finished.stdout), (Some(1), ""), "{finished}");
        for key in ["limits.timeout", "tabels"] {
            let is_logged = |line: &str| line.contains("ERROR") && line.contains(key);
            assert!(finished.stderr.lines().any(is_logged), "{finished}");
        }
    });
}

#[test]
fn a_missing_file_is_named() {
    let folder = Folder::new();
    run(binary().arg("check").current_dir(folder.path())).assert_refused(&["server.yaml"]);
    let other = run(binary().args(["check", "-config", "other.yaml"]).current_dir(folder.path()));
    other.assert_refused(&["other.yaml"]);
}

#[test]
fn files_saved_on_windows_load_from_any_working_folder() {
    let db = Database::new("");
    let tools = [("two_lines", "SELECT 'a\nb'", entry("read", &[]))];
    let config = publish(Config::new(&db).set("audit", "audit.log"), &tools);
    let path = config.folder.path().join("server.yaml");
    let mut command = config.command(&["serve", "-config", path.to_str().unwrap()]);
    for name in ["server.yaml", "access.yaml", "catalog/tools.yaml", "catalog/statements.sql"] {
        let text = config.folder.read(name).replace('\n', "\r\n");
        config.folder.write(name, format!("\u{feff}{text}"));
    }
    let elsewhere = Folder::new();
    let client = Client::connect(command.current_dir(elsewhere.path()));
    assert_eq!(client.call("two_lines", json!({})).rows(), json!([["a\nb"]]));
    wait_until("the call is audited", || config.folder.read("audit.log").contains("two_lines"));
}

#[test]
fn a_secret_in_the_wrong_place_is_not_printed() {
    let db = Database::new("");
    let token = "apm_canary77-0123456789_0123456789-0123456789_0";
    let dsn = "postgres://app:canary77@127.0.0.1:abc/db";
    let with_variable = |value: &str| {
        let mut config = Config::new(&db);
        config.env.insert("DB_READ_DSN".into(), value.into());
        config
    };
    let wrong_password = Login { password: "canary77".into(), ..db.read.clone() };
    let cases = [
        ("dsn_env", Config::new(&db).set("databases.db.logins.read.dsn_env", dsn)),
        ("dsn_env", Config::new(&db).set("databases.db.logins.read.dsn_env", token)),
        ("logins.read", Config::new(&db).set("databases.db.logins.read", dsn)),
        ("token_sha256", Config::new(&db).caller("token_sha256", token)),
        ("databases", Config::new(&db).caller("databases", json!([dsn]))),
        ("DB_READ_DSN", with_variable(dsn)),
        ("DB_READ_DSN", with_variable("host=127.0.0.1 password=two canary77")),
        ("read", with_variable(&wrong_password.dsn())),
    ];
    for (name, config) in cases {
        let check = config.check();
        check.assert_refused(&[name]);
        for finished in [check, run(&mut config.command(&["serve"]))] {
            let is_quiet = !finished.to_string().contains("canary77");
            assert!(finished.code == Some(1) && is_quiet, "{finished}");
        }
    }
}

#[test]
fn stdio_needs_a_callers_token_and_check_does_not() {
    let db = Database::new("");
    let config = Config::new(&db);
    let hash = config.access["callers"][0]["token_sha256"].as_str().unwrap();
    each([None, Some(""), Some("apm_canary77"), Some(hash)], |token| {
        for arguments in [&["serve"][..], &["call", "list_databases"]] {
            let mut command = config.command(arguments);
            command.env_remove("ADAPTIVE_PG_MCP_TOKEN");
            let finished = run(command.envs(token.map(|token| ("ADAPTIVE_PG_MCP_TOKEN", token))));
            assert_eq!((finished.code, &*finished.stdout), (Some(1), ""), "{finished}");
            assert!(finished.stderr.contains("ADAPTIVE_PG_MCP_TOKEN"), "{finished}");
            assert!(!finished.stderr.contains("canary77"), "{finished}");
        }
    });
    run(config.command(&["check"]).env_remove("ADAPTIVE_PG_MCP_TOKEN")).assert_passed();
    let served = config.serve().finish();
    assert!(served.code == Some(0) && !served.stderr.contains(TOKEN), "{served}");
}

#[test]
fn one_login_serves_reads_and_writes() {
    let db = Database::new("CREATE TABLE t (id int)");
    let database = json!({"description": "The only one.", "login": {"dsn_env": "DB_WRITE_DSN"}});
    let client = Config::new(&db).set("databases.db", database).serve();
    client.execute("INSERT INTO t VALUES (1)").ok();
    assert_eq!(client.query("SELECT id, user FROM t").rows(), json!([[1, db.write.user]]));
    let databases = client.call("list_databases", json!({})).ok();
    assert_eq!(databases["objects"][0]["description"], "The only one.");
}

#[test]
fn write_tools_do_not_offer_a_database_without_a_write_login() {
    let db = Database::new("CREATE TABLE t (id int)");
    let client = Config::new(&db).database("archive", &[("read", &db.write)]).serve();
    let offered =
        |tool| listed(&client, tool)["inputSchema"]["properties"]["database"]["enum"].take();
    assert_eq!(offered("read_rows"), json!(["db", "archive"]));
    assert_eq!(offered("insert_rows"), json!(["db"]));
    let insert = json!({"database": "archive", "table": "t", "rows": [{"id": 1}]});
    client.call("insert_rows", insert).error("invalid_input");
    assert_eq!(db.sql("SELECT count(*) FROM t"), "0");
}

/// The read login's password comes from `./bin/password`, which runs `script`.
fn with_password_command(db: &Database, script: &str) -> Config {
    let no_password = Login { password: String::new(), ..db.read.clone() };
    let config = Config::with_logins(&no_password, &db.write)
        .set("databases.db.logins.read.password_command", json!(["./bin/password", "$HOME; *"]));
    let program = config.folder.write("bin/password", format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(program, Permissions::from_mode(0o700)).unwrap();
    config
}

#[test]
fn a_password_command_runs_without_a_shell_and_again_after_a_failed_login() {
    let db = Database::new("");
    let config = with_password_command(&db, r#"echo "$1" >> runs; /bin/cat password"#);
    config.folder.write("password", format!("{}\n", db.read.password));
    let client = config.serve();
    for _ in 0..3 {
        client.query("SELECT 1").ok();
    }
    assert_eq!(config.folder.read("runs"), "$HOME; *\n");

    config.folder.write("password", "rotated77\n");
    db.sql("ALTER ROLE :read PASSWORD 'rotated77'");
    // More calls than there can be spares from before the change.
    for _ in 0..12 {
        client.query("SELECT 1").ok();
    }
    assert!(config.folder.read("runs").lines().count() > 1);
    assert!(!client.stderr().contains("rotated77"));
}

#[test]
fn a_password_command_may_take_longer_than_a_call() {
    let db = Database::new("");
    let config =
        with_password_command(&db, "/bin/sleep 2; /bin/cat password").set("limits.timeout", "1s");
    config.folder.write("password", &db.read.password);
    let client = config.serve();
    config.folder.write("password", "rotated77");
    db.sql(
        "ALTER ROLE :read PASSWORD 'rotated77';
         SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = :'read'",
    );
    wait_until("a call gets the new password", || !client.call("list_schemas", "{}").is_error);
}

#[test]
fn a_failing_password_command_is_refused_without_its_output() {
    let db = Database::new("");
    let missing = with_password_command(&db, "");
    fs::remove_file(missing.folder.path().join("bin/password")).unwrap();
    for config in [missing, with_password_command(&db, "echo canary77; exit 3")] {
        let check = config.check();
        check.assert_refused(&["db", "read", "password_command"]);
        assert!(!check.to_string().contains("canary77"), "{check}");
    }
}

#[test]
fn an_optional_database_may_be_down_at_start() {
    let db = Database::new("");
    let config = Config::new(&db).database("spare", &[("read", &db.read.via(free_port()))]);
    config.check().assert_refused(&["spare"]);

    let config = config.set("databases.spare.optional", true);
    config.check().assert_reported(&["spare"]);
    let client = config.serve();
    let select =
        |database| client.call("query_sql", json!({"database": database, "sql": "SELECT"}));
    select("spare").error("connection_failed");
    select("db").ok();
    let databases = client.call("list_databases", json!({})).ok();
    assert_eq!(databases["objects"][0]["value"], "db");
}

#[test]
fn an_optional_database_is_checked_before_its_first_call() {
    let cluster = Cluster::new(ClusterOptions::default());
    let late = Database::create(&cluster, "", "CREATE TABLE t AS SELECT 1 AS id");
    let admin = late.login("admin", "SUPERUSER");
    cluster.stop();
    let db = Database::new("");
    let config = Config::new(&db)
        .database("late", &[("read", &late.read)])
        .database("unsafe", &[("read", &admin)])
        .database("unfit", &[("read", &late.read)])
        .set("databases.unfit.optional", true)
        .set("databases.late.optional", true)
        .set("databases.unsafe.optional", true);
    let entry = with(entry("read", &[("id", json!({}))]), "databases", json!(["late"]));
    let unfit = with(entry.clone(), "databases", json!(["unfit"]));
    let tools = [("find", "SELECT id FROM t WHERE id = $1", entry), ("hush", "TABLE hush", unfit)];
    let client = publish(config, &tools).serve();
    let find = || client.call("find", json!({"database": "late", "id": 1}));
    find().error("connection_failed");

    cluster.start();
    assert_eq!(find().rows(), json!([[1]]));
    let refused = client.call("query_sql", json!({"database": "unsafe", "sql": "SELECT 1"}));
    refused.error_with("query_rejected", &["superuser"]);
    let refused = client.call("list_tables", json!({"database": "unfit"}));
    assert!(!refused.error("query_rejected").contains("hush"), "{}", refused.text);
    wait_until("the log has the detail", || client.stderr().contains("hush"));
}

#[test]
fn an_empty_list_grants_nothing() {
    let db = Database::new("CREATE TABLE t (id int)");
    let config = |key| {
        Config::new(&db).caller("tools", json!(["list_tables", "read_rows"])).caller(key, json!([]))
    };
    each(["tools", "databases"], |key| assert!(config(key).serve().tools().is_empty()));
    config("databases").check().assert_reported(&["read_rows", "no database"]);

    let client = config("tables").serve();
    assert_eq!(client.call("list_tables", json!({})).rows(), json!([]));
    client.call("read_rows", json!({"table": "t"})).error("query_rejected");

    let nobody = Config::new(&db).set("access", "nobody.yaml");
    nobody.folder.write("nobody.yaml", "version: 1\ncallers: []");
    let call = run(&mut nobody.command(&["call", "list_databases"]));
    assert!(call.code == Some(1) && call.stderr.contains("matches no caller"), "{call}");
}
