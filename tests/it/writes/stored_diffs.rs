//! `list_writes` with an id shows a write's whole diff, as far as the caller may read it now.

use serde_json::{Value, json};

use crate::harness::{Client, Config, Database};

const NOTES: &str = "
    CREATE TABLE notes (id int PRIMARY KEY, body text, pin text);
    INSERT INTO notes SELECT n, repeat('x', 300), 'secret' FROM generate_series(1, 250) n;";

/// The rows of all pages, and the pages' notes.
pub fn whole(client: &Client, id: &Value) -> (Vec<Value>, String) {
    let (mut rows, mut notes, mut call) = (Vec::new(), String::new(), json!({"id": id}));
    loop {
        let page = client.call("list_writes", &call).ok();
        rows.extend(page["rows"].as_array().unwrap().iter().cloned());
        notes += &page["note"].to_string();
        match page.get("nextCursor").filter(|it| !it.is_null()) {
            Some(cursor) => call["cursor"] = cursor.clone(),
            None => return (rows, notes),
        }
    }
}

fn ids(rows: &[Value]) -> Vec<u64> {
    let mut ids = Vec::from_iter(rows.iter().map(|row| row[3]["id"].as_u64().unwrap()));
    ids.sort();
    ids
}

#[test]
fn every_row_comes_once_and_unclipped_also_after_the_undo() {
    let db = Database::new(NOTES);
    let client = Config::new(&db).set("limits.write_rows", 1000).serve();
    let id = client.execute("UPDATE notes SET body = body || '!'").ok()["undo"].take();
    let (rows, _) = whole(&client, &id);
    assert_eq!(ids(&rows), Vec::from_iter(1..=250));
    let body = "x".repeat(300);
    let first = json!(["public", "notes", "update", {"id": 1}, {"body": body}, {"body": format!("{body}!")}]);
    assert!(rows.contains(&first), "{}", rows[0]);

    client.call("undo", json!({"id": id})).ok();
    assert_eq!(whole(&client, &id).0, rows);
    let summary = client.call("list_writes", "{}").column("summary")[0].to_string();
    assert!(summary.contains(&format!("took back {}", id.as_str().unwrap())), "{summary}");
    client.call("list_writes", json!({"id": "w_1"})).error_with("invalid_input", &["no write"]);
}

#[test]
fn the_batches_of_a_bulk_change_are_one_diff() {
    let db = Database::new(NOTES);
    let client = Config::new(&db).with_jobs().set("limits.write_rows", 40).serve();
    let job = client
        .call("execute_bulk", json!({"table": "notes", "action": "delete", "where": "id > 0"}));
    assert_eq!(ids(&whole(&client, &job.ok()["undo"]).0), Vec::from_iter(1..=250));
}

#[test]
fn a_row_that_fits_on_no_page_is_named_and_passed_over() {
    let db =
        Database::new(&format!("{NOTES} UPDATE notes SET body = repeat('y', 5000) WHERE id = 2"));
    let client = Config::new(&db).set("limits.bytes", 2000).serve();
    let id = client.execute("DELETE FROM notes WHERE id < 20").ok()["undo"].take();
    let (rows, notes) = whole(&client, &id);
    assert_eq!(ids(&rows), Vec::from_iter((1..20).filter(|id| *id != 2)));
    assert!(notes.contains("too large"), "{notes}");
}

#[test]
fn rights_count_as_they_are_now() {
    let db = Database::new(NOTES);
    let client = Config::new(&db).serve();
    let id = client.execute("DELETE FROM notes WHERE id < 5").ok()["undo"].take();
    assert!(json!(whole(&client, &id).0).to_string().contains("secret"));

    db.sql("ALTER TABLE notes ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON notes USING (id % 2 = 0)");
    let (rows, notes) = whole(&client, &id);
    assert_eq!((ids(&rows), notes.contains("Row security")), (vec![2, 4], true));

    db.sql(
        "ALTER TABLE notes DISABLE ROW LEVEL SECURITY;
         REVOKE SELECT ON notes FROM :read; GRANT SELECT (id, body) ON notes TO :read",
    );
    let (rows, _) = whole(&client, &id);
    assert!(rows.len() == 4 && !json!(rows).to_string().contains("secret"));

    // The readable column now has the name under which the record holds the pins.
    db.sql("ALTER TABLE notes RENAME pin TO old_pin; ALTER TABLE notes RENAME body TO pin");
    let (rows, notes) = whole(&client, &id);
    assert!(rows.is_empty() && notes.contains("structure has changed"), "{rows:?} {notes}");
}

#[test]
fn a_row_stays_hidden_after_the_write_has_removed_what_hid_it() {
    let db = Database::new(&format!(
        "{NOTES} CREATE TABLE embargo (note int REFERENCES notes ON DELETE CASCADE);
         INSERT INTO embargo VALUES (1); ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
         CREATE POLICY r ON notes TO :read USING (NOT EXISTS (SELECT FROM embargo WHERE note = id));
         ALTER TABLE notes OWNER TO :write"
    ));
    let client = Config::new(&db).serve();
    let id = client.execute("DELETE FROM notes WHERE id = 1").ok()["undo"].take();
    let (rows, notes) = whole(&client, &id);
    assert!(!json!(rows).to_string().contains("secret"), "{rows:?}");
    assert!(notes.contains("Row security"), "{notes}");
}
