//! The text of views, triggers, policies, domains and functions.

use serde_json::json;

use super::{about, serve};
use crate::harness::{Config, Database};

const SCHEMA: &str = "
    CREATE DOMAIN positive AS int4 CHECK (VALUE > 0);
    CREATE TABLE members (name name); CREATE TABLE sales (amount positive, bonus int, seller name);
    CREATE VIEW totals AS SELECT sum(amount) FROM sales WHERE bonus > 5;
    CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
    CREATE TRIGGER stamped BEFORE UPDATE OF bonus ON sales FOR EACH ROW EXECUTE FUNCTION stamp();
    CREATE POLICY own ON sales FOR SELECT USING (seller IN (TABLE members));";

#[test]
fn definitions_show_unless_they_name_what_is_hidden() {
    let db = Database::new(SCHEMA);
    let client = Config::new(&db).serve();
    assert!(about(&client, "totals")["definition"].as_str().unwrap().contains("bonus > 5"));
    let sales = about(&client, "sales");
    assert!(sales["triggers"][0]["definition"].as_str().unwrap().contains("UPDATE OF bonus"));
    assert_eq!(
        [&sales["policies"][0]["command"], &sales["policies"][0]["roles"]],
        [&json!("select"), &json!(["public"])]
    );
    assert_eq!(
        sales["domains"],
        json!([{"name": "positive", "baseType": "integer", "checks": ["CHECK (VALUE > 0)"]}])
    );

    let narrowed = Config::new(&db).caller("tools", json!(["describe_table"]));
    let narrowed = narrowed.caller("tables", json!(["public.sales"])).serve();
    let sales = about(&narrowed, "sales").to_string();
    assert!(sales.contains("stamped") && !sales.contains("members"), "{sales}");

    db.sql("REVOKE SELECT ON sales FROM :read; GRANT SELECT (amount, seller) ON sales TO :read");
    let texts = ["sales", "totals"]
        .map(|table| client.call("describe_table", json!({"table": table})).text);
    assert!(
        !texts.concat().contains("bonus")
            && texts[0].contains("members")
            && texts[1].contains("left out"),
        "{texts:?}"
    );
}

#[test]
fn each_overload_that_the_login_may_run_is_described() {
    let (_db, client) = serve(
        "CREATE FUNCTION fee(days int) RETURNS int IMMUTABLE RETURN days * 2;
         CREATE FUNCTION fee(day date) RETURNS int SECURITY DEFINER LANGUAGE plpgsql AS 'BEGIN RETURN 7; END';
         CREATE FUNCTION fee(bool) RETURNS int RETURN 0; REVOKE EXECUTE ON FUNCTION fee(bool) FROM PUBLIC",
    );
    let expected = json!([
        [
            "public",
            "fee(day date) RETURNS integer",
            "function",
            "plpgsql",
            "volatile",
            "definer",
            null,
            "BEGIN RETURN 7; END"
        ],
        [
            "public",
            "fee(days integer) RETURNS integer",
            "function",
            "sql",
            "immutable",
            "invoker",
            null,
            "RETURN (days * 2)"
        ],
    ]);
    assert_eq!(client.call("describe_function", json!({"name": "fee"})).rows(), expected);
    client
        .call("describe_function", json!({"name": "fees"}))
        .error_with("invalid_input", &["Nearest: fee."]);
}
