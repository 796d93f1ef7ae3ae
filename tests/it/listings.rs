//! The tools that list databases, schemas, tables and columns.

use serde_json::{Value, json};

use crate::harness::{Client, Config, Database, each};

/// Follows `nextCursor`, and returns what each page holds under `key`.
fn pages(client: &Client, tool: &str, key: &str) -> Vec<Vec<Value>> {
    let (mut pages, mut arguments) = (Vec::new(), json!({}));
    loop {
        let page = client.call(tool, &arguments).ok();
        pages.push(page[key].as_array().unwrap().clone());
        let Some(cursor) = page.get("nextCursor") else { return pages };
        assert!(pages.len() < 100, "the pages do not end");
        arguments = json!({"cursor": cursor});
    }
}

fn sizes(pages: &[Vec<Value>]) -> Vec<usize> {
    pages.iter().map(Vec::len).collect()
}

/// A script that runs `statement` for 1 to `count`, with the number for each `%1$s`.
fn repeat(count: usize, statement: &str) -> String {
    format!(
        "SELECT format('{statement}', lpad(i::text, 4, '0')) FROM generate_series(1, {count}) i \\gexec\n"
    )
}

#[test]
fn list_databases_pages_through_the_caller_s_databases() {
    let db = Database::new("");
    let names: Vec<_> = (0..26).map(|number| format!("d{number:02}")).collect();
    let add = |config: Config, name: &String| config.database(name, &[("read", &db.read)]);
    let config =
        names.iter().fold(Config::new(&db), add).set("databases.d00.description", "First.");
    let client = config.caller("databases", names.clone()).serve();
    let pages = pages(&client, "list_databases", "objects");
    assert_eq!(sizes(&pages), [25, 1]);
    assert!(pages.concat().iter().map(|object| &object["value"]).eq(&names));
    let id = db.sql(
        "SELECT system_identifier || ':' || oid || ':d00' FROM pg_control_system(), pg_database
         WHERE datname = :'db'",
    );
    assert_eq!(pages[0][0], json!({"value": "d00", "id": id, "description": "First."}));
}

#[test]
fn list_schemas_shows_those_that_the_login_may_use() {
    let db = Database::new(
        "CREATE SCHEMA \"Sales\"; COMMENT ON SCHEMA \"Sales\" IS 'Orders.';
         CREATE SCHEMA pgboss;
         CREATE SCHEMA closed; REVOKE USAGE ON SCHEMA closed FROM :read;
         COMMENT ON SCHEMA public IS NULL;
         GRANT pg_read_all_stats TO :read;
         CREATE TEMP TABLE makes_a_temporary_schema ()",
    );
    let schemas = Config::new(&db).serve().call("list_schemas", "{}");
    assert_eq!(schemas.column("name"), json!(["Sales", "pgboss", "public"]));
    assert_eq!(schemas.column("comment"), json!(["Orders.", null, null]));
}

#[test]
fn list_tables_shows_each_kind_that_the_login_may_use() {
    let db = Database::new(
        "CREATE TABLE a_table AS SELECT generate_series(1, 42) AS id; ANALYZE a_table;
         COMMENT ON TABLE a_table IS 'Forty-two rows.';
         CREATE INDEX ON a_table (id); CREATE SEQUENCE s; CREATE TYPE pair AS (a int);
         CREATE TABLE b_parted (id int) PARTITION BY LIST (id);
         CREATE TABLE b_part PARTITION OF b_parted DEFAULT;
         CREATE VIEW c_view AS SELECT 1;
         CREATE MATERIALIZED VIEW d_stored AS SELECT 1;
         CREATE FOREIGN DATA WRAPPER w; CREATE SERVER far FOREIGN DATA WRAPPER w;
         CREATE FOREIGN TABLE e_far (id int) SERVER far;
         CREATE TABLE f_one_column (id int, secret text);
         CREATE TABLE hidden (id int) PARTITION BY LIST (id);
         CREATE TABLE g_part_of_hidden PARTITION OF hidden DEFAULT;
         REVOKE ALL ON f_one_column, hidden FROM :read; GRANT SELECT (id) ON f_one_column TO :read;
         CREATE SCHEMA closed; CREATE TABLE closed.t (); REVOKE USAGE ON SCHEMA closed FROM :read;
         CREATE SCHEMA sales; CREATE TABLE sales.orders (id int)",
    );
    let client = Config::new(&db).serve();
    let all = client.call("list_tables", "{}");
    let names = [
        "a_table",
        "b_parted",
        "c_view",
        "d_stored",
        "e_far",
        "f_one_column",
        "g_part_of_hidden",
        "orders",
    ];
    assert_eq!(all.column("name"), json!(names));
    let kinds = ["table", "partitioned table", "view", "materialized view", "foreign table"];
    assert_eq!(all.column("kind").as_array().unwrap()[..5], kinds);
    assert_eq!(all.rows()[0], json!(["public", "a_table", "table", 42, "Forty-two rows."]));
    assert_eq!(all.column("estimated_rows")[2], Value::Null, "a view has no estimate");
    let sales = client.call("list_tables", json!({"schema": "sales"}));
    assert_eq!(
        [sales.column("schema"), sales.column("name")],
        [json!(["sales"]), json!(["orders"])]
    );
}

#[test]
fn partitions_stay_out_of_the_list_but_can_be_read() {
    let db = Database::new(&format!(
        "CREATE TABLE events (id int) PARTITION BY LIST (id); CREATE TABLE zones (id int);
         {} INSERT INTO events VALUES (7)",
        repeat(300, "CREATE TABLE events_%1$s PARTITION OF events FOR VALUES IN (%1$s)")
    ));
    let client = Config::new(&db).serve();
    assert_eq!(client.call("list_tables", "{}").column("name"), json!(["events", "zones"]));
    assert_eq!(client.call("read_rows", json!({"table": "events_0007"})).rows(), json!([[7]]));
}

#[test]
fn pages_hold_every_name_once_under_any_caps() {
    let db = Database::new(
        &[
            repeat(200, r#"CREATE SCHEMA "s.""%1$s""#),
            repeat(200, r#"CREATE VIEW "s.""%1$s"."é, ""v" AS SELECT 1"#),
        ]
        .concat(),
    );
    let client = Config::new(&db).serve();
    let (schemas, tables) =
        (pages(&client, "list_schemas", "rows"), pages(&client, "list_tables", "rows"));
    assert_eq!([sizes(&schemas), sizes(&tables)], [vec![100, 100, 1], vec![100, 100]]);
    let expected = (1..=200).map(|number| format!("s.\"{number:04}"));
    assert!(tables.concat().iter().map(|row| row[0].as_str().unwrap()).eq(expected));

    each([("limits.rows", 30), ("limits.bytes", 2000)], |(cap, value)| {
        let client = Config::new(&db).set(cap, value).serve();
        assert_eq!(pages(&client, "list_schemas", "rows").concat(), schemas.concat());
        assert_eq!(pages(&client, "list_tables", "rows").concat(), tables.concat());
    });
    each(["list_databases", "list_schemas", "list_tables"], |tool| {
        client
            .call(tool, json!({"cursor": "not a cursor!"}))
            .error_with("invalid_input", &["cursor"]);
    });
}

#[test]
fn describe_table_shows_columns_as_psql_does_to_a_login_that_only_selects() {
    let db = Database::new(
        "CREATE TYPE mood AS ENUM ('low', 'high'); ALTER TYPE mood ADD VALUE 'a \"b\"' BEFORE 'high';
         CREATE TABLE t (a int, gone int, b bigint, price numeric(6, 2) DEFAULT 1.5,
             tags varchar(9)[] NOT NULL, mood mood, at timestamptz UNIQUE, secret text,
             PRIMARY KEY (b, a) INCLUDE (price));
         ALTER TABLE t DROP gone;
         COMMENT ON COLUMN t.price IS 'In euros.';
         REVOKE ALL ON t FROM :read; GRANT SELECT (a, b, price, tags, mood, at) ON t TO :read",
    );
    let described = Config::new(&db).serve().call("describe_table", json!({"table": "t"}));
    let result = described.ok();
    let names = result["columns"].as_array().unwrap().iter().map(|column| &column["name"]);
    assert!(names.eq(&[
        "name",
        "type",
        "nullable",
        "default",
        "primary_key",
        "comment",
        "allowed",
        "values"
    ]));
    let expected = json!([
        ["a", "integer", false, null, true, null, null, null],
        ["b", "bigint", false, null, true, null, null, null],
        ["price", "numeric(6,2)", true, "1.5", false, "In euros.", null, null],
        ["tags", "character varying(9)[]", false, null, false, null, null, null],
        ["mood", "mood", true, null, false, null, ["low", "a \"b\"", "high"], null],
        ["at", "timestamp with time zone", true, null, false, null, null, null],
    ]);
    assert_eq!(result["rows"], expected);
    assert!(!described.text.contains("secret"), "{}", described.text);
}

#[test]
fn a_row_that_fits_on_no_page_is_named_and_passed_over() {
    let comment = "x".repeat(900);
    let db = Database::new(&format!(
        "CREATE TABLE a (); CREATE TABLE b (); COMMENT ON TABLE a IS '{comment}'"
    ));
    let client = Config::new(&db).set("limits.bytes", 500).serve();
    let first = client.call("list_tables", "{}").ok();
    assert!(first["note"].as_str().unwrap().contains("\"comment\" has 902 bytes"), "{first}");
    let next = client.call("list_tables", json!({"cursor": first["nextCursor"]}));
    assert_eq!(next.column("name"), json!(["b"]));
}
