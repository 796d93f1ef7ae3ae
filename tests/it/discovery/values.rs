//! The values that discovery shows, and who may see them.

use serde_json::{Value, json};

use super::{line, serve, whole_ways};
use crate::harness::{Client, Config, Database, each};

const PEOPLE: &str = "
    CREATE TABLE people (id int PRIMARY KEY, first_name text, country text, password_hash text, salary text);
    INSERT INTO people SELECT i, 'N' || md5(i::text), (ARRAY['Germany', 'Côte d''Ivoire'])[1 + i % 2], 'x9secret', 'lavish'
    FROM generate_series(1, 200) i;
    UPDATE people SET first_name = 'PENELOPE' WHERE id = 77;";

#[track_caller]
fn values(client: &Client, table: &str) -> Value {
    client.call("describe_table", json!({"table": table})).column("values")
}

/// All that discovery says about `people`.
fn everything(client: &Client) -> String {
    let calls = [
        (
            "search_schema",
            json!({"query": "people in germany with a lavish salary, like Penelope"}),
        ),
        ("search_schema", json!({})),
        ("describe_table", json!({"table": "people"})),
    ];
    calls.map(|(tool, arguments)| client.call(tool, arguments).text).concat()
}

#[test]
fn a_search_finds_values_and_says_whether_a_list_is_whole() {
    let (db, client) = serve(&format!(
        "{PEOPLE} CREATE TABLE events AS SELECT i, (ARRAY['paid', 'sent'])[1 + i % 2] AS state FROM generate_series(1, 40000) i;
         ALTER TABLE events SET (autovacuum_enabled = off)"
    ));
    assert!(
        line(&client, "films with Penelope", "people").contains("first_name text ('PENELOPE'|…)")
    );
    assert!(
        line(&client, "germany", "people").contains("country text ('Côte d''Ivoire'|'Germany')")
    );
    assert!(!everything(&client).contains("x9secret"));
    db.sql("UPDATE people SET country = 'Peru' WHERE id = 1");
    assert!(line(&client, "peru", "people").contains("'Peru')"), "a change shows at once");

    // First from a sample, and then from the statistics.
    each(["", "ANALYZE events"], |step| {
        db.sql(step);
        let line = line(&client, "paid", "events");
        assert!(line.contains("'paid'") && line.ends_with("|…)"), "{line}");
    });
}

#[test]
fn describe_table_sums_up_each_kind_of_column() {
    let (db, client) = serve(
        r#"CREATE TABLE t (n numeric, state text, day date, tags text[], doc jsonb, prose text) WITH (autovacuum_enabled = off);
           INSERT INTO t SELECT i + 0.50, CASE WHEN i % 4 > 0 THEN 'on' END, date '2024-01-01' + i, ARRAY['red', 'x' || i % 2],
             '{"a": {"b": 1}, "c d": [2]}', repeat(md5(i::text), 9) FROM generate_series(1, 100) i"#,
    );
    let expected = json!([
        {"range": [1.5, 100.5]},
        {"common": ["on"], "complete": true, "nulls": 0.25},
        {"range": ["2024-01-02", "2024-04-10"]},
        {"elements": ["red", "x0", "x1"], "complete": true},
        {"paths": ["$.\"c d\"[*]", "$.a.b"]},
        {},
    ]);
    assert_eq!(values(&client, "t"), expected);
    db.sql("INSERT INTO t SELECT t.* FROM t, generate_series(1, 60); ANALYZE t");
    let large = values(&client, "t");
    assert_eq!(
        (&large[1], &large[4]["paths"]),
        (&json!({"common": ["on"], "nulls": 0.25, "estimated": true}), &expected[4]["paths"])
    );
    assert_eq!(
        (&large[0]["range"], &large[3]["elements"][0]),
        (&expected[0]["range"], &json!("red"))
    );
}

#[test]
fn a_sample_waits_for_no_lock_runs_no_view_and_scans_no_large_table() {
    let (db, client) = serve(&format!(
        "{PEOPLE} CREATE FUNCTION noisy() RETURNS text LANGUAGE sql AS 'SELECT pg_sleep(60)::text';
         CREATE VIEW people_view AS SELECT noisy() AS country;
         CREATE TABLE big (word text) WITH (autovacuum_enabled = off); INSERT INTO big SELECT 'w' FROM generate_series(1, 200000)"
    ));
    let holder = db.psql.hold("BEGIN; LOCK people;");
    assert!(line(&client, "people country", "people").contains("country text,"));
    assert_eq!(values(&client, "people_view"), json!([null]));
    drop(holder);
    crate::harness::wait_until("the values are back", || {
        line(&client, "people", "people").contains("'Germany'")
    });
    assert_eq!(values(&client, "big"), json!([{"common": ["w"], "estimated": true}]));
    client.finish();
    let read = "SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'big'";
    crate::harness::wait_until("the reads are counted", || db.sql(read) != "0");
    assert!(db.sql(read).parse::<u32>().unwrap() < 50_000);
}

#[test]
fn a_change_of_grants_or_policies_hides_values_from_the_next_call() {
    let (db, client) = serve(PEOPLE);
    let shows = |value: &str| everything(&client).contains(value);
    assert!(shows("lavish") && shows("Germany"));
    db.sql("REVOKE SELECT ON people FROM :read; GRANT SELECT (id, country), UPDATE (salary) ON people TO :read");
    assert!(!shows("lavish") && shows("salary") && !shows("first_name") && shows("Germany"));
    db.sql(
        "CREATE TABLE allowed AS SELECT 'Germany' AS country; ANALYZE; ALTER TABLE people ENABLE ROW LEVEL SECURITY;
         CREATE POLICY some_rows ON people USING (country IN (TABLE allowed))",
    );
    assert!(!shows("Ivoire") && line(&client, "people", "people").contains("Germany"));
    db.sql("DELETE FROM allowed");
    assert!(!shows("Germany"));

    db.sql("ALTER TABLE people DISABLE ROW LEVEL SECURITY; REVOKE ALL ON people FROM :read; GRANT :write TO :read");
    assert!(shows("lavish"));
    db.sql("REVOKE :write FROM :read");
    assert!(!shows("country text ("));
}

#[test]
fn a_caller_sees_only_what_one_of_its_own_tools_could_read() {
    let db = Database::new(&format!(
        "{PEOPLE} CREATE FUNCTION people_count() RETURNS int RETURN 1;
         CREATE TABLE notes (about_type text, about_id int); INSERT INTO notes VALUES ('PERSON', 1)"
    ));
    let finding = ["search_schema", "describe_table", "join_path"];
    let with =
        |tool: &'static str| Config::new(&db).caller("tools", [&finding[..], &[tool]].concat());
    let cases = [
        (with("query_sql"), [true, true]),
        (with("read_rows"), [true, false]),
        (with("insert_rows"), [false, false]),
        (with("query_sql").set("show_values", false), [false, true]),
        (with("read_rows").caller("tables", json!(["public.notes"])), [false, false]),
    ];
    for (config, expected) in cases {
        let client = config.serve();
        let mut text = everything(&client);
        assert_eq!([text.contains("Germany"), text.contains("people_count")], expected, "{text}");
        text += &client.call("join_path", json!({"tables": ["notes", "people"]})).text;
        assert!(expected[0] || text.contains("not among") || !text.contains("PERSON"), "{text}");
    }
    assert!(
        whole_ways(&with("read_rows").serve(), &["notes", "people"])[0].0.ends_with("= 'PERSON'")
    );
}

#[test]
fn no_secret_and_no_random_text_is_shown_but_a_uuid_is() {
    let (db, client) = serve(
        "CREATE TABLE people (ref text, link text, list text[], doc jsonb, raw bytea, pin int, reset_token uuid, id text);
         INSERT INTO people SELECT hash, 'https://example.com/hook/' || hash, ARRAY['red', hash], jsonb_build_object(hash, 1),
           decode(hash, 'hex'), 73519, hash::uuid, '123e4567-e89b-12d3-a456-426614174000' FROM md5('a') hash;
         CREATE TABLE api_keys (value text) PARTITION BY LIST (value);
         CREATE TABLE rest PARTITION OF api_keys DEFAULT; INSERT INTO rest VALUES ('canary')",
    );
    let (text, start) = (everything(&client), db.sql("SELECT left(md5('a'), 8)"));
    assert!(![&*start, "73519", "canary"].iter().any(|secret| text.contains(secret)), "{text}");
    assert!(text.contains("123e4567-e89b") && text.contains("red"), "{text}");
    assert_eq!(values(&client, "people")[0], json!({}), "nothing claims that the column is empty");
    assert_eq!(values(&client, "rest"), json!([null]));
}
