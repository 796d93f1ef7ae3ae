//! `list_writes` says what each write was about, as far as the caller may read that now.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Client, Config, Database, Proxy};

/// The table that the cascade reaches is the older one, and so comes first among a write's tables.
const NOTES: &str = "
    CREATE TABLE tags (note int, tag text, PRIMARY KEY (note, tag));
    CREATE TABLE notes (id int PRIMARY KEY, body text, pin text);
    ALTER TABLE tags ADD FOREIGN KEY (note) REFERENCES notes ON DELETE CASCADE;
    INSERT INTO notes SELECT n, 'x', '1234' FROM generate_series(1, 9) n;
    INSERT INTO tags VALUES (9, 'old');";

fn update(client: &Client, [op, id]: [&str; 2], set: Value) -> Value {
    let filter = json!([{"column": "id", "op": op, "value": id}]);
    let call = json!({"table": "notes", "where": filter, "set": set});
    client.call("update_rows", call).ok()["undo"].take()
}

fn delete_tagged_note(client: &Client) -> Value {
    let filter = json!([{"column": "id", "op": "=", "value": "9"}]);
    client.call("delete_rows", json!({"table": "notes", "where": filter})).ok()["undo"].take()
}

fn details(client: &Client) -> Value {
    client.call("list_writes", "{}").column("detail")
}

#[test]
fn a_write_shows_its_statement_or_its_keys_and_columns() {
    let db = Database::new(NOTES);
    let client = Config::new(&db).serve();
    let sql = "UPDATE notes SET body = 'y' WHERE id = 8";
    client.execute(sql).ok();
    client.call("insert_rows", json!({"table": "tags", "rows": [{"note": 1, "tag": "a b"}]})).ok();
    update(&client, ["=", "7"], json!({"body": "z".repeat(30_000)}));
    let updated = update(&client, ["<", "6"], json!({"body": "z", "pin": "0"}));
    let deleted = delete_tagged_note(&client);
    let expected =
        ["notes id=9", "id=1,2,3,… set body,pin", "id=7 set body", "(note,tag)=(1,a b)", sql];
    assert_eq!(details(&client), json!(expected));

    client.call("undo", json!({"ids": [updated, deleted]})).ok();
    let listed = client.call("list_writes", "{}");
    let [updated, deleted] = [&updated, &deleted].map(|id| id.as_str().unwrap());
    let counts = "public.notes: 1 inserted, 5 updated; public.tags: 1 inserted";
    assert_eq!(listed.column("summary")[0], format!("took back {deleted},{updated}: {counts}"));
    let detail = listed.column("detail")[0].to_string();
    assert!(detail.contains("notes id=") && detail.contains("set body,pin"), "{detail}");
}

#[test]
fn keys_and_columns_follow_the_rights_as_they_are_now() {
    let db = Database::new(NOTES);
    let client = Config::new(&db).serve();
    update(&client, ["<", "4"], json!({"body": "z", "pin": "0"}));
    update(&client, ["=", "5"], json!({"pin": "0"}));
    let after = |sql| {
        db.sql(sql);
        details(&client)
    };
    assert_eq!(
        after(
            "ALTER TABLE notes ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON notes USING (id % 2 = 0)"
        ),
        json!([null, "id=2,… set body,pin"])
    );
    assert_eq!(
        after(
            "ALTER TABLE notes DISABLE ROW LEVEL SECURITY;
             REVOKE SELECT ON notes FROM :read; GRANT SELECT (id, body) ON notes TO :read"
        ),
        json!(["id=5", "id=1,2,3 set body"])
    );
    assert_eq!(
        after("REVOKE SELECT (id) ON notes FROM :read"),
        json!(["body=x", "body=x,x,x set body"])
    );

    // The readable column now has the name under which the older records hold the pins.
    db.sql("ALTER TABLE notes RENAME pin TO old_pin; ALTER TABLE notes RENAME body TO pin");
    update(&client, ["=", "6"], json!({"pin": "y"}));
    assert_eq!(details(&client), json!(["pin=x set pin", null, null]));
}

#[test]
fn a_table_that_is_no_longer_the_callers_is_not_named() {
    let db = Database::new(NOTES);
    let config = Config::new(&db).set("undo.folder", "./undo");
    let client = config.serve();
    client.execute("INSERT INTO tags VALUES (1, 'new')").ok();
    delete_tagged_note(&client);

    let narrowed = config.caller("tables", json!(["public.notes"]));
    let narrowed = narrowed.caller("tools", json!(["read_rows", "list_writes"]));
    let listed = narrowed.serve().call("list_writes", "{}");
    let summaries =
        ["public.notes: 1 deleted; (other tables): 1 deleted", "(other tables): 1 inserted"];
    assert_eq!(listed.column("summary"), json!(summaries));
    assert_eq!(listed.column("detail"), json!(["notes id=9", null]));

    let blind = narrowed.caller("tools", json!(["list_writes"]));
    assert_eq!(details(&blind.serve()), json!([null, null]));
}

#[test]
fn a_listing_reads_only_the_start_of_a_record() {
    let db = Database::new(NOTES);
    let config = Config::new(&db).set("undo.folder", "./undo");
    let client = config.serve();
    let id = delete_tagged_note(&client);
    let paths = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files = paths(config.folder.path().join("undo")).flat_map(paths);
    let record = files.find(|path| path.extension().unwrap() == "record").unwrap();
    let whole = fs::read_to_string(&record).unwrap();
    fs::write(&record, String::from_iter(whole.split_inclusive('\n').take(3))).unwrap();
    assert_eq!(details(&client), json!(["notes id=9"]));

    fs::write(&record, whole).unwrap();
    client.call("undo", json!({"id": id})).ok();
    assert_eq!(db.sql("SELECT body, tag FROM notes JOIN tags ON note = id"), "x|old");
}

#[test]
fn a_listing_asks_once_about_a_table_and_does_without_an_answer() {
    let db = Database::new(NOTES);
    let proxy = Proxy::new(db.read.port);
    let client = Config::with_logins(&db.read.via(proxy.port), &db.write).serve();
    for id in ["1", "2", "3"] {
        update(&client, ["=", id], json!({"body": "z"}));
    }
    let questions = || {
        let turns = proxy.turns().concat();
        turns.iter().filter(|turn| String::from_utf8_lossy(turn).contains("notes")).count()
    };
    let earlier = questions();
    assert_eq!(details(&client), json!(["id=3 set body", "id=2 set body", "id=1 set body"]));
    assert_eq!(questions() - earlier, 1);

    db.sql("ALTER ROLE :read NOLOGIN");
    proxy.cut();
    let listed = client.call("list_writes", "{}");
    assert_eq!(listed.column("detail"), json!([null, null, null]));
    assert!(listed.ok()["note"].to_string().contains("gave no answer"));
}
