//! Without a folder of their own, records go to the user's state folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::harness::{Client, Config, Database, Folder, Proxy, binary, wait_until};

const TABLE: &str = "CREATE TABLE t AS SELECT generate_series(1, 60) AS id";
const DELETE: &str = "DELETE FROM t WHERE id <= 50";

fn at_home<'c>(command: &'c mut Command, home: &Path) -> &'c mut Command {
    command.env_remove("XDG_STATE_HOME").env("HOME", home)
}

fn serve(dsn: &str, home: &Path, flags: &[&str]) -> Client {
    Client::connect(at_home(binary().args(["serve", "-write", "-dsn", dsn]).args(flags), home))
}

fn records(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found = paths.flat_map(|path| if path.is_dir() { records(&path) } else { vec![path] });
    found.filter(|path| path.extension().is_some_and(|it| it == "record")).collect()
}

#[test]
fn a_write_can_be_undone_after_a_restart_and_only_on_its_own_server() {
    let (db, home) = (Database::new(TABLE), Folder::new());
    let first = serve(&db.write.dsn(), home.path(), &[]);
    first.query("TABLE t").ok();
    assert_eq!(first.call("list_writes", "{}").rows(), json!([]));
    assert!(!home.path().join(".local").exists(), "only a write makes the folder");
    let written = first.execute(DELETE).ok();
    assert_eq!(written.get("note"), None);
    assert_eq!(first.call("list_writes", "{}").column("other_process"), json!([false]));
    assert_eq!(records(&home.path().join(".local/state/adaptive-pg-mcp")).len(), 1);
    drop(first);

    let proxy = Proxy::new(db.write.port);
    let elsewhere = serve(&db.write.via(proxy.port).dsn(), home.path(), &[]);
    assert_eq!(elsewhere.call("list_writes", "{}").rows(), json!([]));
    let second = serve(&db.write.dsn(), home.path(), &[]);
    assert_eq!(second.call("list_writes", "{}").column("other_process"), json!([true]));
    second.call("undo", json!({"id": written["undo"]})).ok();
    assert_eq!(db.sql("SELECT count(*) FROM t"), "60");
}

#[test]
fn records_stay_in_memory_on_request_and_with_a_note_where_there_is_no_home() {
    let (db, home) = (Database::new(TABLE), Folder::new());
    let missing = home.path().join("nonexistent");
    for (home, flags, has_note) in
        [(home.path(), &["-undo", "memory"][..], false), (&missing, &[], true)]
    {
        let client = serve(&db.write.dsn(), home, flags);
        let written = client.execute(DELETE);
        assert_eq!(written.text.contains("no state folder"), has_note, "{}", written.text);
        client.call("undo", json!({"id": written.ok()["undo"]})).ok();
    }
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}

#[test]
fn a_start_removes_what_has_expired_by_the_keep_of_its_own_database() {
    let (db, other, home) = (Database::new(TABLE), Database::new(TABLE), Folder::new());
    serve(&other.write.dsn(), home.path(), &[]).execute(DELETE).ok();
    let lasting = records(home.path());
    let config = Config::new(&db);
    Client::connect(at_home(&mut config.command(&["serve"]), home.path())).execute(DELETE).ok();
    assert_eq!(records(home.path()).len(), 2);

    let config = config.set("undo.keep", "1ms");
    let _started = Client::connect(at_home(&mut config.command(&["serve"]), home.path()));
    wait_until("the expired record is gone", || records(home.path()) == lasting);
}

#[test]
fn the_oldest_writes_make_room_in_a_full_state_folder() {
    let (db, home) = (Database::new(TABLE), Folder::new());
    let first = serve(&db.write.dsn(), home.path(), &[]);
    first.execute("DELETE FROM t WHERE id = 1").ok();
    first.execute("DELETE FROM t WHERE id = 2").ok();
    let mut before = records(home.path());
    before.sort();
    for record in &before {
        File::options().write(true).open(record).unwrap().set_len(500_000_000).unwrap();
    }
    serve(&db.write.dsn(), home.path(), &[]).execute(DELETE).ok();
    let after = records(home.path());
    assert_eq!(
        (after.len(), after.contains(&before[0]), after.contains(&before[1])),
        (2, false, true)
    );
}
