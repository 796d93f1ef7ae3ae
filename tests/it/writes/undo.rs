//! An undo is right, or it refuses and changes nothing.

use serde_json::json;

use super::{id_of, undo};
use crate::catalog::{entry, publish, with};
use crate::harness::{Config, Database, each};

const SHOP: &str = r#"
    CREATE TABLE members (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text UNIQUE, n int,
      twice int GENERATED ALWAYS AS (2 * n) STORED, friend int REFERENCES members);
    CREATE TABLE loans (id serial PRIMARY KEY, member int REFERENCES members ON DELETE CASCADE);
    CREATE TABLE odd (j json, b jsonb, f float8, m numeric, at timestamptz, span interval, raw bytea,
      tags text[], spot point, c char(3), long text);
    INSERT INTO members (name, n, friend) VALUES ('Ada', 1, 2), ('Bob', 2, 1), ('Cy', 3, NULL);
    INSERT INTO loans (member) VALUES (1), (2);
    INSERT INTO odd SELECT '{"a":  1}', 'null', 0.1::float8 + 0.2, 1.500, '2024-02-03 04:05:06.7+02',
      '-1 day +2 hours', '\x00ff', '{NULL,"NULL",""}', '(1,2)', 'a', repeat('é' || chr(39), 4000) FROM generate_series(1, 3);
    INSERT INTO odd DEFAULT VALUES;
    ALTER ROLE :write SET DateStyle = 'SQL, DMY'; ALTER ROLE :write SET TimeZone = 'Asia/Kolkata';
    ALTER ROLE :write SET IntervalStyle = sql_standard;"#;
const DUMP: &str = "SELECT t::text FROM members t UNION ALL SELECT t::text FROM loans t
    UNION ALL SELECT md5(t::text) FROM odd t ORDER BY 1";

#[test]
fn values_come_back_exactly_and_an_undo_can_be_undone() {
    let db = Database::new(SHOP);
    let (client, first) = (Config::new(&db).serve(), db.sql(DUMP));
    let writes = [
        "DELETE FROM members WHERE id < 3",
        "UPDATE members SET n = NULL, name = name || '!'",
        "DELETE FROM odd",
        "UPDATE odd SET b = NULL, f = 1 WHERE ctid <> (SELECT min(ctid) FROM odd)",
        "INSERT INTO odd SELECT * FROM odd",
        "WITH new AS (INSERT INTO members (name) VALUES ('Di') RETURNING id) INSERT INTO loans (member) TABLE new",
    ];
    each(writes, |sql| {
        let id = id_of(&client, sql);
        let second = db.sql(DUMP);
        assert_ne!(first, second);
        let undone = undo(&client, &id).ok();
        assert_eq!((db.sql(DUMP), &undone["differs"]), (first.clone(), &json!([])));
        undo(&client, &id).error_with("query_rejected", &["undone already"]);
        let again = undo(&client, &undone["undo"]).ok();
        assert_eq!(db.sql(DUMP), second);
        undo(&client, &again["undo"]).ok();
    });
    let listed = client.call("list_writes", "{}");
    assert_eq!(
        (&listed.column("tool")[0], &listed.column("undoable")[0]),
        (&json!("undo"), &json!(true))
    );
    assert_eq!(listed.column("undoable")[1], false);
}

#[test]
fn later_work_is_never_overwritten_or_deleted() {
    let cases = [
        (
            "UPDATE members SET n = 9",
            "UPDATE members SET n = 8 WHERE id = 3",
            r#"since the write. Columns: n. Rows: {"id":3}"#,
        ),
        ("UPDATE members SET n = 9", "DELETE FROM members WHERE id = 3", "rows are gone"),
        (
            "INSERT INTO members (name) VALUES ('Di')",
            "INSERT INTO loans (member) VALUES (4)",
            "later rows refer",
        ),
        (
            "INSERT INTO members (name) VALUES ('Di')",
            "UPDATE members SET n = 1 WHERE id = 4",
            "Columns: n",
        ),
        (
            "INSERT INTO loans (member) VALUES (3)",
            "ALTER TABLE loans ADD due date; UPDATE loans SET due = now()",
            "did not record",
        ),
        ("DELETE FROM members WHERE id = 3", "INSERT INTO members (name) VALUES ('Cy')", "23505"),
        ("DELETE FROM loans", "INSERT INTO loans VALUES (1, 3)", "have the keys"),
        ("UPDATE odd SET f = 1", "UPDATE odd SET m = 2", "without a key, have changed"),
        (
            "DELETE FROM odd WHERE j IS NULL",
            "ALTER TABLE odd ALTER f TYPE float8 USING f * 100",
            "structure has changed",
        ),
        ("DELETE FROM loans", "ALTER TABLE loans DROP member", "structure has changed"),
    ];
    each(cases, |(write, later, why)| {
        let db = Database::new(SHOP);
        let client = Config::new(&db).serve();
        let id = id_of(&client, write);
        db.sql(later);
        let (before, refusal) = (db.sql(DUMP), undo(&client, &id));
        assert!(
            refusal.refused().contains(why) && refusal.text.contains("not applied"),
            "{}",
            refusal.text
        );
        assert_eq!(db.sql(DUMP), before);
    });
}

#[test]
fn later_work_on_other_columns_and_a_new_column_are_no_obstacle() {
    let db = Database::new(SHOP);
    let client = Config::new(&db).serve();
    let ids = ["UPDATE members SET n = 9", "DELETE FROM loans"].map(|sql| id_of(&client, sql));
    db.sql("UPDATE members SET name = 'Eve' WHERE id = 3; ALTER TABLE loans ADD days int DEFAULT 7; VACUUM FULL members, loans");
    let differs = client.call("undo", json!({"ids": ids})).ok()["differs"].take();
    assert_eq!((&differs[0]["column"], &differs[0]["rows"]), (&json!("name"), &json!(1)));
    assert_eq!(
        db.sql("SELECT name, n FROM members WHERE id = 3; SELECT sum(days) FROM loans"),
        "Eve|3\n14"
    );
}

#[test]
fn a_trigger_s_changes_need_consent_and_its_history_stays() {
    let db = Database::new(
        "CREATE TABLE users (id int PRIMARY KEY, pin text, n int, updated_at timestamptz); CREATE TABLE history (id int);
         INSERT INTO users VALUES (1, 'old', 0, '2020-01-01');
         CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           IF NEW.pin <> OLD.pin THEN NEW.pin = md5(NEW.pin); END IF; NEW.updated_at = now();
           INSERT INTO history VALUES (NEW.id); RETURN NEW; END $$;
         CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON users FOR EACH ROW EXECUTE FUNCTION touch()",
    );
    let client = Config::new(&db).serve();
    let counts = || db.sql("SELECT (SELECT count(*) FROM users), count(*) FROM history");
    let differs =
        undo(&client, &id_of(&client, "UPDATE users SET n = 1")).ok()["differs"].to_string();
    assert!(differs.contains("updated_at") && differs.contains("kept"), "{differs}");
    assert_eq!((db.sql("SELECT n FROM users"), counts()), ("0".into(), "1|2".into()));

    let id = id_of(&client, "UPDATE users SET pin = 'new'");
    undo(&client, &id).error_with("query_rejected", &["accept", "Columns: pin"]);
    client.call("undo", json!({"id": id, "accept": ["pin"], "remove": ["history"]})).ok();
    assert_eq!(counts(), "1|3");

    undo(&client, &id_of(&client, "INSERT INTO users VALUES (2)")).ok();
    assert_eq!(counts(), "1|4");
    let id = id_of(&client, "DO $$ BEGIN INSERT INTO users VALUES (2); END $$");
    // After a block nobody knows who inserted the history's row, and a delete adds none there.
    undo(&client, &id).ok();
    assert_eq!(counts(), "1|4");
    let two = ["INSERT INTO users VALUES (2)", "INSERT INTO users VALUES (3)"]
        .map(|sql| json!({"sql": sql}));
    undo(&client, &client.call("execute_batch", json!({"statements": two})).ok()["undo"]).ok();
    assert_eq!(counts(), "1|6");
}

#[test]
fn a_write_that_cannot_be_undone_says_so_or_is_refused() {
    let db = Database::new(&format!("{SHOP} ALTER TABLE odd OWNER TO :write"));
    db.sql("UPDATE odd SET long = repeat('x', 2000000) WHERE j IS NULL");
    let huge = "UPDATE odd SET long = '' WHERE j IS NULL";
    let strict = Config::new(&db).set("undo.required", true).serve();
    strict.execute(huge).error_with("query_rejected", &["over 1 MB", "not applied"]);
    let client = Config::new(&db).serve();
    db.sql("SET ROLE :write; CREATE TABLE keyless AS SELECT 1 AS n");
    let ddl =
        client.call("execute_ddl", json!({"sql": "ALTER TABLE keyless DROP n", "no_undo": true}));
    for result in [client.execute_for_good(huge).ok(), ddl.ok()] {
        assert!(
            result.get("undo") == Some(&json!(null))
                && result["note"].to_string().contains("cannot be undone")
        );
    }
    let off =
        Config::new(&db).set("undo", "off").serve().execute("DELETE FROM loans WHERE id = 1").ok();
    assert!(off.get("undo").is_none() && off.get("diff").is_none());
    // Each process is another holder of records.
    undo(&strict, &id_of(&client, "DELETE FROM loans")).error_with("invalid_input", &["no write"]);
}

#[test]
fn twenty_writers_on_two_connections_each_get_their_rows_and_one_undo() {
    let db =
        Database::new("CREATE TABLE t AS SELECT i AS id, 0 AS n FROM generate_series(1, 20) i");
    let client = Config::new(&db).set("databases.db.max_connections", 2).serve();
    let start =
        |id| client.start("execute_sql", json!({"sql": format!("DELETE FROM t WHERE id = {id}")}));
    for call in Vec::from_iter((1..=20).map(start)) {
        let id = client.outcome(call).ok()["undo"].take();
        let both = [(); 2].map(|()| client.start("undo", json!({"id": id})));
        assert_eq!(both.into_iter().filter(|call| !client.outcome(*call).is_error).count(), 1);
    }
    assert_eq!(db.sql("SELECT count(*), count(DISTINCT id) FROM t"), "20|20");
}

#[test]
fn a_catalog_s_tool_keeps_a_name_that_a_later_built_in_one_has() {
    let db = Database::new("");
    let entry =
        json!({"description": "Ours.", "mode": "read", "databases": ["db"], "login": "read"});
    let config = Config::new(&db).catalog("-- name: undo\nSELECT 7", json!({"undo": entry}));
    assert!(config.check().found("report", &["undo", "not served"]));
    assert_eq!(config.serve().call("undo", "{}").rows(), json!([[7]]));
}

#[test]
fn changed_keys_and_shifted_values_are_undone_as_updates() {
    let db = Database::new(
        "CREATE TABLE o (id int PRIMARY KEY, c int UNIQUE); INSERT INTO o VALUES (1, 1), (2, 2);
         CREATE TABLE p (id int PRIMARY KEY, c int UNIQUE); INSERT INTO p VALUES (1, 1);
         CREATE TABLE uses (c int REFERENCES p (c) ON DELETE CASCADE); INSERT INTO uses VALUES (1)",
    );
    let dump = || db.sql("TABLE o UNION ALL TABLE p UNION ALL SELECT 0, c FROM uses ORDER BY 1, 2");
    let (client, first) = (Config::new(&db).serve(), dump());
    each(["UPDATE o SET c = c - 1", "UPDATE p SET id = 2"], |sql| {
        undo(&client, &id_of(&client, sql)).ok();
        assert_eq!(dump(), first);
    });
}

#[test]
fn a_trigger_that_rewrites_or_keeps_the_inserted_row_gets_no_half_undo() {
    let db = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE history (id int);
         CREATE FUNCTION again() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           INSERT INTO history VALUES (NEW.id); UPDATE t SET n = coalesce(n, 0) + 1; RETURN NULL; END $$;
         CREATE TRIGGER again AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION again();
         CREATE TRIGGER soft BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION again()",
    );
    let client = Config::new(&db).serve();
    client
        .execute("INSERT INTO t VALUES (1)")
        .error_with("query_rejected", &["keeps rows", "no_undo"]);
    db.sql("ALTER TABLE t DISABLE TRIGGER soft");
    let id = id_of(&client, "INSERT INTO t VALUES (1)");
    db.sql("ALTER TABLE t ENABLE TRIGGER soft");
    undo(&client, &id).error_with("query_rejected", &["keeps rows"]);
    db.sql("DROP TRIGGER soft ON t");
    undo(&client, &id).ok();
    assert_eq!(db.sql("TABLE t"), "");
}

#[test]
fn hundreds_of_rows_and_a_redrawn_identity_come_back_and_a_rule_is_named_beforehand() {
    let db = Database::new(&format!(
        "{SHOP} INSERT INTO members (name, n) SELECT i, i FROM generate_series(4, 400) i;
         CREATE TABLE ruled (id int); CREATE RULE quiet AS ON DELETE TO ruled DO INSTEAD NOTHING"
    ));
    let (client, first) = (Config::new(&db).set("limits.write_rows", 1000).serve(), db.sql(DUMP));
    let writes = [
        "UPDATE members SET n = n % 2, name = CASE WHEN id > 99 THEN name END",
        "DELETE FROM members",
        "INSERT INTO members (n) SELECT generate_series(1, 300)",
        "UPDATE members SET id = DEFAULT WHERE id = 3",
    ];
    each(writes, |sql| {
        undo(&client, &id_of(&client, sql)).ok();
        assert_eq!(db.sql(DUMP), first);
    });
    let ruled = client.execute("INSERT INTO ruled VALUES (1)").ok();
    assert!(
        ruled["undo"].is_null() && ruled["note"].to_string().contains("cannot be undone"),
        "{ruled}"
    );
}

#[test]
fn an_id_is_given_only_where_the_undo_can_be_exact() {
    let db = Database::new(
        r#"CREATE TABLE t (id int PRIMARY KEY, place int UNIQUE, x xml);
           INSERT INTO t SELECT i, i, '<?xml version="1.0" encoding="UTF-8"?><a/>' FROM generate_series(1, 300) i"#,
    );
    let dump = || db.sql("SELECT id, place, x::text FROM t ORDER BY 1");
    let (config, first) = (Config::new(&db).set("limits.write_rows", 1000), dump());
    let client = config.serve();
    each(["UPDATE t SET place = place - 1", "UPDATE t SET x = '<a/>'", "DELETE FROM t"], |sql| {
        undo(&client, &id_of(&client, sql)).ok();
        assert_eq!(dump(), first);
    });
    db.sql("TRUNCATE t; INSERT INTO t VALUES (1, 1), (2, 2)");
    let (shift, first) = ("UPDATE t SET id = id - 1", dump());
    let swap = "DO $$ BEGIN UPDATE t SET id = 9 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 9; END $$";
    each([shift, swap], |sql| {
        undo(&client, &id_of(&client, sql)).ok();
        assert_eq!(dump(), first);
    });
    // A row that came to refer to one of these later would mean another row after the undo.
    db.sql("CLUSTER t USING t_pkey; CREATE TABLE uses (t int REFERENCES t)");
    each([shift, swap], |sql| {
        client.execute(sql).error_with("query_rejected", &["each other's keys"])
    });
    id_of(&client, "UPDATE t SET id = 10 * id, place = -place");
    db.sql("ALTER ROLE :write SET default_transaction_isolation = 'repeatable read'");
    let client = config.serve();
    undo(&client, &id_of(&client, "INSERT INTO t VALUES (7)")).ok();
}

#[test]
fn moves_between_partitions_large_objects_and_a_detached_partition_get_no_wrong_undo() {
    let db = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE rest PARTITION OF t DEFAULT;
         CREATE TABLE teens PARTITION OF t FOR VALUES FROM (10) TO (20); INSERT INTO t VALUES (11), (21);
         CREATE TABLE docs (id int PRIMARY KEY, body oid); SET ROLE :write; SELECT lo_from_bytea(99999, 'old');
         RESET ROLE; INSERT INTO docs VALUES (1, 99999);
         CREATE TABLE rooms (id int PRIMARY KEY, number numeric UNIQUE); CREATE TABLE stays (room numeric REFERENCES rooms (number));
         INSERT INTO rooms VALUES (1, 2), (2, 3)",
    );
    let client = Config::new(&db).serve();
    undo(&client, &id_of(&client, "UPDATE t SET id = id + 2 * (id = 21)::int - 10")).ok();
    undo(&client, &id_of(&client, "UPDATE rooms SET number = number * id")).ok();
    let strict = Config::new(&db).set("undo.required", true).serve();
    strict
        .execute("SELECT lo_put(99999, 0, 'x')::text")
        .error_with("query_rejected", &["large object"]);
    each(
        [
            "UPDATE t SET id = id - 10",
            "DO $$ BEGIN UPDATE t SET id = 2 WHERE id = 11; INSERT INTO t VALUES (11); END $$",
        ],
        |sql| {
            undo(&client, &id_of(&client, sql)).ok();
            assert_eq!(db.sql("TABLE t ORDER BY 1"), "11\n21");
        },
    );
    let cases = [
        ("UPDATE rooms SET number = number - 1.0", "each other's keys"),
        ("UPDATE docs SET id = 2 RETURNING lo_put(body, 0, 'new')::text", "large object"),
    ];
    each(cases, |(sql, why)| {
        let result = client.execute_for_good(sql).ok();
        assert!(result["undo"].is_null() && result["note"].to_string().contains(why), "{result}");
    });
    let id = id_of(&client, "DELETE FROM t WHERE id = 11");
    db.sql("ALTER TABLE t DETACH PARTITION teens");
    undo(&client, &id).error_with("query_rejected", &["structure has changed"]);
}

#[test]
fn an_undo_on_a_stronger_login_shows_no_more_than_the_reader_may_see() {
    let db = Database::new(
        "CREATE TABLE staff (id int PRIMARY KEY, salary int); INSERT INTO staff VALUES (1, 5000);
         REVOKE ALL ON staff FROM :read; GRANT SELECT (id) ON staff TO :read",
    );
    let logins = [("read", &db.read), ("write", &db.read), ("payroll", &db.write)];
    let raise = with(entry("write", &[]), "login", json!("payroll"));
    let tools = [("raise", "UPDATE staff SET salary = 5100", raise)];
    let mut config = publish(Config::new(&db).database("db", &logins), &tools);
    let logins = &mut config.server["databases"]["db"]["logins"];
    logins["write"] = logins["read"].clone();
    let client = config.serve();
    let diff = undo(&client, &client.call("raise", "{}").ok()["undo"]).ok()["diff"].to_string();
    assert!(diff.contains("staff") && !diff.contains("salary"), "{diff}");
}

#[test]
fn a_failed_undo_quotes_no_value_and_says_that_the_undo_was_not_applied() {
    let raise = |code: &str| {
        format!(
            "CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               RAISE 'bad pin %', NEW.pin USING ERRCODE = '{code}', TABLE = 't'; END $$;
             CREATE TRIGGER no BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION no()"
        )
    };
    let cases = [
        ("ALTER TABLE t ALTER pin TYPE int2".into(), "structure has changed"),
        ("ALTER TABLE t ADD CHECK (concat(pin, 'x')::int > 0) NOT VALID".into(), "no longer fits"),
        (raise("P0001"), "P0001: a trigger"),
        (raise("23514"), "23514: a trigger"),
        ("ALTER TABLE t ADD CONSTRAINT small CHECK (pin < 9)".into(), "\"small\""),
    ];
    each(cases, |(later, why): (String, _)| {
        let db = Database::new(
            "CREATE TABLE t (id int PRIMARY KEY, pin int8); INSERT INTO t VALUES (1, 48151623);
             REVOKE SELECT ON t FROM :read; GRANT SELECT (id) ON t TO :read",
        );
        let client = Config::new(&db).serve();
        let id = id_of(&client, "DELETE FROM t");
        db.sql(&later);
        let failed = undo(&client, &id);
        failed.error_with("query_rejected", &[why, "The undo was not applied."]);
        assert!(!failed.text.contains("48151623"), "{}", failed.text);
    });
}

#[test]
fn a_migration_is_no_way_to_lose_rows_without_a_record() {
    let db = Database::new(
        "SET ROLE :write; CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)",
    );
    let strict = Config::new(&db).set("undo.required", true).serve();
    let migrate = |statements: [&str; 2]| {
        strict.call("migrate", json!({"statements": statements.map(|sql| json!({"sql": sql}))}))
    };
    let delete = "DELETE FROM t WHERE id = 1";
    each(["ANALYZE t", "DROP TABLE IF EXISTS missing"], |idle| {
        undo(&strict, &migrate([delete, idle]).ok()["undo"]).ok();
        assert_eq!(db.sql("SELECT count(*) FROM t"), "2");
    });
    undo(&strict, &migrate([delete, "CREATE TABLE other ()"]).ok()["undo"]).ok();
    db.sql("SET ROLE :write; CREATE COLLATION own FROM \"C\"");
    migrate([delete, "DROP COLLATION own"])
        .error_with("query_rejected", &["collation", "a call of their own"]);
    migrate(["CREATE TABLE other (id int)", "INSERT INTO other TABLE t"]).ok();
    undo(&strict, &id_of(&strict, delete)).ok();
}
