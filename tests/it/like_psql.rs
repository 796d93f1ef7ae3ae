//! `query_sql` puts a `LIMIT` around a statement. Nothing that the caller sees may show that.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Config, Database, Login, Random, each, pg_bin, run};

const SCHEMA: &str = "
    CREATE TABLE t AS SELECT i AS id, i * 7 % 5 AS n, 'é' || i % 9 AS word FROM generate_series(1, 40) i;
    ALTER TABLE t ADD PRIMARY KEY (id);
    CREATE TABLE q AS SELECT i AS id FROM generate_series(1, 6) i;
    ANALYZE";
const CAP: usize = 12;

/// A statement with a total order, or with at most one row. About a third have a fault.
fn statement(random: &mut Random) -> String {
    let column = |random: &mut Random| {
        random.pick([
            "t.id",
            "n",
            "word",
            "t.*",
            "n + 1",
            "n AS id",
            "'a;'",
            "NULL",
            "upper(word)",
            "(n, word)",
            "sum(n) OVER (ORDER BY t.id)",
            "$$) q$$",
            "n AS \"a b\"",
            "t",
            "ARRAY[n]",
            "nope",
            "n +",
            "(SELECT max(id) FROM q)",
            "word::int",
            "q.id",
            "'x'::int",
            "generate_series(1, 2)",
        ])
    };
    let select = format!(
        "SELECT {}, {} FROM t {} {} ORDER BY {} {}",
        column(random),
        column(random),
        random.pick(["", "", "JOIN q ON q.id = t.n", "LEFT JOIN q USING (id)"]),
        random.pick(["", "WHERE n > 2", "WHERE false", "/* ) */ WHERE t.id < 13", "WHERE word"]),
        random.pick(["t.id", "t.id DESC", "word, t.id", "n DESC, t.id"]),
        random.pick(["", "", "LIMIT 3", "LIMIT 30", "OFFSET 28", "FETCH FIRST 12 ROWS ONLY"]),
    );
    let body = match random.below(8) {
        0 => format!("WITH w AS ({select}) TABLE w"),
        1 => format!("({select})"),
        2 => random
            .pick([
                "SHOW block_size",
                "VALUES (1, 'a'), (2, NULL)",
                "SELECT 1) a, (SELECT 2",
                "SELECT 'open",
                "SELECT 2 UNION SELECT 1 ORDER BY 1",
                "EXPLAIN (COSTS false) TABLE q",
                "SELECT 1 / 0",
                "SELECT 1 /* open",
                "SELEC 1",
                "TABLE missing",
            ])
            .into(),
        _ => select,
    };
    let before = random.pick(["", "", "\n ", "-- é\n", "/* ( */ "]);
    format!(
        "{before}{body}{}",
        random.pick(["", "", ";", " ;\n", ";;", " -- end", "; -- end", " --;"])
    )
}

/// The heading and the rows, or the error's first line.
fn psql(login: &Login, sql: &str) -> Result<Vec<String>, String> {
    let mut psql = Command::new(pg_bin().join("psql"));
    // Only the terse form gives an error's position as a number.
    psql.env_clear().env("PGCLIENTENCODING", "UTF8");
    psql.args(["-XqA", "-P", "footer=off", "-v", "VERBOSITY=terse", "-d", &login.dsn(), "-c", sql]);
    let finished = run(&mut psql);
    match finished.code {
        Some(0) => Ok(finished.stdout.lines().map(String::from).collect()),
        _ => Err(finished.stderr.trim_start_matches("ERROR:").trim().into()),
    }
}

fn line(values: impl Iterator<Item = Value>) -> String {
    let text = |value| match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    };
    Vec::from_iter(values.map(text)).join("|")
}

#[test]
fn random_queries_give_the_rows_names_and_errors_that_psql_gives() {
    let db = Database::new(SCHEMA);
    let client = Config::new(&db).set("limits.rows", CAP).serve();
    let (mut random, mut seen) = (Random(12), [0; 3]);
    each((0..120).map(|_| statement(&mut random)), |sql| {
        let ours = client.query(&sql);
        match psql(&db.read, &sql) {
            Ok(lines) => {
                let result = ours.ok();
                let list = |value: &Value| value.as_array().unwrap().clone().into_iter();
                let heading = line(list(&result["columns"]).map(|column| column["name"].clone()));
                let rows = list(&result["rows"]).map(|row| line(list(&row)));
                let is_cut = lines.len() > CAP + 1;
                assert_eq!(
                    Vec::from_iter([heading].into_iter().chain(rows)),
                    lines[..lines.len().min(CAP + 1)]
                );
                assert_eq!(result["truncated"], is_cut);
                seen[usize::from(is_cut)] += 1;
            }
            Err(error) => {
                let expected = match error.rsplit_once(" at character ") {
                    Some((message, position)) => format!("{message} (position {position})"),
                    None => error,
                };
                let text = ours.error("query_failed");
                assert!(text.contains(&expected), "{text} lacks {expected}");
                assert_eq!(text.contains("(position"), expected.contains("(position"), "{text}");
                seen[2] += 1;
            }
        }
    });
    assert!(seen.iter().all(|&count| count >= 15), "whole, cut and failed: {seen:?}");
}

#[test]
fn the_planner_knows_of_the_cap_and_may_use_parallel_workers() {
    let db = Database::new(&format!(
        "{SCHEMA}; ALTER ROLE :read SET parallel_setup_cost = 0; ALTER ROLE :read SET parallel_tuple_cost = 0;
         ALTER ROLE :read SET min_parallel_table_scan_size = 0;
         CREATE TABLE big AS SELECT i FROM generate_series(1, 5000) i; ANALYZE big;
         CREATE FUNCTION in_parallel(int) RETURNS bool PARALLEL SAFE LANGUAGE plpgsql AS $$ BEGIN
           PERFORM set_config('work_mem', '1MB', true); RETURN true; END $$"
    ));
    let client = Config::new(&db).set("limits.rows", CAP).serve();
    let plan =
        client.call("explain", json!({"sql": "SELECT * FROM big ORDER BY -i;", "analyze": true}));
    assert!(plan.raw_rows().contains("top-N"), "{}", plan.text);
    // Postgres refuses this only while it runs a parallel plan, which a row limit in Execute rules out.
    let refused = client.query("SELECT count(*) FROM big WHERE in_parallel(i);");
    refused.error_with("query_failed", &["during a parallel operation"]);
}
