//! Records of format version 1 are still listed and undone. The released server has written those in the folder
//! beside this file, for the [`WRITES`].

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::stored_diffs::whole;
use crate::harness::{Config, Database, each, project, sha256_hex};

/// The name that the released server gives the folder of the caller `tester` on the database `db`.
const OWNER: &str = "42ff55ed10c0a16c7c494c56443fccbe";
/// The last one was a bulk change of two batches.
const WRITES: &str = r#"
    UPDATE members SET fees = 0 WHERE id < 3;
    DELETE FROM authors WHERE id = 1;
    INSERT INTO holds (about) VALUES ('{"n": 1.50}'), (NULL);
    UPDATE shelves SET code = upper(code) WHERE room < 3;
    UPDATE visits SET door = 'north' WHERE day = '2020-01-01';
    UPDATE copies SET price = price + 1 WHERE id > 1;"#;
const ROWS: &str = "
    SELECT id, name, fees FROM members ORDER BY 1; TABLE authors ORDER BY 1; TABLE books ORDER BY 1; TABLE holds;
    TABLE shelves ORDER BY 1; TABLE visits ORDER BY 1, 2; TABLE copies ORDER BY 1";

/// Makes the writes again, and puts their records into an undo folder as if they had been made here and now.
fn after_the_writes(db: &Database) -> Config {
    let transaction = db.sql(&format!("BEGIN; {WRITES} SELECT pg_current_xact_id(); COMMIT"));
    let facts = db.sql(
        "SELECT json_build_array(system_identifier || ':' || d.oid, (
           SELECT json_object_agg(relname, oid::int8) FROM pg_class WHERE relnamespace = 'public'::regnamespace))
         FROM pg_control_system(), pg_database d WHERE datname = current_database()",
    );
    let (database_id, oids): (Value, Value) = serde_json::from_str(&facts).unwrap();
    let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() - 1000;
    let config = Config::new(db).with_jobs().set("undo.folder", "./undo");
    for file in fs::read_dir(project("tests/it/writes/version_1/records")).unwrap() {
        let file = file.unwrap();
        let name = file.file_name().into_string().unwrap();
        let mut text = fs::read_to_string(file.path()).unwrap();
        if name.ends_with(".record") {
            let mut lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
            let (mut header, mut tables) = (lines.next().unwrap(), lines.next().unwrap());
            header["databaseId"] = database_id.clone();
            header["transaction"][0] = transaction.as_str().into();
            for table in tables.as_array_mut().unwrap() {
                table["oid"] = oids[table["name"][1].as_str().unwrap()].clone();
            }
            text = format!("{header}\n{tables}\n");
            text += &format!("{}\n", sha256_hex(&text));
        }
        // The last nine digits of the time keep the writes in their order.
        config.folder.write(&format!("undo/{OWNER}/{:08}{}", seconds / 1000, &name[8..]), text);
    }
    config
}

#[test]
fn the_records_of_the_released_server_are_listed_shown_and_undone() {
    let db = Database::new(include_str!("schema.sql"));
    let before = db.sql(ROWS);
    let config = after_the_writes(&db);
    let client = config.serve();
    let listed = client.call("list_writes", "{}");
    let details = [
        "id=102,103,104,… set price",
        "(day,door)=(2020-01-01,east),(2020-01-01,east),(2020-01-01,west) set door",
        "code=a,b set code",
        "id=1,2",
        "authors id=1",
        "members id=1,2 set fees,updated_at",
    ];
    assert_eq!(listed.column("detail"), json!(details));
    assert_eq!(listed.column("undoable"), json!(vec![true; 6]));

    let ids = listed.column("id");
    let (rows, _) = whole(&client, &ids[0]);
    let last = json!(["public", "copies", "update", {"id": 111}, {"price": 1110}, {"price": 1111}]);
    assert_eq!((rows.len(), rows.last()), (110, Some(&last)));

    // Later work on another column stays, although it has moved the stamp.
    db.sql("UPDATE members SET name = 'Anne' WHERE id = 1");
    each(ids.as_array().unwrap(), |id| {
        assert_eq!(client.call("undo", json!({"id": id})).ok()["undid"], json!([id]));
    });
    assert_eq!(db.sql(ROWS), before.replace("Ann", "Anne"));
    assert_eq!(db.sql("SELECT count(*) FROM history"), "5");
}

#[test]
fn later_work_refuses_the_undo_of_such_a_record() {
    let db = Database::new(include_str!("schema.sql"));
    let config = after_the_writes(&db);
    db.sql(
        "UPDATE members SET fees = 9 WHERE id = 2; INSERT INTO authors VALUES (1, 'Other');
         UPDATE holds SET about = '1' WHERE id = 2; UPDATE shelves SET code = 'z' WHERE code = 'B';
         UPDATE visits SET day = '2021-01-01'; UPDATE copies SET price = 0 WHERE id = 2",
    );
    let (client, later) = (config.serve(), db.sql(ROWS));
    let ids = client.call("list_writes", "{}").column("id");
    let tables = ["copies", "visits", "shelves", "holds", "authors", "members"];
    each(tables.into_iter().enumerate(), |(at, table)| {
        client.call("undo", json!({"id": ids[at]})).error_with("query_rejected", &[table]);
    });
    assert_eq!(db.sql(ROWS), later);
}
