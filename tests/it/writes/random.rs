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

const DROP_ROWS: usize = 30;

#[test]
fn no_change_of_structure_destroys_more_than_it_reports_and_is_allowed() {
    let (mut destructive, mut refused) = (0, 0);
    for seed in 0..5 {
        let mut random = Random(seed);
        let db = Database::new(&format!("SET ROLE :write; {}", schema(&mut random)));
        let config = Config::new(&db).set("databases.db.reuse_connections", seed > 0);
        let config = config.set("limits.write_rows", WRITE_ROWS);
        let client = config.set("limits.drop_rows", DROP_ROWS).serve();
        let mut psql = db.psql.hold("");
        let mut before = values(&mut psql);
        for _ in 0..24 {
            let sql = match random.below(4) {
                0 => format!("DO $$ BEGIN {}; {}; END $$", ddl(&mut random), ddl(&mut random)),
                _ => ddl(&mut random),
            };
            let outcome = client.call("execute_ddl", json!({"sql": sql}));
            println!("seed {seed}: {sql} -> {}", outcome.text);
            let after = values(&mut psql);
            if outcome.is_error {
                assert!(before == after, "data changed without a commit");
                refused += u32::from(outcome.text.contains("drop_rows"));
                continue;
            }
            let is_lost = |(cell, value): &(&Cell, &String)| after.get(*cell) != Some(*value);
            let lost = before.iter().filter(is_lost).map(|((table, serial, _), _)| (table, serial));
            let lost = lost.collect::<BTreeSet<_>>().len();
            let result = outcome.ok();
            let losses = result["destroyed"].as_array().into_iter().flatten();
            let reported: u64 = losses.map(|loss| loss["rows"].as_u64().unwrap()).sum();
            assert!(lost <= DROP_ROWS && lost as u64 <= reported, "{lost} rows lost data");
            assert_eq!(lost == 0, reported == 0);
            destructive += u32::from(lost > 0);
            before = after;
        }
    }
    assert!(destructive >= 10 && refused >= 10, "too tame: {destructive} and {refused} refused");
}

/// A table or partition, a row's `serial`, and a column.
type Cell = (String, u64, String);

/// Every value that is not null, in whatever tables and columns are left.
fn values(psql: &mut Session) -> BTreeMap<Cell, String> {
    let dump = psql.run(
        "SELECT format('SELECT %L, serial, key, trim_scale(value::numeric) FROM %1$I t,
             jsonb_each_text(to_jsonb(t)) WHERE value IS NOT NULL', relname)
         FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace \\gexec",
    );
    let cell = |line: &str| match line.split('|').collect::<Vec<_>>()[..] {
        [table, serial, column, value] => {
            ((table.into(), serial.parse().unwrap(), column.into()), value.into())
        }
        _ => panic!("{line}"),
    };
    dump.lines().map(cell).collect()
}

/// A drop, a truncation or a rewrite.
fn ddl(random: &mut Random) -> String {
    let table = format!("t{}", random.below(TABLES));
    let (part, few) = (random.pick(["", "_low", "_rest"]), random.below(45));
    match random.below(9) {
        0 => format!("DROP TABLE IF EXISTS {table}{part} CASCADE"),
        1 => format!("TRUNCATE {table}{part} CASCADE"),
        2 => format!("ALTER TABLE {table} DROP {} CASCADE", random.pick(["n", "parent"])),
        3 => format!("ALTER TABLE {table} ALTER n TYPE {}", random.pick(["int8", "numeric(9, 2)"])),
        4 => format!("ALTER TABLE {table} ADD r{few} int DEFAULT (random() * 9)::int"),
        5 => format!("ALTER TABLE {table} ALTER n TYPE int USING CASE WHEN id < {few} THEN n END"),
        _ => format!("ALTER TABLE {table} ALTER n TYPE int USING n + (id < {few})::int"),
    }
}
