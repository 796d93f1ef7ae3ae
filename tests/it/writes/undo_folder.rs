//! Records in a folder: they outlast the process, and stand only for writes that have committed.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{
    Client, Config, Database, Fault, Folder, Pooler, Proxy, each, run, wait_until,
};

/// Without a key, nothing but the record keeps an undo from inserting a row twice.
const TABLE: &str = "CREATE TABLE t AS SELECT generate_series(1, 3) AS id";
const DELETE: &str = "DELETE FROM t WHERE id = 1";
const COUNT: &str = "SELECT count(*) FROM t";

fn config(db: &Database, port: u16) -> Config {
    Config::with_logins(&db.read.via(port), &db.write.via(port)).set("undo.folder", "./undo")
}

fn files(config: &Config) -> Vec<PathBuf> {
    let paths = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths(config.folder.path().join("undo")).flat_map(paths).collect()
}

fn record(config: &Config) -> PathBuf {
    files(config).into_iter().find(|path| path.extension().unwrap() == "record").unwrap()
}

fn undoable(client: &Client) -> Vec<Value> {
    let rows = client.call("list_writes", "{}").rows();
    let rows = rows.as_array().unwrap().iter();
    rows.filter(|row| row[2] == "execute_sql" && row[4] == true).map(|row| row[0].clone()).collect()
}

#[test]
fn a_record_is_private_and_any_process_of_its_caller_can_undo_it_once() {
    let db = Database::new(TABLE);
    let pooler = Pooler::new(&db, 6);
    let config = config(&db, pooler.port).other_caller("other");
    let called =
        run(&mut config.command(&["call", "execute_sql", &json!({"sql": DELETE}).to_string()]));
    let id = json!({"id": serde_json::from_str::<Value>(&called.stdout).unwrap()["undo"]});
    assert!(
        files(&config)
            .iter()
            .all(|path| path.metadata().unwrap().permissions().mode() & 0o777 == 0o600)
    );

    let other = Client::connect(config.command(&["serve"]).env("ADAPTIVE_PG_MCP_TOKEN", "other"));
    other.call("undo", &id).error_with("invalid_input", &["no write"]);
    assert_eq!(other.call("list_writes", "{}").rows(), json!([]));
    let replicas = [config.serve(), config.serve()];
    let calls = replicas.each_ref().map(|replica| (replica, replica.start("undo", &id)));
    assert_eq!(calls.iter().filter(|(replica, call)| !replica.outcome(*call).is_error).count(), 1);
    assert_eq!(db.sql(COUNT), "3");
}

#[test]
fn after_a_kill_at_any_step_exactly_the_committed_writes_can_be_undone() {
    const COMMIT: &[u8] = b"SET TRANSACTION READ ONLY";
    // What is being sent at the kill, whether it arrives, and whether the write commits by that.
    let steps: [(&[u8], _, _); 6] = [
        (b"SET CONSTRAINTS", Fault::SilenceAfter, false),
        (b"xmax <> 0", Fault::SilenceAfter, false),
        (b"gone (old)", Fault::SilenceAfter, false),
        (b"SELECT ctid, xmin, cmin", Fault::SilenceBefore, false),
        (COMMIT, Fault::SilenceBefore, false),
        (COMMIT, Fault::SilenceAfter, true),
    ];
    let db = Database::new(TABLE);
    let proxy = Proxy::new(db.read.port);
    let config = config(&db, proxy.port);
    let kill_during = |tool: &str, arguments: Value, mark, fault, rows: &str| {
        let client = config.serve();
        proxy.on(mark, fault);
        client.start(tool, arguments);
        wait_until("the step is reached", || proxy.sprung() && db.sql(COUNT) == rows);
        client.signal("KILL");
        client.wait();
        proxy.cut();
        config.serve()
    };
    each(steps, |(mark, fault, commits)| {
        let client = kill_during(
            "execute_sql",
            json!({"sql": DELETE}),
            mark,
            fault,
            if commits { "2" } else { "3" },
        );
        assert_eq!(client.call("list_writes", "{}").ok()["rowCount"], u64::from(commits));
    });
    let id = json!({"id": undoable(&config.serve())[0]});
    let client = kill_during("undo", id.clone(), COMMIT, Fault::SilenceBefore, "2");
    assert_eq!(undoable(&client).len(), 1);
    let client = kill_during("undo", id.clone(), COMMIT, Fault::SilenceAfter, "3");
    assert!(undoable(&client).is_empty());
    client.call("undo", &id).error_with("query_rejected", &["undone already"]);
    assert_eq!(db.sql(COUNT), "3");
}

#[test]
fn a_damaged_later_or_expired_record_changes_nothing() {
    let db = Database::new(TABLE);
    let config = config(&db, db.write.port);
    let client = config.serve();
    let id = json!({"id": client.execute(DELETE).ok()["undo"]});
    let (path, whole) = (record(&config), fs::read_to_string(record(&config)).unwrap());
    let cases = [
        (whole[..whole.len() - 70].to_owned(), "damaged"),
        (whole[..20].to_owned(), "damaged"),
        (String::new(), "damaged"),
        (whole.replace(r#"["1"]"#, r#"["7"]"#), "damaged"),
        (whole.replace(r#""version":2"#, r#""version":3"#), "later version"),
    ];
    each(cases, |(content, why)| {
        fs::write(&path, content).unwrap();
        client.call("undo", &id).error_with("query_rejected", &[why, "not applied"]);
        assert_eq!(client.call("list_writes", "{}").column("id"), json!([id["id"]]));
    });
    fs::write(&path, whole).unwrap();
    let config = config.set("undo.keep", "1ms");
    let client = config.serve();
    client.call("undo", &id).error_with("invalid_input", &["undo.keep"]);
    assert_eq!(db.sql(COUNT), "2");
    client.execute("DELETE FROM t").ok();
    wait_until("the expired record is removed", || !path.exists());
}

#[test]
fn a_write_whose_record_cannot_be_stored_is_not_committed() {
    let db = Database::new(TABLE);
    let config = config(&db, db.write.port);
    // No file may hold a byte, as on a full disk.
    let mut limited = Command::new("/bin/sh");
    limited
        .args(["-c", r#"trap '' XFSZ; ulimit -f 0; exec "$0" serve"#])
        .arg(config.command(&[]).get_program());
    let client = Client::connect(limited.envs(&config.env).current_dir(config.folder.path()));
    client.execute(DELETE).error_with("query_rejected", &["cannot be stored", "not applied"]);
    assert_eq!((db.sql(COUNT), files(&config)), ("3".into(), Vec::new()));
    assert!(
        config
            .set("undo.folder", "./server.yaml/undo")
            .check()
            .found("refusal", &["undo", "cannot make"])
    );
}

#[test]
fn a_record_is_not_undone_in_another_database_or_by_another_role() {
    let (db, other) = (Database::new(TABLE), Database::new(TABLE));
    let config = config(&db, db.write.port);
    let id = json!({"id": config.serve().execute(DELETE).ok()["undo"]});
    let config = config.database("db", &[("read", &other.read), ("write", &other.write)]);
    config.serve().call("undo", id).error_with("query_rejected", &["another database"]);

    let folder = config.folder.path().join("undo");
    let serve =
        |dsn: String| Client::with_dsn(&dsn, &["-write", "-undo", folder.to_str().unwrap()]);
    serve(db.write.dsn()).execute("DELETE FROM t").ok();
    let counts = [&db.write, &db.read]
        .map(|it| serve(it.dsn()).call("list_writes", "{}").ok()["rowCount"].take());
    assert_eq!(counts, [1, 0]);
}

#[test]
fn a_record_is_not_offered_through_another_port() {
    let db = Database::new(TABLE);
    // To the server, a proxy looks as a physical copy does: the same identity at another address.
    let (proxy, shared) = (Proxy::new(db.write.port), Folder::new());
    let serve = |port| config(&db, port).set("undo.folder", shared.path().to_str().unwrap());
    let [staging, production] = [proxy.port, db.write.port].map(serve);
    let (staging, production) = (staging.serve(), production.serve());
    let id = json!({"id": staging.execute(DELETE).ok()["undo"]});
    assert_eq!(production.call("list_writes", "{}").rows(), json!([]));
    each(["undo", "list_writes"], |tool| {
        production.call(tool, &id).error_with("query_rejected", &["other hosts or ports"]);
    });
    staging.call("undo", &id).ok();
    assert_eq!(db.sql(COUNT), "3");
}
