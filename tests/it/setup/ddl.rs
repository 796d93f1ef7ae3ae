//! `setup -ddl` makes a login that works as the tables' owner, unless that owner has too much power.

use serde_json::json;

use super::{Operator, can, client_of};
use crate::harness::{Client, Database, Finished, Login, Outcome, each};

const MAKE: &str = "CREATE TABLE posts (id serial PRIMARY KEY, author int REFERENCES users)";
const ALTER: &str = "ALTER TABLE users ADD name text";

/// A database whose application logs in as the owner of its tables, which are in a schema on its own path.
fn application(attributes: &str) -> (Database, Login) {
    let db = Database::new("");
    let app = db.login("app", attributes);
    db.sql(&format!(
        r#"ALTER DATABASE :db OWNER TO {0}; REVOKE CONNECT ON DATABASE :db FROM PUBLIC;
        ALTER ROLE {0} SET search_path = "My, ""App", public; SET ROLE {0}; CREATE SCHEMA "My, ""App"; SET search_path = "My, ""App";
        CREATE TABLE users (id int PRIMARY KEY, password_digest text); INSERT INTO users VALUES (1, 'x')"#,
        app.user
    ));
    (db, app)
}

fn ddl(client: &Client, sql: &str) -> Outcome {
    client.call("execute_ddl", json!({"sql": sql}))
}

fn application_uses_posts(app: &Login) {
    Client::with_dsn(&app.dsn(), &["-write", "-allow-superuser"])
        .execute("INSERT INTO posts (author) VALUES (1)")
        .ok();
}

fn agent_is_member_of(db: &Database, role: &str) -> bool {
    db.sql(&format!("SELECT pg_has_role(:'db' || '_agent_ddl', '{role}', 'MEMBER')")) == "t"
}

fn has_nothing_to_change(admin: &Operator) {
    let again = admin.runs(&["-ddl"]);
    assert!(again.stdout.is_empty() && again.stderr.contains("nothing to change"), "{again}");
}

#[test]
fn the_agent_alters_the_owner_s_tables_and_the_application_uses_what_it_makes() {
    each(["SUPERUSER", "CREATEROLE"], |attributes| {
        let (db, app) = application("");
        let admin = Operator::new(db.login("admin", attributes));
        db.sql(&format!("GRANT {} TO {} WITH ADMIN OPTION", app.user, admin.admin.user));
        let finished = admin.applies(&["-ddl"]);
        assert!(finished.stdout.contains(r#""-ddl","-bulk-rows","100000""#), "{finished}");
        assert!(finished.stderr.contains("Nothing is hidden"), "{finished}");
        assert_eq!(
            db.sql("SELECT count(*) FROM pg_roles WHERE starts_with(rolname, :'db' || '_agent')"),
            "1"
        );

        let client = client_of(&finished);
        assert!(can(&client, "SELECT password_digest FROM users"));
        ddl(&client, ALTER).ok();
        ddl(&client, MAKE).ok();
        let seed = json!([{"sql": "INSERT INTO users SELECT generate_series(2, 500)"}]);
        client.call("migrate", json!({"statements": seed})).ok();
        let index = json!({"action": "create_index", "table": "users", "definition": "(name)"});
        client.call("maintain", index).ok();
        let renamed = client.execute("UPDATE users SET name = 'a' WHERE id = 1").ok();
        client.call("undo", json!({"id": renamed["undo"]})).ok();
        application_uses_posts(&app);
        assert_eq!(
            db.sql("SELECT schemaname, tableowner FROM pg_tables WHERE tablename = 'posts'"),
            format!("My, \"App|{}", app.user)
        );
        has_nothing_to_change(&admin);
    });
}

#[test]
fn an_owner_with_too_much_power_is_never_joined() {
    each(["SUPERUSER", "CREATEROLE", "BYPASSRLS", "IN ROLE pg_read_server_files"], |attributes| {
        let (db, app) = application(attributes);
        let admin = match attributes {
            "CREATEROLE" => Operator::new(app.clone()),
            _ => Operator::superuser(&db),
        };
        let finished = admin.applies(&["-ddl"]);
        assert!(finished.stderr.contains("cannot alter, index or drop"), "{finished}");
        assert!(!agent_is_member_of(&db, &app.user));
        let client = client_of(&finished);
        ddl(&client, ALTER).error_with("query_failed", &["42501"]);
        client.execute("UPDATE users SET password_digest = 'y'").ok();
        for sql in [MAKE, "CREATE VIEW recent AS TABLE posts", "CREATE SCHEMA drafts"] {
            ddl(&client, sql).ok();
        }
        application_uses_posts(&app);
        has_nothing_to_change(&admin);
    });
}

#[test]
fn a_later_run_follows_the_owner_and_its_rights() {
    let (db, app) = application("BYPASSRLS");
    let (admin, plain) = (Operator::superuser(&db), db.login("plain", "").user);
    admin.applies(&["-ddl"]);
    db.sql(&format!(r#"ALTER TABLE "My, ""App".users OWNER TO {plain}; GRANT ALL ON SCHEMA "My, ""App" TO {plain}"#));
    ddl(&admin.client(&["-ddl", "-owner", &plain]), ALTER).ok();
    assert_eq!(db.sql(&format!("SELECT pg_has_role('{}', '{plain}', 'MEMBER')", app.user)), "f");

    db.sql(&format!("GRANT {} TO {plain}", db.login("boss", "CREATEROLE").user));
    ddl(&admin.client(&["-ddl"]), "ALTER TABLE users ADD more int")
        .error_with("query_failed", &["42501"]);
    assert!(!agent_is_member_of(&db, &plain));
}

#[test]
fn the_owner_has_to_be_clear_and_nothing_can_be_hidden() {
    let (db, app) = application("");
    let (admin, other) = (Operator::superuser(&db), db.login("other", "").user);
    db.sql(&format!("CREATE TABLE theirs (); ALTER TABLE theirs OWNER TO {other}"));
    let choices = format!("-owner {} (tables: 1) or -owner {other}", app.user);
    let cases = [
        (&["-ddl"][..], &*choices),
        (&["-ddl", "-owner", "absent"], "no role absent"),
        (&["-ddl", "-hide", "public.theirs.id"], "-hide does not go with -ddl"),
        (&["-write", "-owner", &other], "-owner goes with -ddl"),
    ];
    each(cases, |(flags, words)| {
        let finished = admin.runs(&[flags, &["-apply"]].concat());
        assert!(finished.code != Some(0) && finished.stderr.contains(words), "{finished}");
    });
    assert_eq!(db.sql("SELECT to_regrole(:'db' || '_agent_ddl')"), "");

    let client = admin.client(&["-ddl", "-owner", &app.user]);
    assert_eq!(client.call("list_tables", "{}").ok().get("note"), None);
    has_nothing_to_change(&admin);
    ddl(&admin.client(&["-ddl", "-owner", &other]), "ALTER TABLE theirs ADD id int").ok();
    assert!(!agent_is_member_of(&db, &app.user));
}

#[test]
fn in_an_empty_database_the_agent_works_as_its_owner() {
    let (db, app) = application("");
    db.sql(r#"DROP TABLE "My, ""App".users"#);
    let admin = Operator::superuser(&db);
    let entry = admin.applies(&["-ddl"]);
    // The reset of a kept backend has to lead back to the owner.
    let stdout = entry.stdout.replace(r#""-ddl""#, r#""-ddl","-reuse-connections""#);
    let client = client_of(&Finished { stdout, ..entry });
    each(0..3, |_| assert_eq!(client.query("SELECT current_user").rows(), json!([[app.user]])));
    ddl(&client, "CREATE TABLE posts (author int)").ok();
    application_uses_posts(&app);
}
