//! The guarantees behind PgBouncer in transaction mode, where calls share backends with each other
//! and with other programs.

use std::time::Duration;

use serde_json::json;

use crate::harness::{
    Client, Cluster, Config, Database, Fault, Login, Pooler, Proxy, Shell, each, on_each_pooler,
    pg_version, wait_until,
};

const SETUP: &str = "CREATE TABLE t (id int, note text);
    INSERT INTO t SELECT generate_series(1, 20)";
/// Swallows every cancel.
const STUBBORN: &str = "DO $$BEGIN LOOP
    BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN END;
    END LOOP; END$$";

fn through(pooler: &Pooler, db: &Database) -> Config {
    Config::with_logins(&db.read.via(pooler.port), &db.write.via(pooler.port))
}

/// Runs `sql` as another program behind the same pooler would.
fn bystander(config: &Config, pooler: &Pooler, login: &Login, sql: &str) -> String {
    let shell = Shell::new(config.folder.path(), pooler.port).with("PGCLIENTENCODING=UTF8");
    shell.psql(&login.via(pooler.port).dsn(), sql).unwrap()
}

#[test]
fn the_checks_pass_and_concurrent_calls_get_their_own_answers() {
    on_each_pooler(|| {
        let db = Database::new(SETUP);
        let pooler = Pooler::new(&db, 3);
        // The last call's timeout includes its wait for all the others.
        let config = through(&pooler, &db).set("limits.timeout", "10m");
        let check = config.check();
        assert_eq!(check.code, Some(0), "{check}");
        let client = config.serve();
        let start = |id: u32| {
            let filter = json!([{"column": "id", "op": "in", "values": [id]}]);
            let calls = [
                ("query_sql", json!({"sql": "SELECT $1::int FROM pg_sleep(0.01)", "params": [id]})),
                ("read_rows", json!({"table": "t", "columns": ["id"], "where": filter})),
                (
                    "update_rows",
                    json!({"table": "t", "set": {"note": id}, "where": filter, "returning": ["id"]}),
                ),
                (
                    "execute_sql",
                    json!({"sql": format!("INSERT INTO t VALUES (-{id}) RETURNING -id")}),
                ),
            ];
            calls.map(|(tool, arguments)| (id, client.start(tool, arguments)))
        };
        each((1..=20).flat_map(start).collect::<Vec<_>>(), |(id, call)| {
            let outcome = client.outcome(call);
            assert_eq!(outcome.rows(), json!([[id]]));
            assert!(outcome.ok().get("changes").is_none() || outcome.changes().len() == 1);
        });
        assert_eq!(
            db.sql("SELECT count(*), count(*) FILTER (WHERE note = id::text) FROM t"),
            "40|20"
        );
    });
}

#[test]
fn caps_and_counts_hold_on_a_shared_backend() {
    on_each_pooler(|| {
        let db = Database::new(SETUP);
        let pooler = Pooler::new(&db, 1);
        let limits = json!({"rows": 5, "bytes": 1000, "timeout": "30s", "write_rows": 3});
        let client = through(&pooler, &db).set("limits", limits).serve();
        for _ in 0..3 {
            let by_rows = client.query("SELECT generate_series(1, 1e9::int)").ok();
            assert_eq!(json!([by_rows["rowCount"], by_rows["truncated"]]), json!([5, true]));
            let by_bytes = client.query("SELECT repeat('x', 5000000) FROM t").ok();
            assert_eq!(json!([by_bytes["rowCount"], by_bytes["truncated"]]), json!([0, true]));
            client.execute("DELETE FROM t").error_with("query_rejected", &["write_rows"]);
            client.execute("CREATE TABLE u ()").error("query_rejected");
            client.query("COMMIT; DELETE FROM t").refused();
            let within = client.execute_for_good("UPDATE t SET note = 'x' WHERE id <= 3");
            assert_eq!(within.changes(), ["public.t +0 ~3 -0"]);
        }
        assert_eq!(db.sql("SELECT count(*), count(note) FROM t"), "20|3");
    });
}

#[test]
fn a_cancel_or_a_timeout_ends_the_statement() {
    on_each_pooler(|| {
        let db = Database::new(SETUP);
        // With one backend, there is none from which to terminate it.
        each([1, 2], |backends| {
            let pooler = Pooler::new(&db, backends);
            let patient = through(&pooler, &db).set("limits.timeout", "10m").serve();
            let hasty = through(&pooler, &db).set("limits.timeout", "2s").serve();
            let cases = [
                ("query_sql", "SELECT pg_sleep(600)"),
                ("execute_sql", "INSERT INTO t SELECT 0 FROM pg_sleep(600)"),
                ("execute_sql", STUBBORN),
            ];
            each(cases, |(tool, sql)| {
                let id = patient.start(tool, json!({"sql": sql}));
                db.wait_until_sleeping();
                patient.cancel(id);
                db.wait_until_idle();
                assert_eq!(
                    patient.call(tool, json!({"sql": "SELECT count(*) FROM t"})).rows()[0][0],
                    20
                );
            });
            hasty.query("SELECT pg_sleep(600)").error_with("query_rejected", &["timeout"]);
            db.wait_until_idle();
        });
    });
}

#[test]
fn a_statement_that_ends_before_its_cancel_arrives_harms_nobody() {
    on_each_pooler(|| {
        const CANCEL_REQUEST: [u8; 4] = 80_877_102_u32.to_be_bytes();
        let db = Database::new("");
        let proxy = Proxy::new(db.read.port);
        let pooler = Pooler::before(proxy.port, &db, 2);
        let client = through(&pooler, &db).serve();
        let lock = db.psql.hold("DO 'BEGIN PERFORM pg_advisory_lock(1); END'");
        let id = client.start("query_sql", json!({"sql": "SELECT pg_advisory_xact_lock(1)"}));
        wait_until("it waits", || db.backends("wait_event = 'advisory'") == 1);
        proxy.on(&CANCEL_REQUEST, Fault::Hold);
        client.cancel(id);
        wait_until("the cancel is on its way", || proxy.sprung());
        drop(lock);
        db.wait_until_idle();
        let next = client.start("query_sql", json!({"sql": "SELECT pg_sleep(0.5)"}));
        proxy.release();
        client.outcome(next).ok();
        client.query("SELECT 1").ok();
    });
}

#[test]
fn nothing_that_a_call_leaves_in_its_session_reaches_the_next_user() {
    on_each_pooler(|| {
        const STATE: &str = "SELECT concat_ws(' ', current_setting('work_mem'),
            current_setting('search_path'), current_setting('TimeZone'), current_setting('DateStyle'),
            current_setting('client_connection_check_interval'), nullif(current_setting('my.mark', true), ''),
            (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
            (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_listening_channels()),
            (SELECT count(*) FROM pg_class WHERE relpersistence = 't'))";
        const LEAVE: &str = "PERFORM pg_advisory_lock(1), set_config('work_mem', '77MB', false),
            set_config('TimeZone', 'Asia/Tokyo', false), set_config('my.mark', 'left', false);
            EXECUTE 'PREPARE left_behind AS SELECT 1'";
        let db = Database::new(SETUP);
        let pooler = Pooler::new(&db, 1);
        let config = through(&pooler, &db).set("limits.bytes", 1000);
        let client = config.serve();
        let cases = [
            format!("DO $$BEGIN {LEAVE}; END$$"),
            format!("DO $$BEGIN {LEAVE}; RAISE 'fails'; END$$"),
            format!("DO $$BEGIN {LEAVE}; PERFORM pg_sleep(600); END$$"),
            "SELECT pg_advisory_lock(1), repeat('x', 5000000) FROM t".into(),
            "SET search_path = elsewhere".into(),
            "SET DateStyle = German".into(),
            "PREPARE left_behind AS SELECT 1".into(),
            "LISTEN channel".into(),
            "CREATE TEMP TABLE t ()".into(),
            "COMMIT".into(),
            "COPY t TO STDOUT".into(),
        ];
        each(
            [("query_sql", &db.read), ("execute_sql", &db.write), ("execute_ddl", &db.write)],
            |(tool, login)| {
                let probe = if tool == "query_sql" { tool } else { "execute_sql" };
                let states = || {
                    let next_call = client.call(probe, json!({"sql": STATE}));
                    (next_call.rows(), bystander(&config, &pooler, login, STATE))
                };
                let clean = states();
                each(&cases, |sql| {
                    let id = client.start(tool, json!({"sql": sql}));
                    if sql.contains("pg_sleep") {
                        db.wait_until_sleeping();
                        client.cancel(id);
                    } else {
                        client.outcome(id);
                    }
                    // First, or the reset of our own next call would hide what was left.
                    assert_eq!(bystander(&config, &pooler, login, STATE), clean.1);
                    assert_eq!(states(), clean);
                });
            },
        );
        db.wait_until_idle();
    });
}

#[test]
fn a_batch_that_is_refused_keeps_the_backend_until_the_reset() {
    on_each_pooler(|| {
        let db = Database::new("");
        let pooler = Pooler::new(&db, 1);
        // The delay gives a client that waits for the backend the time to get it.
        let proxy = Proxy::new(pooler.port);
        let config = Config::with_logins(&db.read, &db.write.via(proxy.port));
        let client = config.serve();
        proxy.delay(Duration::from_millis(100));
        let cases = [
            ("COMMIT", "transaction control"),
            ("ROLLBACK", "transaction control"),
            ("LISTEN channel", "session command"),
        ];
        each(cases, |(end, why)| {
            let leave = json!({"sql": "SELECT pg_advisory_lock(1), pg_sleep(1)"});
            let id = client.start("execute_batch", json!({"statements": [leave, {"sql": end}]}));
            // Transaction control is refused before anything runs.
            if why == "session command" {
                db.wait_until_sleeping();
            }
            let locks = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()";
            assert_eq!(bystander(&config, &pooler, &db.write, locks), "0");
            client.outcome(id).error_with("query_rejected", &["statement 2", why]);
        });
        let both =
            json!({"statements": [{"sql": "SELECT 1"}, {"sql": "SELECT 2"}, {"sql": "SELECT 3"}]});
        assert_eq!(client.call("execute_batch", both).rows(), json!([[3]]));
    });
}

#[test]
fn a_timeout_that_a_call_sets_for_the_session_does_not_stop_the_reset() {
    on_each_pooler(|| {
        let db = Database::new("");
        let pooler = Pooler::new(&db, 1);
        let config = through(&pooler, &db);
        let slow_to_reset = "DO $$ BEGIN
            FOR i IN 1..200 LOOP EXECUTE format('CREATE TEMP TABLE t%s (t text)', i); END LOOP;
            SET app.tenant = 7; SET statement_timeout = 10; END $$";
        // It stays, since a client that leaves while a spare warms up makes the pooler drop the backend.
        let client = config.serve();
        client.call("execute_ddl", json!({"sql": slow_to_reset})).ok();
        let tenant = "SELECT current_setting('app.tenant', true)";
        assert_eq!(bystander(&config, &pooler, &db.write, tenant), "");
    });
}

#[test]
fn a_login_trigger_whose_work_the_reset_undoes_is_reported() {
    on_each_pooler(|| {
        let db = Database::new(
            "CREATE FUNCTION on_login() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
             SELECT 'CREATE EVENT TRIGGER on_login ON login EXECUTE FUNCTION on_login()'
             WHERE current_setting('server_version_num')::int >= 170000 \\gexec",
        );
        let is_reported = |config: Config| config.check().found("report", &["login trigger"]);
        assert_eq!(is_reported(through(&Pooler::new(&db, 1), &db)), pg_version() >= 17);
        assert!(!is_reported(Config::new(&db)));
    });
}

#[test]
fn text_in_a_latin1_database_stays_whole() {
    on_each_pooler(|| {
        let options = "ENCODING 'LATIN1' TEMPLATE template0";
        let db = Database::create(Cluster::shared(), options, "CREATE TABLE t (note text)");
        let pooler = Pooler::new(&db, 1);
        let config = through(&pooler, &db);
        let client = config.serve();
        for count in 1..=3 {
            client.call("insert_rows", json!({"table": "t", "rows": [{"note": "é"}]})).ok();
            client.execute_for_good("UPDATE t SET note = 'é'").ok();
            assert_eq!(client.query("SELECT chr(233), length('é')").rows(), json!([["é", 1]]));
            assert_eq!(
                client.call("read_rows", json!({"table": "t"})).rows(),
                json!(vec![["é"]; count])
            );
            assert_eq!(bystander(&config, &pooler, &db.read, "SELECT chr(233)"), "é");
        }
        assert_eq!(db.sql("SELECT DISTINCT ascii(note), length(note) FROM t"), "233|1");
    });
}

#[test]
fn one_backend_serves_a_table_tool_then_free_sql_then_another_program() {
    on_each_pooler(|| {
        let db = Database::new(SETUP);
        let pooler = Pooler::new(&db, 1);
        let config = through(&pooler, &db).set("limits.timeout", "10s");
        let client = config.serve();
        client.call("read_rows", json!({"table": "t"})).ok();
        assert_eq!(client.query("SELECT count(*) FROM t").rows(), json!([[20]]));
        assert_eq!(bystander(&config, &pooler, &db.read, "SELECT 1"), "1");
        client.execute("COPY t FROM STDIN").refused();
        client.execute_for_good("DELETE FROM t WHERE id = 1").ok();
        assert_eq!(bystander(&config, &pooler, &db.write, "SELECT count(*) FROM t"), "19");
    });
}

#[test]
fn the_settings_of_the_connection_string_outlast_every_reset() {
    on_each_pooler(|| {
        let db = Database::new(
            "CREATE VIEW settings AS SELECT '01/02/2024'::text::date,
                current_setting('TimeZone') AS zone, current_setting('application_name') AS name",
        );
        let pooler = Pooler::new(&db, 1);
        let mut config = through(&pooler, &db);
        config.env.extend(
            [("PGTZ", "Asia/Tokyo"), ("PGDATESTYLE", "ISO, DMY"), ("PGAPPNAME", "it's us")]
                .map(|(name, value)| (name.into(), value.into())),
        );
        let (client, expected) = (config.serve(), json!([["2024-02-01", "Asia/Tokyo", "it's us"]]));
        for _ in 0..3 {
            assert_eq!(client.query("TABLE settings").rows(), expected);
            assert_eq!(client.execute("TABLE settings").rows(), expected);
            assert_eq!(client.call("read_rows", json!({"table": "settings"})).rows(), expected);
            assert_eq!(
                bystander(&config, &pooler, &db.read, "TABLE settings"),
                "2024-01-02|UTC|psql"
            );
        }
    });
}

#[test]
fn a_setting_in_options_means_what_it_means_in_psql() {
    on_each_pooler(|| {
        let db = Database::new("");
        let pooler = Pooler::new(&db, 1);
        let options = "?options=-c%20TimeZone%3DAsia/Tokyo%20--datestyle%3DISO,%5C%20DMY";
        let dsn = db.read.via(pooler.port).dsn() + options;
        let sql = "SELECT concat(current_setting('TimeZone'), '01/02/2024'::date)";
        let in_psql = Shell::new(Config::new(&db).folder.path(), pooler.port).psql(&dsn, sql);
        let client = Client::with_dsn(&dsn, &[]);
        for _ in 0..3 {
            match &in_psql {
                Ok(value) => assert_eq!(client.query(sql).rows(), json!([[value]])),
                // PgBouncer takes `options` from 1.20 on.
                Err(_) => client.query(sql).error_with("connection_failed", &["options"]),
            }
        }
    });
}

#[test]
fn a_stored_timeout_holds_on_a_backend_that_is_older_than_it() {
    on_each_pooler(|| {
        let db = Database::new("");
        let pooler = Pooler::new(&db, 1);
        let client = through(&pooler, &db).serve();
        db.sql("ALTER DATABASE :db SET statement_timeout = '500ms'");
        client.query("SELECT pg_sleep(3)").error_with("query_rejected", &["timeout"]);
        client.execute("SELECT pg_sleep(3)").error_with("query_rejected", &["timeout"]);
    });
}

#[test]
fn writers_that_hold_every_backend_still_get_their_undo() {
    let db = Database::new(SETUP);
    let pooler = Pooler::new(&db, 2);
    let client = through(&pooler, &db).set("limits.timeout", "2m").serve();
    let slow = |id| format!("DELETE FROM t WHERE id = {id} AND (SELECT pg_sleep(0.2)::text) = ''");
    let calls =
        Vec::from_iter((1..=4).map(|id| client.start("execute_sql", json!({"sql": slow(id)}))));
    let ids =
        Vec::from_iter(calls.into_iter().map(|call| client.outcome(call).ok()["undo"].take()));
    client.call("undo", json!({"ids": ids})).ok();
    assert_eq!(db.sql("SELECT count(*) FROM t"), "20");
}
