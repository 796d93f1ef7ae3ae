//! Each refusal and report of the start checks, provoked on a real database.

use serde_json::json;

use crate::catalog::{entry, publish, with};
use crate::harness::{
    Cert, Certs, Client, Cluster, ClusterOptions, Config, Database, Finished, Login, each,
    free_port, run, sha256_hex,
};

/// Assertions on a run of `check`. Each also holds its output to the promised form.
pub trait Checked {
    /// One refusal holds all the words.
    fn assert_refused(&self, words: &[&str]);
    /// Nothing was refused, and one report holds all the words.
    fn assert_reported(&self, words: &[&str]);
    fn assert_passed(&self);
}

impl Checked for Finished {
    #[track_caller]
    fn assert_refused(&self, words: &[&str]) {
        assert_form(self, 1);
        assert!(self.found("refusal", words), "no refusal with {words:?}: {self}");
    }

    #[track_caller]
    fn assert_reported(&self, words: &[&str]) {
        self.assert_passed();
        assert!(self.found("report", words), "no report with {words:?}: {self}");
    }

    #[track_caller]
    fn assert_passed(&self) {
        assert_form(self, 0);
        assert!(!self.found("refusal", &[]), "{self}");
    }
}

#[track_caller]
fn assert_form(check: &Finished, code: i32) {
    let mut lines = check.stdout.lines();
    let is_right = lines.next_back().is_some_and(|last| last.starts_with("check: "))
        && lines.all(|line| line.starts_with("refusal: ") || line.starts_with("report: "));
    assert!(is_right && check.code == Some(code), "expected exit {code}: {check}");
}

#[test]
fn proper_logins_pass() {
    let db = Database::new("CREATE TABLE t (id int)");
    let check = Config::new(&db).check();
    check.assert_passed();
    for word in ["superuser", "BYPASSRLS", "track_counts", "cleartext", "certificate", "served"] {
        assert!(!check.found("report", &[word]), "{word}: {check}");
    }
}

#[test]
fn a_login_that_cannot_connect_is_refused() {
    let db = Database::new("");
    let cases = [
        (db.write.via(free_port()), "refused"),
        (Login { password: "wrong".into(), ..db.write.clone() }, "password"),
        (Login { database: "absent".into(), ..db.write.clone() }, "absent"),
    ];
    each(cases, |(login, cause)| {
        Config::with_logins(&db.read, &login).check().assert_refused(&["db", "write", cause]);
    });
    let unset = run(Config::new(&db).command(&["check"]).env_remove("DB_WRITE_DSN"));
    unset.assert_refused(&["DB_WRITE_DSN"]);
    // An empty connection string would mean psql's defaults: some other database.
    let empty = run(Config::new(&db).command(&["check"]).env("DB_WRITE_DSN", ""));
    empty.assert_refused(&["DB_WRITE_DSN"]);
}

#[test]
fn superuser_rights_are_refused_while_free_sql_is_on() {
    let db = Database::new("");
    let admin = db.login("admin", "SUPERUSER");
    let between = db.login("between", &format!("NOINHERIT IN ROLE {}", admin.user));
    let logins = [
        db.login("member", &format!("NOINHERIT IN ROLE {}", between.user)),
        db.login("programs", "IN ROLE pg_execute_server_program"),
        db.login("reader", "IN ROLE pg_read_server_files"),
        db.login("writer", "IN ROLE pg_write_server_files"),
        admin,
    ];
    each(logins, |login| {
        let config = || Config::with_logins(&login, &db.write);
        config().set("free_sql", "read").check().assert_refused(&["db", "read", "allow_superuser"]);
        config().set("free_sql", "off").check().assert_passed();
        config().set("databases.db.allow_superuser", true).check().assert_passed();
    });
}

#[test]
fn a_superuser_cannot_hide_behind_a_role_that_it_starts_in() {
    let db = Database::new("");
    let admin = db.login("admin", "SUPERUSER");
    db.sql(&format!("ALTER ROLE {} SET role = :read", admin.user));
    Config::with_logins(&db.read, &admin).check().assert_refused(&["write", "allow_superuser"]);
}

#[test]
fn extensions_that_reach_other_databases_are_refused() {
    each(["dblink", "postgres_fdw"], |extension| {
        let db = Database::new(&format!("CREATE SCHEMA x; CREATE EXTENSION {extension} SCHEMA x"));
        let config = Config::new(&db).set("free_sql", "off");
        config.check().assert_refused(&["db", extension, "allow_cross_database"]);
        config.set("databases.db.allow_cross_database", true).check().assert_passed();
    });
}

#[test]
fn logins_must_agree_on_the_database() {
    let (db, other) = (Database::new(""), Database::new(""));
    Config::with_logins(&db.read, &other.write).check().assert_refused(&["db", "read", "write"]);
}

const NO_ID: &str = "REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC";

fn behind_a_gateway(config: Config) -> Config {
    let mut config = config
        .set("mode", "straza")
        .set("listen", "127.0.0.1:0")
        .set("gateway_tokens_sha256", json!([sha256_hex("gateway")]));
    config.server.as_object_mut().unwrap().remove("access");
    config
}

/// Runs the SQL that ends a finding, from its `first` words on.
#[track_caller]
fn follow(db: &Database, output: &str, first: &str) {
    db.sql(output[output.find(first).expect(output)..].lines().next().unwrap());
}

#[test]
fn only_a_gateway_needs_the_id_of_a_database() {
    let db = Database::new(NO_ID);
    let client = Client::with_dsn(&db.read.dsn(), &[]);
    assert_eq!(client.query("SELECT 1").rows(), json!([[1]]));
    let listed = client.call("list_databases", "{}").ok();
    assert_eq!(listed["objects"], json!([{"value": db.name, "description": ""}]));
    assert!(listed["note"].as_str().unwrap().contains("pg_control_system"), "{listed}");

    Config::new(&db).check().assert_reported(&["pg_control_system", "The logins agree"]);
    let other = Database::new(NO_ID);
    Config::with_logins(&db.read, &other.write).check().assert_refused(&["different databases"]);

    let gateway = behind_a_gateway(Config::new(&db));
    let refused = gateway.check();
    refused.assert_refused(&["db", "read", "pg_control_system"]);
    follow(&db, &refused.stdout, "GRANT EXECUTE");
    gateway.check().assert_passed();
}

#[test]
fn a_listing_does_not_say_where_a_database_is_down() {
    let db = Database::new("");
    let down = db.read.via(free_port());
    let config = Config::new(&db).database("down", &[("read", &down)]);
    let client = config.set("databases.down.optional", true).serve();
    let listed = client.call("list_databases", "{}").ok();
    assert_eq!(listed["note"], "down has no id now: it cannot be reached.");
    let log = client.finish().stderr;
    let is_detailed = |line: &str| line.contains("no id") && line.contains(&down.port.to_string());
    assert!(log.lines().any(is_detailed), "{log}");
}

#[test]
fn replication_and_signalling_count_as_superuser_rights() {
    let db = Database::new("");
    let replicator = db.login("replicator", "REPLICATION");
    let signaller = db.login("signaller", "IN ROLE pg_signal_backend");
    let member = |suffix, of: &Login| db.login(suffix, &format!("NOINHERIT IN ROLE {}", of.user));
    let cases = [
        (member("a", &replicator), "REPLICATION", "REVOKE"),
        (member("b", &signaller), "pg_signal_backend", "REVOKE"),
        (replicator, "REPLICATION", "ALTER ROLE"),
        (signaller, "pg_signal_backend", "REVOKE"),
    ];
    each(cases, |(login, right, fix)| {
        let direct = Client::with_dsn(&login.dsn(), &[]);
        direct.query("SELECT 1").error_with("query_rejected", &[right, "-allow-superuser"]);
        let config = || Config::with_logins(&login, &db.write);
        config().set("free_sql", "off").check().assert_reported(&[right, "system schemas"]);
        config().set("databases.db.allow_superuser", true).check().assert_reported(&[right]);
        let refused = config().check();
        refused.assert_refused(&["login read", right, "allow_superuser"]);
        follow(&db, &refused.stdout, fix);
        config().check().assert_passed();
    });
}

#[test]
fn the_advice_on_a_cross_database_extension_helps() {
    let db = Database::new("CREATE EXTENSION postgres_fdw; CREATE EXTENSION dblink");
    let query = || Client::with_dsn(&db.read.dsn(), &[]).query("SELECT 1");
    let refusal = query().error("query_rejected").to_owned();
    assert!(!refusal.contains("login"), "{refusal}");
    follow(&db, &refusal, "DROP EXTENSION");
    query().ok();
}

#[test]
fn row_security_is_reported_where_it_applies() {
    let db = Database::new(
        "CREATE TABLE open (); CREATE TABLE shut (); CREATE TABLE some_rows (id int);
         ALTER TABLE shut ENABLE ROW LEVEL SECURITY; ALTER TABLE some_rows ENABLE ROW LEVEL SECURITY;
         CREATE POLICY few ON some_rows USING (id = 1); ALTER ROLE :write BYPASSRLS",
    );
    let check = Config::new(&db).check();
    check.assert_reported(&[
        "login read",
        "3 of 3 tables",
        "row security applies to it on 2 of those",
    ]);
    check.assert_reported(&["login write", "can read every table"]);
    assert!(!check.found("report", &["login read", "every table"]), "{check}");
    assert!(!check.found("report", &["login write", "row security"]), "{check}");
}

#[test]
fn a_partition_or_child_that_is_more_open_than_its_parent_is_reported() {
    let db = Database::new(
        "CREATE TABLE people (id int, ssn text) PARTITION BY LIST (id);
         CREATE TABLE middle PARTITION OF people DEFAULT PARTITION BY LIST (id);
         CREATE TABLE leaf (ssn text, id int); ALTER TABLE middle ATTACH PARTITION leaf DEFAULT;
         REVOKE SELECT ON people, middle FROM :read; GRANT SELECT (id) ON people TO :read;
         CREATE TABLE notes (id int); CREATE TABLE old_notes () INHERITS (notes);
         ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
         CREATE TABLE plain (id int) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF plain DEFAULT",
    );
    let config = Config::new(&db).database("db", &[("read", &db.read)]);
    let check = config.check();
    check.assert_reported(&["people has", "more open", "leaf", "reaches column ssn."]);
    check.assert_reported(&["notes has", "more open", "old_notes", "row security"]);
    assert_eq!(check.stdout.matches("more open").count(), 2, "{check}");
    db.sql("REVOKE SELECT ON leaf, old_notes FROM :read; GRANT SELECT (id) ON leaf TO :read");
    let check = config.check();
    assert!(!check.found("report", &["partitions"]), "{check}");
}

#[test]
fn a_callers_table_that_none_of_its_databases_has_is_reported() {
    let db = Database::new("CREATE TABLE ticket (); CREATE SCHEMA app; CREATE TABLE app.notes ()");
    let other = Database::new("CREATE TABLE elsewhere ()");
    let check = Config::new(&db)
        .database("other", &[("read", &other.read)])
        .caller("tools", json!(["read_rows"]))
        .caller("tables", json!(["public.Ticket", "notes", "ticket", "elsewhere"]))
        .check();
    check.assert_reported(&["tester", "public.Ticket does not exist", "mean public.ticket?"]);
    check.assert_reported(&["tester", "public.notes does not exist", "mean app.notes?"]);
    assert_eq!(check.stdout.matches("does not exist").count(), 2, "{check}");
}

#[test]
fn a_faulty_statement_is_named_by_its_file_and_line() {
    let db = Database::new("");
    let file = "-- name: typo\r\n\r\nSELECT 'ééééééééé',\r\n  2\r\nFORM t\r\nLIMIT 1;\n\
                -- name: no_plan\n\nSELECT\n1 / 0";
    let tools = json!({"typo": entry("read", &[]), "no_plan": entry("read", &[])});
    let check = Config::new(&db).catalog(file, tools).check();
    check.assert_refused(&["typo", "statements.sql, line 5)"]);
    check.assert_refused(&["no_plan", "statements.sql, line 9)"]);

    let blank = [("blank", "/* Later: /* soon */ SELECT 1 */", entry("read", &[]))];
    publish(Config::new(&db), &blank).check().assert_refused(&["line 1", "blank", "no SQL"]);
}

#[test]
fn free_sql_on_a_role_that_callers_share_is_reported() {
    let db = Database::new("");
    let pair = |config: Config, other: &[&str], tester: &[&str]| {
        config.caller("tools", other).other_caller("second").caller("tools", tester)
    };
    let one_role = || Config::with_logins(&db.write, &db.write);
    let mut two_databases = pair(
        Config::new(&db)
            .database("alias", &[("read", &db.read)])
            .caller("databases", json!(["db"])),
        &["read_rows"],
        &["query_sql"],
    );
    two_databases.access["callers"][1]["databases"] = json!(["alias"]);
    let cases = [
        ("alone", one_role(), false),
        ("shared", pair(Config::new(&db), &["read_rows"], &["query_sql"]), true),
        ("no free SQL", pair(Config::new(&db), &["read_rows"], &["read_rows", "health"]), false),
        ("apart", pair(Config::new(&db), &["insert_rows"], &["query_sql"]), false),
        ("one role", pair(one_role(), &["insert_rows"], &["query_sql"]), true),
        ("two databases", two_databases, true),
        ("gateway", behind_a_gateway(Config::new(&db)), true),
        ("closed gateway", behind_a_gateway(Config::new(&db)).set("free_sql", "off"), false),
    ];
    for (name, config, is_reported) in cases {
        let check = config.check();
        check.assert_passed();
        assert_eq!(check.found("report", &["pg_stat_activity"]), is_reported, "{name}: {check}");
    }
}

#[test]
fn the_same_name_and_oid_in_another_cluster_is_another_database() {
    let second = Cluster::new(ClusterOptions::default());
    let logins = [Database::new(""), Database::create(&second, "", "")]
        .map(|db| Login { database: "postgres".into(), ..db.read.clone() });
    let config = Config::with_logins(&logins[0], &logins[1]);
    config.check().assert_refused(&["db", "read", "write"]);
    second.sql(NO_ID);
    config.check().assert_reported(&["login write", "pg_control_system", "different servers"]);
}

#[test]
fn one_check_refuses_every_faulty_statement() {
    let db = Database::new(
        "CREATE TABLE t (id int); CREATE TABLE secret (id int); CREATE TYPE mood AS ENUM ('ok');
         CREATE DOMAIN span AS interval;
         CREATE TABLE parts (id int) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF parts FOR VALUES IN (1);
         CREATE TABLE part_2 PARTITION OF parts FOR VALUES IN (2);
         CREATE FUNCTION guarded(int) RETURNS int STRICT LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';
         REVOKE ALL ON secret FROM :read; REVOKE ALL ON FUNCTION guarded FROM PUBLIC",
    );
    let cases = [
        ("typo", "SELEC 1", 0, "SELEC"),
        ("pasted", "SELECT\u{a0}1", 0, "no-break"),
        ("no_table", "TABLE absent", 0, "absent"),
        ("script", "SELECT 1; SELECT 2", 0, "-- name:"),
        ("psql_variable", "SELECT :name", 0, "no psql syntax"),
        ("psql_command", "\\set x 1\nSELECT 1", 0, "no psql syntax"),
        ("too_few", "SELECT $1::int, $2::int", 1, "2"),
        ("too_many", "SELECT 1", 1, "1"),
        ("an_array", "SELECT $1::int[]", 1, "int4"),
        ("an_enum", "SELECT $1::mood", 1, "mood"),
        ("a_domain", "SELECT $1::span", 1, "interval"),
        ("no_grant", "TABLE secret", 0, "secret"),
        ("no_write_grant", "DELETE FROM t", 0, "permission denied"),
        ("behind_null", "SELECT $1::int > 0 AND EXISTS (TABLE secret)", 1, "secret"),
        ("no_execute", "SELECT guarded($1)", 1, "guarded"),
        ("pruned", "SELECT guarded(id) FROM parts WHERE id = $1", 1, "guarded"),
        ("no_plan", "SELECT 1 / 0", 0, "division by zero"),
    ];
    let tools = cases.map(|(name, sql, params, _)| {
        let entry = entry("write", &[("p", json!({}))][..params]);
        (name, sql, with(entry, "login", json!("read")))
    });
    let check = publish(Config::new(&db), &tools).check();
    each(cases, |(name, _, _, cause)| check.assert_refused(&[name, cause]));
}

#[test]
fn a_constraint_must_fit_the_type_of_its_parameter() {
    let db = Database::new("");
    let cases = [
        ("sized", "SELECT $1::int", "enum", json!([1, "big"])),
        ("worded", "SELECT $1::text", "minimum", json!(1)),
        ("dated", "SELECT $1::date", "maximum", json!(2030)),
    ];
    let tools = cases.clone().map(|(name, sql, key, value)| {
        (name, sql, entry("read", &[("amount", json!({key: value}))]))
    });
    let check = publish(Config::new(&db), &tools).check();
    each(cases, |(name, _, key, _)| check.assert_refused(&[name, "amount", key]));
}

#[test]
fn a_read_tool_that_changes_or_locks_rows_is_reported() {
    let db = Database::new("CREATE TABLE t (id int)");
    let (open, close) = ("(SELECT * FROM ".repeat(40), " LIMIT 1) q".repeat(40));
    let deep = format!("INSERT INTO t SELECT * FROM {open} t {close}");
    let cases = [
        ("deletes", "DELETE FROM t", "read", true),
        ("nested", "WITH gone AS (DELETE FROM t RETURNING id) TABLE gone", "read", true),
        ("sharing", "SELECT FROM t FOR SHARE", "read", true),
        ("deep", &deep, "read", true),
        ("aliased", r#"SELECT FROM t "ModifyTable""#, "read", false),
        ("declared", "DELETE FROM t", "write", false),
    ];
    let tools = cases
        .map(|(name, sql, mode, _)| (name, sql, with(entry(mode, &[]), "login", json!("write"))));
    let check = publish(Config::new(&db).set("limits.bytes", 2), &tools).check();
    check.assert_passed();
    each(cases, |(name, _, _, is_reported)| {
        assert_eq!(check.found("report", &[name, "mode: write"]), is_reported, "{check}");
    });
}

#[test]
fn a_statement_is_checked_on_each_of_its_databases() {
    let db = Database::new("CREATE TABLE t (id int); CREATE TABLE u ()");
    let other = Database::new("CREATE TABLE t (id text)");
    let on_both = |params| with(entry("read", params), "databases", json!(["db", "other"]));
    let id = [("id", json!({}))];
    let tools = [
        ("by_id", "SELECT FROM t WHERE id = $1", on_both(&id)),
        ("all_u", "TABLE u", on_both(&[])),
    ];
    let config = Config::new(&db).database("other", &[("read", &other.read)]);
    let check = publish(config, &tools).check();
    check.assert_refused(&["by_id", "db", "other"]);
    check.assert_refused(&["all_u", "other"]);
}

#[test]
fn sound_statements_pass_and_none_runs() {
    let db = Database::new(
        "CREATE DOMAIN code AS text NOT NULL; CREATE SEQUENCE s;
         CREATE TABLE t (id serial, code code, n int NOT NULL);
         CREATE TABLE parts (id int) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF parts FOR VALUES IN (1);
         CREATE FUNCTION known(id int) RETURNS int STABLE LANGUAGE plpgsql AS
             'BEGIN ASSERT id > 0; RETURN id; END'",
    );
    let two = [("a", json!({})), ("b", json!({}))];
    let tools = [
        ("add", "INSERT INTO t (code, n) VALUES ($1, $2); -- Done.", entry("write", &two)),
        ("backslash", "SELECT 'one\n\\two'", entry("read", &[])),
        ("step", "-- Why.\nSELECT nextval('s')", entry("write", &[])),
        ("pruned", "SELECT FROM parts WHERE id = known($1)", entry("read", &two[..1])),
        ("ratio", "SELECT 1 / coalesce($1::int, 0) LIMIT $2", entry("read", &two)),
    ];
    publish(Config::new(&db), &tools).check().assert_passed();
    assert_eq!(db.sql("SELECT is_called, (SELECT count(*) FROM t) FROM s"), "f|0");
}

#[test]
fn what_the_files_leave_open_is_reported() {
    let db = Database::new("CREATE PROCEDURE tidy() LANGUAGE sql AS 'SELECT 1'");
    let limited = |limits| with(entry("write", &[]), "limits", limits);
    let tools = [
        ("calls", "CALL tidy()", entry("write", &[])),
        (
            "raised",
            "SELECT",
            limited(json!({"rows": 1001, "bytes": 2000000, "timeout": "1m", "write_rows": 101})),
        ),
        ("drops", "SELECT", limited(json!({"drop_rows": 500}))),
        (
            "lowered",
            "SELECT\n-- name: forgotten\nSELECT",
            limited(json!({"rows": 1, "write_rows": 100})),
        ),
    ];
    let check = publish(Config::new(&db), &tools)
        .set("free_sql", "read")
        .caller("tools", json!(["read_rows", "raed_rows", "execute_sql"]))
        .set("listen", "0.0.0.0:8080")
        .set("allow_plain_http", true)
        .check();
    let reports: [&[&str]; 10] = [
        &["drops", "drop_rows", "500"],
        &["calls", "grants", "COPY and DDL are refused"],
        &["raised", "rows", "1001"],
        &["raised", "bytes"],
        &["raised", "timeout"],
        &["raised", "write_rows"],
        &["forgotten", "statements.sql"],
        &["tester", "raed_rows"],
        &["tester", "execute_sql"],
        &["cleartext"],
    ];
    each(reports, |words| check.assert_reported(words));
    assert!(!check.found("report", &["lowered", "limit"]), "{check}");
}

#[test]
fn what_a_login_can_do_is_reported() {
    let db = Database::new("CREATE TABLE t (id int, secret text)");
    let broad = db.login("broad", "BYPASSRLS IN ROLE pg_write_all_data");
    let switcher = db.login("switcher", "NOINHERIT IN ROLE :write");
    db.sql("ALTER ROLE :write SET track_counts = off");
    db.sql("REVOKE SELECT ON t FROM :read, :write; GRANT SELECT (id) ON t TO :read, :write");
    db.sql("GRANT SELECT (secret) ON t TO :write");
    let logins =
        [("read", &db.read), ("write", &db.write), ("broad", &broad), ("switcher", &switcher)];
    let check = Config::new(&db).database("db", &logins).check();
    check.assert_reported(&["db", "broad", "BYPASSRLS"]);
    check.assert_reported(&["login switcher", "SET ROLE", &db.write.user]);
    assert!(!check.found("report", &["login broad", "SET ROLE"]), "{check}");
    check.assert_reported(&["db", "broad", "every table"]);
    check.assert_reported(&["db", "write", "track_counts"]);
    check.assert_reported(&["login read", "1 of them only in some columns"]);
    assert!(!check.found("report", &["login write", "some columns"]), "{check}");
}

#[test]
fn a_remote_database_without_a_verified_certificate_is_reported() {
    let db = Database::new("");
    // With no password to be had, nothing is looked up or dialled.
    let config =
        Config::new(&db).set("databases.db.logins.read.password_command", json!(["./absent"]));
    each([("require", true), ("verify-full", false)], |(sslmode, is_reported)| {
        let dsn = format!("host=db.invalid user=app sslmode={sslmode}");
        let check = run(config.command(&["check"]).env("DB_READ_DSN", dsn));
        check.assert_refused(&["password_command"]);
        assert_eq!(check.found("report", &["db", "read", "certificate"]), is_reported, "{check}");
    });
}

#[test]
fn a_tls_pair_must_load_and_be_current() {
    let (db, certs) = (Database::new(""), Certs::new());
    let past = "-startdate 20200101000000Z -enddate 20200229120000Z";
    certs.issue("good", Cert::SERVER);
    certs.issue("old", Cert { signing: past, ..Cert::SERVER });
    let check = |cert, key| {
        let tls = json!({"cert_file": certs.path(cert), "key_file": certs.path(key)});
        Config::new(&db).set("listen", "127.0.0.1:0").set("tls", tls).check()
    };
    check("good.crt", "good.key").assert_passed();
    let cases = [
        ("absent.crt", "good.key", "absent.crt"),
        ("good.key", "good.key", "cert_file"),
        ("good.crt", "good.crt", "key_file"),
        ("good.crt", "old.key", "old.key"),
        ("old.crt", "old.key", "expired"),
    ];
    each(cases, |(cert, key, cause)| check(cert, key).assert_refused(&[cause]));
}

#[test]
fn an_audit_file_that_cannot_be_opened_is_refused() {
    let db = Database::new("");
    Config::new(&db).set("audit", "absent/audit.log").check().assert_refused(&["audit.log"]);
}

#[test]
fn serve_logs_what_check_prints_and_both_show_every_finding() {
    let db = Database::new("CREATE EXTENSION dblink");
    let admin = db.login("admin", "SUPERUSER");
    let config = Config::with_logins(&db.read, &admin)
        .database("down", &[("read", &db.read.via(free_port()))]);
    let tools = [("broken", "TABLE absent\n-- name: forgotten\nSELECT", entry("read", &[]))];
    let config = publish(config, &tools);
    let check = config.check();
    each(["dblink", "allow_superuser", "down", "broken"], |word| check.assert_refused(&[word]));
    assert!(check.found("report", &["forgotten"]), "{check}");

    let serve = run(&mut config.command(&["serve"]));
    assert_eq!((serve.code, &*serve.stdout), (Some(1), ""), "{serve}");
    for (kind, level) in [("refusal: ", "ERROR"), ("report: ", "WARN")] {
        for finding in check.stdout.lines().filter_map(|line| line.strip_prefix(kind)) {
            let is_logged = |line: &str| line.contains(level) && line.contains(finding);
            assert!(serve.stderr.lines().any(is_logged), "{finding}\n{serve}");
        }
    }
}

#[test]
fn a_name_from_the_database_cannot_forge_a_line() {
    let db = Database::new(
        "CREATE FUNCTION loud() RETURNS int IMMUTABLE LANGUAGE plpgsql
         AS $$BEGIN RAISE E'one\\ncheck: fine\\x1b[2J'; END$$",
    );
    let check = publish(Config::new(&db), &[("loud", "SELECT loud()", entry("read", &[]))]).check();
    check.assert_refused(&["loud"]);
    assert!(!check.stdout.contains('\x1b'), "{check}");
}
