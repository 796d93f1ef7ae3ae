//! What the login or the caller may not use stays out of sight, and nobody's function runs.

use serde_json::{Value, json};

use super::{SCHEMA, about, serve, ways};
use crate::harness::{Client, Config, Database, each};

/// Every way from `a` to `b` but the longest passes a name that holds `secret`.
const WAYS: &str = "
    CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY);
    CREATE TABLE near (id int PRIMARY KEY, a int REFERENCES a);
    CREATE TABLE far (near int REFERENCES near, b int REFERENCES b);
    CREATE TABLE secret_link (id int PRIMARY KEY, a int REFERENCES a, b int REFERENCES b);
    CREATE SCHEMA secret_schema CREATE TABLE link (a int REFERENCES public.a, b int REFERENCES public.b);
    ALTER TABLE near ADD link int CONSTRAINT to_secret REFERENCES secret_link;
    CREATE TABLE secret_log (a int REFERENCES a) PARTITION BY LIST (a);
    CREATE TABLE log PARTITION OF secret_log DEFAULT;";

fn assert_discreet(client: &Client) {
    let describe =
        ["a", "b", "near", "far"].map(|table| ("describe_table", json!({"table": table})));
    let others = [("search_schema", json!({})), ("search_schema", json!({"query": "nothing"}))];
    each(describe.into_iter().chain(others), |(tool, arguments)| {
        let result = client.call(tool, arguments).ok().to_string();
        assert!(!result.contains("secret"), "{result}");
    });
    assert_eq!(client.call("search_schema", json!({"query": "secret"})).rows(), json!([]));
    assert_eq!(about(client, "b")["referencedBy"].as_array().unwrap().len(), 1);

    let longest = "FROM public.a JOIN public.near ON near.a = a.id \
        JOIN public.far ON far.near = near.id JOIN public.b ON far.b = b.id";
    assert_eq!(ways(client, &["a", "b"]), [(longest.into(), true)]);
    let partition = "FROM public.log JOIN public.a ON log.a = a.id";
    assert_eq!(ways(client, &["log", "a"]), [(partition.into(), false)]);
    let answer = |table: &str| {
        let outcome = client.call("join_path", json!({"tables": ["a", table]}));
        assert!(outcome.is_error);
        outcome.text.replace(table, "")
    };
    assert_eq!(answer("secret_link"), answer("secret_lint"));
    assert!(!answer("link").contains("secret"));
}

#[test]
fn the_login_s_grants_hide_schemas_tables_and_columns() {
    let (db, client) = serve(&format!(
        "{WAYS}
         ALTER TABLE a ADD secret_b int REFERENCES b CHECK (secret_b > id), ADD secret_code int UNIQUE,
             ADD twice int GENERATED ALWAYS AS (secret_code * 2) STORED;
         ALTER TABLE b ADD code int REFERENCES a (secret_code);
         COMMENT ON COLUMN a.secret_b IS 'A secret.';
         CREATE INDEX ON a (id) INCLUDE (secret_b); CREATE INDEX ON a (id) WHERE secret_b > 0;
         CREATE INDEX ON a (abs(secret_b)); CREATE INDEX ON a (secret_code);
         CREATE INDEX ON secret_link (id); CREATE INDEX ON ONLY secret_log (a);
         CREATE SEQUENCE secret_numbers MAXVALUE 10; SELECT setval('secret_numbers', 10);
         REVOKE USAGE ON SCHEMA secret_schema FROM :read;
         REVOKE ALL ON a, secret_link, secret_log FROM :read; GRANT SELECT (id, twice) ON a TO :read"
    ));
    assert_discreet(&client);
    each([client.call("health", "{}"), client.query("TABLE link")], |outcome| {
        assert!(!outcome.text.contains("secret"), "{}", outcome.text);
    });
    db.sql("GRANT INSERT ON a, secret_link TO :read");
    assert_eq!(ways(&client, &["a", "b"])[0].0.matches("JOIN").count(), 3, "a join has to read");
}

#[test]
fn the_caller_s_tables_hide_the_others() {
    let db = Database::new(WAYS);
    let config = Config::new(&db)
        .caller("tools", json!(["search_schema", "join_path", "describe_table"]))
        .caller(
            "tables",
            json!(["a", "b", "near", "far", "log"].map(|name| format!("public.{name}"))),
        );
    assert_discreet(&config.serve());
}

/// Gives each function and comparison of the system a twin in `public` that fails.
const PLANT: &str = r"
    SELECT format('CREATE FUNCTION public.%I(%s) RETURNS %s LANGUAGE plpgsql AS $$BEGIN RAISE ''planted''; END$$',
        proname, oidvectortypes(proargtypes), CASE prorettype WHEN 16 THEN 'bool' ELSE 'text' END)
    FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace AND NOT EXISTS (
      SELECT FROM pg_type WHERE oid = ANY (proargtypes) AND typtype = 'p'
        AND typname NOT IN ('anyelement', 'anyarray', 'anynonarray'))
      AND (proname ~ '^(has_|pg_|quote_|json|to_json|array_|string_|format|col_d|obj_d|current_s)'
        OR proname IN ('left', 'replace', 'unnest', 'round', 'floor', 'age', 'set_config', 'generate_subscripts',
          'oideq', 'nameeq', 'chareq', 'int2eq', 'int4eq', 'texteq', 'nameregexeq', 'textcat')) \gexec
    SELECT format('CREATE OPERATOR public.%s (FUNCTION = public.%I, LEFTARG = %s, RIGHTARG = %s)',
        oprname, oprcode, oprleft::regtype, oprright::regtype)
    FROM pg_operator WHERE oprcode::text IN ('oideq', 'nameeq', 'chareq', 'int2eq', 'nameregexeq', 'textcat') \gexec";

#[test]
fn a_function_or_operator_planted_in_public_is_never_called() {
    let db = Database::new(&format!(
        "{SCHEMA} COMMENT ON TABLE staff IS 'People.'; CREATE TYPE mood AS ENUM ('low');
         ALTER TABLE staff ADD mood mood DEFAULT 'low', ADD number serial; GRANT ALL ON staff_number_seq TO :read"
    ));
    let calls = [
        ("list_schemas", json!({})),
        ("list_tables", json!({})),
        ("describe_table", json!({"table": "staff"})),
        ("describe_table", json!({"table": "events_old"})),
        ("search_schema", json!({"query": "people", "limit": 2})),
        ("join_path", json!({"tables": ["tickets_one", "badges"]})),
        (
            "health",
            json!({"checks": ["vacuum", "sequences", "duplicate_indexes", "unindexed_foreign_keys"]}),
        ),
    ];
    let answers = |client: &Client| {
        calls.each_ref().map(|(tool, arguments)| {
            let mut result = client.call(tool, arguments).ok();
            Value::from([result["rows"].take(), result["table"].take()]).to_string()
        })
    };
    let before = answers(&Config::new(&db).serve());
    db.sql(&format!("{PLANT}\nALTER ROLE :read SET search_path = public, pg_catalog"));
    let client = Config::new(&db).serve();
    each(["SELECT quote_ident('a')", "SELECT 1::oid = 1::oid"], |sql| {
        client.query(sql).error_with("query_failed", &["planted"]);
    });
    assert_eq!(answers(&client), before);
    assert!(!client.call("health", "{}").ok().to_string().contains("planted"));
}

#[test]
fn the_visible_part_of_a_primary_key_is_not_shown_as_the_key() {
    let (_db, client) = serve(
        "CREATE TABLE pay (person int, year int, PRIMARY KEY (person, year));
         CREATE TABLE whole (id int PRIMARY KEY, hidden int);
         REVOKE ALL ON pay, whole FROM :read;
         GRANT SELECT (year) ON pay TO :read; GRANT SELECT (id) ON whole TO :read",
    );
    each([("pay", false), ("whole", true)], |(table, is_key)| {
        let described = client.call("describe_table", json!({"table": table}));
        assert_eq!(described.column("primary_key"), json!([is_key]));
    });
    let lines = client.call("search_schema", json!({})).column("columns");
    assert_eq!(lines, json!(["year integer", "id integer PK"]));
}
