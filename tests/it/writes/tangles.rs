//! Random writes on random schemas, while another session writes too: a diff is the difference of two
//! dumps, and an undo gives the first one back.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::harness::{Client, Config, Database, Random, Session, TYPES};

const SEEDS: usize = 5;
const TABLES: usize = 3;
/// So many that the seeds together use every type.
const TYPES_IN_A_TABLE: usize = TYPES.len().div_ceil(SEEDS * TABLES);

/// Rows with a negative `id` are the other session's, or fill a table so that it is not scanned.
const OTHER_SESSION: &str = "UPDATE t1 SET n = n + 2 WHERE id = -1;
    SELECT FROM t0 WHERE id BETWEEN 1 AND 5 FOR KEY SHARE SKIP LOCKED; SELECT pg_sleep(0.005);";

#[derive(Debug, Default)]
struct Tally {
    undone: u32,
    cascades: u32,
}

#[test]
fn a_diff_is_the_difference_of_two_dumps_and_an_undo_gives_the_first_back() {
    let mut tally = Tally::default();
    for seed in 0..SEEDS {
        let mut random = Random(seed as u64);
        let db = Database::new(&schema(&mut random, seed));
        let config = Config::new(&db).set("databases.db.reuse_connections", true);
        let (client, is_done) =
            (config.set("limits.write_rows", 1000).serve(), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut other = db.psql.hold("");
                while !is_done.load(Ordering::Relaxed) {
                    other.run(OTHER_SESSION);
                    // Without a pause it would take a core from the other tests.
                    thread::sleep(Duration::from_millis(5));
                }
            });
            let checked = catch_unwind(AssertUnwindSafe(|| {
                let mut psql = db.psql.hold("");
                for turn in 1..=14 {
                    let sql = write(&mut random, seed, turn);
                    println!("seed {seed}: {sql}");
                    check(&client, &mut psql, &sql, &mut tally);
                }
            }));
            is_done.store(true, Ordering::Relaxed);
            checked.unwrap();
        });
    }
    assert!(tally.undone >= 40 && tally.cascades >= 10, "{tally:?}");
}

fn types(
    seed: usize,
    table: usize,
) -> impl Iterator<Item = (usize, (&'static str, [&'static str; 2]))> {
    let first = (seed * TABLES + table) * TYPES_IN_A_TABLE;
    TYPES.into_iter().cycle().skip(first).take(TYPES_IN_A_TABLE).enumerate()
}

fn schema(random: &mut Random, seed: usize) -> String {
    let mut sql = String::from(
        "ALTER ROLE :write SET DateStyle = 'SQL, DMY'; ALTER ROLE :write SET TimeZone = 'Asia/Kolkata';
         ALTER ROLE :write SET IntervalStyle = sql_standard; ALTER ROLE :read SET TimeZone = UTC;
         CREATE TABLE history (id int, n int);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           BEGIN INSERT INTO history VALUES (OLD.id, OLD.n); PERFORM 1 / (OLD.n % 3);
           EXCEPTION WHEN division_by_zero THEN NULL; END; RETURN NULL; END $$;",
    );
    for table in 0..TABLES {
        let key = if table + 1 < TABLES {
            "PRIMARY KEY"
        } else {
            random.pick(["", "", "UNIQUE NOT NULL"])
        };
        let parent = match table {
            0 => String::new(),
            _ => format!(
                "REFERENCES t{} ON DELETE {} ON UPDATE CASCADE {}",
                random.below(table as u64),
                random.pick(["CASCADE", "CASCADE", "SET NULL"]),
                random.pick(["", "INITIALLY DEFERRED"]),
            ),
        };
        let is_partitioned = random.below(3) == 0;
        let identity =
            if is_partitioned { "" } else { random.pick(["", "GENERATED ALWAYS AS IDENTITY"]) };
        let typed = types(seed, table)
            .map(|(at, (kind, [value, _]))| format!(", v{at} {kind} DEFAULT '{value}'"));
        sql += &format!(
            "CREATE TABLE t{table} (id int {key}, parent int {parent}, n int, serial int {identity},
               twice int GENERATED ALWAYS AS (2 * n) STORED {})",
            String::from_iter(typed)
        );
        sql += &match is_partitioned {
            true => format!(
                "PARTITION BY RANGE (id); CREATE TABLE t{table}_low PARTITION OF t{table} FOR VALUES FROM (0) TO (100);
                 CREATE TABLE t{table}_rest PARTITION OF t{table} DEFAULT;"
            ),
            false => ";".into(),
        };
        let lowest = random.pick(["-1", "-9000"]);
        sql += &format!(
            "INSERT INTO t{table} (id, n) SELECT generate_series({lowest}, -1), 0;
             INSERT INTO t{table} (id, parent, n) SELECT i, 1 + i * {} % 20, i % 4 FROM generate_series(1, 20) i;",
            1 + random.below(4)
        );
        if key.is_empty() {
            sql += &format!(
                "INSERT INTO t{table} (id, parent, n) SELECT id, parent, n FROM t{table} WHERE id > 9;"
            );
        }
        if random.below(2) == 0 {
            sql += &format!(
                "CREATE CONSTRAINT TRIGGER note AFTER UPDATE OR DELETE ON t{table} {}
                   FOR EACH ROW WHEN (OLD.id > 0) EXECUTE FUNCTION note();",
                random.pick(["", "INITIALLY DEFERRED"])
            );
        }
    }
    sql + "ANALYZE"
}

fn write(random: &mut Random, seed: usize, turn: u64) -> String {
    let (table, low, n) = (random.below(TABLES as u64), 1 + random.below(20), random.below(9));
    let some = format!("WHERE id BETWEEN {low} AND {}", low + random.below(3));
    let mut values =
        types(seed, table as usize).map(|(at, (_, [_, value]))| format!("v{at} = '{value}'"));
    match random.below(8) {
        0 | 1 => format!("DELETE FROM t{table} {some}"),
        2 => format!("UPDATE t{table} SET id = id + 100 * {turn} {some}"),
        3 => format!("UPDATE t{table} SET {} {some}", Vec::from_iter(values).join(", ")),
        4 => format!(
            "UPDATE t{table} SET serial = DEFAULT, v1 = NULL, {} {some}",
            values.next().unwrap()
        ),
        5 => format!(
            "INSERT INTO t0 (id, n) SELECT i, {n} FROM generate_series({low}, {low} + 3) i
             ON CONFLICT (id) DO UPDATE SET n = {n}"
        ),
        6 => format!(
            "DO $$ BEGIN UPDATE t{table} SET n = n + 1 {some}; UPDATE t{table} SET n = {n} {some}; END $$"
        ),
        _ => format!(
            "WITH gone AS (DELETE FROM t{table} {some}) INSERT INTO t{table} (id) VALUES (50 + {turn})"
        ),
    }
}

/// How often each row is there, by its table. A partition goes by its parent's name.
type Rows = BTreeMap<(String, String), i64>;

fn names() -> impl Iterator<Item = String> {
    (0..TABLES).map(|table| format!("t{table}")).chain(["history".into()])
}

/// As a read shows the values, which is how a diff has to show them.
fn shown(client: &Client) -> Rows {
    let mut rows = Rows::new();
    for name in names() {
        let result = client.query(&format!("SELECT * FROM {name} WHERE id > 0")).ok();
        let columns = result["columns"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].as_str().unwrap().to_owned());
        for row in result["rows"].as_array().unwrap() {
            let row = Map::from_iter(columns.clone().zip(row.as_array().unwrap().clone()));
            *rows.entry((name.clone(), json!(row).to_string())).or_default() += 1;
        }
    }
    rows
}

/// As psql prints them, without the history, to which an undo adds.
fn stored(psql: &mut Session) -> String {
    let select = |table| format!("SELECT t::text FROM t{table} t WHERE id > 0 ORDER BY 1;");
    psql.run(&(0..TABLES).map(select).collect::<String>())
}

fn apply(rows: &mut Rows, table: &Value) {
    let name = table["table"].as_str().unwrap().split('_').next().unwrap();
    assert!(table["more"].is_null());
    for change in table["rows"].as_array().unwrap_or_else(|| panic!("{table}")) {
        let mut versions = [change["before"].clone(), change["after"].clone()];
        if change["op"] == "update" {
            // An update shows only what has changed, so the rest comes from the dump.
            let known = rows.iter().filter(|((table, _), count)| table == name && **count > 0);
            let mut known = known.map(|((_, row), _)| serde_json::from_str::<Value>(row).unwrap());
            let identity = change.get("key").unwrap_or(&change["before"]).as_object().unwrap();
            let whole =
                known.find(|row| identity.iter().all(|(name, it)| row[name] == *it)).unwrap();
            versions = versions.map(|part| {
                let mut row = whole.clone();
                row.as_object_mut().unwrap().extend(part.as_object().unwrap().clone());
                row
            });
        }
        for (row, step) in versions.into_iter().zip([-1, 1]).filter(|(row, _)| !row.is_null()) {
            *rows.entry((name.into(), row.to_string())).or_default() += step;
        }
    }
}

fn check(client: &Client, psql: &mut Session, sql: &str, tally: &mut Tally) {
    let (mut rows, first) = (shown(client), stored(psql));
    let result = client.execute(sql).ok();
    let diff = result["diff"].as_array().cloned().unwrap_or_default();
    diff.iter().for_each(|table| apply(&mut rows, table));
    rows.retain(|_, count| *count != 0);
    assert_eq!(rows, shown(client), "{result}");
    tally.cascades += u32::from(diff.len() > 1);
    if result["changes"] == json!([]) {
        return;
    }
    let undone = client.call("undo", json!({"id": result["undo"]}));
    let differs = undone.ok()["differs"].take();
    assert!(differs.as_array().unwrap().iter().all(|it| it["table"] == "history"), "{differs}");
    assert_eq!(stored(psql), first);
    tally.undone += 1;
    client.execute(sql).ok();
}
