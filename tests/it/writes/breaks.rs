//! What a dry run says would break.

use serde_json::{Value, json};

use crate::catalog::{entry, publish};
use crate::harness::{Client, Cluster, ClusterOptions, Config, Database};

const USERS: &str = "
    SET ROLE :write;
    CREATE TABLE users (id int PRIMARY KEY, name text, bio text); CREATE TABLE teams (id int, title text);
    CREATE FUNCTION trimmed() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.bio = trim(NEW.bio); RETURN NEW; END $$;
    CREATE TRIGGER trimmed BEFORE INSERT ON users FOR EACH ROW EXECUTE FUNCTION trimmed();
    RESET ROLE; INSERT INTO users (id) VALUES (1);";
const DROP: &str = "UPDATE users SET name = bio; ALTER TABLE users DROP bio";

fn dry_run(client: &Client, script: &str) -> Value {
    client.call("migrate", json!({"script": script, "dry_run": true})).ok()
}

fn statements(result: &Value) -> Vec<&str> {
    result["breaks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["statement"].as_str().unwrap())
        .collect()
}

#[test]
fn a_dry_run_lists_what_parsed_before_and_would_not_after() {
    let settings = "shared_preload_libraries = pg_stat_statements";
    let cluster = Cluster::new(ClusterOptions { settings, ..Default::default() });
    let db =
        Database::create(&cluster, "", &format!("{USERS} CREATE EXTENSION pg_stat_statements"));
    db.sql(
        "SELECT bio FROM users WHERE id = 1; SELECT bio FROM users WHERE id = 2; SELECT name FROM users;
         SELECT bio, interval '1 day' FROM users; SELECT title FROM users, teams; UPDATE users SET bio = 'y'",
    );
    let client = Config::new(&db).set("limits.drop_rows", 9).serve();
    let blind = dry_run(&client, DROP);
    assert_eq!(statements(&blind), ["function public.trimmed()"]);
    assert!(blind["note"].to_string().contains("pg_read_all_stats"), "{blind}");

    // The statements of an undo name the column too, and are not the application's.
    let dropped = client.call("migrate", json!({"script": DROP})).ok();
    client.call("undo", json!({"id": dropped["undo"]})).ok();
    db.sql("GRANT pg_read_all_stats TO :write");
    let result = dry_run(&client, DROP);
    let expected = [
        "SELECT bio FROM users WHERE id = $1",
        "UPDATE users SET bio = $1",
        "function public.trimmed()",
    ];
    assert_eq!(statements(&result), expected);
    assert!(
        result["breaks"][0]["calls"] == 2 && !result["note"].to_string().contains("breaks"),
        "{result}"
    );
    assert_eq!(result["breaks"][0]["error"], "column \"bio\" does not exist");

    let ambiguous = "ALTER TABLE users ADD title text";
    assert_eq!(statements(&dry_run(&client, ambiguous)), ["SELECT title FROM users, teams"]);
    let _other = db.psql.hold("BEGIN; LOCK teams;");
    assert_eq!(statements(&dry_run(&client, ambiguous)), [""; 0]);
    assert!(client.call("migrate", json!({"script": DROP})).ok()["breaks"].is_null());
}

#[test]
fn catalog_tools_are_tried_without_pg_stat_statements() {
    let db = Database::new(USERS);
    let tools = [("bios", "SELECT bio FROM users"), ("names", "SELECT name FROM users")];
    let tools = tools.map(|(name, sql)| (name, sql, entry("read", &[])));
    let result =
        dry_run(&publish(Config::new(&db).set("limits.drop_rows", 9), &tools).serve(), DROP);
    assert_eq!(statements(&result), ["catalog tool bios", "function public.trimmed()"]);
    assert!(result["note"].to_string().contains("no pg_stat_statements"), "{result}");
}
