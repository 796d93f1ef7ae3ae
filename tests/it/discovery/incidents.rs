//! Trouble that is staged, and ended by following only what the tools say.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::health::{assert_starts, findings, found};
use super::serve;
use crate::harness::{
    Client, Cluster, ClusterOptions, Config, Database, each, wait_for, wait_until,
};

const ORDERS: &str = "SET ROLE :write;
    CREATE TABLE orders AS SELECT n AS id, n % 5000 AS customer, md5(n::text) AS email, n % 500 <> 0 AS is_done,
      timestamptz '2024-01-01' + n * interval '1 min' AS at FROM generate_series(1, 50000) n;
    ALTER TABLE orders ADD PRIMARY KEY (id); ANALYZE orders; RESET ROLE;";

/// Makes the call of `maintain` that `advice` ends with.
#[track_caller]
fn follow(client: &Client, advice: &str) {
    let call = &advice[advice.find(r#"{"action""#).expect(advice)..];
    let call: Value = serde_json::Deserializer::from_str(call).into_iter().next().unwrap().unwrap();
    client.call("maintain", call).ok();
}

/// The statement in `advice` between two of its phrases.
#[track_caller]
fn part<'a>(advice: &'a str, after: &str, before: &str) -> &'a str {
    advice.split_once(after).expect(advice).1.split(before).next().unwrap()
}

#[test]
fn a_pile_up_has_one_finding_whose_advice_ends_it() {
    let (db, client) = serve("CREATE TABLE t (id int DEFAULT 1); GRANT pg_monitor TO :read");
    let _idle =
        db.psql.hold("SET application_name = billing; BEGIN; SELECT count(*) AS held FROM t");
    let waits =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = :'db' AND wait_event_type = 'Lock'";
    std::thread::scope(|scope| {
        let statements = ["ALTER TABLE t ADD n int"].into_iter().chain(["TABLE t"; 5]);
        for (sql, waiting) in statements.zip(1..) {
            scope.spawn(|| db.sql(sql));
            wait_until("it waits", || db.sql(waits) == waiting.to_string());
        }
        let finding = found(&client, "blocked_transactions", "warning");
        let all = findings(&client, "blocked_transactions");
        let described = client.call("describe_table", json!({"table": "t"}));
        let impatient = Config::new(&db).set("limits.timeout", "2s").serve().query("TABLE t");
        db.sql(part(&finding, "Otherwise ", " rolls"));

        let facts = ["'billing'", "idle in transaction", " on t ", "6 sessions wait", "AS held"];
        assert!(all.len() == 1 && facts.iter().all(|it| finding.contains(it)), "{all:?}");
        assert_eq!(described.column("name"), json!(["id"]));
        assert!(described.text.contains("is locked"));
        assert!(impatient.is_error && impatient.text.contains("billing"), "{}", impatient.text);
    });
    assert_starts(&findings(&client, "blocked_transactions"), &[]);
}

#[test]
fn stale_statistics_are_found_by_health_and_by_explain() {
    let (db, client) = serve(ORDERS);
    db.sql("INSERT INTO orders SELECT n, -1, '', true, now() FROM generate_series(50001, 70000) n");
    let call = json!({"sql": "SELECT count(*) FROM orders WHERE customer = -1", "analyze": true});
    assert!(client.call("explain", &call).text.contains("is far off"));
    follow(&client, &found(&client, "statistics", "warning: orders has had"));
    assert!(!client.call("explain", &call).text.contains("is far off"));
    wait_until("the finding goes", || findings(&client, "statistics").is_empty());
}

#[test]
fn explain_names_waste_and_a_spill_and_its_advice_ends_each() {
    let (db, client) = serve(ORDERS);
    let note =
        |call: &Value| client.call("explain", call).ok()["note"].as_str().unwrap_or("").to_owned();
    let lookup =
        json!({"sql": "SELECT * FROM orders WHERE customer = $1", "params": [7], "analyze": true});
    let advice = note(&lookup);
    assert!(advice.contains("keeps 10 of 50000") && advice.contains("untried"), "{advice}");
    follow(&client, &advice);
    assert_eq!(note(&lookup), "");

    // No index can be built on an expression that depends on the time zone.
    db.sql("CREATE TABLE events AS SELECT now() - n * interval '1h' AS at FROM generate_series(1, 9000) n; ANALYZE events");
    assert_eq!(note(&json!({"sql": "SELECT * FROM events WHERE at::date = '2020-01-01'"})), "");

    let sql = "SELECT * FROM orders ORDER BY email OFFSET 49999";
    let mut sort = json!({"sql": sql, "analyze": true, "settings": {"work_mem": "64kB"}});
    sort["settings"] = serde_json::from_str(part(&note(&sort), "try settings ", ".")).unwrap();
    assert_eq!(note(&sort), "");
}

#[test]
fn the_missing_indexes_of_a_load_are_found_and_built() {
    let bin = std::env::var_os("HYPOPG_PG_BIN").map(PathBuf::from);
    let settings = "shared_preload_libraries = pg_stat_statements";
    let cluster =
        Cluster::new(ClusterOptions { bin: bin.as_deref(), settings, ..Default::default() });
    let load = [
        ("SELECT * FROM orders WHERE customer = 7 ORDER BY at DESC LIMIT 5", "(customer"),
        ("SELECT id FROM orders WHERE lower(email) = 'x'", "((lower(email)))"),
        ("SELECT * FROM orders WHERE NOT is_done ORDER BY at LIMIT 10", "(at) WHERE NOT is_done"),
        ("UPDATE orders SET is_done = true WHERE customer = 9 AND is_done", "(customer"),
    ];
    each([("CREATE EXTENSION hypopg", "saves"), ("", "is untried")], |(hypopg, effect)| {
        let setup = format!(
            "{ORDERS} CREATE EXTENSION pg_stat_statements; GRANT pg_monitor TO :read; {hypopg}"
        );
        let db = Database::create(&cluster, "", &setup);
        let client = Config::new(&db).serve();
        db.sql(&String::from_iter(load.map(|(sql, _)| format!("{sql};"))).repeat(3));
        let slow = findings(&client, "slow_statements").concat();
        assert!(slow.contains("lower(email)") && !slow.contains("CREATE"), "{slow}");
        assert!(!client.call("health", "{}").text.contains("An index on"));

        let advice = findings(&client, "missing_indexes");
        assert!(advice.len() == 3 && advice.iter().all(|it| it.contains(effect)), "{advice:#?}");
        advice.iter().for_each(|it| follow(&client, it));
        each(load, |(sql, definition)| {
            assert!(advice.concat().contains(definition), "{advice:#?}");
            assert!(!db.sql(&format!("EXPLAIN {sql}")).contains("Seq Scan"));
        });
        assert_starts(&findings(&client, "missing_indexes"), &[]);
    });
}

#[test]
fn bloat_goes_when_its_advice_is_followed() {
    let (db, client) = serve(&format!("{ORDERS} VACUUM orders"));
    assert_starts(&findings(&client, "bloat"), &[]);
    // A transaction in another test's database does not hold back this vacuum.
    db.sql("DELETE FROM orders WHERE id % 20 <> 0");
    let all = wait_for("both are found", || {
        db.sql("VACUUM ANALYZE orders");
        Some(findings(&client, "bloat")).filter(|it| it.len() == 2)
    });
    assert_starts(&all, &["info: Table orders takes", "info: Index orders_pkey takes"]);
    follow(&client, &all[1]);
    assert_starts(&findings(&client, "bloat"), &["info: Table orders"]);
    match all[0].contains("REPACK") {
        true => follow(&client, &all[0]),
        false => drop(db.sql(part(&all[0], "person run ", ","))),
    }
    assert_starts(&findings(&client, "bloat"), &[]);
}

#[test]
fn each_gap_in_security_is_closed_by_its_advice() {
    let (db, client) = serve(
        "CREATE TABLE idle (id int); CREATE POLICY p ON idle USING (id = 1);
         CREATE TABLE open (id int); GRANT SELECT ON open TO PUBLIC;
         CREATE FUNCTION raised() RETURNS int SECURITY DEFINER LANGUAGE sql AS 'SELECT 1';
         CREATE TABLE guarded (id int); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
         CREATE VIEW round AS TABLE guarded;
         CREATE TABLE unseen (id int); CREATE POLICY p ON unseen USING (true); REVOKE ALL ON unseen FROM :read",
    );
    let gaps = || {
        Vec::from_iter(
            findings(&client, "security").into_iter().filter(|it| !it.starts_with("info")),
        )
    };
    let all = gaps();
    let starts = [
        "critical: idle has",
        "warning: open has",
        "warning: raised() is",
        "warning: The view round",
    ];
    assert_starts(&all, &starts);
    assert!(!findings(&client, "security").concat().contains("unseen"));
    // Postgres 14 has no security_invoker, so there the advice is for a person.
    let statements = Vec::from_iter(all.iter().filter_map(|it| it.split_once(" Run ")));
    for (_, advice) in &statements {
        db.sql(advice.split(", or ").next().unwrap().trim_end_matches('.'));
    }
    assert_eq!(gaps().len(), all.len() - statements.len());
}
