//! The diff and the undo of a change of structure, as an owner that is no superuser.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use super::{id_of, undo};
use crate::harness::{Client, Config, Database, Random, each, pg_bin};

const SHOP: &str = "
    ALTER DATABASE :db SET timezone = 'Europe/Berlin'; GRANT CREATE ON DATABASE :db TO :write; SET ROLE :write;
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE TABLE users (id serial PRIMARY KEY, name text NOT NULL, bio text, mood mood DEFAULT 'glad', score numeric(6, 2),
      born timestamp DEFAULT '2020-01-01 12:00');
    CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, user_id int REFERENCES users ON DELETE CASCADE,
      amount int CHECK (amount > 0), note text);
    CREATE TABLE events (id int, kind text) PARTITION BY LIST (kind);
    CREATE TABLE logins PARTITION OF events FOR VALUES IN ('login'); CREATE TABLE others PARTITION OF events DEFAULT;
    CREATE INDEX ON logins (id);
    CREATE DOMAIN level AS int DEFAULT 3; CREATE TABLE marks (n int CHECK (n BETWEEN 1 AND 5 AND n <> 4), level level);
    INSERT INTO marks VALUES (1, NULL);
    CREATE TABLE log (what text); CREATE SEQUENCE unused;
    CREATE INDEX by_note ON orders (lower(note)); ALTER INDEX by_note ALTER 1 SET STATISTICS 50;
    CREATE INDEX by_user ON orders (user_id) WHERE amount > 1; COMMENT ON COLUMN users.bio IS 'In their own words';
    CREATE VIEW names AS SELECT id, name FROM users; CREATE VIEW glad AS SELECT 'glad'::mood;
    CREATE FUNCTION is_glad(mood) RETURNS bool RETURN $1 IS NOT NULL;
    CREATE FUNCTION logged() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO log VALUES (TG_OP); RETURN NULL; END $$;
    INSERT INTO users (name, bio, score) VALUES ('Ada', E'it''s\\nme', 1.25), ('Bob', NULL, 2), ('Cy', 'x', NULL);
    INSERT INTO orders (user_id, amount, note) VALUES (1, 5, 'gift'), (1, 7, NULL), (2, 1, '');
    INSERT INTO events VALUES (1, 'login'), (1, 'login'), (2, 'click');
    COMMENT ON INDEX orders_pkey IS 'By number'; CREATE STATISTICS mix ON user_id, amount FROM orders; ALTER STATISTICS mix SET STATISTICS 7;
    CREATE TRIGGER logged AFTER UPDATE ON events FOR EACH ROW EXECUTE FUNCTION logged();
    ALTER TABLE users ADD CONSTRAINT good CHECK (score > 1.5) NOT VALID; COMMENT ON CONSTRAINT good ON users IS 'New rows only';
    CREATE TRIGGER logged AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION logged()";

const ROWS: &str = r"
    SELECT format('SELECT %L, to_jsonb(t.*) FROM ONLY %s t ORDER BY 2', relname, oid::regclass) FROM pg_class
    WHERE relkind = 'r' AND oid > 16383 ORDER BY 1 \gexec";

const MIGRATIONS: [&str; 42] = [
    "ALTER TABLE users DROP bio",
    "ALTER TABLE users DROP name CASCADE",
    "ALTER TABLE users ADD age int NOT NULL DEFAULT 7",
    "ALTER TABLE users ADD initial text; UPDATE users SET initial = left(id::text, 1) WHERE id > 1",
    "ALTER TABLE users ALTER score TYPE int",
    "CREATE TABLE tags (id serial PRIMARY KEY, user_id int REFERENCES users); INSERT INTO tags (user_id) SELECT 1 FROM generate_series(1, 300)",
    "ALTER TABLE users ALTER mood TYPE text, ALTER mood DROP DEFAULT",
    "ALTER TABLE users RENAME TO people",
    "ALTER TABLE orders RENAME note TO remark",
    "ALTER TABLE orders ALTER amount TYPE bigint",
    "ALTER TABLE orders ALTER id TYPE bigint",
    "SET LOCAL timezone = 'UTC'; ALTER TABLE users ALTER born TYPE timestamptz",
    "ALTER TABLE events DETACH PARTITION logins; INSERT INTO events TABLE logins; DROP TABLE logins",
    "ALTER TABLE orders ADD copy int NOT NULL DEFAULT 0, DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (id, copy);
     INSERT INTO orders (id, note, copy) OVERRIDING SYSTEM VALUE SELECT id, 'copy', 1 FROM orders; DELETE FROM log",
    "CREATE TABLE fresh (LIKE users INCLUDING DEFAULTS); INSERT INTO fresh TABLE users; ALTER SEQUENCE users_id_seq OWNED BY fresh.id;
     DROP TABLE users CASCADE; ALTER TABLE fresh RENAME TO users",
    "CREATE INDEX by_id ON events (id)",
    "ALTER TABLE users DROP CONSTRAINT good, ALTER score TYPE text USING CASE WHEN score = 2 THEN '' ELSE score::text END",
    "ALTER SEQUENCE unused RENAME TO spare",
    "ALTER TABLE logins DISABLE TRIGGER logged",
    "ALTER TABLE orders DROP CONSTRAINT orders_amount_check",
    "ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE POLICY large ON orders USING (id > 1)",
    "ALTER TABLE events DETACH PARTITION logins",
    "ALTER TYPE mood ADD VALUE 'calm'",
    "DROP VIEW glad; DROP FUNCTION is_glad; ALTER TYPE mood RENAME TO old_mood; CREATE TYPE mood AS ENUM ('glad', 'sad');
     ALTER TABLE users ALTER mood DROP DEFAULT, ALTER mood TYPE mood USING mood::text::mood; DROP TYPE old_mood CASCADE;
     CREATE FUNCTION is_glad(mood) RETURNS bool RETURN true",
    "CREATE VIEW moods AS SELECT mood FROM users",
    "CREATE TABLE notes (id int); ALTER TABLE notes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
    "ALTER TABLE users ALTER bio TYPE varchar(1) USING 'x'",
    "CREATE EXTENSION citext; CREATE EXTENSION pg_trgm; CREATE EXTENSION ltree",
    "DROP TABLE orders",
    "DROP TABLE users CASCADE",
    "DROP TABLE events",
    "DROP TYPE mood CASCADE",
    "DROP INDEX by_user",
    "DROP FUNCTION logged CASCADE",
    "TRUNCATE users RESTART IDENTITY CASCADE",
    "CREATE TABLE copy AS TABLE orders; DELETE FROM orders WHERE id = 1",
    "CREATE SCHEMA old; ALTER TABLE orders SET SCHEMA old",
    "CREATE OR REPLACE VIEW names AS SELECT id, name, 1 AS one FROM users",
    "CREATE OR REPLACE FUNCTION logged() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'",
    "COMMENT ON COLUMN users.bio IS NULL; GRANT SELECT (id) ON users TO PUBLIC",
    "DO $$ BEGIN EXECUTE 'ALTER TABLE ord' || 'ers DROP note'; END $$",
    "ALTER TABLE marks DROP level, DROP CONSTRAINT marks_n_check",
];

fn serve(db: &Database) -> Client {
    config(db).serve()
}

fn config(db: &Database) -> Config {
    Config::new(db).set("limits.drop_rows", 100).set("databases.db.reuse_connections", true)
}

/// The lines of `pg_dump` in any order, since a restored column comes last, and all rows.
fn state(db: &Database) -> (Vec<String>, String) {
    let mut command = Command::new(pg_bin().join("pg_dump"));
    let output = command.args(["--schema-only", "-d", &db.psql.dsn]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let dump = String::from_utf8(output.stdout).unwrap();
    // Postgres drops these brackets of `BETWEEN` when it parses its own text again.
    let dump = dump.replace("((n >= 1) AND (n <= 5))", "(n >= 1) AND (n <= 5)");
    let lines = dump.lines().filter(|line| !line.starts_with('\\'));
    let mut lines = Vec::from_iter(lines.map(|line| line.trim_end_matches(',').to_owned()));
    lines.sort();
    (lines, db.sql(ROWS))
}

#[track_caller]
fn migrate(client: &Client, script: &str) -> Value {
    let result = client.call("migrate", json!({"script": script})).ok();
    assert!(result["undo"].is_string(), "{result}");
    result
}

#[test]
fn each_kind_of_migration_comes_back_with_its_data() {
    let db = Database::new(SHOP);
    let (client, first) = (serve(&db), state(&db));
    each(MIGRATIONS.into_iter().zip(0..), |(script, number)| {
        let (id, second) = (migrate(&client, script)["undo"].clone(), state(&db));
        let undone = undo(&client, &id).ok();
        assert!(second != first && state(&db) == first && undone["undo"].is_string(), "{undone}");
        if number % 5 == 0 {
            let again = undo(&client, &undone["undo"]).ok();
            assert!(state(&db) == second, "{again}");
            undo(&client, &again["undo"]).ok();
        }
    });
    let next = "INSERT INTO users (name) VALUES ('Di') RETURNING id";
    assert_eq!(db.sql(next), "4");
}

#[test]
fn random_conversations_of_migrations_and_writes_are_taken_back_at_once() {
    const WRITES: [&str; 3] = [
        "UPDATE users SET bio = 'new' WHERE id = 2",
        "DELETE FROM orders WHERE id = 2",
        "INSERT INTO events VALUES (9, 'login')",
    ];
    let db = Database::new(SHOP);
    let (client, first, mut taken_back) = (serve(&db), state(&db), 0);
    for seed in 1..=6 {
        let (mut random, mut calls, mut ids) = (Random(seed), Vec::new(), Vec::new());
        for _ in 0..5 {
            let (tool, arguments) = match random.below(3) {
                0 => ("execute_sql", json!({"sql": random.pick(WRITES)})),
                _ => ("migrate", json!({"script": random.pick(MIGRATIONS)})),
            };
            // An earlier call may have dropped what this one needs.
            let outcome = client.call(tool, arguments.clone());
            ids.extend((!outcome.is_error).then(|| outcome.ok()["undo"].clone()));
            calls.push(arguments);
        }
        ids.retain(Value::is_string);
        taken_back += ids.len();
        let undone = client.call("undo", json!({"ids": ids}));
        // The undo of a write fires triggers, and what they log stays.
        db.sql("DELETE FROM log");
        assert!(!undone.is_error && state(&db) == first, "{calls:?}: {}", undone.text);
    }
    assert!(taken_back >= 15, "too tame: {taken_back}");
}

#[test]
fn the_undo_of_a_mixed_conversation_can_be_undone() {
    let db = Database::new(SHOP);
    let (client, first) = (Config::new(&db).set("limits.drop_rows", 100).serve(), state(&db));
    let ids =
        [
            id_of(&client, "UPDATE users SET bio = 'new' WHERE id = 2"),
            migrate(&client, "CREATE TABLE tags (id int PRIMARY KEY); ALTER TABLE users DROP bio")
                ["undo"]
                .clone(),
            id_of(&client, "INSERT INTO tags VALUES (1)"),
        ];
    let (last, undone) = (state(&db), client.call("undo", json!({"ids": ids})).ok());
    assert!(state(&db) == first, "{undone}");
    let again = undo(&client, &undone["undo"]).ok();
    assert!(state(&db) == last, "{again}");
}

/// The oracle is a second database that has had only the later work.
#[test]
fn after_random_later_work_an_undo_keeps_that_work_or_is_refused() {
    const LATER: [&str; 12] = [
        "INSERT INTO users (id, name, mood) VALUES (7, 'Di', 'sad')",
        "UPDATE users SET bio = 'later' WHERE id = 2",
        "UPDATE users SET score = 9.5 WHERE id = 3",
        "UPDATE users SET age = 30 WHERE id = 2",
        "UPDATE users SET mood = 'sad' WHERE id = 2",
        "ALTER TABLE users ADD city text DEFAULT 'Oslo'",
        "CREATE INDEX by_name ON users (name)",
        "GRANT SELECT (name) ON users TO PUBLIC",
        "COMMENT ON COLUMN users.bio IS 'later'",
        "CREATE VIEW scores AS SELECT score FROM users",
        "ALTER TABLE users ALTER score SET DEFAULT 3",
        "DELETE FROM users WHERE id = 3",
    ];
    let (mut random, mut kept, mut refused) = (Random(7), 0, 0);
    let on_users = Vec::from_iter(
        MIGRATIONS.into_iter().filter(|it| it.contains(" users") || it.contains("mood")),
    );
    for _ in 0..std::env::var("UNDO_SEEDS").map_or(12, |it| it.parse().unwrap()) {
        let (db, script) =
            (Database::new(SHOP), on_users[random.below(on_users.len() as u64) as usize]);
        let (client, as_owner) =
            (serve(&db), |sql: &str| format!("SET ROLE {}; {sql}", db.write.user));
        let id = migrate(&client, script)["undo"].clone();
        let shares_column = |sql: &&str| {
            [" bio", " age", " score", " mood", " name"]
                .iter()
                .any(|it| sql.contains(it) && script.contains(it))
        };
        let mut later =
            Vec::from_iter(LATER.into_iter().filter(shares_column).filter(|_| random.below(3) > 0));
        later.extend([random.pick(LATER), random.pick(LATER)]);
        // The migration may have dropped what a statement needs.
        later.retain(|sql| {
            let outcome = db.psql.try_run(&as_owner(&format!("{sql};\n\\echo :ROW_COUNT")));
            outcome.is_ok_and(|rows| rows != "0" || !sql.contains("WHERE"))
        });
        let (left, outcome) = (state(&db), undo(&client, &id));
        if outcome.is_error {
            outcome.error_with("query_rejected", &["cannot undo"]);
            assert!(!later.is_empty() && state(&db) == left, "{script}: {}", outcome.text);
            refused += 1;
            continue;
        }
        let oracle = Database::new(SHOP);
        oracle.sql(&format!("SET ROLE :write; {}", later.join("; ")));
        let [got, expected] =
            [&db, &oracle].map(|it| format!("{:?}", state(it)).replace(&it.name, ""));
        assert!(got == expected, "{script}, then {later:?}: {}", outcome.text);
        kept += u32::from(!later.is_empty());
    }
    println!("{kept} kept, {refused} refused");
    assert!(kept >= 6 && refused >= 1, "too tame: {kept} kept, {refused} refused");
}

#[test]
fn a_forged_record_destroys_nothing_that_a_migration_could_not() {
    const INDEX: &str =
        "CREATE INDEX by_user ON public.orders USING btree (user_id) WHERE (amount > 1)";
    let db =
        Database::new(&format!("{SHOP}; CREATE TABLE big AS SELECT generate_series(1, 200) n"));
    let config = config(&db).set("undo.folder", "./undo").set("limits.write_rows", 100);
    let client = config.serve();
    let id = migrate(&client, "DROP INDEX by_user")["undo"].clone();
    let (left, file) = (state(&db), records(&config.folder.path().join("undo")).remove(0));
    let genuine = std::fs::read_to_string(&file).unwrap();
    let forge = |statement: &str| {
        let body = genuine[..genuine.len() - 65]
            .replace(&format!("[\"{INDEX}\"]"), &json!([INDEX, statement]).to_string());
        std::fs::write(
            &file,
            [body.as_bytes(), &adaptive_pg_mcp::change::journal::format::seal(body.as_bytes())]
                .concat(),
        )
        .unwrap();
        undo(&client, &id)
    };
    let cases = [
        ("DROP TABLE public.big", "table public.big"),
        ("TRUNCATE public.big", "would destroy the data of table public.big"),
        ("ALTER TABLE public.big DROP n", "column public.big.n"),
        ("DELETE FROM public.big", "more rows than write_rows"),
        ("ALTER ROLE CURRENT_USER PASSWORD 'x'", "a role or its stored settings"),
        ("COMMIT", "transaction"),
    ];
    each(cases, |(statement, why)| {
        forge(statement).error_with("query_rejected", &[why]);
        assert!(state(&db) == left);
    });
    let undone = forge("CREATE VIEW public.peek AS TABLE public.big").ok();
    assert!(undone["schemaDiff"].to_string().contains("public.peek"), "{undone}");
}

fn records(folder: &std::path::Path) -> Vec<std::path::PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let is_record =
        |path: &std::path::Path| std::fs::read(path).unwrap().starts_with(b"{\"version\"");
    paths
        .flat_map(|it| {
            if it.is_dir() { records(&it) } else { Vec::from_iter(is_record(&it).then_some(it)) }
        })
        .collect()
}

#[test]
fn an_undo_drops_more_than_drop_rows_only_if_it_can_be_undone() {
    let db = Database::new(&format!("{SHOP}; INSERT INTO log SELECT generate_series(1, 200)"));
    let config = config(&db).set("undo.folder", "./undo").set("limits.write_rows", 500);
    let id =
        migrate(&config.serve(), "ALTER TABLE log ADD n int; UPDATE log SET n = 1")["undo"].clone();
    undo(&config.serve(), &id).error_with("query_rejected", &["200 rows", "raise drop_rows"]);
    let undone = undo(&config.set("limits.drop_rows", 200).serve(), &id).ok();
    assert!(undone["undo"].is_null() && undone["destroyed"][0]["rows"] == 200, "{undone}");
}

#[test]
fn an_undo_names_the_materialized_views_that_it_leaves_stale() {
    let db = Database::new(&format!(
        "{SHOP}; CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM names"
    ));
    let client = serve(&db);
    let id = migrate(&client, "DELETE FROM users WHERE id = 3; REFRESH MATERIALIZED VIEW counted")
        ["undo"]
        .clone();
    let undone = undo(&client, &id).ok();
    assert!(undone["note"].to_string().contains("stale: public.counted"), "{undone}");
    let refreshed =
        client.call("execute_ddl", json!({"sql": "REFRESH MATERIALIZED VIEW counted"})).ok();
    assert_eq!((db.sql("TABLE counted"), &refreshed["undo"]), ("3".into(), &Value::Null));
}

#[test]
fn a_sequence_goes_on_after_its_restart_and_after_the_restored_keys() {
    let db = Database::new(&format!("{SHOP}; ALTER SEQUENCE users_id_seq RESTART 1000"));
    let (client, next) = (serve(&db), "INSERT INTO users (name) VALUES ('Di') RETURNING id");
    undo(&client, &migrate(&client, "DROP TABLE users CASCADE")["undo"]).ok();
    assert_eq!(db.sql(next), "1000");
    let emptying = "CREATE INDEX ON users (bio); DELETE FROM users; SELECT setval('users' || '_id' || '_seq', 1, false)";
    undo(&client, &migrate(&client, emptying)["undo"]).ok();
    assert_eq!(db.sql(next), "1001");
    db.sql("SET ROLE :write; CREATE SEQUENCE invoices; SELECT setval('invoices', 500)");
    undo(
        &client,
        &migrate(&client, "CREATE INDEX ON users (bio); SELECT setval('invoices', 1)")["undo"],
    )
    .ok();
    assert_eq!(db.sql("SELECT nextval('invoices')"), "501");
}

#[test]
fn a_value_whose_row_has_moved_to_another_partition_is_not_dropped() {
    let db = Database::new(
        "SET ROLE :write; CREATE TABLE p (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
         CREATE TABLE rest PARTITION OF p DEFAULT; INSERT INTO p VALUES (1, 'a'), (11, 'b')",
    );
    let client = serve(&db);
    undo(
        &client,
        &migrate(&client, "ALTER TABLE p ALTER note TYPE int USING ascii(note) * 2")["undo"],
    )
    .ok();
    let id = migrate(&client, "ALTER TABLE p DROP note")["undo"].clone();
    db.sql("SET ROLE :write; DELETE FROM p WHERE id = 11; CREATE TABLE high PARTITION OF p FOR VALUES FROM (10) TO (20); INSERT INTO p VALUES (11)");
    undo(&client, &id).error_with("query_rejected", &["moved to another partition"]);
    db.sql("DELETE FROM high");
    let undone = undo(&client, &id).ok();
    assert!(
        db.sql("TABLE p") == "1|a" && undone["differs"].to_string().contains("gone since"),
        "{undone}"
    );
}

/// `None` stands for a refusal, after which all is as the later work left it.
#[test]
fn later_work_is_kept_or_refuses_the_undo() {
    #[rustfmt::skip]
    let cases = [
        ("CREATE TABLE t (id int)", "INSERT INTO t VALUES (1)", None),
        ("ALTER TABLE users ADD age int DEFAULT 7", "UPDATE users SET age = NULL WHERE id = 2", None),
        ("ALTER TABLE users ADD age int DEFAULT 7; ALTER TABLE users ALTER age SET DEFAULT 8", "UPDATE users SET age = 8 WHERE id = 2", None),
        ("COMMENT ON TABLE users IS 'x'; DELETE FROM users WHERE id = 1", "ALTER TABLE users ALTER bio TYPE varchar(2)", None),
        ("REVOKE SELECT ON log FROM CURRENT_USER", "ALTER TABLE log RENAME TO old_log", None),
        ("GRANT SELECT ON log TO PUBLIC", "DROP TABLE log; CREATE TABLE log (secret text); GRANT SELECT ON log TO PUBLIC", None),
        ("ALTER TABLE users DROP bio", "ALTER TABLE users RENAME TO old_users; CREATE TABLE users (LIKE old_users)", None),
        ("CREATE TABLE t AS SELECT NULL::jsonb AS settings", "UPDATE t SET settings = 'null'", None),
        ("ALTER TABLE orders DROP note", "ALTER TABLE orders RENAME id TO old_id; ALTER TABLE orders ADD id int", None),
        ("ALTER TABLE orders ADD memo text; UPDATE orders SET memo = note; ALTER TABLE orders DROP note", "UPDATE orders SET memo = NULL", None),
        ("ALTER TABLE orders ALTER amount TYPE numeric; UPDATE orders SET amount = 9.99 WHERE id = 1", "UPDATE orders SET amount = 9.99 WHERE id = 2", None),
        ("ALTER TABLE log ADD n int", "CREATE TABLE old_rows (entry log); INSERT INTO old_rows VALUES (('x', 9))", None),
        ("CREATE TABLE t (id int)", "CREATE VIEW v AS TABLE t", None),
        ("ALTER TABLE users ADD age int", "UPDATE users SET age = 3 WHERE id = 2", None),
        ("ALTER TABLE events ADD n int", "CREATE TABLE visits PARTITION OF events FOR VALUES IN ('v'); INSERT INTO events VALUES (1, 'v', 1)", None),
        ("CREATE POLICY p ON users USING ((id = 1 OR id = 2) AND id = 3)",
            "DROP POLICY p ON users; CREATE POLICY p ON users USING (id = 1 OR (id = 2 AND id = 3))", None),
        ("ALTER TABLE log ENABLE ROW LEVEL SECURITY", "CREATE POLICY p ON log USING (false)", None),
        ("ALTER TABLE log FORCE ROW LEVEL SECURITY", "GRANT SELECT (what) ON log TO PUBLIC", None),
        ("ALTER TABLE log ALTER what TYPE jsonb USING to_jsonb(what)", "INSERT INTO log VALUES ('1')", None),
        ("ALTER VIEW names SET (security_barrier)", "GRANT SELECT ON names TO PUBLIC", None),
        ("DROP SEQUENCE unused; CREATE SEQUENCE unused START 9", "SELECT nextval('unused')", None),
        ("CREATE TABLE t AS TABLE users", "DELETE FROM t", None),
        ("CREATE EXTENSION citext", "ALTER EXTENSION citext ADD TABLE log", None),
        ("ALTER TABLE users ADD age int", "ALTER TABLE users RENAME age TO years; ALTER TABLE users ADD age int", None),
        ("ALTER TABLE users ADD age int", "CREATE INDEX ON users (age)", None),
        ("ALTER TABLE orders ALTER amount TYPE numeric", "UPDATE orders SET amount = 1.5", None),
        ("ALTER TABLE users DROP name CASCADE", "INSERT INTO users DEFAULT VALUES", None),
        ("ALTER TYPE mood ADD VALUE 'calm'", "UPDATE users SET mood = 'calm' WHERE id = 2", None),
        ("ALTER TABLE users ADD age int", "UPDATE users SET bio = 'later' WHERE id = 2", Some("it's\nme\nlater\nx")),
        ("ALTER TABLE users DROP bio", "INSERT INTO users (name) VALUES ('Di')", Some("it's\nme\n\nx")),
    ];
    each(cases, |(script, later, bios)| {
        let db = Database::new(SHOP);
        let client = serve(&db);
        let id = migrate(&client, script)["undo"].clone();
        db.sql(&format!("SET ROLE :write; {later}"));
        let (left, outcome) = (state(&db), undo(&client, &id));
        match bios {
            Some(bios) => {
                let undone = outcome.ok();
                assert_eq!(
                    db.sql("SELECT bio FROM users ORDER BY id").trim_end(),
                    bios,
                    "{undone}"
                );
            }
            None => {
                outcome.error_with("query_rejected", &["cannot undo"]);
                assert!(state(&db) == left);
            }
        }
    });
}

#[test]
fn the_schema_diff_has_what_a_cascade_drops_and_tells_a_rename() {
    let db = Database::new(SHOP);
    let script = "ALTER TABLE orders RENAME note TO remark; ALTER TABLE users DROP name CASCADE";
    let result = serve(&db).call("migrate", json!({"script": script, "dry_run": true})).ok();
    let entry = |it: &Value| format!("{} {} {}", it["op"], it["kind"], it["name"]).replace('"', "");
    let entries = Vec::from_iter(result["schemaDiff"].as_array().unwrap().iter().map(entry));
    for expected in [
        "alter column public.orders.remark",
        "drop column public.users.name",
        "drop view public.names",
    ] {
        assert!(entries.iter().any(|it| it == expected), "{expected}: {entries:?}");
    }
}

#[test]
fn a_partition_comes_back_with_inherited_checks_and_its_own_names_for_indexes() {
    let db = Database::new(
        "GRANT CREATE ON DATABASE :db TO :write; SET ROLE :write; CREATE TABLE kinds (kind text PRIMARY KEY); INSERT INTO kinds VALUES ('a');
         CREATE TABLE p (id int PRIMARY KEY, kind text NOT NULL REFERENCES kinds, n int CHECK (n > 0)) PARTITION BY RANGE (id);
         CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10); INSERT INTO p VALUES (1, 'a', 1);
         CREATE INDEX mine ON p1 (n); CREATE INDEX ON p (n); ALTER TABLE p1 RENAME TO old",
    );
    let (client, first) = (serve(&db), state(&db));
    let scripts = [
        "ALTER TABLE p DETACH PARTITION old",
        "ALTER TABLE p DETACH PARTITION old; ALTER TABLE old ADD CHECK (n < 9), ALTER n SET NOT NULL",
        "DROP TABLE old",
        "DROP TABLE p",
    ];
    each(scripts, |script| {
        undo(&client, &migrate(&client, script)["undo"]).ok();
        assert_eq!(state(&db), first);
    });
}

#[test]
fn a_new_table_shows_without_its_sequence_and_an_undo_says_what_it_replaces() {
    let db = Database::new(SHOP);
    let client = serve(&db);
    db.sql("SET ROLE :write; CREATE TABLE narrow AS SELECT 1 AS n");
    let script = "CREATE TABLE fresh (id serial, n int); CREATE SEQUENCE alone OWNED BY fresh.n; ALTER TABLE narrow ALTER n TYPE bigint";
    let result = client.call("migrate", json!({"script": script})).ok();
    let names =
        Vec::from_iter(result["schemaDiff"].as_array().unwrap().iter().map(|it| &it["name"]));
    assert_eq!(json!(names), json!(["public.alone", "public.fresh", "public.narrow.n"]));
    let undone = client.call("undo", json!({"id": result["undo"]})).ok();
    let replaced = undone["replaced"].as_array().unwrap().iter();
    let replaced = replaced.map(|it| format!("{} {}", it["table"], it["effect"]).replace('"', ""));
    assert_eq!(
        BTreeSet::from_iter(replaced),
        ["fresh dropped", "narrow rewritten"].map(String::from).into()
    );
}

#[test]
fn a_migration_whose_record_would_lack_something_needs_no_undo() {
    let db = Database::new(SHOP);
    let client = serve(&db);
    id_of(&client, "INSERT INTO log VALUES ('keyless')");
    db.sql(
        "SET ROLE :write; CREATE PUBLICATION p; CREATE TYPE pair AS (a int); CREATE TABLE pairs (p pair);
         CREATE TABLE by_mood (m mood) PARTITION BY LIST (m);
         GRANT SELECT ON pairs TO :read WITH GRANT OPTION; SET ROLE :read; GRANT SELECT ON pairs TO PUBLIC",
    );
    let scripts = [
        "ALTER PUBLICATION p SET (publish = 'insert')",
        "ALTER TABLE events ALTER id TYPE bigint; UPDATE events SET id = 0",
        "ALTER TYPE mood RENAME VALUE 'sad' TO 'low'; UPDATE users SET bio = '' WHERE id = 2",
        "GRANT INSERT ON pairs TO PUBLIC",
        "ALTER TYPE pair ADD ATTRIBUTE b int",
        "ALTER TYPE mood ADD VALUE 'calm'",
        "ALTER TABLE log DROP what",
    ];
    for script in scripts {
        client
            .call("migrate", json!({"script": script}))
            .error_with("query_rejected", &["no_undo"]);
        let result = client.call("migrate", json!({"script": script, "no_undo": true})).ok();
        assert!(result["undo"].is_null(), "{result}");
    }
}
