//! A connection string in a file, and one that is empty.

use serde_json::json;

use crate::harness::{Client, Config, Database, Folder, binary, each, free_port, run, wait_until};

#[test]
fn a_file_is_read_as_editors_and_secret_stores_save_it() {
    let (db, folder) = (Database::new(""), Folder::new());
    each([("", ""), ("", "\n"), ("\u{feff}", "\r\n"), ("\n", " \n\n")], |(before, after)| {
        let file = folder.write("dsn", format!("{before}{}{after}", db.read.dsn()));
        let finished = run(binary().args(["check", "-dsn-file"]).arg(file));
        assert_eq!(finished.code, Some(0), "{finished}");
    });
}

#[test]
fn a_changed_file_is_reloaded_with_flags_and_with_server_yaml() {
    let db = Database::new("");
    let config = Config::new(&db).set("databases.db", json!({"login": {"dsn_file": "dsn"}}));
    config.folder.write("dsn", db.read.dsn());
    let clients =
        [config.serve(), Client::connect(&mut config.command(&["serve", "-dsn-file", "dsn"]))];
    let all_run_as = |user: &str| {
        clients.iter().all(|it| it.query("SELECT current_user").rows() == json!([[user]]))
    };
    assert!(all_run_as(&db.read.user));

    config.folder.write("dsn", "");
    wait_until("it is refused", || clients.iter().all(|it| it.stderr().contains("is empty")));
    assert!(all_run_as(&db.read.user));

    config.folder.write("dsn", db.write.dsn() + "\n");
    wait_until("the new login is used", || all_run_as(&db.write.user));
    assert!(clients.iter().all(|it| !it.stderr().contains(&db.write.password)));
}

#[test]
fn an_empty_or_broken_string_is_refused_without_being_echoed() {
    let folder = Folder::new();
    let broken = "postgres://app:canary77@127.0.0.1:abc/db";
    folder.write("empty", "\u{feff}\r\n");
    folder.write("broken", broken);
    let cases = [
        ("-dsn", "", "in -dsn is empty"),
        ("-dsn", " ", "in -dsn is empty"),
        ("-dsn-env", "EMPTY", "in EMPTY is empty"),
        ("-dsn-file", "empty", "in empty is empty"),
        ("-dsn-file", "absent", "absent cannot be read"),
        ("-dsn-file", "broken", "in broken is not usable"),
        ("-dsn-file", broken, "not a connection string"),
    ];
    each(cases, |(flag, value, expected)| {
        for name in ["serve", "check", "setup"] {
            let mut command = binary();
            command.args([name, flag, value]).env("EMPTY", "").current_dir(folder.path());
            command.env("PGHOST", "127.0.0.1").env("PGPORT", free_port().to_string());
            let finished = run(&mut command);
            let output = finished.to_string();
            assert!(finished.code != Some(0) && output.contains(expected), "{output}");
            assert!(!output.contains("canary77"), "{output}");
        }
    });
}
