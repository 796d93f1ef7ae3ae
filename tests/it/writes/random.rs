//! Random writes on random schemas, judged by what the tables hold before and after.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::harness::{Config, Database, Outcome, Random, Session};

const TABLES: u64 = 5;
const WRITE_ROWS: u64 = 25;

#[test]
fn a_write_changes_no_more_than_it_reports_and_is_allowed_or_else_nothing() {
    let (mut indirect, mut refused) = (0, 0);
    for seed in 0..6 {
        let mut random = Random(seed);
        let db = Database::new(&schema(&mut random));
        let config = Config::new(&db).set("databases.db.reuse_connections", seed % 2 == 1);
        let client = config.set("limits.write_rows", WRITE_ROWS).serve();
        let mut psql = db.psql.hold("");
        let mut before = contents(&mut psql);
        for _ in 0..30 {
            let (tool, mut arguments) = write(&mut random);
            let dry_run = random.below(8) == 0;
            arguments["dry_run"] = dry_run.into();
            let outcome = client.call(tool, &arguments);
            println!("seed {seed}: {tool} {arguments} -> {}", outcome.text);

            let after = contents(&mut psql);
            if outcome.is_error {
                refused += u32::from(outcome.refused().starts_with("query_rejected"));
            }
            if outcome.is_error || dry_run {
                assert!(before == after, "rows changed without a commit");
            } else {
                compare(&outcome, &before, &after);
                indirect += u32::from(outcome.changes().len() > 2);
            }
            before = after;
        }
    }
    assert!(indirect >= 15 && refused >= 15, "too tame: {indirect} indirect, {refused} refused");
}

/// For each table or partition, the transaction that last wrote each row, by the row's `serial`.
type Contents = BTreeMap<String, BTreeMap<u64, String>>;

fn contents(psql: &mut Session) -> Contents {
    let select = |table| format!("SELECT tableoid::regclass, serial, xmin FROM t{table};");
    let mut contents = Contents::new();
    for line in psql.run(&(0..TABLES).map(select).collect::<String>()).lines() {
        let [table, serial, xmin] = line.split('|').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        contents.entry(table.into()).or_default().insert(serial.parse().unwrap(), xmin.into());
    }
    contents
}

fn compare(outcome: &Outcome, before: &Contents, after: &Contents) {
    let result = outcome.ok();
    let counts = |change: &Value| {
        ["inserted", "updated", "deleted"].map(|key| change[key].as_u64().unwrap())
    };
    let changes = result["changes"].as_array().unwrap().iter();
    let reported: BTreeMap<_, _> =
        changes.map(|change| (change["table"].as_str().unwrap(), counts(change))).collect();
    assert!(reported.values().flatten().sum::<u64>() <= WRITE_ROWS);

    let none = BTreeMap::new();
    for table in before.keys().chain(after.keys()) {
        let [old, new] = [before, after].map(|contents| contents.get(table).unwrap_or(&none));
        let [inserted, updated, deleted] =
            reported.get(table.as_str()).copied().unwrap_or_default();
        let serials: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let changed = serials.iter().filter(|serial| old.get(serial) != new.get(serial)).count();
        assert!(changed as u64 <= inserted + updated + deleted, "{changed} changed in {table}");
        assert_eq!(old.len() as u64 + inserted, new.len() as u64 + deleted, "rows of {table}");
    }
}

/// Keys and triggers act only on later tables, so every write ends.
fn schema(random: &mut Random) -> String {
    let mut sql = String::from("CREATE SEQUENCE ids START 1000;");
    for table in 0..TABLES {
        let key = match table {
            0 => String::new(),
            _ => format!(
                "REFERENCES t{} ON DELETE {} ON UPDATE CASCADE {}",
                random.below(table),
                random.pick(["CASCADE", "CASCADE", "SET NULL"]),
                random.pick(["", "INITIALLY DEFERRED"]),
            ),
        };
        sql += &format!(
            "CREATE TABLE t{table} (id int PRIMARY KEY DEFAULT nextval('ids'), parent int {key},
                 n int DEFAULT 0, serial bigserial)"
        );
        sql += &match random.below(3) {
            0 => format!(
                "PARTITION BY RANGE (id);
                 CREATE TABLE t{table}_low PARTITION OF t{table} FOR VALUES FROM (0) TO (30);
                 CREATE TABLE t{table}_rest PARTITION OF t{table} DEFAULT;"
            ),
            _ => ";".into(),
        };
        sql += &format!(
            "INSERT INTO t{table} SELECT i, 1 + i * {} % 60 FROM generate_series(1, 60) i;",
            1 + random.below(6)
        );
    }
    for trigger in 0..5 {
        let table = random.below(TABLES - 1);
        let target = table + 1 + random.below(TABLES - 1 - table);
        sql += &format!(
            "CREATE FUNCTION f{trigger}() RETURNS trigger LANGUAGE plpgsql
                 AS $$ BEGIN {}; RETURN NULL; END $$;
             CREATE CONSTRAINT TRIGGER g{trigger} AFTER {} ON t{table} {}
                 FOR EACH ROW EXECUTE FUNCTION f{trigger}();",
            statement(random, target, 2),
            random.pick(["INSERT", "UPDATE", "DELETE", "INSERT OR UPDATE OR DELETE"]),
            random.pick(["", "INITIALLY DEFERRED"]),
        );
    }
    sql
}

fn write(random: &mut Random) -> (&'static str, Value) {
    let [first, second] = [(); 2].map(|()| {
        let table = random.below(TABLES);
        statement(random, table, 8)
    });
    let table = format!("t{}", random.below(TABLES));
    let ids: Vec<_> = (0..=random.below(8)).map(|_| random.below(60)).collect();
    let some = json!([{"column": "id", "op": "in", "values": ids}]);
    match random.below(8) {
        0 => ("insert_rows", json!({"table": table, "rows": vec![json!({}); ids.len()]})),
        1 => ("update_rows", json!({"table": table, "set": {"n": 1}, "where": some})),
        2 => ("delete_rows", json!({"table": table, "where": some})),
        3 => ("execute_batch", json!({"statements": [{"sql": first}, {"sql": second}]})),
        4 => ("execute_sql", json!({"sql": format!("DO $$ BEGIN {first}; {second}; END $$")})),
        5 => ("execute_sql", json!({"sql": format!("WITH w AS ({first}) SELECT 1")})),
        _ => ("execute_sql", json!({"sql": first})),
    }
}

/// A statement that changes up to `most` rows of its own table.
fn statement(random: &mut Random, table: u64, most: u64) -> String {
    let (count, from) = (1 + random.below(most), random.below(60));
    let some =
        format!("id IN (SELECT id FROM t{table} WHERE id > {from} ORDER BY id LIMIT {count})");
    match random.below(5) {
        0 => format!("INSERT INTO t{table} (n) SELECT generate_series(1, {count})"),
        1 => format!(
            "INSERT INTO t{table} (id) SELECT {from} + generate_series(1, {count})
             ON CONFLICT (id) DO UPDATE SET n = 1"
        ),
        2 => format!("UPDATE t{table} SET n = n + 1 WHERE {some}"),
        3 => format!("UPDATE t{table} SET id = DEFAULT WHERE {some}"),
        _ => format!("DELETE FROM t{table} WHERE {some}"),
    }
}
