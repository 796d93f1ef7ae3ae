//! The `table` part of `describe_table`.

use serde_json::json;

use super::{SCHEMA, about, serve};
use crate::harness::{Cluster, Config, Database, each, pg_version};

#[test]
fn it_shows_what_a_table_has_and_leaves_out_what_it_lacks() {
    let (_db, client) = serve(
        "CREATE TABLE t (id int PRIMARY KEY CHECK (id > 0), name text) PARTITION BY HASH (id);
         CREATE TABLE part PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0);
         CREATE INDEX half ON ONLY t (lower(name)) WHERE id > 5;
         COMMENT ON TABLE t IS 'Things.'; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
         INSERT INTO t VALUES (1), (2); ANALYZE t;
         CREATE VIEW v AS TABLE t",
    );
    let expected = json!({
        "kind": "partitioned table",
        "comment": "Things.",
        "estimatedRows": 2,
        "indexes": [
            {"name": "t_pkey", "definition": "CREATE UNIQUE INDEX t_pkey ON ONLY t USING btree (id)"},
            {
                "name": "half",
                "definition": "CREATE INDEX half ON ONLY t USING btree (lower(name)) WHERE id > 5",
                "valid": false,
            },
        ],
        "checks": [{"name": "t_id_check", "definition": "CHECK (id > 0)"}],
        "partitionKey": "HASH (id)",
        "rowSecurity": true,
    });
    assert_eq!(about(&client, "t"), expected);
    assert_eq!(
        about(&client, "v"),
        json!({"kind": "view", "definition": about(&client, "v")["definition"].as_str().unwrap()})
    );
}

#[test]
fn a_composite_key_keeps_its_order_at_both_ends() {
    let (_db, client) = serve(SCHEMA);
    let key = |table| {
        json!([{
            "name": "placed", "schema": "public", "table": table, "onDelete": "cascade",
            "columns": ["from", "Shop \"id\""], "referencedColumns": ["select", "shopId"],
        }])
    };
    assert_eq!(about(&client, "user")["foreignKeys"], key("Order"));
    assert_eq!(about(&client, "Order")["referencedBy"], key("user"));
}

#[test]
fn each_key_shows_once_however_many_partitions_have_a_copy() {
    let (_db, client) =
        serve(&format!("{SCHEMA} ALTER TABLE tickets_rest ADD FOREIGN KEY (id) REFERENCES events"));
    let cases = [
        (
            "staff",
            "public.staff",
            "Old.hr.staff public.badges public.desks public.events public.staff",
        ),
        ("flights", "public.airports public.airports", ""),
        ("events", "public.staff", "public.tickets public.tickets_rest"),
        ("events_old", "public.staff", "public.tickets public.tickets_rest"),
        ("events_first", "public.staff", "public.tickets public.tickets_rest"),
        ("tickets", "public.events public.events", ""),
        ("tickets_one", "public.events", ""),
        ("tickets_rest", "public.events public.events", ""),
    ];
    each(cases, |(table, to, from)| {
        let about = about(&client, table);
        let ends = ["foreignKeys", "referencedBy"].map(|list| {
            let keys = about[list].as_array().into_iter().flatten();
            let names = keys.map(|key| ["schema", "table"].map(|part| key[part].as_str().unwrap()));
            names.map(|name| name.join(".")).collect::<Vec<_>>().join(" ")
        });
        assert_eq!(ends, [to, from]);
    });
}

#[test]
fn a_long_list_is_cut_with_a_note() {
    let keys = Vec::from_iter((0..101).map(|at| format!("k{at} int REFERENCES hub"))).join(",");
    let (_db, client) =
        serve(&format!("CREATE TABLE hub (id int PRIMARY KEY); CREATE TABLE t ({keys})"));
    let result = client.call("describe_table", json!({"table": "hub"})).ok();
    assert_eq!(result["table"]["referencedBy"].as_array().unwrap().len(), 100);
    assert_eq!(result["note"], "referencedBy shows the first 100 of 101.");
}

#[test]
fn a_domain_lends_its_default_and_not_null_but_not_through_an_array_or_a_view() {
    let (_db, client) = serve(
        "CREATE DOMAIN d AS int NOT NULL DEFAULT 7; CREATE TABLE t (one d, many d[]);
         CREATE VIEW v AS SELECT one FROM (SELECT) other LEFT JOIN t ON true",
    );
    let view = client.call("describe_table", json!({"table": "v"}));
    assert_eq!(view.column("nullable"), json!([true]));
    let described = client.call("describe_table", json!({"table": "t"}));
    assert_eq!(described.column("nullable"), json!([false, true]));
    assert_eq!(described.column("default"), json!(["7", null]));
}

#[test]
fn a_partitioned_table_is_as_large_as_its_leaves_are_now() {
    let (_db, client) = serve(
        "CREATE TABLE p (id int) PARTITION BY LIST (id); CREATE TABLE leaf PARTITION OF p DEFAULT;
         INSERT INTO p VALUES (1); ANALYZE p; INSERT INTO p SELECT generate_series(2, 50); ANALYZE leaf",
    );
    assert_eq!(about(&client, "p")["estimatedRows"], 50);
}

#[test]
fn a_long_comment_is_cut_between_characters_in_any_encoding() {
    each(["SQL_ASCII", "UTF8"], |encoding| {
        let db = Database::create(
            Cluster::shared(),
            &format!("TEMPLATE template0 LOCALE 'C' ENCODING '{encoding}'"),
            &format!(
                "CREATE TABLE t (id int); COMMENT ON TABLE t IS 'xx{0}';
                 COMMENT ON COLUMN t.id IS 'x{0}'; COMMENT ON SCHEMA public IS 'xx{0}'",
                "€".repeat(5000)
            ),
        );
        let client = Config::new(&db).serve();
        let calls = [
            ("list_schemas", json!({})),
            ("list_tables", json!({})),
            ("describe_table", json!({"table": "t"})),
        ];
        each(calls, |(tool, arguments)| {
            let comment = client.call(tool, arguments).column("comment")[0].take();
            assert!((333..=1000).contains(&comment.as_str().unwrap().chars().count()));
        });
        assert_eq!(
            client.call("search_schema", json!({"query": "xx"})).column("name"),
            json!(["t"])
        );
    });
}

#[test]
fn a_stray_byte_in_a_comment_is_left_out() {
    let db = Database::create(
        Cluster::shared(),
        "TEMPLATE template0 LOCALE 'C' ENCODING 'SQL_ASCII'",
        r"CREATE TABLE t (); COMMENT ON TABLE t IS E'caf\xE9 é€😀\xED\xA0\x80\xC0\x80!'",
    );
    let client = Config::new(&db).serve();
    assert_eq!(about(&client, "t")["comment"], "caf é€😀!");
    assert_eq!(client.call("search_schema", json!({"query": "t"})).column("name"), json!(["t"]));
}

#[test]
fn a_rule_that_rows_may_break_is_marked() {
    let (db, client) = serve(
        "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE t (a int);
         ALTER TABLE t ADD CONSTRAINT k FOREIGN KEY (a) REFERENCES p ON DELETE CASCADE NOT VALID,
           ADD CONSTRAINT c CHECK (a > 0) NOT VALID",
    );
    let marks = || {
        let (t, p) = (about(&client, "t"), about(&client, "p"));
        let rules = [&t["foreignKeys"][0], &p["referencedBy"][0], &t["checks"][0]];
        json!(rules.map(|rule| ["valid", "enforced", "onDelete"].map(|key| rule[key].clone())))
    };
    let key = json!([false, null, "cascade"]);
    assert_eq!(marks(), json!([key, key, [false, null, null]]));
    db.sql("ALTER TABLE t VALIDATE CONSTRAINT k, VALIDATE CONSTRAINT c");
    db.sql("ALTER TABLE p DISABLE TRIGGER ALL");
    let idle = json!([null, false, null]);
    assert_eq!(marks(), json!([idle, idle, [null, null, null]]));
    if pg_version() >= 18 {
        db.sql(
            "ALTER TABLE t DROP CONSTRAINT k, DROP CONSTRAINT c, ADD CHECK (a > 0) NOT ENFORCED,
               ADD FOREIGN KEY (a) REFERENCES p ON DELETE CASCADE NOT ENFORCED",
        );
        assert_eq!(marks(), json!([idle, idle, idle]));
        let health = client.call("health", json!({"checks": ["unindexed_foreign_keys"]}));
        assert_eq!(health.rows(), json!([]));
    }
}

#[test]
fn a_column_is_nullable_while_a_row_can_hold_a_null() {
    // These forms of NOT NULL, and virtual columns, came with Postgres 18.
    if pg_version() < 18 {
        return;
    }
    let (_db, client) = serve(
        "CREATE DOMAIN d AS int;
         CREATE TABLE t (a int, b int NOT NULL, c int NOT NULL NO INHERIT, d d, e int GENERATED ALWAYS AS (b + 1));
         CREATE TABLE child () INHERITS (t); INSERT INTO child (b) VALUES (1);
         ALTER TABLE t ADD NOT NULL a NOT VALID; ALTER DOMAIN d ADD CHECK (VALUE IS NOT NULL) NOT VALID",
    );
    let described = client.call("describe_table", json!({"table": "t"}));
    assert_eq!(described.column("nullable"), json!([true, false, true, true, true]));
    assert_eq!(described.column("default")[4], "generated always as (b + 1) virtual");
}
