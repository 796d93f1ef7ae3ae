//! The `table` part of `describe_table`.

use serde_json::json;

use super::{SCHEMA, about, serve};
use crate::harness::each;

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
    assert_eq!(about(&client, "v"), json!({"kind": "view"}));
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
        ("tickets", "public.events", ""),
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
