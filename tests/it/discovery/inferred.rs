//! Keys that nobody has declared, and the order of the ways.

use serde_json::json;

use super::{about, serve, whole_ways};
use crate::harness::each;

#[test]
fn keys_are_inferred_from_names_types_and_values() {
    let (_db, client) = serve(
        "CREATE TABLE users (id int PRIMARY KEY); CREATE TABLE ci_stages (id int PRIMARY KEY);
         CREATE TABLE ci_jobs (id int PRIMARY KEY, stage_id int, created_by int);
         CREATE TABLE books (isbn text PRIMARY KEY); CREATE TABLE loans (isbn text, \"borrowingUserId\" int8);
         CREATE TABLE dim_store (store_key int, town text); CREATE TABLE fact_sale (store_key int);
         CREATE TABLE ports (code text PRIMARY KEY); INSERT INTO ports VALUES ('AMS'), ('OSL'), ('HEL'), ('RIX');
         CREATE TABLE trips (origin text); INSERT INTO trips VALUES ('AMS'), ('OSL'), ('HEL'), ('AMS');
         CREATE TABLE merge_requests (id int PRIMARY KEY); INSERT INTO merge_requests VALUES (1);
         CREATE TABLE notes (noteable_type text, noteable_id int); INSERT INTO notes VALUES ('MergeRequest', 1), ('Issue', 1);
         CREATE TABLE plans (id uuid PRIMARY KEY); CREATE TABLE bills (plan_id int);
         CREATE TABLE tags (id int PRIMARY KEY); INSERT INTO tags VALUES (1), (2);
         CREATE TABLE scans (tag_id int); INSERT INTO scans VALUES (9001), (9002), (9003)",
    );
    let cases = [
        (["ci_jobs", "ci_stages"], Some("ci_jobs.stage_id = ci_stages.id")),
        (["ci_jobs", "users"], Some("ci_jobs.created_by = users.id")),
        (["books", "loans"], Some("loans.isbn = books.isbn")),
        (["loans", "users"], Some("loans.\"borrowingUserId\" = users.id")),
        (["fact_sale", "dim_store"], Some("fact_sale.store_key = dim_store.store_key")),
        (["trips", "ports"], Some("trips.origin = ports.code")),
        (
            ["notes", "merge_requests"],
            Some("notes.noteable_id = merge_requests.id AND notes.noteable_type = 'MergeRequest'"),
        ),
        // The type column names no user, the types differ, and the values do not meet.
        (["notes", "users"], None),
        (["bills", "plans"], None),
        (["scans", "tags"], None),
    ];
    each(cases, |(tables, expected)| {
        let ways = whole_ways(&client, &tables);
        assert_eq!(ways.first().map(|way| way.0.split_once(" ON ").unwrap().1), expected);
        for (clause, _, is_inferred, _) in ways {
            assert!(is_inferred);
            client.query(&format!("SELECT count(*) {clause}")).ok();
        }
    });
    let key = json!({"columns": ["store_key"], "schema": "public", "table": "dim_store", "referencedColumns": ["store_key"]});
    assert_eq!(about(&client, "fact_sale")["inferredKeys"], json!([key]));
}

#[test]
fn the_way_that_a_person_would_mean_comes_first() {
    let (_db, client) = serve(
        "CREATE TABLE org (id int PRIMARY KEY); CREATE TABLE plan (id int PRIMARY KEY, org_id int NOT NULL REFERENCES org);
         CREATE TABLE invoice (org_id int NOT NULL REFERENCES org, plan_id int);
         CREATE TABLE office (org_id int NOT NULL REFERENCES org);
         CREATE TABLE usr (id int PRIMARY KEY); CREATE TABLE grp (id int PRIMARY KEY, created_by int NOT NULL REFERENCES usr);
         CREATE TABLE membership (usr_id int NOT NULL REFERENCES usr, grp_id int NOT NULL REFERENCES grp)",
    );
    let (clause, _, is_inferred, caution) = whole_ways(&client, &["invoice", "plan"]).remove(0);
    assert!(clause.ends_with("ON invoice.plan_id = plan.id") && is_inferred, "{clause}");
    assert!(caution.unwrap().contains("invoice.plan_id is null"));
    let (clause, _, is_inferred, caution) = whole_ways(&client, &["office", "plan"]).remove(0);
    assert!(!is_inferred && caution.unwrap().contains("only share org"), "{clause}");

    let ways = whole_ways(&client, &["usr", "grp"]);
    assert!(
        ways.len() == 2 && ways[0].0.contains("created_by") && ways[1].0.contains("membership"),
        "{ways:?}"
    );
    let chain = "FROM public.usr JOIN public.membership ON membership.usr_id = usr.id \
        JOIN public.grp ON membership.grp_id = grp.id";
    assert_eq!(
        whole_ways(&client, &["usr", "membership", "grp"])[0],
        (chain.into(), true, false, None)
    );
}

#[test]
fn a_name_that_only_looks_like_a_key_gives_no_wrong_join() {
    let (_db, client) = serve(
        r#"CREATE TABLE users (id int8 PRIMARY KEY, email text UNIQUE); CREATE TABLE events (user_id text);
           CREATE TABLE dim_client (client_key int PRIMARY KEY, client_id int); CREATE TABLE sales (client_id int);
           CREATE TABLE items (id int PRIMARY KEY); CREATE TABLE versions (item_type text, item_id int);
           INSERT INTO versions VALUES ('Item', 1), ('User', 1);
           CREATE TABLE lands (code char(3) COLLATE "C" PRIMARY KEY); INSERT INTO lands VALUES ('US'), ('DE'), ('FR');
           CREATE TABLE towns (land_code varchar COLLATE "POSIX"); INSERT INTO towns TABLE lands;
           CREATE TABLE stock (s_part int, s_depot int, s_count int, PRIMARY KEY (s_part, s_depot));
           CREATE TABLE picks (p_part int, p_depot int, p_count int);
           CREATE TABLE "Account" (id text PRIMARY KEY, "providerAccountId" text, "accountNumber" text)"#,
    );
    let cases = [
        (["events", "users"], "events.user_id = users.id::text", false),
        (["sales", "dim_client"], "sales.client_id = dim_client.client_id", true),
        (
            ["versions", "items"],
            "versions.item_id = items.id AND versions.item_type = 'Item'",
            false,
        ),
        (
            ["versions", "users"],
            "versions.item_id = users.id AND versions.item_type = 'User'",
            false,
        ),
        (["towns", "lands"], r#"towns.land_code = lands.code COLLATE "default""#, false),
        (
            ["picks", "stock"],
            "picks.p_part = stock.s_part AND picks.p_depot = stock.s_depot",
            false,
        ),
    ];
    each(cases, |(tables, expected, can_repeat)| {
        let (clause, fans_out, ..) = whole_ways(&client, &tables).remove(0);
        assert_eq!((clause.split_once(" ON ").unwrap().1, fans_out), (expected, can_repeat));
        client.query(&format!("SELECT count(*) {clause}")).ok();
    });
    assert_eq!(about(&client, "Account")["inferredKeys"], json!(null));
}

#[test]
fn a_column_with_just_a_table_s_name_refers_to_it() {
    let (_db, client) = serve(
        "CREATE TABLE country (name text, code varchar(4) PRIMARY KEY);
         CREATE TABLE province (name text, country varchar(4), PRIMARY KEY (name, country));
         CREATE TABLE city (name text, province text, country varchar(4), PRIMARY KEY (name, province, country));
         CREATE TABLE river (name text PRIMARY KEY); CREATE TABLE lake (name text PRIMARY KEY);
         CREATE TABLE flows_through (river text, lake text);
         CREATE TABLE treaty (id int PRIMARY KEY, country1 varchar(4));
         CREATE TABLE team (id int PRIMARY KEY); CREATE TABLE game (id int PRIMARY KEY, home_team int);
         CREATE TABLE level (id int PRIMARY KEY); CREATE TABLE tank (id int PRIMARY KEY, max_level int)",
    );
    let cases = [
        (["city", "province"], "city.province = province.name AND city.country = province.country"),
        (["province", "country"], "province.country = country.code"),
        (["river", "lake"], "flows_through.lake = lake.name"),
        (["treaty", "country"], "treaty.country1 = country.code"),
        (["game", "team"], "game.home_team = team.id"),
    ];
    each(cases, |(tables, expected)| {
        let (clause, ..) = &whole_ways(&client, &tables)[0];
        assert!(clause.contains(expected), "{clause}");
    });
    assert_eq!(about(&client, "tank").get("inferredKeys"), None, "a measure refers to nothing");
}
