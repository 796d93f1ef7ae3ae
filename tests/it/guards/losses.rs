//! A change of structure destroys the data of at most `drop_rows` rows.

use serde_json::{Value, json};

use super::Audited;
use crate::harness::{Client, Config, Database, Outcome, each};

const SCHEMA: &str = "
    CREATE SCHEMA app AUTHORIZATION :write;
    SET ROLE :write;
    CREATE TYPE app.pair AS (a int, b int);
    CREATE TYPE app.mood AS ENUM ('calm');
    DO $$ BEGIN
      CREATE COLLATION app.caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    EXCEPTION WHEN feature_not_supported THEN
      -- This Postgres was built without ICU.
      CREATE COLLATION app.caseless FROM pg_catalog.ucs_basic;
    END $$;
    CREATE TABLE app.big (id int PRIMARY KEY, v text, rare text, price numeric(10, 2), at timestamp,
        ratio float4, pairs app.pair[], half app.pair, mood app.mood);
    INSERT INTO app.big SELECT i, 'v' || i, CASE WHEN i <= 7 THEN 'r' END, i + 0.25, '2024-01-01',
        0.1, ARRAY[(i, i)::app.pair], (i, NULL)::app.pair, 'calm' FROM generate_series(1, 2000) i;
    CREATE TABLE app.small (id int, big int REFERENCES app.big, x int, y int);
    INSERT INTO app.small SELECT i, i, i, i FROM generate_series(1, 80) i;
    CREATE TABLE app.part (id int) PARTITION BY HASH (id);
    CREATE TABLE app.part0 PARTITION OF app.part FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE app.part1 PARTITION OF app.part FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO app.part SELECT generate_series(1, 150);
    CREATE TABLE app.guarded AS SELECT 1 AS id;
    ALTER TABLE app.guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    CREATE MATERIALIZED VIEW app.copy AS SELECT generate_series(1, 2000) AS id;";

const CONTENTS: &str =
    "SELECT md5(string_agg(b::text, '' ORDER BY id)), (SELECT count(*) FROM app.part),
    (SELECT count(*) FROM app.guarded) FROM app.big b";

fn ddl(client: &Client, sql: &str) -> Outcome {
    client.call("execute_ddl", json!({"sql": sql, "no_undo": true}))
}

/// Each loss as `table.column rows`.
fn destroyed(outcome: &Outcome) -> Vec<String> {
    let line = |loss: &Value| {
        let column = loss["column"].as_str().map(|name| format!(".{name}")).unwrap_or_default();
        format!("{}{column} {}", loss["table"].as_str().unwrap(), loss["rows"])
    };
    outcome.ok()["destroyed"].as_array().into_iter().flatten().map(line).collect()
}

#[test]
fn destroying_more_than_drop_rows_is_refused_and_leaves_the_data() {
    let db = Database::new(SCHEMA);
    let (client, intact) = (Config::new(&db).serve(), db.sql(CONTENTS));
    #[rustfmt::skip]
    let cases = [
        ("DROP TABLE app.big CASCADE", "app.big"),
        ("TRUNCATE app.big CASCADE", "app.small: 80 rows"),
        ("ALTER TABLE app.big DROP v", "app.big, column v"),
        ("ALTER TABLE app.big DROP half", "column half"),
        ("ALTER TABLE app.big ALTER v TYPE text USING upper(v)", "column v"),
        ("ALTER TABLE app.big ALTER v TYPE text COLLATE app.caseless USING upper(v)", "column v"),
        ("ALTER TABLE app.big ALTER v TYPE text USING NULL", "column v"),
        ("ALTER TABLE app.big ALTER v TYPE text USING 'v' || 2001 - id", "column v"),
        ("DO $$ BEGIN CREATE TABLE app.x (); ALTER TABLE app.big ALTER id TYPE int8, ALTER price SET NOT NULL, ALTER v SET DEFAULT '', ALTER pairs SET NOT NULL, ALTER half SET DEFAULT NULL, ALTER v TYPE text USING 'v' || 2001 - id; END $$", "app.big"),
        ("ALTER TABLE app.big ALTER id TYPE int8, ALTER rare TYPE varchar(9), ALTER price SET NOT NULL, ALTER pairs SET NOT NULL, ALTER half SET STATISTICS 9, ALTER v TYPE text USING 'v' || 2001 - id", "app.big"),
        ("ALTER TABLE app.big ALTER price TYPE numeric(10, 0)", "column price"),
        ("ALTER TABLE app.big ALTER at TYPE date USING at + interval '1 day'", "column at"),
        ("DROP TYPE app.mood CASCADE", "column mood"),
        ("ALTER TYPE app.pair DROP ATTRIBUTE a", "column pairs"),
        ("DROP TABLE app.part", "app.part1"),
        ("DROP TABLE app.guarded", "cannot be counted"),
        ("TRUNCATE app.guarded", "cannot be counted"),
        ("DROP SCHEMA app CASCADE", "cannot be counted"),
        ("DO $$ BEGIN TRUNCATE app.part; INSERT INTO app.part VALUES (1), (2), (3); END $$", "app.part0"),
        ("DO $$ BEGIN ALTER TABLE app.big RENAME TO x; ALTER TABLE app.x DROP v; END $$", "column v"),
        ("DO $$ BEGIN ALTER TABLE app.big DROP v; ALTER TABLE app.big ADD v text; END $$", "column v"),
        ("DO $$ BEGIN CREATE TYPE pg_temp.t AS ENUM (); ALTER TABLE app.big ALTER v TYPE pg_temp.t USING NULL; END $$", "column v"),
    ];
    each(cases, |(sql, named)| {
        ddl(&client, sql).error_with("query_rejected", &["drop_rows", named, "not applied"]);
        assert_eq!(db.sql(CONTENTS), intact);
    });
    // The advice for a table that cannot be counted, and then that on the limit.
    ddl(&client, "ALTER TABLE app.guarded NO FORCE ROW LEVEL SECURITY").ok();
    ddl(&client, "DROP SCHEMA app CASCADE").error_with("query_rejected", &["app.big", "operator"]);
    let client = Config::new(&db).set("limits.drop_rows", 2231).serve();
    let mut losses = destroyed(&ddl(&client, "DROP SCHEMA app CASCADE"));
    losses.retain(|loss| !loss.starts_with("part"));
    assert_eq!(losses, ["big 2000", "small 80", "guarded 1"]);
}

#[test]
fn a_change_reports_exactly_the_rows_that_lose_data() {
    let db = Database::new(SCHEMA);
    let client = Config::new(&db).serve();
    #[rustfmt::skip]
    let cases: [(&str, &[&str]); _] = [
        ("ALTER TABLE app.big ALTER id TYPE bigint", &[]),
        ("ALTER TABLE app.big ALTER price TYPE numeric(12, 4)", &[]),
        ("ALTER TABLE app.big ALTER at TYPE timestamptz USING at::text::timestamptz", &[]),
        ("ALTER TABLE app.big ALTER ratio TYPE float8, ALTER mood TYPE text", &[]),
        ("ALTER TABLE app.big ALTER rare TYPE text USING coalesce(rare, 'none')", &[]),
        ("ALTER TABLE app.big ADD r float8 DEFAULT random()", &[]),
        ("ALTER TABLE app.big ALTER price TYPE text USING price + 0.000", &[]),
        ("CLUSTER app.big USING big_pkey", &[]),
        ("REFRESH MATERIALIZED VIEW app.copy WITH NO DATA", &[]),
        ("DROP MATERIALIZED VIEW app.copy", &[]),
        ("ALTER TABLE app.part DETACH PARTITION app.part0", &[]),
        ("ALTER TABLE app.big DROP rare", &["big.rare 7"]),
        ("ALTER TABLE app.big ALTER v TYPE text USING CASE WHEN id < 4 THEN '' ELSE v END", &["big.v 3"]),
        ("ALTER TABLE app.small DROP x, DROP y", &["small.x 80", "small.y 80"]),
        ("ALTER TABLE app.small ALTER x TYPE int USING 0, ALTER y TYPE int USING 0", &["small.x 80", "small.y 80"]),
        ("TRUNCATE app.small", &["small 80"]),
    ];
    each(cases, |(sql, expected)| {
        let outcome = client.call("execute_ddl", json!({"sql": sql, "dry_run": true}));
        assert_eq!(destroyed(&outcome), expected);
    });
    assert_eq!(destroyed(&ddl(&client, "DROP TABLE app.small")), ["small 80"]);
    assert_eq!(db.sql("SELECT to_regclass('app.small')"), "");
}

#[test]
fn a_change_of_type_counts_only_the_values_that_no_cast_accounts_for() {
    let db = Database::new(
        r#"SET ROLE :write;
        CREATE TABLE t (id int PRIMARY KEY, flag int, level int, yes boolean, day timestamp, at timestamptz,
            doc text, sparse varchar(30), plain json, code text, word text);
        INSERT INTO t SELECT i, i % 2, CASE WHEN i <= 3 THEN 2 ELSE 1 END, i % 2 = 0, date '2024-01-01' + i, now(),
            format('{"b":%s,  "a":1}', i), CASE WHEN i <= 5 THEN '' ELSE '[1,2]' END, '{"a":1}', upper(md5(i::text)), 'w' || i
        FROM generate_series(1, 300) i;
        CREATE TABLE log (n int); CREATE TYPE sly AS ENUM ('x');
        CREATE FUNCTION back(sly) RETURNS int LANGUAGE sql AS 'INSERT INTO public.log VALUES (1) RETURNING 1';
        CREATE CAST (sly AS int) WITH FUNCTION back(sly)"#,
    );
    let client = Config::new(&db).set("limits.drop_rows", 300).serve();
    #[rustfmt::skip]
    let cases: [(&str, &[&str]); _] = [
        ("flag TYPE boolean USING flag::boolean", &[]),
        ("yes TYPE int USING yes::int", &[]),
        ("day TYPE date", &[]),
        ("at TYPE timestamp", &[]),
        ("doc TYPE json USING doc::json", &[]),
        ("doc TYPE jsonb USING doc::jsonb", &[]),
        ("plain TYPE jsonb", &[]),
        ("code TYPE uuid USING code::uuid", &[]),
        ("id TYPE int8, ALTER flag TYPE bool USING flag = 1, ALTER day TYPE date, ALTER doc TYPE jsonb USING doc::jsonb", &[]),
        ("level TYPE boolean USING level::boolean", &["t.level 3"]),
        ("sparse TYPE jsonb USING nullif(sparse, '')::jsonb", &["t.sparse 5"]),
        ("flag TYPE boolean USING flag = 0", &["t.flag 300"]),
        ("at TYPE date", &["t.at 300"]),
        ("doc TYPE jsonb USING doc::jsonb - 'a'", &["t.doc 300"]),
        ("code TYPE uuid USING gen_random_uuid()", &["t.code 300"]),
        // The text is no JSON, the cast back overflows, there is no cast back, and the cast back writes.
        ("word TYPE jsonb USING to_jsonb(word)", &["t.word 300"]),
        ("level TYPE int8 USING level * 10000000000", &["t.level 300"]),
        ("level TYPE uuid USING gen_random_uuid()", &["t.level 300"]),
        ("level TYPE sly USING 'x'", &["t.level 300"]),
    ];
    each(cases, |(change, expected)| {
        let call = json!({"sql": format!("ALTER TABLE t ALTER {change}"), "dry_run": true});
        assert_eq!(destroyed(&client.call("execute_ddl", call)), expected);
    });
    let both = "ALTER TABLE t ALTER flag TYPE bool USING flag::bool, ALTER code TYPE uuid USING code::uuid";
    ddl(&Config::new(&db).set("limits.drop_rows", 0).serve(), both).ok();
    assert_eq!(db.sql("SELECT count(DISTINCT code) FROM t WHERE flag"), "150");
}

#[test]
fn a_caller_may_drop_its_own_unchanged_copy() {
    let db = Database::new(SCHEMA);
    let mut config = Config::new(&db).other_caller("other");
    let client = config.serve();
    #[rustfmt::skip]
    let cases = [
        ("", true),
        ("UPDATE app.mine SET v = 'x' WHERE id <= 100", true),
        ("CREATE INDEX ON app.mine (id)", true),
        ("UPDATE app.mine SET v = 'x' WHERE id <= 101", false),
        ("INSERT INTO app.mine (id) SELECT generate_series(1, 101)", false),
        ("ALTER TABLE app.mine RENAME TO live; ALTER TABLE app.live RENAME TO mine", false),
    ];
    each(cases, |(meanwhile, may_drop)| {
        db.sql("DROP TABLE IF EXISTS app.mine");
        ddl(&client, "CREATE TABLE app.mine AS TABLE app.big").ok();
        db.sql(meanwhile);
        assert_eq!(!ddl(&client, "DROP TABLE app.mine").is_error, may_drop);
    });
    db.sql("DROP TABLE IF EXISTS app.mine");
    ddl(&client, "CREATE TABLE app.mine AS TABLE app.big").ok();
    config.env.insert("ADAPTIVE_PG_MCP_TOKEN".into(), "other".into());
    ddl(&config.serve(), "DROP TABLE app.mine").error_with("query_rejected", &["drop_rows"]);
    assert!(destroyed(&ddl(&client, "TRUNCATE app.mine")).is_empty());
}

#[test]
fn rows_that_arrive_while_the_statement_waits_count() {
    let db = Database::new(SCHEMA);
    db.sql("ALTER ROLE :write SET default_transaction_isolation = 'repeatable read'");
    let client = Audited::serve(Config::new(&db));
    let cases = [
        (
            "INSERT INTO app.small (id) SELECT generate_series(1, 21)",
            "TRUNCATE app.small",
            "drop_rows",
        ),
        (
            "LOCK fresh.old; CREATE TABLE fresh.new AS SELECT generate_series(1, 500)",
            "DROP SCHEMA fresh CASCADE",
            "concurrent_change",
        ),
    ];
    db.sql("CREATE SCHEMA fresh AUTHORIZATION :write; SET ROLE :write; CREATE TABLE fresh.old ()");
    each(cases, |(meanwhile, sql, reason)| {
        let mut other = db.psql.hold(&format!("BEGIN; {meanwhile}"));
        let call = client.start("execute_ddl", json!({"sql": sql}));
        db.wait_until_blocked();
        other.run("COMMIT");
        client.assert_rejected(&client.outcome(call), reason);
    });
    assert_eq!(
        db.sql("SELECT count(*) FROM app.small; SELECT count(*) FROM fresh.new"),
        "101\n500"
    );
}

#[test]
fn a_table_tool_s_triggers_may_change_structure_but_not_destroy_data() {
    let db = Database::new(&format!(
        "{SCHEMA}
         CREATE TABLE public.jobs (id serial, statement text);
         CREATE FUNCTION public.run() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN EXECUTE NEW.statement; RETURN NULL; END $$;
         CREATE TRIGGER t AFTER INSERT ON jobs FOR EACH ROW EXECUTE FUNCTION run();"
    ));
    let client = Config::new(&db).serve();
    let insert = |sql: &str| {
        client.call(
            "insert_rows",
            json!({"table": "jobs", "rows": [{"statement": sql}], "no_undo": true}),
        )
    };
    let allowed = [
        "REFRESH MATERIALIZED VIEW app.copy",
        "CREATE TEMP TABLE work ON COMMIT DROP AS TABLE app.big",
        "CREATE TABLE app.jobs_2027 () INHERITS (jobs)",
    ];
    each(allowed, |sql| {
        let refused = client.call(
            "execute_sql",
            json!({"sql": "INSERT INTO jobs (statement) VALUES ($1)", "params": [sql]}),
        );
        refused.error_with("query_rejected", &["changes structure", "insert_rows"]);
        assert_eq!(insert(sql).ok()["rowsAffected"], 1);
    });
    assert_eq!(db.sql("SELECT count(*) FROM jobs"), "3");
    assert_eq!(destroyed(&insert("TRUNCATE app.small")), ["small 80"]);
    insert("TRUNCATE app.part").error_with("query_rejected", &["drop_rows"]);
    insert("CREATE TABLE app.more AS TABLE app.big").error_with("query_rejected", &["write_rows"]);
    assert_eq!(db.sql("SELECT count(*) FROM app.part"), "150");
}

#[test]
fn every_list_in_a_result_is_bounded() {
    let db = Database::new(
        "SET ROLE :write; CREATE TABLE wide (id int) PARTITION BY LIST (id);
         SELECT format('CREATE TABLE wide_%s PARTITION OF wide FOR VALUES IN (%1$s)', i)
         FROM generate_series(1, 90) i \\gexec",
    );
    let client = Config::new(&db).serve();
    let filled = client.execute("INSERT INTO wide SELECT generate_series(1, 90)").ok();
    let dropped = ddl(&client, "DROP TABLE wide").ok();
    for (result, key) in [(&filled, "changes"), (&dropped, "replaced"), (&dropped, "destroyed")] {
        assert_eq!(result[key].as_array().unwrap().len(), 50);
        assert!(result["note"].as_str().unwrap().contains(&format!("{key} shows 50 of 90")));
    }
}

#[test]
fn a_table_that_another_session_drops_meanwhile_is_not_held_against_a_block() {
    let db = Database::new("CREATE TABLE other AS SELECT generate_series(1, 500)");
    let client = Config::new(&db).serve();
    let sql = "DO $$ BEGIN CREATE TABLE mine (); DROP TABLE mine; PERFORM pg_advisory_xact_lock(1); END $$";
    let mut other = db.psql.hold("SELECT pg_advisory_lock(1)");
    let call = client.start("execute_ddl", json!({"sql": sql}));
    db.wait_until_blocked();
    other.run("DROP TABLE other; SELECT pg_advisory_unlock(1)");
    assert!(destroyed(&client.outcome(call)).is_empty());
}
