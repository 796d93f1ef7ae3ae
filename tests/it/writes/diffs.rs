//! The rows that a write shows.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::{Value, json};

use crate::harness::{Client, Config, Database, Pooler, Random, each};

const LIBRARY: &str = "
    CREATE TABLE members (card int PRIMARY KEY, fees numeric(5, 2), note text, pin text);
    CREATE TABLE holds (card int REFERENCES members ON DELETE CASCADE, book int);
    INSERT INTO members VALUES (1, 4.50, NULL, 'p1'), (2, 0, repeat('é', 5000), 'p2');
    INSERT INTO holds VALUES (1, 12), (2, 13);";

#[track_caller]
fn diff(client: &Client, sql: &str) -> Value {
    client.call("execute_sql", json!({"sql": sql, "dry_run": true})).ok()["diff"].take()
}

#[test]
fn a_dry_run_shows_each_row_with_its_cascade_also_through_a_pooler() {
    let db = Database::new(LIBRARY);
    let pooler = Pooler::new(&db, 4);
    each([db.write.port, pooler.port], |port| {
        let client = Config::with_logins(&db.read.via(port), &db.write.via(port)).serve();
        let paid = client
            .call("execute_sql", json!({"sql": "UPDATE members SET fees = 0", "dry_run": true}));
        let row =
            r#"[{"op":"update","key":{"card":1},"before":{"fees":4.50},"after":{"fees":0.00}}]"#;
        assert!(paid.text.contains(row), "{}", paid.text);
        let note = format!("{}…[10000 bytes]", "é".repeat(200));
        let member = json!({"card": 2, "fees": 0.0, "note": note, "pin": "p2"});
        let expected = json!([
            {"schema": "public", "table": "members", "rows": [{"op": "delete", "key": {"card": 2}, "before": member}]},
            {"schema": "public", "table": "holds", "rows": [{"op": "delete", "before": {"card": 2, "book": 13}}]},
        ]);
        assert_eq!(diff(&client, "DELETE FROM members WHERE card = 2"), expected);
        let tail =
            diff(&client, "UPDATE members SET note = repeat('é', 4999) || 'è' WHERE card = 2");
        assert_eq!(
            tail[0]["rows"][0]["after"],
            json!({"note": note}),
            "a change past the clip is one"
        );
    });
}

#[test]
fn a_diff_holds_only_what_the_caller_could_read() {
    let db = Database::new(LIBRARY);
    let delete = json!({"table": "members", "where": [{"column": "card", "op": "=", "value": 1}], "dry_run": true});
    let shown =
        |config: Config| config.serve().call("delete_rows", &delete).ok()["diff"].to_string();
    let with = |tools: &[&str]| Config::new(&db).caller("tools", tools);
    assert_eq!(shown(with(&["delete_rows"])), "null");
    let narrowed =
        shown(with(&["delete_rows", "read_rows"]).caller("tables", json!(["public.members"])));
    assert!(narrowed.contains("p1") && !narrowed.contains("book"), "{narrowed}");
    db.sql(
        "REVOKE SELECT ON members, holds FROM :read; GRANT SELECT (card, fees) ON members TO :read",
    );
    let granted = shown(Config::new(&db));
    assert!(
        granted.contains("4.5") && !granted.contains("p1") && !granted.contains("book"),
        "{granted}"
    );
}

#[test]
fn rows_that_cannot_be_captured_are_unseen_and_the_rest_are_counted() {
    let db =
        Database::new(&format!("{LIBRARY} INSERT INTO holds SELECT 1, generate_series(1, 149)"));
    let config = || Config::new(&db).set("limits.write_rows", 1000);
    let holds =
        |config: Config| diff(&config.serve(), "DELETE FROM holds WHERE card = 1")[0].take();
    let many = holds(config());
    assert_eq!((many["rows"].as_array().unwrap().len(), &many["more"]), (100, &json!(50)));
    let small = holds(config().set("limits.bytes", 1000));
    assert!(small.to_string().len() <= 1000);
    assert_eq!(
        small["rows"].as_array().unwrap().len() as u64 + small["more"].as_u64().unwrap(),
        150
    );

    let is_unseen = |table: Value, why: &str| {
        assert!(table["unseen"].as_str().unwrap().contains(why), "{table}")
    };
    is_unseen(holds(config().set("databases.db.max_connections", 1)), "second connection");
    db.sql("ALTER ROLE :write SET default_transaction_isolation = 'repeatable read'");
    is_unseen(holds(config()), "isolation");
    db.sql(
        "ALTER TABLE holds ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON holds USING (book < 9)",
    );
    is_unseen(holds(config()), "row security");
}

const TANGLE: &str = "
    CREATE TABLE parent (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (2 * n) STORED);
    CREATE TABLE child (parent int REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE, n int);
    CREATE TABLE part (id int, n int) PARTITION BY LIST ((n % 2));
    CREATE TABLE even PARTITION OF part FOR VALUES IN (0); CREATE TABLE odd PARTITION OF part DEFAULT;
    CREATE TABLE history (id int, n int);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      BEGIN INSERT INTO history VALUES (OLD.id, OLD.n); PERFORM 1 / (OLD.n % 3);
      EXCEPTION WHEN division_by_zero THEN NULL; END; RETURN NULL; END $$;
    CREATE TRIGGER note AFTER UPDATE OR DELETE ON parent FOR EACH ROW EXECUTE FUNCTION note();
    INSERT INTO parent SELECT i, i FROM generate_series(1, 30) i; INSERT INTO parent VALUES (-1, 1);
    INSERT INTO child SELECT 1 + i % 30, i % 4 FROM generate_series(1, 60) i; INSERT INTO child VALUES (-1, 0);
    INSERT INTO part SELECT i, i FROM generate_series(1, 20) i;";

/// Each row by table, apart from those with a negative number, which another session keeps changing.
fn dump(db: &Database) -> BTreeMap<(String, String), i64> {
    let table =
        |(name, first)| format!("SELECT '{name}', to_jsonb(t) FROM {name} t WHERE {first} > 0");
    let tables =
        [("parent", "id"), ("child", "parent"), ("even", "id"), ("odd", "id"), ("history", "id")];
    let mut rows = BTreeMap::new();
    for line in db.sql(&tables.map(table).join(" UNION ALL ")).lines() {
        let (name, row) = line.split_once('|').unwrap();
        *rows.entry((name.into(), sorted(&serde_json::from_str(row).unwrap()))).or_default() += 1;
    }
    rows
}

fn sorted(row: &Value) -> String {
    json!(BTreeMap::from_iter(row.as_object().unwrap())).to_string()
}

#[test]
fn a_diff_is_the_difference_of_two_dumps_and_an_undo_gives_the_first_back() {
    let db = Database::new(TANGLE);
    let client = Config::new(&db).set("limits.write_rows", 1000).serve();
    let (mut random, is_done) = (Random(14), AtomicBool::new(false));
    let mut writes = Vec::new();
    for turn in 1..=40 {
        let (low, n) = (1 + random.below(30), random.below(9));
        let some = format!("BETWEEN {low} AND {}", low + random.below(4));
        writes.push(match random.below(7) {
            0 => format!("DELETE FROM parent WHERE id {some}"),
            1 => format!("UPDATE parent SET id = id + 100 * {turn} WHERE id {some}"),
            2 => format!("UPDATE child SET n = {n} WHERE parent {some}"),
            3 => format!("UPDATE part SET n = n + {n} WHERE id {some}"),
            4 => format!("INSERT INTO parent SELECT i, {n} FROM generate_series({low}, {low} + 3) i ON CONFLICT (id) DO UPDATE SET n = {n}"),
            5 => format!("DO $$ BEGIN UPDATE parent SET n = n + 1 WHERE id {some}; UPDATE parent SET n = {n} WHERE id {some}; END $$"),
            _ => format!("DO $$ BEGIN INSERT INTO part VALUES ({low}, {n}); DELETE FROM part WHERE id {some} AND n = {n}; END $$"),
        });
    }
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut other = db.psql.hold("");
            while !is_done.load(Ordering::Relaxed) {
                other.run("UPDATE child SET n = n + 1 WHERE parent = -1; SELECT FROM parent WHERE id < 9 FOR KEY SHARE SKIP LOCKED; SELECT pg_sleep(0.002);");
            }
        });
        let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            each(writes, |sql| check(&db, &client, &sql))
        }));
        is_done.store(true, Ordering::Relaxed);
        checked.unwrap();
    });
}

fn check(db: &Database, client: &Client, sql: &str) {
    let (first, diff) = (dump(db), diff(client, sql));
    let mut rows = first.clone();
    for table in diff.as_array().into_iter().flatten() {
        let name = table["table"].as_str().unwrap().to_owned();
        for change in table["rows"].as_array().unwrap_or_else(|| panic!("{table}")) {
            let (mut before, mut after) = (change["before"].clone(), change["after"].clone());
            if change["op"] == "update" {
                // An update shows only what has changed, so the rest comes from the dump.
                let known = rows.iter().filter(|((table, _), count)| *table == name && **count > 0);
                let mut known =
                    known.map(|((_, row), _)| serde_json::from_str::<Value>(row).unwrap());
                let whole = known.find(|row| row["id"] == change["key"]["id"]).unwrap();
                [before, after] = [before, after].map(|part| {
                    let mut row = whole.clone();
                    row.as_object_mut().unwrap().extend(part.as_object().unwrap().clone());
                    row
                });
            }
            for (row, step) in
                [(before, -1), (after, 1)].into_iter().filter(|(row, _)| !row.is_null())
            {
                *rows.entry((name.clone(), sorted(&row))).or_default() += step;
            }
        }
    }
    let id = client.execute(sql).ok()["undo"].take();
    rows.retain(|_, count| *count != 0);
    assert_eq!(rows, dump(db));
    if id.is_string() {
        // Only the history may differ, to which the trigger adds once more.
        let undone = client.call("undo", json!({"id": id, "remove": []})).ok();
        assert!(
            undone["differs"].as_array().unwrap().iter().all(|it| it["table"] == "history"),
            "{undone}"
        );
        let [first, last] = [first, dump(db)].map(|rows| {
            Vec::from_iter(rows.into_iter().filter(|((table, _), _)| table != "history"))
        });
        assert_eq!(first, last);
        client.execute(sql).ok();
    }
}
