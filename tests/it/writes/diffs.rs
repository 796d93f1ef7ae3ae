//! The rows that a write shows.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Client, Config, Database, Pooler, Proxy, each};

const LIBRARY: &str = "
    CREATE TABLE members (card int PRIMARY KEY, fees numeric(5, 2), note text, pin text);
    CREATE TABLE holds (card int REFERENCES members ON DELETE CASCADE, book int);
    INSERT INTO members VALUES (1, 4.50, NULL, 'p1'), (2, 0, repeat('é', 5000), 'p2');
    INSERT INTO holds VALUES (1, 12), (2, 13);";

#[track_caller]
fn diff(client: &Client, sql: &str) -> Value {
    client.call("execute_sql", json!({"sql": sql, "dry_run": true})).ok()["diff"].take()
}

#[test]
fn a_dry_run_shows_each_row_with_its_cascade_also_through_a_pooler() {
    let db = Database::new(LIBRARY);
    let pooler = Pooler::new(&db, 4);
    each([db.write.port, pooler.port], |port| {
        let client = Config::with_logins(&db.read.via(port), &db.write.via(port)).serve();
        let paid = client
            .call("execute_sql", json!({"sql": "UPDATE members SET fees = 0", "dry_run": true}));
        let row =
            r#"[{"op":"update","key":{"card":1},"before":{"fees":4.50},"after":{"fees":0.00}}]"#;
        assert!(paid.text.contains(row), "{}", paid.text);
        let note = format!("{}…[10000 bytes]", "é".repeat(200));
        let member = json!({"card": 2, "fees": 0.0, "note": note, "pin": "p2"});
        let expected = json!([
            {"schema": "public", "table": "members", "rows": [{"op": "delete", "key": {"card": 2}, "before": member}]},
            {"schema": "public", "table": "holds", "rows": [{"op": "delete", "before": {"card": 2, "book": 13}}]},
        ]);
        assert_eq!(diff(&client, "DELETE FROM members WHERE card = 2"), expected);
        let tail =
            diff(&client, "UPDATE members SET note = repeat('é', 4999) || 'è' WHERE card = 2");
        let ends = ["before", "after"].map(|side| &tail[0]["rows"][0][side]["note"]);
        let end = |last| json!(format!("…{}{last}", "é".repeat(40)));
        assert_eq!(ends, [&end('é'), &end('è')]);
    });
}

#[test]
fn a_committed_insert_shows_three_of_its_own_rows_and_list_writes_has_all() {
    let db = Database::new(
        "CREATE TABLE items (id int PRIMARY KEY, n int); CREATE TABLE log (id int);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN INSERT INTO log VALUES (NEW.id); RETURN NEW; END';
         CREATE TRIGGER note AFTER INSERT ON items FOR EACH ROW EXECUTE FUNCTION note()",
    );
    let client = Config::new(&db).serve();
    // How many rows of a table are shown, and how many more are counted.
    let shown = |result: &Value, table: &str| {
        let diff =
            result["diff"].as_array().unwrap().iter().find(|it| it["table"] == table).unwrap();
        (diff["rows"].as_array().unwrap().len(), diff["more"].as_u64().unwrap_or(0))
    };
    let insert = "INSERT INTO items SELECT generate_series(1, 10)";
    let tried = client.call("execute_sql", json!({"sql": insert, "dry_run": true})).ok();
    assert_eq!(shown(&tried, "items"), (10, 0));
    let written = client.execute(insert).ok();
    assert_eq!([shown(&written, "items"), shown(&written, "log")], [(3, 7), (10, 0)]);
    let tables = client.call("list_writes", json!({"id": written["undo"]})).column("table");
    assert_eq!(tables.as_array().unwrap().iter().filter(|it| *it == "items").count(), 10);

    let rows = Vec::from_iter((11..=15).map(|id| json!({"id": id})));
    let by_tool = client.call("insert_rows", json!({"table": "items", "rows": rows})).ok();
    assert_eq!(shown(&by_tool, "items"), (3, 2));
    let upsert =
        "INSERT INTO items SELECT generate_series(15, 20) ON CONFLICT (id) DO UPDATE SET n = 1";
    assert_eq!(shown(&client.execute(upsert).ok(), "items"), (6, 0));
    let deleted = client.execute("DELETE FROM items WHERE id <= 8").ok();
    let restored = client.call("undo", json!({"id": deleted["undo"]})).ok();
    assert_eq!([shown(&deleted, "items"), shown(&restored, "items")], [(8, 0); 2]);
}

#[test]
fn a_diff_holds_only_what_the_caller_could_read() {
    let db = Database::new(LIBRARY);
    let delete = json!({"table": "members", "where": [{"column": "card", "op": "=", "value": 1}], "dry_run": true});
    let shown =
        |config: Config| config.serve().call("delete_rows", &delete).ok()["diff"].to_string();
    let with = |tools: &[&str]| Config::new(&db).caller("tools", tools);
    assert_eq!(shown(with(&["delete_rows"])), "null");
    let narrowed =
        shown(with(&["delete_rows", "read_rows"]).caller("tables", json!(["public.members"])));
    assert!(narrowed.contains("p1") && !narrowed.contains("book"), "{narrowed}");
    db.sql(
        "REVOKE SELECT ON members, holds FROM :read; GRANT SELECT (card, fees) ON members TO :read",
    );
    let granted = shown(Config::new(&db));
    assert!(
        granted.contains("4.5") && !granted.contains("p1") && !granted.contains("book"),
        "{granted}"
    );
}

#[test]
fn rows_that_cannot_be_captured_are_unseen_and_the_rest_are_counted() {
    let db =
        Database::new(&format!("{LIBRARY} INSERT INTO holds SELECT 1, generate_series(1, 149)"));
    let config = || Config::new(&db).set("limits.write_rows", 1000);
    let holds =
        |config: Config| diff(&config.serve(), "DELETE FROM holds WHERE card = 1")[0].take();
    let many = holds(config());
    assert_eq!((many["rows"].as_array().unwrap().len(), &many["more"]), (100, &json!(50)));
    let small = holds(config().set("limits.bytes", 1000));
    assert!(small.to_string().len() <= 1000);
    assert_eq!(
        small["rows"].as_array().unwrap().len() as u64 + small["more"].as_u64().unwrap(),
        150
    );

    let is_unseen = |table: Value, why: &str| {
        assert!(table["unseen"].as_str().unwrap().contains(why), "{table}")
    };
    is_unseen(holds(config().set("databases.db.max_connections", 1)), "second connection");
    db.sql("ALTER ROLE :write SET default_transaction_isolation = 'repeatable read'");
    assert_eq!(holds(config()), many);
}

#[test]
fn json_s_null_is_not_shown_as_sql_s() {
    let db = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, j jsonb); INSERT INTO t VALUES (1, 'null')",
    );
    let client = Config::new(&db).serve();
    each([("NULL", json!(null)), (r#"'"null"'"#, json!(r#""null""#))], |(value, after)| {
        let row = diff(&client, &format!("UPDATE t SET j = {value}"))[0]["rows"][0].take();
        assert_eq!([&row["before"]["j"], &row["after"]["j"]], [&json!("null"), &after]);
    });
}

#[test]
fn under_row_security_a_diff_is_whole_or_unseen_and_holds_only_the_reader_s_rows() {
    let db = Database::new(&format!(
        "{LIBRARY} INSERT INTO holds VALUES (2, 99);
         ALTER TABLE members ENABLE ROW LEVEL SECURITY; ALTER TABLE holds ENABLE ROW LEVEL SECURITY;
         CREATE POLICY w ON members TO :write USING (true); CREATE POLICY w ON holds USING (book < 50);
         CREATE POLICY r ON members TO :read USING (EXISTS (SELECT FROM holds WHERE card = members.card));
         CREATE POLICY owing ON members AS RESTRICTIVE TO :read USING (fees > 0)"
    ));
    let client = Config::new(&db).serve();
    let both = client.execute("UPDATE members SET pin = 'new'").ok()["diff"].take();
    let row = json!({"op": "update", "key": {"card": 1}, "before": {"pin": "p1"}, "after": {"pin": "new"}});
    assert_eq!((&both[0]["rows"], &both[0]["more"]), (&json!([row]), &json!(1)));
    // The cascade takes a hold that no policy shows.
    let unseen = diff(&client, "DELETE FROM members WHERE card = 2")[1]["unseen"].take();
    assert!(unseen.as_str().unwrap().contains("row security"));

    let dump =
        || db.sql("SELECT t::text FROM members t UNION ALL SELECT t::text FROM holds t ORDER BY 1");
    let (first, deleted) = (dump(), client.execute("DELETE FROM members WHERE card = 1").ok());
    assert_eq!(deleted["diff"][0]["rows"][0]["before"]["pin"], "new");
    client.call("undo", json!({"id": deleted["undo"]})).ok();
    assert_eq!(dump(), first);
}

#[test]
fn rows_of_large_tables_are_found_by_index_in_three_round_trips_and_one_for_each_cascade() {
    let db = Database::new(
        "CREATE TABLE big_a (id int PRIMARY KEY, n int); CREATE TABLE log (id int, filler text);
         CREATE TABLE big_b (id int PRIMARY KEY, a int REFERENCES big_a ON DELETE CASCADE);
         CREATE TABLE big_c (id int PRIMARY KEY, b int REFERENCES big_b ON DELETE SET NULL);
         INSERT INTO big_a SELECT i, i FROM generate_series(1, 20000) i;
         INSERT INTO big_b TABLE big_a; INSERT INTO big_c TABLE big_a; INSERT INTO log TABLE big_a;
         CREATE INDEX ON big_b (a); CREATE INDEX ON big_c (b); ANALYZE;
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN INSERT INTO log VALUES (NEW.id); RETURN NULL; END $$;
         CREATE TRIGGER note AFTER UPDATE ON big_a FOR EACH ROW EXECUTE FUNCTION note()",
    );
    let seven = json!([{"column": "id", "op": "=", "value": 7}]);
    let sql = |sql: &str| ("execute_sql", json!({"sql": sql}));
    // Each write, its tables, and the round trips that it takes more than one that shows no rows.
    let cases = [
        (("update_rows", json!({"table": "big_a", "set": {"n": 0}, "where": seven})), 2, 3),
        (
            sql(
                "UPDATE big_a a SET n = b.id + 1 FROM big_b b WHERE a.id = b.a AND b.id = 8 RETURNING n;",
            ),
            2,
            3,
        ),
        (
            sql("INSERT INTO big_a VALUES (9, 0), (-1, 0) ON CONFLICT (id) DO UPDATE SET n = 0"),
            2,
            3,
        ),
        (sql("DELETE FROM big_a WHERE id = 10"), 3, 5),
        // These two need a scan after all.
        (sql("UPDATE big_c SET id = -id WHERE id = 11"), 1, 5),
        // Here the locator does not fit behind the statement, which costs a first attempt too.
        (sql("DELETE FROM big_c WHERE id = 12; -- done"), 1, 6),
    ];
    let dump = || {
        db.sql("SELECT md5(string_agg(t::text, '' ORDER BY t)) FROM (TABLE big_a UNION ALL TABLE big_b UNION ALL TABLE big_c) t")
    };
    each(cases, |((tool, arguments), tables, round_trips)| {
        let run = |arguments: &Value, tools: &[&str]| {
            let proxy = Proxy::new(db.read.port);
            let config = Config::with_logins(&db.read, &db.write.via(proxy.port));
            let client = config.caller("tools", tools).serve();
            proxy.delay(Duration::from_millis(20));
            client.call(tool, arguments).ok();
            proxy.round_trips_from(b"big_")
        };
        let (mut dry, first) = (arguments.clone(), dump());
        dry["dry_run"] = true.into();
        // On a busy machine an answer can come between two writes that do not wait for it.
        let extra = |_| run(&dry, &[tool, "read_rows"]).checked_sub(run(&dry, &[tool]));
        assert!((0..4).map(extra).any(|it| it == Some(round_trips)), "{:?}", extra(0));
        let client = Config::new(&db).serve();
        let result = client.call(tool, &arguments).ok();
        let diff = result["diff"].as_array().unwrap();
        assert!(
            diff.len() == tables && diff.iter().all(|it| it["rows"][0].is_object()),
            "{result}"
        );
        assert_eq!(
            result["columns"].as_array().unwrap().len(),
            arguments.to_string().matches("RETURNING").count()
        );
        client.call("undo", json!({"id": result["undo"]})).ok();
        assert_eq!(dump(), first);
    });
}

#[test]
fn a_write_that_changes_what_a_policy_reads_shows_no_hidden_or_unchanged_row() {
    let db = Database::new(
        "CREATE TABLE teams (id int); CREATE TABLE parents (id int PRIMARY KEY);
         CREATE TABLE docs (id int PRIMARY KEY, parent int REFERENCES parents ON DELETE CASCADE, team int);
         CREATE TABLE notes (doc int REFERENCES docs); ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
         INSERT INTO teams VALUES (1); INSERT INTO parents VALUES (1), (2); INSERT INTO docs VALUES (1, 1, 9), (2, 2, 1);
         CREATE POLICY own ON docs USING (team IN (TABLE teams))",
    );
    let client = Config::new(&db).serve();
    let docs = |statements: &[&str], dry_run: bool| {
        let statements = Vec::from_iter(statements.iter().map(|sql| json!({"sql": sql})));
        let result = client
            .call(
                "execute_batch",
                json!({"statements": statements, "dry_run": dry_run, "no_undo": true}),
            )
            .ok();
        result["diff"].as_array().unwrap().iter().find(|it| it["table"] == "docs").unwrap().clone()
    };
    let offset =
        ["INSERT INTO notes VALUES (2)", "DELETE FROM parents WHERE id = 1", "DELETE FROM teams"];
    assert!(docs(&offset, true)["unseen"].is_string());
    db.sql("ALTER POLICY own ON docs USING (team = 1 AND current_setting('app.blind', true) IS DISTINCT FROM 'on')");
    let blinded = [offset[0], offset[1], "SELECT set_config('app.blind', 'on', true)"];
    assert!(docs(&blinded, true)["unseen"].is_string());
    db.sql("ALTER POLICY own ON docs USING (team IN (TABLE teams)); ALTER ROLE :write BYPASSRLS");
    assert_eq!(
        docs(&["UPDATE docs SET parent = 1 WHERE id = 2"], false)["rows"][0]["after"],
        json!({"parent": 1})
    );
    each([true, false], |dry_run| {
        let hidden =
            docs(&["DELETE FROM teams", "UPDATE docs SET parent = 2 WHERE id = 2"], dry_run);
        assert_eq!((&hidden["rows"], &hidden["more"]), (&json!([]), &json!(1)));
    });
}

#[test]
fn a_table_is_shown_through_the_ancestors_that_the_caller_may_use_and_under_their_policies() {
    let db = Database::new(
        "CREATE TABLE events (id int PRIMARY KEY); CREATE TABLE recent (own text) INHERITS (events);
         INSERT INTO recent VALUES (1, 'hidden'), (2, 'hidden'); REVOKE ALL ON recent FROM :read;
         ALTER TABLE events ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON events USING (id = 1);
         CREATE POLICY w ON events TO :write USING (true);
         CREATE TABLE people (id int PRIMARY KEY, ssn text) PARTITION BY LIST (id);
         CREATE TABLE few PARTITION OF people DEFAULT; INSERT INTO few VALUES (1, 'hidden');
         REVOKE ALL ON few FROM :read; GRANT SELECT (id) ON few TO :read",
    );
    let deleted = |tables: Value, table: &str| {
        let config = Config::new(&db).caller("tools", ["read_rows", "delete_rows"]);
        let all = json!([{"column": "id", "op": ">", "value": 0}]);
        let call = json!({"table": table, "where": all, "dry_run": true});
        config.caller("tables", tables).serve().call("delete_rows", call).ok()["diff"][0].take()
    };
    let rows = json!([{"op": "delete", "before": {"id": 1}}]);
    let shown = |table| json!({"schema": "public", "table": table, "rows": rows, "more": 1});
    assert_eq!(deleted(json!(["public.events"]), "events"), shown("events"));
    assert_eq!(deleted(json!(["public.events", "public.recent"]), "events"), shown("events"));
    db.sql(
        "CREATE TABLE log (n int); CREATE FUNCTION lock() RETURNS trigger LANGUAGE plpgsql AS
           'BEGIN LOCK log; INSERT INTO log VALUES (1); RETURN NULL; END';
         CREATE TRIGGER lock AFTER DELETE ON events EXECUTE FUNCTION lock()",
    );
    assert!(deleted(json!(["public.events"]), "events")["unseen"].is_string());
    db.sql("GRANT SELECT (id) ON recent TO :read; REVOKE ALL ON events FROM :read");
    assert_eq!(deleted(json!(["public.recent"]), "recent")["rows"][1]["before"], json!({"id": 2}));
    assert_eq!(deleted(json!(["public.few"]), "few")["rows"][0]["before"], json!({"id": 1}));
}

#[test]
fn a_table_whose_name_a_migration_has_moved_is_unseen() {
    let db = Database::new(
        "CREATE SCHEMA live AUTHORIZATION :write; CREATE SCHEMA stage AUTHORIZATION :write; SET ROLE :write;
         CREATE TABLE live.t AS SELECT 1 AS id; CREATE TABLE stage.t AS SELECT 2 AS id; RESET ROLE;
         GRANT USAGE ON SCHEMA live, stage TO :read; GRANT SELECT ON live.t, stage.t TO :read;
         GRANT CREATE ON DATABASE :db TO :write",
    );
    let client = Config::new(&db).serve();
    let cases = [
        ("ALTER TABLE live.t RENAME TO u; INSERT INTO live.u VALUES (3)", true),
        (
            "CREATE TABLE p (id int) PARTITION BY LIST (id); ALTER TABLE p ATTACH PARTITION live.t DEFAULT; INSERT INTO p VALUES (3)",
            true,
        ),
        ("ALTER TABLE live.t RENAME id TO n; INSERT INTO live.t VALUES (3)", true),
        (
            "ALTER SCHEMA live RENAME TO old; ALTER SCHEMA stage RENAME TO live; DELETE FROM live.t",
            false,
        ),
    ];
    each(cases, |(script, dry_run)| {
        let statements = Vec::from_iter(script.split("; ").map(|sql| json!({"sql": sql})));
        let result = client
            .call("migrate", json!({"statements": statements, "dry_run": dry_run, "no_undo": true}))
            .ok();
        assert!(result["diff"][0]["unseen"].is_string(), "{result}");
    });
}

#[test]
fn long_json_shows_the_paths_that_have_changed_in_a_form_that_postgres_takes() {
    let db = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, j jsonb);
         INSERT INTO t VALUES (1, jsonb_build_object('a', repeat('x', 300), 'the plan', '{\"seats\": 5}'::jsonb))",
    );
    let client = Config::new(&db).serve();
    let row = diff(&client, "UPDATE t SET j = jsonb_set(j, '{the plan,seats}', '6')")[0]["rows"][0]
        .take();
    let path = r#"$."the plan".seats"#;
    assert_eq!([&row["before"]["j"], &row["after"]["j"]], [&json!({path: 5}), &json!({path: 6})]);
    assert_eq!(db.sql(&format!("SELECT jsonb_path_query(j, '{path}') FROM t")), "5");
}
