//! What the new logins can reach, now and after a migration, and what `setup` says of that.

use serde_json::json;

use super::frameworks::RAILS;
use super::{Operator, can};
use crate::harness::{Client, Database};

fn notes(client: &Client) -> [String; 3] {
    ["list_tables", "list_schemas", "search_schema"].map(|tool| {
        client.call(tool, json!({})).ok()["note"].as_str().unwrap_or_default().to_owned()
    })
}

#[test]
fn what_is_made_later_waits_for_the_next_run_and_listings_say_so() {
    let db = Database::new(&format!(
        "{RAILS} CREATE TABLE tickets (id int); ALTER TABLE tickets ENABLE ROW LEVEL SECURITY"
    ));
    let operator = Operator::superuser(&db);
    operator.applies(&["-write", "-later"]);
    let client = operator.client(&["-write"]);
    db.sql("CREATE VIEW all_tickets AS TABLE tickets; CREATE TABLE users_backup AS TABLE users");
    assert!(!can(&client, "TABLE all_tickets") && !can(&client, "SELECT name FROM users_backup"));
    assert!(client.query("TABLE users_backup").text.contains("setup again"));
    for note in notes(&client) {
        assert!(
            note.contains("2 tables are not granted") && note.contains("setup again"),
            "{note}"
        );
    }
    operator.applies(&[]);
    assert_eq!(
        ["TABLE all_tickets", "TABLE users_backup", "SELECT name FROM users_backup"]
            .map(|sql| can(&client, sql)),
        [false, false, true]
    );
    assert!(!notes(&client).concat().contains("granted"));
    db.sql("REVOKE ALL ON tickets FROM :read");
    assert!(!notes(&Client::with_dsn(&db.read.dsn(), &[])).concat().contains("granted"));
}

#[test]
fn a_view_that_reads_through_a_function_is_left_out_until_it_is_shown() {
    let db = Database::new(&format!(
        "{RAILS} CREATE FUNCTION plain() RETURNS text LANGUAGE sql AS 'SELECT min(password_digest) FROM public.users';
         CREATE FUNCTION definer() RETURNS text LANGUAGE sql SECURITY DEFINER AS 'SELECT public.plain()';
         CREATE VIEW called AS SELECT definer() AS a; CREATE VIEW on_called AS TABLE called;
         CREATE VIEW as_reader AS SELECT plain() AS a; CREATE MATERIALIZED VIEW stored AS TABLE as_reader;
         CREATE VIEW extracted AS SELECT id, payload ->> 'k' AS api_key FROM webhooks"
    ));
    let operator = Operator::superuser(&db);
    let client = operator.client(&[]);
    for view in ["called", "on_called", "as_reader", "stored", "extracted"] {
        assert!(!can(&client, &format!("TABLE {view}")), "{view}");
    }
    assert!(can(&client, "SELECT id FROM extracted"));
    operator.applies(&["-show", "public.called.a"]);
    assert!(can(&client, "TABLE called"));
}

#[test]
fn it_keeps_to_the_chosen_schemas_in_later_runs_too() {
    let db = Database::new(
        "CREATE SCHEMA a CREATE TABLE t (id int); CREATE SCHEMA b CREATE TABLE t (id int); CREATE TABLE t (id int)",
    );
    let operator = Operator::superuser(&db);
    let client = operator.client(&["-later"]);
    let readable =
        |table| ["a", "b", "public"].map(|schema| can(&client, &format!("TABLE {schema}.{table}")));
    operator.applies(&["-schema", "a", "-later"]);
    db.sql("CREATE TABLE a.u (id int); CREATE TABLE b.u (id int); CREATE TABLE u (id int)");
    assert_eq!([readable("t"), readable("u")], [[true, false, false]; 2]);
    operator.applies(&[]);
    assert_eq!(readable("t"), [true, false, false]);
    assert!(!notes(&client).concat().contains("granted"));
    operator.applies(&["-schema", "*"]);
    assert_eq!(readable("u"), [true; 3]);
}

#[test]
fn it_sets_limits_and_reports_what_else_the_login_can_do() {
    // Postgres 14 starts with that grant.
    let db = Database::new(
        "CREATE TABLE notes (id int); GRANT CREATE ON SCHEMA public TO PUBLIC;
         CREATE FUNCTION promote(int) RETURNS int SECURITY DEFINER RETURN 1",
    );
    let operator = Operator::superuser(&db);
    let said = operator.applies(&[]).stderr;
    assert!(
        said.contains("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
            && said.contains("public.promote(integer)"),
        "{said}"
    );
    let limits = "SELECT rolconnlimit, current_setting('temp_file_limit') FROM pg_roles WHERE rolname = current_user";
    assert_eq!(operator.client(&[]).query(limits).rows(), json!([[20, "5GB"]]));

    for revoke in
        said.lines().filter(|line| line.starts_with("  ")).filter_map(|line| line.split_once(": "))
    {
        db.sql(revoke.1);
    }
    db.sql("REVOKE EXECUTE ON ROUTINE public.promote(integer) FROM PUBLIC");
    let said = operator.applies(&[]).stderr;
    assert!(!said.contains("can create") && !said.contains("DEFINER"), "{said}");
}

#[test]
fn a_login_that_can_read_nothing_is_a_failure() {
    let db =
        Database::new("CREATE TABLE notes (id int); ALTER TABLE notes ENABLE ROW LEVEL SECURITY");
    let stranger = Operator::new(db.login("stranger", "CREATEROLE")).runs(&["-apply"]);
    assert!(
        stranger.code == Some(1)
            && stranger.stderr.contains("could read nothing")
            && stranger.stdout.is_empty(),
        "{stranger}"
    );
    let operator = Operator::superuser(&db);
    let closed = operator.runs(&["-apply"]);
    assert_eq!(closed.code, Some(1), "{closed}");
    let policy = closed.stderr.split("such as ").nth(1).unwrap().split(':').next().unwrap();
    db.sql(&policy.replace('…', "notes"));
    operator.applies(&[]);
}
