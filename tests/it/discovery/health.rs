//! `health`: each check finds the problem that its test makes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::json;

use super::serve;
use crate::catalog::{entry, publish};
use crate::harness::{
    Client, Cluster, ClusterOptions, Config, Database, each, pg_bin, pg_version, run, wait_for,
    wait_until,
};

/// Each row as `severity: finding advice`.
#[track_caller]
pub fn findings(client: &Client, check: &str) -> Vec<String> {
    let rows = client.call("health", json!({"checks": [check]})).rows();
    let rows: Vec<[String; 4]> = serde_json::from_value(rows).unwrap();
    assert!(rows.iter().all(|[name, ..]| name == check));
    rows.iter()
        .map(|[_, severity, finding, advice]| format!("{severity}: {finding} {advice}"))
        .collect()
}

/// Waits for the first finding that starts so, since statistics lag.
#[track_caller]
pub fn found(client: &Client, check: &str, start: &str) -> String {
    wait_for(start, || findings(client, check).into_iter().find(|line| line.starts_with(start)))
}

#[track_caller]
pub fn assert_starts(findings: &[String], starts: &[&str]) {
    let fits = findings.iter().zip(starts).all(|(finding, start)| finding.starts_with(start));
    assert!(fits && findings.len() == starts.len(), "{findings:#?}");
}

fn private(settings: &str, setup: &str) -> (Cluster, Database, Client) {
    let cluster = Cluster::new(ClusterOptions { settings, ..Default::default() });
    let db = Database::create(&cluster, "", setup);
    let client = Config::new(&db).serve();
    (cluster, db, client)
}

#[test]
fn a_healthy_database_has_no_finding_and_a_problem_comes_before_any_info() {
    let (_cluster, db, client) = private(
        "autovacuum = on\nshared_preload_libraries = pg_stat_statements",
        "CREATE EXTENSION pg_stat_statements; GRANT pg_monitor TO :read;
         CREATE TABLE a (id serial PRIMARY KEY); CREATE TABLE b (a int REFERENCES a); CREATE INDEX ON b (a);
         INSERT INTO a DEFAULT VALUES; INSERT INTO b SELECT 1 FROM generate_series(1, 20000);
         GRANT SELECT ON a_id_seq TO :read",
    );
    wait_until("the load is counted", || {
        db.sql("SELECT pg_stat_get_tuples_inserted('b'::regclass)") != "0"
    });
    db.sql(&format!("VACUUM ANALYZE; {}", "TABLE a;".repeat(2)));
    // Before Postgres 15, the statistics follow a moment later.
    wait_until("the analysis is counted", || {
        db.sql("SELECT pg_stat_get_analyze_count('b'::regclass)") != "0"
    });
    let all = || client.call("health", "{}");
    let rows = all().rows();
    each(rows.as_array().unwrap(), |row| assert!(row[0] == "slow_statements" && row[1] == "info"));
    assert!(rows.to_string().contains("TABLE a"));
    let quiet = client.call("health", json!({"checks": ["vacuum"]})).ok();
    assert!(quiet["note"].as_str().unwrap().contains("nothing"));
    db.sql("CREATE INDEX ON a (id); SELECT setval('a_id_seq', 2147483000)");
    assert_eq!(all().column("severity").as_array().unwrap()[..3], ["critical", "warning", "info"]);
    client.call("health", json!({"checks": ["vacum"]})).error_with("invalid_input", &["vacuum"]);
}

#[test]
fn what_the_login_may_not_check_is_info() {
    let (db, client) = serve("CREATE TABLE t (id serial); REVOKE ALL ON t FROM :read");
    db.sql("REVOKE SELECT ON pg_replication_slots FROM PUBLIC");
    let cases = [
        ("long_transactions", "info: Not checked for other logins"),
        ("sequences", "info: Not checked: 1 sequences"),
        ("invalid_indexes", "info: Not checked in full: 1 table that"),
        ("replication_slots", "info: Not checked: 42501"),
        ("slow_statements", "info: Not checked: pg_stat_statements is not installed"),
    ];
    each(cases, |(check, start)| assert_starts(&findings(&client, check), &[start]));
    db.sql("CREATE EXTENSION pg_stat_statements");
    assert!(findings(&client, "slow_statements")[0].contains("shared_preload_libraries"));
}

#[test]
fn blocked_and_long_transactions() {
    let (db, client) = serve(
        "CREATE TABLE t (id serial PRIMARY KEY); GRANT SELECT ON t_id_seq TO :read; GRANT pg_read_all_stats TO :read",
    );
    let holder = db.psql.hold("SET application_name = holder; BEGIN; TRUNCATE t RESTART IDENTITY");
    let pid = db.sql(
        "SELECT pid FROM pg_stat_activity WHERE application_name = 'holder' AND datname = :'db'",
    );
    let waiting = client.start("query_sql", json!({"sql": "TABLE t"}));
    found(&client, "blocked_transactions", &format!("warning: Backend {pid} "));
    let long = found(&client, "long_transactions", &format!("info: Backend {pid} "));
    assert!(long.contains("idle in transaction"));
    assert!(client.call("health", "{}").ok().to_string().contains("are locked"), "no check waits");
    drop(holder);
    client.outcome(waiting).ok();
    assert_starts(&findings(&client, "blocked_transactions"), &[]);
}

#[test]
fn connections() {
    let (_cluster, db, client) =
        private("max_connections = 25\nsuperuser_reserved_connections = 5", "");
    assert_starts(&findings(&client, "connections"), &[]);
    let mut sessions = Vec::new();
    each(["warning", "critical"], |severity| {
        wait_until(severity, || {
            sessions.push(db.psql.hold(""));
            findings(&client, "connections").concat().starts_with(severity)
        });
    });
    assert!(findings(&client, "connections")[0].contains("of 20 connections"));
}

#[test]
fn vacuum() {
    let (db, client) = serve(
        "CREATE TABLE churned AS SELECT generate_series(1, 3000) AS id; DELETE FROM churned WHERE id > 1000;
         CREATE TABLE calm AS SELECT generate_series(1, 9000) AS id; DELETE FROM calm WHERE id > 8000",
    );
    found(&client, "vacuum", "warning: churned has 2000 dead rows beside 1000 live");
    assert_starts(&findings(&client, "vacuum"), &["warning: churned", "info: autovacuum is off"]);
    db.sql("TRUNCATE churned");
    wait_until("the warning goes", || findings(&client, "vacuum").len() == 1);

    db.sql("ANALYZE calm; SELECT pg_stat_reset(); DELETE FROM calm WHERE id > 6900");
    let dead = "SELECT pg_stat_get_dead_tuples('calm'::regclass) >= 1100";
    wait_until("the delete is counted", || db.sql(dead) == "t");
    assert_starts(&findings(&client, "vacuum"), &["info: autovacuum is off"]);
}

#[test]
fn wraparound() {
    let (_cluster, db, client) =
        private("autovacuum_freeze_max_age = 100000\nsynchronous_commit = off", "");
    assert_starts(&findings(&client, "wraparound"), &[]);
    let _holds_back_freezing =
        db.psql.hold("BEGIN; DO $$BEGIN PERFORM pg_current_xact_id(); END$$");
    db.sql(
        "DO $$BEGIN FOR i IN 1..151000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END$$",
    );
    found(
        &client,
        "wraparound",
        "warning: The oldest unfrozen transaction id in this database is 15",
    );
}

#[test]
fn sequences() {
    let (_db, client) = serve(
        "CREATE TABLE t (fine serial, late int GENERATED ALWAYS AS IDENTITY, widened serial, small int2);
         ALTER SEQUENCE t_widened_seq AS bigint;
         CREATE SEQUENCE unowned; ALTER TABLE t ALTER small SET DEFAULT nextval('unowned');
         CREATE SEQUENCE down INCREMENT -1 MINVALUE -100; CREATE SEQUENCE round MAXVALUE 9 CYCLE; CREATE SEQUENCE unused;
         SELECT setval('t_fine_seq', 1500000000), setval('t_late_seq', 2100000000), setval('unowned', 30000),
           setval('t_widened_seq', 1700000000), setval('down', -77), setval('round', 9);
         GRANT SELECT ON ALL SEQUENCES IN SCHEMA public TO :read",
    );
    let expected = [
        "critical: Sequence t_late_seq is at 2100000000, and ends at 2147483647 (97% used)",
        "critical: Sequence unowned is at 30000, and ends at 32767",
        "warning: Sequence t_widened_seq is at 1700000000, and ends at 2147483647",
        "warning: Sequence down is at -77, and ends at -100",
    ];
    assert_starts(&findings(&client, "sequences"), &expected);
}

#[test]
fn a_sequence_is_measured_from_its_minimum_through_a_domain_and_after_a_restart() {
    let (_db, client) = serve(
        "CREATE SEQUENCE accounts MINVALUE 9000 MAXVALUE 9999; SELECT nextval('accounts');
         CREATE DOMAIN id AS int2; CREATE SEQUENCE ids; CREATE TABLE t (id id DEFAULT nextval('ids'));
         SELECT setval('ids', 32000); CREATE SEQUENCE \"Moved\" AS int; ALTER SEQUENCE \"Moved\" RESTART 2000000000;
         CREATE SEQUENCE beyond MINVALUE 40000 OWNED BY t.id; SELECT nextval('beyond');
         GRANT USAGE ON accounts, ids, beyond TO :read; GRANT SELECT ON \"Moved\" TO :read",
    );
    let expected = [
        "critical: Sequence beyond",
        "critical: Sequence ids is at 32000",
        "critical: Sequence \"Moved\" is at 2",
    ];
    assert_starts(&findings(&client, "sequences"), &expected);
}

#[test]
fn a_sequence_that_cannot_be_read_by_name_hides_no_other() {
    let db = Database::create(
        Cluster::shared(),
        "TEMPLATE template0 LOCALE 'C' ENCODING 'SQL_ASCII'",
        r#"CREATE SEQUENCE hot MAXVALUE 9; SELECT setval('hot', 9);
           DO $$ BEGIN EXECUTE E'CREATE SEQUENCE "caf\xE9"'; END $$;
           GRANT SELECT ON ALL SEQUENCES IN SCHEMA public TO :read"#,
    );
    assert_starts(&findings(&Config::new(&db).serve(), "sequences"), &["critical: Sequence hot"]);
}

#[test]
fn more_sequences_than_the_lock_table_holds_are_all_checked() {
    let (_cluster, _db, client) = private(
        "max_connections = 10\nmax_locks_per_transaction = 10",
        r"ALTER DEFAULT PRIVILEGES GRANT SELECT ON SEQUENCES TO :read;
          SELECT 'CREATE SEQUENCE s' || n || ' MAXVALUE 9' FROM generate_series(1, 3000) n \gexec
          SELECT setval('s3000', 9)",
    );
    assert_starts(&findings(&client, "sequences"), &["critical: Sequence s3000"]);
}

#[test]
fn invalid_indexes() {
    let (db, client) = serve("CREATE TABLE t AS VALUES (1), (1); CREATE INDEX ON t (column1)");
    db.psql.try_run("CREATE UNIQUE INDEX CONCURRENTLY \"Broken\" ON t (column1)").unwrap_err();
    assert_starts(
        &findings(&client, "invalid_indexes"),
        &["warning: Index \"Broken\" on t is invalid"],
    );
}

#[test]
fn duplicate_indexes() {
    let (_db, client) = serve(
        "CREATE TABLE t (a int, b text); CREATE INDEX plain ON t (a); ALTER TABLE t ADD PRIMARY KEY (a);
         CREATE INDEX low ON t (lower(b)); CREATE INDEX   low_again ON t (lower(b));
         CREATE INDEX ON t (upper(b)); CREATE INDEX ON t USING hash (a); CREATE INDEX ON t (a) WHERE a > 0;
         CREATE INDEX ON t (a, b); CREATE INDEX ON t (b, a); CREATE INDEX ON t (a) INCLUDE (b);
         CREATE TABLE p (a int) PARTITION BY LIST (a); CREATE TABLE p1 PARTITION OF p DEFAULT;
         CREATE INDEX one ON p (a); CREATE INDEX two ON p (a);
         CREATE TABLE rules (a int PRIMARY KEY DEFERRABLE, b int UNIQUE, r int4range,
           EXCLUDE USING gist (r WITH =), EXCLUDE USING gist (r WITH &&));
         CREATE UNIQUE INDEX ON rules (a);
         SELECT 'CREATE UNIQUE INDEX ON rules (b) NULLS NOT DISTINCT'
         WHERE current_setting('server_version_num')::int >= 150000 \\gexec",
    );
    let expected = ["t_pkey, plain on t", "low, low_again on t", "one, two on p"]
        .map(|names| format!("warning: Indexes {names} are"));
    assert_starts(
        &findings(&client, "duplicate_indexes"),
        &expected.each_ref().map(String::as_str),
    );
}

#[test]
fn a_duplicate_that_a_foreign_key_rests_on_is_not_simply_to_be_dropped() {
    let (_db, client) = serve(
        "CREATE TABLE t (a int UNIQUE); CREATE TABLE u (a int REFERENCES t (a));
         ALTER TABLE t ADD PRIMARY KEY (a)",
    );
    assert!(findings(&client, "duplicate_indexes")[0].contains("A foreign key"));
}

#[test]
fn unused_indexes() {
    let (_db, client) = serve(
        "CREATE TABLE t AS SELECT n AS a, n AS b, n AS c FROM generate_series(1, 60000) n;
         CREATE INDEX idle ON t (a); CREATE INDEX busy ON t (b); CREATE UNIQUE INDEX ON t (c);
         CREATE INDEX tiny ON t (a) WHERE a < 0; ANALYZE t; SELECT * FROM t WHERE b = 1",
    );
    wait_until("the scan is counted", || findings(&client, "unused_indexes").len() < 2);
    assert_starts(&findings(&client, "unused_indexes"), &["info: Index idle on t"]);
}

#[test]
fn unindexed_foreign_keys() {
    let (db, client) = serve(
        "CREATE TABLE p (a int, b int, PRIMARY KEY (a, b));
         CREATE TABLE large (\"A\" int, b int, c int, CONSTRAINT k FOREIGN KEY (b, \"A\") REFERENCES p);
         CREATE INDEX ON large (c, b, \"A\"); CREATE INDEX ON large (b) INCLUDE (\"A\");
         INSERT INTO large (c) SELECT generate_series(1, 10000); ANALYZE large;
         CREATE TABLE small (a int, b int, CONSTRAINT k FOREIGN KEY (a, b) REFERENCES p) PARTITION BY LIST (a);
         CREATE TABLE part PARTITION OF small DEFAULT;
         CREATE TABLE split (a int, b int, FOREIGN KEY (a, b) REFERENCES p) PARTITION BY LIST (a);
         CREATE TABLE own_index PARTITION OF split DEFAULT; CREATE INDEX ON own_index (a, b);
         CREATE TABLE fine (a int, b int, c int, FOREIGN KEY (a, b) REFERENCES p); CREATE INDEX ON fine (b, a, c)",
    );
    let check = || findings(&client, "unindexed_foreign_keys");
    assert_starts(&check(), &["warning: Foreign key k on large", "info: Foreign key k on small"]);
    for finding in check() {
        db.sql(
            finding[finding.find("CREATE INDEX").unwrap()..].split(". maintain").next().unwrap(),
        );
    }
    assert_starts(&check(), &[]);
    db.sql(&format!("ALTER TABLE fine {}", ["ADD FOREIGN KEY (a, c) REFERENCES p"; 12].join(", ")));
    assert_starts(&check()[10..], &["info: 2 more findings"]);
}

#[test]
fn replication_slots() {
    let (_cluster, db, client) = private("max_slot_wal_keep_size = 0\nmin_wal_size = 32MB", "");
    db.sql("SELECT pg_create_physical_replication_slot('forgotten', true)");
    assert_starts(
        &findings(&client, "replication_slots"),
        &["warning: Replication slot forgotten is inactive"],
    );
    db.sql(&"SELECT pg_switch_wal(); CHECKPOINT;".repeat(2));
    assert_starts(
        &findings(&client, "replication_slots"),
        &["critical: Replication slot forgotten is lost"],
    );
}

#[test]
fn a_slot_that_is_in_use_can_be_losing_wal_too() {
    let (_cluster, db, client) = private("max_slot_wal_keep_size = 0", "");
    let mut consumer = db.psql.hold("");
    consumer.run("SELECT pg_create_physical_replication_slot('slow', true, temporary => true)");
    assert_starts(&findings(&client, "replication_slots"), &[]);
    db.sql(&"SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal();".repeat(3));
    found(&client, "replication_slots", "critical: Replication slot slow is behind");
}

#[test]
fn slow_statements() {
    let (_cluster, db, client) = private(
        "shared_preload_libraries = pg_stat_statements",
        "CREATE SCHEMA \"Ext\"; CREATE EXTENSION pg_stat_statements SCHEMA \"Ext\";
         SELECT format('ALTER ROLE %I SET standard_conforming_strings = off', :'read')
         WHERE current_setting('server_version_num')::int < 190000 \\gexec",
    );
    let check = || findings(&client, "slow_statements").concat();
    // However loaded the machine is, it comes to be among the slowest.
    db.sql("GRANT pg_read_all_stats TO :read");
    wait_until("it is listed", || {
        db.sql("SELECT pg_sleep(0.1) AS dawdler");
        check().contains("SELECT pg_sleep($1) AS dawdler")
    });
    db.sql("REVOKE pg_read_all_stats FROM :read");
    let own = check();
    assert!(!own.contains("dawdler") && own.contains("Grant it pg_read_all_stats"), "{own}");
}

#[test]
fn an_index_that_leaves_out_only_nulls_serves_a_foreign_key() {
    let (_db, client) = serve(
        "CREATE TABLE a (id int PRIMARY KEY);
         CREATE TABLE b (served int REFERENCES a, nulls int REFERENCES a, other int REFERENCES a);
         CREATE INDEX ON b (served) WHERE served IS NOT NULL;
         CREATE INDEX ON b (nulls) WHERE nulls IS NULL;
         CREATE INDEX ON b (other) WHERE served IS NOT NULL",
    );
    let starts = ["info: Foreign key b_nulls_fkey", "info: Foreign key b_other_fkey"];
    assert_starts(&findings(&client, "unindexed_foreign_keys"), &starts);
}

#[test]
fn none_of_the_slow_statements_is_ours() {
    let (_cluster, db, _) = private(
        "shared_preload_libraries = pg_stat_statements\npg_stat_statements.track = all",
        "CREATE EXTENSION pg_stat_statements; GRANT pg_read_all_stats TO :read;
         CREATE TABLE mine (id serial PRIMARY KEY); CREATE VIEW v AS TABLE mine;
         SELECT pg_stat_statements_reset()",
    );
    let tools = [("by_id", "DELETE FROM mine WHERE id = $1", entry("write", &[("id", json!({}))]))];
    let client = publish(Config::new(&db), &tools).serve();
    // Only a statement that recurs is listed.
    for _ in 0..2 {
        client.execute("INSERT INTO mine DEFAULT VALUES").ok();
        client.call("explain", json!({"sql": "TABLE mine"})).ok();
        client.call("describe_table", json!({"table": "mine"})).ok();
        client.call("health", "{}").ok();
        findings(&client, "missing_indexes");
    }
    // With fewer than five left, nothing of ours can be hiding below them.
    let listed = findings(&client, "slow_statements");
    let is_theirs = |line: &&String| {
        line.contains("each: INSERT INTO mine") || line.contains("pg_stat_statements_reset")
    };
    assert_eq!(Vec::from_iter(listed.iter().filter(|line| !is_theirs(line))), [""; 0]);
    assert!(listed.concat().contains("INSERT INTO mine"), "{listed:#?}");
}

/// A cluster whose data is replaced with a base backup of `primary`, which it then follows.
fn standby_of(primary: &Cluster) -> Cluster {
    let standby = Cluster::new(ClusterOptions::default());
    standby.stop();
    let data = standby.folder().join("data");
    let settings = fs::read(data.join("postgresql.conf")).unwrap();
    let owner = data.metadata().unwrap();
    fs::remove_dir_all(&data).unwrap();
    let mut backup = Command::new(pg_bin().join("pg_basebackup"));
    backup.args(["-R", "--no-sync", "-c", "fast", "-U", "postgres", "-h", "127.0.0.1", "-p"]);
    backup.arg(primary.port.to_string()).arg("-D").arg(&data).current_dir(standby.folder());
    let finished = run(backup.env_clear().uid(owner.uid()).gid(owner.gid()));
    assert_eq!(finished.code, Some(0), "{finished}");
    standby.write("postgresql.conf", &settings);
    standby.start();
    standby
}

#[test]
fn a_standby_does_not_judge_by_statistics_that_it_lacks() {
    let hba =
        "host replication postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256";
    let primary = Cluster::new(ClusterOptions { hba: Some(hba), ..Default::default() });
    let db = Database::create(
        &primary,
        "",
        "CREATE TABLE t AS SELECT generate_series(1, 60000) AS a; CREATE INDEX busy ON t (a);
         ANALYZE t; SELECT * FROM t WHERE a = 1; DELETE FROM t WHERE a > 100;
         CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (p int REFERENCES p)",
    );
    let standby = standby_of(&primary);
    let [read, write] = [&db.read, &db.write].map(|login| login.via(standby.port));
    let client = Config::with_logins(&read, &write).serve();
    each(["vacuum", "unused_indexes", "replication_slots"], |check| {
        assert_starts(&findings(&client, check), &["info: Not checked"]);
    });
    let unindexed = findings(&client, "unindexed_foreign_keys");
    assert!(unindexed[0].contains("On the primary: CREATE INDEX"), "{unindexed:?}");

    let holder = db.psql.hold("BEGIN; LOCK p");
    db.sql("SELECT pg_switch_wal()");
    let replayed = "SELECT count(*) FROM pg_locks WHERE mode = 'AccessExclusiveLock'";
    wait_until("the lock is replayed", || standby.sql(replayed) != "0");
    let waiting = client.start("query_sql", json!({"sql": "TABLE p"}));
    assert!(found(&client, "blocked_transactions", "warning").contains("lock of the primary"));
    drop(holder);
    db.sql("SELECT pg_switch_wal()");
    client.outcome(waiting).ok();
}

#[test]
fn what_is_not_tracked_is_not_checked() {
    let (_db, client) = serve(
        "ALTER DATABASE :db SET track_counts = off; ALTER DATABASE :db SET track_activities = off;
         ALTER DATABASE :db SET compute_query_id = off",
    );
    let cases = [
        ("vacuum", "info: Not checked: track_counts"),
        ("unused_indexes", "info: Not checked: track_counts"),
        ("long_transactions", "info: Not checked: track_activities"),
        ("slow_statements", "info: Not checked: statements are not being tracked"),
    ];
    each(cases, |(check, start)| assert_starts(&findings(&client, check), &[start]));
}

#[test]
fn reserved_connections_are_not_free() {
    // The setting came with Postgres 16.
    if pg_version() < 16 {
        return;
    }
    let (_cluster, db, client) = private("max_connections = 30\nreserved_connections = 17", "");
    findings(&client, "connections");
    let _sessions: Vec<_> = (0..10).map(|_| db.psql.hold("")).collect();
    assert!(found(&client, "connections", "critical").contains("of 10 connections"));
}

#[test]
fn a_connection_limit_of_a_role_or_database_is_checked() {
    let (_cluster, db, client) = private("", "");
    let app = db.login("app", "CONNECTION LIMIT 1");
    findings(&client, "connections");
    db.sql("ALTER ROLE :read CONNECTION LIMIT 1");
    let _session = db.psql.hold(&format!("\\connect {}", app.dsn()));
    let of_role = format!("critical: 1 of 1 connections of role {}", app.user);
    assert_starts(&findings(&client, "connections"), &[&of_role]);
    db.sql("ALTER DATABASE :db CONNECTION LIMIT 2");
    let all = findings(&client, "connections");
    assert!(all.concat().contains("of 2 connections to this database"), "{all:?}");
}
