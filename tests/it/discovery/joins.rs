//! `join_path`.

use serde_json::json;

use super::{SCHEMA, serve, ways};
use crate::harness::{Client, Random, each, pg_version};

/// Runs a clause, which must find rows, and tells whether it repeats one of its first table.
fn repeats(client: &Client, clause: &str) -> bool {
    let first = clause.strip_prefix("FROM ").unwrap().split(" JOIN ").next().unwrap();
    let sql = format!("SELECT count(*), count(DISTINCT ({first}.tableoid, {first}.ctid)) {clause}");
    let counts = client.query(&sql).rows()[0].take();
    assert_ne!(counts[0], 0, "{clause}");
    counts[0] != counts[1]
}

#[test]
fn every_kind_of_key_gives_clauses_that_run_and_fan_out_as_they_say() {
    let (_db, client) = serve(SCHEMA);
    #[rustfmt::skip]
    let cases: [(&[&str], &[&str]); _] = [
        (&["staff", "badges"], &["public.staff JOIN public.badges ON badges.holder = staff.id"]),
        (&["staff", "desks"], &["public.staff JOIN public.desks ON desks.sitter = staff.id"]),
        (&["Desks", "public.staff"], &["public.desks JOIN public.staff ON desks.sitter = staff.id"]),
        (&["staff", "staff"], &[
            "public.staff JOIN public.staff AS t2 ON staff.boss = t2.id",
            "public.staff JOIN public.staff AS t2 ON t2.boss = staff.id",
        ]),
        (&["flights", "airports"], &[
            "public.flights JOIN public.airports ON flights.origin = airports.code",
            "public.flights JOIN public.airports ON flights.destination = airports.code",
        ]),
        (&["airports", "airports"], &[
            "public.airports JOIN public.flights ON flights.origin = airports.code \
             JOIN public.airports AS t2 ON flights.destination = t2.code",
            "public.airports JOIN public.flights ON flights.destination = airports.code \
             JOIN public.airports AS t2 ON flights.origin = t2.code",
        ]),
        (&["Order", "public.\"user\""], &[concat!(
            r#"public."Order" JOIN public."user" ON "user"."from" = "Order"."select" "#,
            r#"AND "user"."Shop ""id""" = "Order"."shopId""#,
        )]),
        (&["staff", "Old.hr.staff"], &[r#"public.staff JOIN "Old.hr".staff AS t2 ON t2.successor = staff.id"#]),
        (&["leaves", "badges"], &[concat!(
            r#""Old.hr".leaves JOIN "Old.hr".staff ON leaves.person = staff.id "#,
            "JOIN public.staff AS t2 ON staff.successor = t2.id JOIN public.badges ON badges.holder = t2.id",
        )]),
        (&["tickets", "staff"], &["public.tickets JOIN public.events ON tickets.event = events.id \
            JOIN public.staff ON events.host = staff.id"]),
        (&["events", "tickets"], &["public.events JOIN public.tickets ON tickets.event = events.id"]),
        (&["staff", "events_first"], &["public.staff JOIN public.events_first ON events_first.host = staff.id"]),
        (&["tickets", "events_new"], &["public.tickets JOIN public.events_new ON tickets.event = events_new.id"]),
        (&["events_old", "tickets_one"], &["public.events_old JOIN public.tickets_one ON tickets_one.event = events_old.id"]),
        (&["badges", "desks", "events"], &["public.badges JOIN public.staff ON badges.holder = staff.id \
            JOIN public.events ON events.host = staff.id JOIN public.desks ON desks.sitter = staff.id"]),
        (&["streets", "cities"], &["public.streets JOIN public.cities ON streets.city = cities.id"]),
    ];
    each(cases, |(tables, expected)| {
        let ways = ways(&client, tables);
        let clauses: Vec<_> = ways.iter().map(|(clause, _)| &clause["FROM ".len()..]).collect();
        assert_eq!(clauses, expected);
        for (clause, fans_out) in &ways {
            assert_eq!(repeats(&client, clause), *fans_out, "{clause}");
        }
    });
}

#[test]
fn a_clause_compares_as_its_key_does() {
    let (db, client) = serve(
        "CREATE SCHEMA off_path; CREATE EXTENSION citext SCHEMA off_path; CREATE EXTENSION btree_gist;
         CREATE TABLE tags (name off_path.citext PRIMARY KEY); INSERT INTO tags VALUES ('red');
         CREATE TABLE uses (tag off_path.citext REFERENCES tags); INSERT INTO uses VALUES ('RED');
         CREATE TABLE lands (code text COLLATE \"C\" PRIMARY KEY); INSERT INTO lands VALUES ('at');
         CREATE TABLE towns (land text COLLATE \"POSIX\" REFERENCES lands); INSERT INTO towns VALUES ('at')",
    );
    assert!(!repeats(&client, &ways(&client, &["towns", "lands"])[0].0));
    assert!(!repeats(&client, &ways(&client, &["uses", "tags"])[0].0));
    if pg_version() >= 18 {
        db.sql(
            "CREATE TABLE prices (id int, span int4range, PRIMARY KEY (id, span WITHOUT OVERLAPS));
             CREATE TABLE offers (id int, span int4range, FOREIGN KEY (id, PERIOD span) REFERENCES prices);
             INSERT INTO prices VALUES (1, '[1,5)'), (1, '[5,9)'); INSERT INTO offers VALUES (1, '[3,7)')",
        );
        let (clause, fans_out) = &ways(&client, &["offers", "prices"])[0];
        assert!(*fans_out && repeats(&client, clause));
    }
}

#[test]
fn what_cannot_be_joined_is_explained() {
    let (_db, client) = serve(&format!("{SCHEMA} CREATE SCHEMA other CREATE TABLE leaves ()"));
    let join = |tables: &[&str]| client.call("join_path", json!({"tables": tables}));
    each([["staff", "bosses"], ["staff", "flights"]], |tables| {
        let result = join(&tables).ok();
        assert_eq!(result["rows"], json!([]));
        assert!(result["note"].as_str().unwrap().contains("No foreign keys"));
    });
    join(&["staff"]).error_with("invalid_input", &["2 to 14"]);
    join(&["staff"; 15]).error_with("invalid_input", &["2 to 14"]);
    join(&["staff", "bagdes"]).error_with("invalid_input", &["badges"]);
    join(&["staff", "leaves"]).error_with("invalid_input", &["\"Old.hr\".leaves", "other.leaves"]);
}

#[test]
fn past_ten_ways_the_result_is_cut() {
    let keys =
        |count| Vec::from_iter((0..count).map(|at| format!("k{at} int REFERENCES hub"))).join(",");
    let (_db, client) = serve(&format!(
        "CREATE TABLE hub (id int PRIMARY KEY); CREATE TABLE ten ({}); CREATE TABLE eleven ({})",
        keys(10),
        keys(11)
    ));
    each([("ten", false), ("eleven", true)], |(table, is_cut)| {
        let result = client.call("join_path", json!({"tables": [table, "hub"]})).ok();
        assert_eq!((&result["rowCount"], &result["truncated"]), (&json!(10), &json!(is_cut)));
    });
}

#[test]
fn a_way_that_cannot_fan_out_is_found_among_many_through_a_hub() {
    let owners = Vec::from_iter((0..50).map(|at| format!("a{at} int REFERENCES users"))).join(",");
    let (_db, client) = serve(&format!(
        "CREATE TABLE users (id int PRIMARY KEY); CREATE TABLE accounts (id int PRIMARY KEY, {owners});
         CREATE TABLE contacts (id int PRIMARY KEY, account int REFERENCES accounts);
         CREATE TABLE deals ({owners}, contact int REFERENCES contacts)"
    ));
    let ways = ways(&client, &["deals", "accounts"]);
    assert!(ways[0].0.contains("contacts") && !ways[0].1 && ways[1].1, "{ways:?}");
}

#[test]
fn a_table_named_three_times_gives_each_way_once() {
    let (_db, client) = serve("CREATE TABLE t (id int PRIMARY KEY, up int REFERENCES t)");
    let ways = ways(&client, &["t"; 3]);
    assert_eq!(std::collections::HashSet::<_>::from_iter(&ways).len(), ways.len());
    let chain = "FROM public.t JOIN public.t AS t2 ON t.up = t2.id \
        JOIN public.t AS t3 ON t2.up = t3.id";
    assert_eq!(ways[0], (chain.into(), false));
}

const NODES: usize = 9;

#[test]
fn on_random_graphs_the_shortest_way_is_as_short_as_brute_force_finds() {
    let mut random = Random(1);
    let mut below = |bound: usize| random.below(bound as u64) as usize;
    let graphs: Vec<Vec<_>> = (0..12)
        .map(|extra| (0..6 + extra).map(|_| (below(NODES), below(NODES))).collect())
        .collect();
    let mut setup = String::from("BEGIN;");
    for (graph, edges) in graphs.iter().enumerate() {
        for node in 0..NODES {
            setup += &format!("CREATE TABLE g{graph}_{node} (id int PRIMARY KEY);");
        }
        for (key, (from, to)) in edges.iter().enumerate() {
            setup +=
                &format!("ALTER TABLE g{graph}_{from} ADD k{key} int REFERENCES g{graph}_{to};");
        }
    }
    let (db, client) = serve(&(setup + "COMMIT"));
    let (mut queries, mut islands) = (String::new(), 0);
    for (graph, edges) in graphs.iter().enumerate() {
        for count in [2, 2, 3, 3, 4, 5] {
            let mut rest = Vec::from_iter(0..NODES);
            let wanted: Vec<_> = (0..count).map(|_| rest.remove(below(rest.len()))).collect();
            let names: Vec<_> = wanted.iter().map(|node| format!("g{graph}_{node}")).collect();
            let ways = ways(&client, &Vec::from_iter(names.iter().map(String::as_str)));
            let fewest = fewest_joins(edges, &wanted);
            assert_eq!(ways.is_empty(), fewest.is_none(), "{wanted:?} in {edges:?}");
            islands += usize::from(ways.is_empty());
            let shortest = ways.iter().map(|(clause, _)| clause.matches(" JOIN ").count()).min();
            assert_eq!(shortest, fewest, "{ways:?} in {edges:?}");
            for (clause, _) in ways {
                queries += &format!("SELECT {}.id {clause};", names.join(".id, "));
            }
        }
    }
    assert!((1..36).contains(&islands), "{islands} of 72 had no way");
    db.sql(&queries);
}

/// Tries every set of nodes that holds the wanted ones.
fn fewest_joins(edges: &[(usize, usize)], wanted: &[usize]) -> Option<usize> {
    let has = |set: u32, node: usize| set >> node & 1 == 1;
    let is_connected = |&set: &u32| {
        let mut reached = 1 << wanted[0];
        for &(a, b) in edges.iter().cycle().take(NODES * edges.len()) {
            if has(reached, a) || has(reached, b) {
                reached |= set & (1 << a | 1 << b);
            }
        }
        reached == set
    };
    let sets = (0..1 << NODES).filter(|&set| wanted.iter().all(|&node| has(set, node)));
    sets.filter(is_connected).map(|set| set.count_ones() as usize - 1).min()
}

#[test]
fn keys_declared_on_partitions_join_the_whole_table() {
    let (db, client) = serve(
        "CREATE TABLE staff (id int PRIMARY KEY); CREATE TABLE customer (id int PRIMARY KEY);
         CREATE TABLE pay (year int, staff int, customer int) PARTITION BY LIST (year);
         CREATE TABLE pay_1 PARTITION OF pay (staff REFERENCES staff, customer REFERENCES customer) FOR VALUES IN (1);
         CREATE TABLE pay_2 PARTITION OF pay (staff REFERENCES staff, customer REFERENCES customer) FOR VALUES IN (2);
         CREATE UNIQUE INDEX ON pay_1 (staff)",
    );
    let only = |tables: &[&str], clause: &str, fans_out| {
        assert_eq!(ways(&client, tables), [(format!("FROM public.staff JOIN {clause}"), fans_out)]);
    };
    let whole = "public.pay ON pay.staff = staff.id";
    let onward = format!("{whole} JOIN public.customer ON pay.customer = customer.id");
    only(&["staff", "customer"], &onward, true);
    only(&["staff", "pay_1"], "public.pay_1 ON pay_1.staff = staff.id", false);
    db.sql("REVOKE ALL ON pay_1, pay_2 FROM :read");
    only(&["staff", "pay"], whole, true);
}

#[test]
fn ways_that_join_the_same_rows_show_once() {
    let (_db, client) = serve(
        "CREATE TABLE a (id int PRIMARY KEY, x int, UNIQUE (id, x));
         CREATE TABLE b (id int PRIMARY KEY REFERENCES a); ALTER TABLE a ADD FOREIGN KEY (id) REFERENCES b;
         CREATE TABLE c (id int, x int, FOREIGN KEY (id, x) REFERENCES a (id, x),
             FOREIGN KEY (x, id) REFERENCES a (x, id))",
    );
    for tables in [["a", "b"], ["a", "c"]] {
        assert_eq!(client.call("join_path", json!({"tables": tables})).ok()["rowCount"], 1);
    }
}
