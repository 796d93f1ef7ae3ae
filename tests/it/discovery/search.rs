//! `search_schema`.

use serde_json::json;

use super::{SCHEMA, line, serve};
use crate::harness::{Config, Database, Outcome, each};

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
            json!({"query": "INVOICES", "schema": "public"}),
            json!(["invoice", "b_invoice_line", "a_payment", "t1"]),
        ),
        (json!({"query": "invoice", "schema": "archive"}), json!(["invoices"])),
        (json!({"query": "order_items"}), json!(["OrderItem"])),
        (json!({"query": "orderitems"}), json!(["OrderItem"])),
        (json!({"query": "all of the categories"}), json!(["category"])),
        (json!({"query": "gram"}), json!(["t2"])),
        (json!({"query": "refund's %"}), json!(["t1"])),
        (json!({"query": "Which of them were refunded, and when?"}), json!(["t1"])),
    ];
    each(cases, |(arguments, best)| {
        let (names, best) =
            (client.call("search_schema", arguments).column("name"), best.as_array().unwrap());
        assert_eq!(names.as_array().unwrap()[..best.len()], best[..]);
    });
    assert_eq!(client.call("search_schema", json!({"query": "relname"})).rows(), json!([]));
    let small = client.call("search_schema", json!({"query": "gram"})).column("name");
    assert_eq!(small.as_array().unwrap().len(), 7, "a small schema is shown whole: {small}");
    client.call("search_schema", json!({"query": "word ".repeat(400)})).ok();
    let long = json!({"query": "é".repeat(2001)});
    client.call("search_schema", long).error_with("invalid_input", &["2,000 characters"]);
}

/// Two hundred tables with a dozen columns each, that have nothing to do with any question.
const CROWD: &str = r"SELECT format('CREATE TABLE filler_%s (id int PRIMARY KEY, %s)', i,
    (SELECT string_agg(format('reading_%s numeric', c), ', ') FROM generate_series(1, 12) c))
  FROM generate_series(1, 200) i \gexec";

#[test]
fn a_question_finds_its_tables_and_those_that_join_them_within_the_budget() {
    let (_db, client) = serve(&format!(
        "CREATE TABLE ar_internal_metadata (key text); CREATE TABLE ci_runners (id int PRIMARY KEY, contacted_at date);
         CREATE TABLE deployments (id int PRIMARY KEY); CREATE TABLE 订单 (编号 int);
         CREATE TABLE bands (id int PRIMARY KEY); CREATE TABLE venues (id int PRIMARY KEY);
         CREATE TABLE gigs (band_id int, venue_id int);
         CREATE FUNCTION late_fee(days int) RETURNS numeric RETURN days * 0.5;
         CREATE PROCEDURE close_year() LANGUAGE sql AS '';
         {CROWD}"
    ));
    let search = |query: &str| client.call("search_schema", json!({"query": query}));
    let cases = [
        ("which runners are online", "ci_runners"),
        ("what was deployed yesterday?", "deployments"),
        ("上个月有多少订单？", "订单"),
    ];
    each(cases, |(question, first)| assert_eq!(search(question).column("name")[0], first));
    assert!(line(&client, "bands per venue", "gigs").contains("band_id integer ~> bands(id)"));
    let function =
        json!(["public", "late_fee", "function", null, "late_fee(days integer) RETURNS numeric"]);
    assert_eq!(search("the late fee").rows()[0], function);
    assert_eq!(search("close the year").column("kind")[0], "procedure");

    let crowded = search("filler");
    let described = |outcome: &Outcome| {
        outcome.column("columns").as_array().unwrap().iter().filter(|it| it.is_string()).count()
    };
    assert!(crowded.text.len() <= 12_000 && crowded.ok()["truncated"] == true, "{}", crowded.text);
    assert!(
        crowded.ok()["rowCount"].as_u64().unwrap() > described(&crowded) as u64,
        "more follow by name"
    );
    each([3, 70], |limit| {
        assert_eq!(
            described(&client.call("search_schema", json!({"query": "filler", "limit": limit}))),
            limit
        );
    });
    each(["what is the", "?!", "Сколько заказов?"], |query| {
        assert!(
            search(query).ok()["note"].as_str().unwrap().contains("Try"),
            "{}",
            search(query).text
        );
    });
}

#[test]
fn children_fold_into_their_parent_and_an_extension_s_tables_come_last() {
    let (_db, client) = serve(
        r"CREATE TABLE readings (at int); CREATE SCHEMA chunks;
          SELECT format('CREATE TABLE chunks.readings_%1$s () INHERITS (readings); INSERT INTO chunks.readings_%1$s VALUES (1), (2)', i)
          FROM generate_series(1, 15) i \gexec
          CREATE EXTENSION citext; CREATE TABLE reading (at int); ALTER EXTENSION citext ADD TABLE reading; ANALYZE",
    );
    let listed = client.call("list_tables", "{}");
    assert_eq!(
        (listed.column("name"), listed.column("estimated_rows")),
        (json!(["reading", "readings"]), json!([0, 30]))
    );
    let found = client.call("search_schema", json!({"query": "reading"}));
    assert_eq!(
        (found.column("name"), found.column("estimated_rows")),
        (json!(["readings", "reading"]), json!([30, 0]))
    );
    assert_eq!(client.call("list_tables", json!({"schema": "chunks"})).ok()["rowCount"], 15);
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
        r#"public.airports: code text ('AMS'|'OSL') PK"#,
        r#"public.badges: holder integer PK -> staff(id)"#,
        r#"public.bosses: boss integer"#,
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

#[test]
fn a_search_that_leaves_matches_out_says_so() {
    let tables = String::from_iter((0..70).map(|n| format!("CREATE TABLE t{n} (widget text);")));
    let db = Database::new(&tables);
    let client = Config::new(&db).serve();
    let search = |limit: u32| {
        let result = client.call("search_schema", json!({"query": "widget", "limit": limit})).ok();
        (result["rowCount"] == 70, result["truncated"] == true)
    };
    assert_eq!([search(55), search(70)], [(false, true), (true, false)]);
}

#[test]
fn a_search_shows_what_columns_mean_and_leaves_out_what_only_takes_room() {
    let (_db, client) = serve(
        r#"CREATE TABLE purchases AS SELECT n AS id, (n % 3 + 1)::int2 AS status, 1 AS lead,
             '{"carrier": "ups", "address": {"city": "Oslo"}}'::jsonb AS details FROM generate_series(1, 60) n;
           COMMENT ON COLUMN purchases.status IS '1 = Pending; 2 = Approved; 3 = Rejected */';
           COMMENT ON COLUMN purchases.lead IS 'In working days';
           CREATE VIEW pu AS TABLE purchases; CREATE TABLE spare_parts (id int); ANALYZE"#,
    );
    let question = "rejected purchases";
    let shown = line(&client, question, "purchases");
    let parts = [
        "(1|2|3) /* 1 = Pending; 2 = Approved; 3 = Rejected * / */",
        "/* In working days */",
        "carrier",
        "address.city",
    ];
    each(parts, |part| assert!(shown.contains(part), "{shown}"));
    each(["pu", "spare_parts"], |table| assert_eq!(line(&client, question, table), ""));
    assert_eq!(line(&client, "spare parts", "spare_parts"), "id integer");
}
