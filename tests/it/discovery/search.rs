//! `search_schema`.

use serde_json::json;

use super::{SCHEMA, serve};
use crate::harness::{Config, Database, each};

#[test]
fn tables_are_found_by_name_column_and_comment_best_first() {
    let (_db, client) = serve(
        r#"CREATE TABLE a_payment ("invoiceId" int); CREATE TABLE b_invoice_line (); CREATE TABLE invoice ();
           CREATE TABLE "OrderItem" (); CREATE VIEW category AS SELECT 1;
           CREATE TABLE t1 (); COMMENT ON TABLE t1 IS 'Refunds of an invoice.';
           CREATE TABLE t2 (c int); COMMENT ON COLUMN t2.c IS 'Weight in grams.';
           CREATE SCHEMA archive CREATE TABLE invoices ()"#,
    );
    let cases = [
        (
            json!({"query": "INVOICES"}),
            json!(["invoices", "invoice", "b_invoice_line", "a_payment", "t1"]),
        ),
        (json!({"query": "invoice", "schema": "archive"}), json!(["invoices"])),
        (json!({"query": "order_items"}), json!(["OrderItem"])),
        (json!({"query": "all of the categories"}), json!(["category"])),
        (json!({"query": "gram"}), json!(["t2"])),
        (json!({"query": "refund's %"}), json!(["t1"])),
        (json!({"query": "relname"}), json!([])),
    ];
    each(cases, |(arguments, names)| {
        assert_eq!(client.call("search_schema", arguments).column("name"), names);
    });
    let long = json!({"query": "word ".repeat(33)});
    client.call("search_schema", long).error_with("invalid_input", &["32 words"]);
}

#[test]
fn one_line_gives_each_table_s_types_and_keys() {
    let (_db, client) = serve(&format!(
        "{SCHEMA} CREATE TYPE mood AS ENUM ('low', 'it''s ok');
         CREATE TABLE typed (gone int, a varchar(9)[], b timestamptz, c timestamp(3), d mood);
         ALTER TABLE typed DROP gone"
    ));
    let all = client.call("search_schema", "{}").rows();
    let lines = all.as_array().unwrap().iter().map(|row| {
        let [schema, name, columns] = [0, 1, 4].map(|index| row[index].as_str().unwrap());
        format!("{schema}.{name}: {columns}")
    });
    let expected = [
        r#"Old.hr.leaves: person integer -> staff(id)"#,
        r#"Old.hr.staff: id integer PK, successor integer -> public.staff(id)"#,
        r#"public.Order: "shopId" integer PK, "select" integer PK"#,
        r#"public.airports: code text PK"#,
        r#"public.badges: holder integer PK -> staff(id)"#,
        r#"public.bosses: boss integer"#,
        r#"public.capitals: id integer"#,
        r#"public.cities: id integer PK"#,
        r#"public.desks: sitter integer -> staff(id), is_main boolean, room integer"#,
        r#"public.events: id integer PK, host integer -> staff(id)"#,
        r#"public.flights: origin text -> airports(code), destination text -> airports(code)"#,
        r#"public.staff: id integer PK, boss integer -> staff(id)"#,
        r#"public.streets: city integer -> cities(id)"#,
        r#"public.tickets: id integer, event integer -> events(id)"#,
        r#"public.typed: a varchar(9)[], b timestamptz, c timestamp(3), d mood('low'|'it''s ok')"#,
        r#"public.user: "Shop ""id""" integer, "from" integer; ("from", "Shop ""id""") -> "Order"("select", "shopId")"#,
    ];
    assert_eq!(lines.collect::<Vec<_>>(), expected);
}

#[test]
fn without_a_query_the_largest_tables_come_first_up_to_the_caps() {
    let db = Database::new(&format!("{SCHEMA} ANALYZE staff, tickets, events_first, events_new"));
    let search =
        |cap, value: u32| Config::new(&db).set(cap, value).serve().call("search_schema", "{}");
    let three = search("limits.rows", 3);
    assert_eq!(three.column("name"), json!(["tickets", "events", "staff"]));
    assert_eq!(three.column("estimated_rows"), json!([6, 4, 3]));
    assert_eq!(three.column("kind"), json!(["partitioned table", "partitioned table", "table"]));
    assert_eq!(three.ok()["truncated"], true);
    let by_bytes = search("limits.bytes", three.raw_rows().len() as u32);
    assert_eq!((by_bytes.rows(), &by_bytes.ok()["truncated"]), (three.rows(), &json!(true)));
}

#[test]
fn a_very_wide_table_is_cut_and_hides_no_other() {
    let columns: Vec<_> =
        (0..900).map(|n| format!("a_column_with_a_rather_long_and_telling_name_{n} int")).collect();
    let db = Database::new(&format!("CREATE TABLE a ({}); CREATE TABLE b ()", columns.join(",")));
    let found = Config::new(&db).set("limits.bytes", 40_000).serve().call("search_schema", "{}");
    assert_eq!(found.column("name"), json!(["a", "b"]));
    assert!(found.column("columns")[0].as_str().unwrap().ends_with('…'));
}
