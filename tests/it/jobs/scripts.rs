//! `migrate` and `execute_batch` take a file's text as psql would.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Client, Config, Database, Outcome, Random, each, pg_bin};

const NOTES: &str = "SET ROLE :write; CREATE TABLE notes (id serial PRIMARY KEY, body text);";
const BODIES: &str = "SELECT json_agg(body ORDER BY id) FROM notes";
const TOOLS: [&str; 2] = ["migrate", "execute_batch"];

#[track_caller]
fn run(client: &Client, tool: &str, script: &str) -> Outcome {
    client.call(tool, json!({"script": script}))
}

/// Text that looks like the end of a statement, a quote or a comment.
fn noise(random: &mut Random) -> String {
    let pieces = [
        ";", "'", "\"", "\\", "$$", "$a", "--", "/*", "*/", "(", ")", "\n", "\r\n", " END;", "é",
        "\n\\q\n", ";COMMIT;",
    ];
    (0..random.below(6)).map(|_| random.pick(pieces)).collect()
}

fn value(random: &mut Random) -> String {
    let text = noise(random);
    let escaped = text.replace('\\', "\\\\");
    match random.below(7) {
        0 => format!("'{}'", text.replace('\'', "''")),
        1 => format!("E'{}'", escaped.replace('\'', random.pick(["''", "\\'"]))),
        2 => format!("U&'{}'", escaped.replace('\'', "''")),
        3 => format!("$a1${text}$a1$"),
        4 => format!("(SELECT name'\\' AS \"x{}\")", text.replace('"', "\"\"")),
        5 => format!("(SELECT {} AS a$b$)", value(random)),
        _ => format!("CASE WHEN true THEN {}{}END", value(random), gap(random)),
    }
}

fn gap(random: &mut Random) -> String {
    let text = noise(random);
    match random.below(4) {
        0 => format!("--{}\n", text.replace(['\r', '\n'], "")),
        1 => format!("/* /* {0} */ {0} */", text.replace('*', "")),
        _ => random.pick([" ", "\n", "\r\n\t"]).into(),
    }
}

fn statement(random: &mut Random) -> String {
    let [a, b] = [(); 2].map(|()| {
        format!("INSERT INTO notes (body){}SELECT {}{}", gap(random), value(random), gap(random))
    });
    match random.below(6) {
        0 => format!(
            "CREATE OR REPLACE PROCEDURE p() BEGIN{}ATOMIC {a}; {b}; END; CALL p()",
            gap(random)
        ),
        1 => format!(
            "CREATE OR REPLACE RULE r AS ON DELETE TO bell DO INSTEAD ({a}; {b}); DELETE FROM bell"
        ),
        2 => format!("DO $do$ BEGIN {a}; {b}; END $do$"),
        3 => format!("BEGIN; {a};; END"),
        _ => a,
    }
}

#[test]
fn random_scripts_do_what_they_do_in_psql() {
    let db =
        Database::new(&format!("{NOTES} CREATE TABLE bell (); INSERT INTO bell DEFAULT VALUES"));
    let client = Config::new(&db).set("limits.write_rows", 1000).set("undo", "off").serve();
    each(0..5, |seed| {
        let random = &mut Random(seed);
        let script: String = (0..60).map(|_| statement(random) + ";" + &gap(random)).collect();
        let take = format!("{BODIES}; DELETE FROM notes");
        let expected = db.sql(&format!("SET ROLE :write; {script} {take}"));
        run(&client, "migrate", &script).ok();
        assert_eq!(db.sql(&take), expected);
    });
}

#[test]
fn a_dump_is_restored_and_audited_as_it_was_written() {
    let db = Database::new(&format!(
        "GRANT CREATE ON DATABASE :db TO :write; SET ROLE :write; CREATE SCHEMA app; SET search_path = app; {NOTES}
         CREATE FUNCTION one() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END;
         CREATE VIEW counted AS SELECT one(), body FROM notes; COMMENT ON VIEW counted IS 'a; b';
         INSERT INTO notes (body) VALUES (E'it''s;\\n\\\\q'), (NULL)"
    ));
    let dump = |flags: &[&str]| {
        let mut command = Command::new(pg_bin().join("pg_dump"));
        let output = command.args(["--inserts", "-n", "app", "-d", &db.write.dsn()]).args(flags);
        String::from_utf8(output.output().unwrap().stdout).unwrap()
    };
    let without_keys = |dump: &str| {
        Vec::from_iter(dump.lines().filter(|line| !line.contains("restrict "))).join("\n")
    };
    let config = Config::new(&db).set("audit", "audit.log");
    let (client, whole) = (config.serve(), dump(&[]));
    let cases = [
        ("migrate", format!("\u{feff}{whole}"), "DROP SCHEMA app CASCADE"),
        ("execute_batch", dump(&["--data-only"]), "DELETE FROM app.notes"),
    ];
    for (tool, script, removal) in cases {
        db.sql(removal);
        run(&client, tool, &script).ok();
        assert_eq!(without_keys(&dump(&[])), without_keys(&whole));
        let line: Value = config.folder.read("audit.log").lines().last().unwrap().parse().unwrap();
        assert_eq!(line["sql"], script);
    }
}

#[test]
fn an_error_gives_its_line_and_leaves_nothing() {
    let db = Database::new(NOTES);
    let client = Config::new(&db).serve();
    // Each case, and whether the insert before it runs, which the sequence shows.
    let cases = [
        ("SELECT 'open;", "invalid_input: line 4: the string", false),
        ("\\i other.sql", "invalid_input: line 4: \"\\i\"", false),
        ("ROLLBACK;", "query_rejected: line 4: transaction control", false),
        ("SAVEPOINT a;", "query_rejected: line 4: transaction control", false),
        ("PREPARE TRANSACTION 'a';", "query_rejected: line 4: transaction control", false),
        ("COPY notes FROM stdin;\n1\tit's\n\\.", "query_rejected: line 4: COPY", false),
        ("SELECT 'é',\r\n  FROM notes;", "query_failed: line 5: 42601", false),
        (
            "SELECT 'ééé',\r\n  nothing;",
            "line 5: 42703: column \"nothing\" does not exist (position 3)",
            true,
        ),
        ("/*\n*/ SELECT\n1 / 0;", "query_failed: line 5: 22012", true),
        ("DO $$ BEGIN COMMIT; END $$;", "query_rejected: line 4: transaction control", true),
    ];
    let next = || db.sql("SELECT nextval('notes_id_seq')").parse::<u32>().unwrap();
    each(TOOLS, |tool| {
        each(cases, |(bad, expected, runs)| {
            let before = next();
            let script = format!("BEGIN;\nINSERT INTO notes DEFAULT VALUES;\r\nCOMMIT;\n{bad}\n");
            let text = run(&client, tool, &script).text;
            assert!(text.contains(expected) && text.contains("not applied"), "{text}");
            assert!(runs || next() == before + 1);
            assert_eq!(db.sql(BODIES), "");
        });
        let both = json!({"script": "SELECT 1", "statements": [{"sql": "SELECT 2"}]});
        client.call(tool, both).error_with("invalid_input", &["not both"]);
        each(["", " \n"], |blank| {
            run(&client, tool, blank).error_with("invalid_input", &["empty"])
        });
    });
}

#[test]
fn a_file_that_has_nothing_to_do_is_no_error() {
    let db = Database::new(NOTES);
    let client = Config::new(&db).serve();
    each(TOOLS, |tool| {
        each(["-- Left empty; on purpose.", "BEGIN; /* DELETE FROM notes; */ COMMIT;"], |script| {
            let result = run(&client, tool, script).ok();
            assert_eq!([&result["rowsAffected"], &result["rows"]], [&json!(0), &json!([])]);
            assert!(result["note"].to_string().contains("no statement"));
        });
        let filled = json!({"script": "NOTIFY api; SELECT 1; -- Done.", "statements": []});
        assert_eq!(client.call(tool, filled).rows(), json!([[1]]));
    });
    run(&client, "migrate", "CREATE TABLE IF NOT EXISTS notes ();").ok();
}

#[test]
fn a_statement_that_cannot_run_in_a_transaction_gets_a_call_that_does_its_work() {
    let db = Database::new(&format!(
        r#"{NOTES} RESET ROLE; CREATE SCHEMA "App" AUTHORIZATION :write; SET ROLE :write;
           CREATE TABLE "App"."a""b" (n int)"#
    ));
    let client = Config::new(&db).serve();
    let long = "n".repeat(70);
    let definition = |name| format!("SELECT pg_get_indexdef(to_regclass('{name}'))");
    let file = "SELECT pg_relation_filenode('notes_pkey')".to_owned();
    let vacuums =
        "SELECT count(*) FROM pg_class WHERE oid > 16383 AND relkind = 'r' AND reltuples = 0";
    // The statements, the number of calls, a query whose answer they change, and the end of that answer.
    #[rustfmt::skip]
    let cases = [
        (r#"VACUUM (VERBOSE) notes, "App"."a""b""#.into(), 2, vacuums.into(), "2"),
        (format!("create unique index concurrently if not exists {long} on Notes using btree (lower(body))\nwhere body <> ';' -- Why"),
            1, definition(&*long), "ON public.notes USING btree (lower(body)) WHERE (body <> ';'::text)"),
        (r#"CREATE INDEX CONCURRENTLY "By" ON "App"."a""b"(n)"#.into(), 1, definition(r#""App"."By""#), "(n)"),
        (r#"DROP INDEX CONCURRENTLY IF EXISTS "App"."By""#.into(), 1, definition(r#""App"."By""#), ""),
        ("REINDEX INDEX CONCURRENTLY public.notes_pkey".into(), 1, file.clone(), ""),
        ("REINDEX (CONCURRENTLY) TABLE notes; VACUUM".into(), 2, file, ""),
    ];
    each(cases, |(sql, count, query, expected): (String, _, String, _)| {
        let before = db.sql(&query);
        let [text, _] = TOOLS.map(|tool| {
            let outcome = run(&client, tool, &format!("SELECT 1;\n{sql}\n;"));
            outcome.error_with("query_rejected", &["line 2: ", "use maintain with {"]);
            outcome.text
        });
        let calls = Vec::from_iter(text.match_indices(r#"{"action""#).map(|(at, _)| {
            let mut values = serde_json::Deserializer::from_str(&text[at..]).into_iter::<Value>();
            client.call("maintain", values.next().unwrap().unwrap()).ok()
        }));
        let after = db.sql(&query);
        assert!(
            calls.len() == count && after != before && after.ends_with(expected),
            "{text}: {after}"
        );
    });
}

#[test]
fn settings_and_deferred_constraints_hold_for_the_rest_of_a_batch() {
    let db = Database::new(&format!(
        "{NOTES} INSERT INTO notes VALUES (1, 'public'); RESET ROLE; CREATE SCHEMA app AUTHORIZATION :write;
         SET ROLE :write; CREATE TABLE app.notes (body text, id int PRIMARY KEY, next int REFERENCES app.notes DEFERRABLE);
         INSERT INTO app.notes VALUES ('old', 1)"
    ));
    let client = Config::new(&db).serve();
    let state = || db.sql("TABLE notes; SELECT * FROM app.notes ORDER BY id");
    let before = state();
    let script = "SET LOCAL search_path = app; SET CONSTRAINTS ALL DEFERRED;
        UPDATE notes SET body = 'new' WHERE id = 1; UPDATE notes SET next = 2; INSERT INTO notes VALUES ('next', 2)";
    let result = run(&client, "execute_batch", script).ok();
    assert_eq!(
        (state(), &result["rowsAffected"]),
        ("1|public\nnew|1|2\nnext|2|".into(), &json!(3))
    );
    client.call("undo", json!({"id": result["undo"]})).ok();
    assert_eq!(state(), before);
    let unmet = "SET CONSTRAINTS ALL DEFERRED; UPDATE app.notes SET next = 9";
    run(&client, "execute_batch", unmet).error_with("query_failed", &["23503"]);
    assert_eq!(client.query("TABLE notes").rows(), json!([[1, "public"]]));
}

#[test]
fn a_long_script_has_a_short_report_and_its_errors_keep_their_lines() {
    let db = Database::new(&format!("{NOTES} INSERT INTO notes VALUES (1)"));
    let client = Config::new(&db).set("limits.write_rows", 1).serve();
    // The rows of a table that is filled and dropped again count against no cap.
    let round = |n| {
        format!("CREATE TABLE t{n} (n int);\nINSERT INTO t{n} VALUES (1), (2);\nDROP TABLE t{n};\n")
    };
    let filler = "COMMENT ON TABLE notes IS 'a';\n".repeat(2470);
    let rounds: String = (0..20).map(round).collect();
    let script = format!("{rounds}{filler}CREATE INDEX ON notes (body);\n{filler}");
    let wrong = format!("{rounds}{filler}SELECT 1 / 0;\n{filler}");
    run(&client, "migrate", &wrong).error_with("query_failed", &["line 2531: "]);
    let outcome = run(&client, "migrate", &script);
    let steps = outcome.ok()["steps"].take();
    let [line, count] = ["line", "statements"].map(|key| steps[1][key].as_u64().unwrap());
    assert!((line..line + count).contains(&2531) && count < 30, "{steps}");
    assert_eq!(steps[1]["scanned"], json!(["public.notes"]));
    assert_eq!(steps[2]["line"].as_u64().unwrap() + steps[2]["statements"].as_u64().unwrap(), 5002);
    assert!(outcome.text.len() < 3000, "{}", outcome.text);
}

/// The answers take 17 MB, far more than the buffers of a socket hold.
#[test]
fn a_long_batch_is_answered_while_it_is_still_being_sent() {
    let db = Database::new(NOTES);
    let client = Config::new(&db).set("limits.timeout", "5m").serve();
    let statement = format!("SELECT repeat('{}', 20);", "a".repeat(170));
    let script = statement.repeat(4999) + "INSERT INTO notes VALUES (1, 'last')";
    run(&client, "execute_batch", &script).ok();
    assert_eq!(db.sql(BODIES), r#"["last"]"#);
}
