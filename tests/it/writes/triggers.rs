//! The undo on the triggers and constraints that real applications have.

use serde_json::{Value, json};

use super::{id_of, undo};
use crate::harness::{Client, Config, Database, each};

/// Every row of every table, but for stamps and logs.
const DUMP: &str = r"
    SELECT format('SELECT %L, to_jsonb(t.*) - %L FROM %s t ORDER BY 2', relname, 'updated_at', oid::regclass) FROM pg_class
    WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace AND relname <> 'log' ORDER BY 1 \gexec";

const USERS: &str = "
    CREATE TABLE users (id int PRIMARY KEY, name text, n int DEFAULT 0, updated_at timestamptz DEFAULT '2020-01-01');
    CREATE TABLE orders (id int PRIMARY KEY, user_id int REFERENCES users ON DELETE CASCADE, status text, amount int,
      at timestamptz DEFAULT '2020-01-01');
    CREATE TABLE log (id serial PRIMARY KEY, what text);
    INSERT INTO users VALUES (1, 'Ada', 12), (2, 'Bob', 0); INSERT INTO orders VALUES (1, 1, 'paid', 5), (2, 1, 'paid', 7);";
const STAMP: [&str; 2] = ["BEFORE UPDATE ON users", "NEW.updated_at = now()"];
const LOG: &str = "INSERT INTO log (what) VALUES (TG_OP)";
const TOTAL: &str =
    "UPDATE users SET n = n - OLD.amount WHERE id = OLD.user_id AND OLD.status = 'paid';
    UPDATE users SET n = n + NEW.amount WHERE id = NEW.user_id AND NEW.status = 'paid'";

/// `USERS`, then `more`, and then each trigger with its event and its body.
fn database(more: &str, triggers: &[[&str; 2]]) -> Database {
    let trigger = |([event, body], number): (&[&str; 2], u32)| {
        format!(
            "CREATE FUNCTION f{number}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN coalesce(NEW, OLD); END $$;
             CREATE TRIGGER t{number} {event} FOR EACH ROW EXECUTE FUNCTION f{number}();"
        )
    };
    Database::new(&format!(
        "{USERS} {more}; {}",
        String::from_iter(triggers.iter().zip(0..).map(trigger))
    ))
}

fn batch(client: &Client, script: &str) -> Value {
    let statements = Vec::from_iter(script.split("; ").map(|sql| json!({"sql": sql})));
    client.call("execute_batch", json!({"statements": statements})).ok()
}

#[test]
fn everyday_writes_come_back_and_so_do_their_undos() {
    const ANY_ORDER: &str = "INSERT OR UPDATE OR DELETE ON orders";
    let [after, before] = ["AFTER", "BEFORE"].map(|when| format!("{when} {ANY_ORDER}"));
    let welcome = "INSERT INTO profiles VALUES (NEW.id); INSERT INTO credits (user_id, amount) VALUES (NEW.id, 10)";
    let children = "CREATE TABLE profiles (id int PRIMARY KEY REFERENCES users ON DELETE CASCADE, bio text);
        CREATE TABLE credits (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, user_id int REFERENCES users ON DELETE CASCADE, amount int);
        INSERT INTO profiles VALUES (1, 'mine'); INSERT INTO credits (user_id, amount) VALUES (1, 3), (1, 10)";
    let touch = "UPDATE users SET updated_at = now() WHERE id = coalesce(NEW.user_id, OLD.user_id)";
    let reads_parent =
        "IF NOT EXISTS (SELECT FROM users WHERE id = NEW.user_id) THEN RAISE 'no user'; END IF";
    let paid_at = "IF NEW.status = 'paid' AND OLD.status <> 'paid' THEN NEW.at = now(); END IF";
    let unless_given = "IF NEW.updated_at = OLD.updated_at THEN NEW.updated_at = now(); END IF";
    let places = "CREATE TABLE p (id int PRIMARY KEY, place int NOT NULL UNIQUE CHECK (place >= 0), is_default bool, span int4range,
          EXCLUDE USING gist (span WITH &&));
        CREATE UNIQUE INDEX ON p (is_default) WHERE is_default; INSERT INTO p VALUES (1, 1, true, '[0,5)'), (2, 2, false, '[5,9)')";
    let parts = "CREATE TABLE p (id int PRIMARY KEY, n int) PARTITION BY RANGE (id); CREATE TABLE rest PARTITION OF p DEFAULT;
        CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (9); INSERT INTO p VALUES (1, 1), (2, 2), (20, 3);
        REVOKE ALL ON low, rest FROM :read, :write";
    #[rustfmt::skip]
    let cases: [(&str, &[[&str; 2]], &str); 20] = [
        ("", &[[&after, TOTAL]], "DELETE FROM orders WHERE id = 1"),
        ("", &[[&before, TOTAL], STAMP], "UPDATE orders SET status = 'void'"),
        ("", &[[&after, TOTAL], STAMP], "DELETE FROM users WHERE id = 1"),
        (children, &[["AFTER INSERT ON users", welcome]], "DELETE FROM users WHERE id = 1"),
        (children, &[["AFTER INSERT ON users", welcome]], "INSERT INTO users VALUES (3)"),
        ("", &[[&after, touch]], "DELETE FROM orders WHERE id = 2"),
        ("", &[[&after, TOTAL]], "DELETE FROM users WHERE id = 1; INSERT INTO users VALUES (1, 'Eve'); INSERT INTO orders VALUES (2, 1, 'paid', 9)"),
        ("", &[["BEFORE INSERT ON orders", reads_parent]], "DELETE FROM users"),
        ("", &[["BEFORE INSERT ON orders", "NEW.at = now()"]], "DELETE FROM orders"),
        ("", &[["BEFORE UPDATE ON orders", paid_at]], "UPDATE orders SET status = 'open'"),
        // To write the time back sets the name wrong, and to write the name back sets the time.
        ("", &[[&after, touch], ["BEFORE UPDATE ON users", unless_given], ["BEFORE UPDATE OF updated_at ON users", "NEW.name = 'x'"]],
            "DELETE FROM orders WHERE id = 2"),
        (places, &[], "UPDATE p SET is_default = false; UPDATE p SET is_default = true WHERE id = 2"),
        (places, &[], "UPDATE p SET place = 0 WHERE id = 1; UPDATE p SET place = 1 WHERE id = 2; UPDATE p SET place = 2 WHERE id = 1"),
        (places, &[], "UPDATE p SET span = '[0,3)' WHERE id = 1; UPDATE p SET span = '[3,9)' WHERE id = 2"),
        ("CREATE TABLE p (id int PRIMARY KEY, place int NOT NULL UNIQUE); INSERT INTO p SELECT i, i FROM generate_series(1, 90) i", &[], "UPDATE p SET place = place - 1"),
        ("ALTER TABLE users ADD first_order int REFERENCES orders ON DELETE RESTRICT; ALTER TABLE orders ADD FOREIGN KEY (user_id) REFERENCES users ON DELETE RESTRICT",
            &[], "INSERT INTO users VALUES (3); INSERT INTO orders VALUES (3, 3); UPDATE users SET first_order = 3 WHERE id = 3"),
        (parts, &[], "UPDATE p SET n = 9; DELETE FROM p WHERE id = 1; INSERT INTO p VALUES (7, 7)"),
        (parts, &[], "UPDATE p SET id = id + 100 WHERE id = 2"),
        // With its log, the undo changes more rows than `write_rows` allows.
        ("INSERT INTO users SELECT generate_series(3, 62)", &[["AFTER INSERT ON users", LOG]], "DELETE FROM users WHERE id > 2"),
        ("CREATE EXTENSION ltree; CREATE TABLE tree (path ltree PRIMARY KEY, n int); INSERT INTO tree SELECT ('a.' || i)::ltree, i FROM generate_series(1, 20000) i",
            &[], "UPDATE tree SET n = 0 WHERE path = 'a.7'"),
    ];
    each(cases, |(more, triggers, script)| {
        let db = database(more, triggers);
        let (client, first) =
            (Config::new(&db).set("limits.write_rows", 100).serve(), db.sql(DUMP));
        let written = batch(&client, script);
        let second = db.sql(DUMP);
        assert!(first != second && written["note"].is_null(), "{written}");
        let undone = undo(&client, &written["undo"]).ok();
        assert!(db.sql(DUMP) == first, "{undone}");
        let again = undo(&client, &undone["undo"]).ok();
        assert!(db.sql(DUMP) == second, "{again}");
    });
}

#[test]
fn a_conversation_is_taken_back_whole_or_not_at_all() {
    let db = database("", &[STAMP, ["AFTER INSERT OR UPDATE OR DELETE ON orders", TOTAL]]);
    let (client, first) = (Config::new(&db).other_caller("other").serve(), db.sql(DUMP));
    let [a, b, c, d] = [
        "UPDATE users SET name = 'Eve' WHERE id = 1",
        "INSERT INTO orders VALUES (3, 1, 'paid', 1)",
        "UPDATE users SET name = 'Ida' WHERE id = 1",
        "DELETE FROM users WHERE id = 1",
    ]
    .map(|sql| id_of(&client, sql));
    let used = id_of(&client, "INSERT INTO users VALUES (9)");
    undo(&client, &used).ok();
    let (last, text) = (db.sql(DUMP), |id: &Value| id.as_str().unwrap().to_owned());
    let refusals = [
        (json!([d, "w_1"]), "invalid_input", "w_1".into()),
        (json!([d, c, d]), "invalid_input", text(&d)),
        (json!([d, used]), "query_rejected", text(&used)),
        // The name that `a` set has been changed by `c`, which stays.
        (json!([a, d]), "query_rejected", text(&a)),
    ];
    each(refusals, |(ids, category, named): (_, _, String)| {
        client.call("undo", json!({"ids": ids})).error_with(category, &[&named, "not applied"]);
        assert_eq!(db.sql(DUMP), last);
    });
    let undone = client.call("undo", json!({"ids": [b, d, a, c]})).ok();
    assert_eq!((db.sql(DUMP), &undone["undid"]), (first, &json!([d, c, b, a])));
    undo(&client, &a).error_with("query_rejected", &["undone already"]);
    undo(&client, &undone["undo"]).ok();
    assert_eq!(db.sql(DUMP), last);
}

#[test]
fn a_stamp_never_conflicts_and_a_total_counts_later_work() {
    let db = database("", &[STAMP, ["AFTER INSERT OR UPDATE OR DELETE ON orders", TOTAL]]);
    let client = Config::new(&db).serve();
    let [a, b] = ["Eve", "Ida"]
        .map(|name| id_of(&client, &format!("UPDATE users SET name = '{name}' WHERE id = 1")));
    undo(&client, &b).ok();
    assert!(undo(&client, &a).ok()["differs"].to_string().contains("updated_at"));

    let id = id_of(&client, "DELETE FROM orders WHERE id = 1");
    db.sql("INSERT INTO orders VALUES (3, 1, 'paid', 100), (4, 1, 'open', 20)");
    undo(&client, &id).ok();
    assert_eq!(db.sql("SELECT name, n FROM users WHERE id = 1"), "Ada|112");
    // This write changes no total, but its undo has to once the order is paid.
    let id = id_of(&client, "UPDATE orders SET amount = 50 WHERE id = 4");
    db.sql("UPDATE orders SET status = 'paid' WHERE id = 4");
    undo(&client, &id).ok();
    assert_eq!(db.sql("SELECT n FROM users WHERE id = 1"), "132");
}

#[test]
fn what_the_write_did_not_change_stays_as_it_is_now() {
    let signups = "UPDATE users SET n = n + 1 WHERE id = NEW.user_id";
    let clears = "IF NEW.status <> OLD.status THEN NEW.amount = 0; END IF";
    let db = database(
        "UPDATE orders SET amount = 0",
        &[["AFTER INSERT ON orders", signups], ["BEFORE UPDATE ON orders", clears]],
    );
    let client = Config::new(&db).serve();
    let ids = ["DELETE FROM orders WHERE id = 1", "UPDATE orders SET status = 'open'"]
        .map(|sql| id_of(&client, sql));
    db.sql("UPDATE orders SET amount = 9; UPDATE users SET n = 40");
    client.call("undo", json!({"ids": ids})).ok();
    assert_eq!(
        db.sql("SELECT status, amount, n FROM orders JOIN users u ON u.id = user_id ORDER BY 2"),
        "paid|0|40\npaid|9|40"
    );
}

#[test]
fn the_periods_of_a_history_do_not_overlap_after_an_undo() {
    let history = "CREATE TABLE history (id serial PRIMARY KEY, user_id int, name text, valid_from timestamptz, valid_to timestamptz);
        INSERT INTO history (user_id, name, valid_from) VALUES (1, 'Ada', '2020-01-01')";
    let keep = "UPDATE history SET valid_to = now() WHERE user_id = NEW.id AND valid_to IS NULL;
        INSERT INTO history (user_id, name, valid_from) VALUES (NEW.id, NEW.name, now())";
    let db = database(history, &[["AFTER UPDATE ON users", keep]]);
    let client = Config::new(&db).serve();
    let undone = undo(&client, &id_of(&client, "UPDATE users SET name = 'Eve' WHERE id = 1")).ok();
    assert!(
        undone["differs"].to_string().contains("inserted by a trigger during the undo"),
        "{undone}"
    );
    let periods = "SELECT name, valid_to IS NOT DISTINCT FROM lead(valid_from) OVER (ORDER BY id) FROM history ORDER BY id";
    assert_eq!(db.sql(periods), "Ada|t\nEve|t\nAda|t");
    // The rehearsal has the write's own time, and would make an empty period.
    db.sql("ALTER TABLE history ADD CHECK (valid_from < valid_to)");
    undo(&client, &id_of(&client, "UPDATE users SET name = 'Ida' WHERE id = 1")).ok();
    assert!(db.sql(periods).ends_with("Ada|t\nIda|t\nAda|t"));
}

#[test]
fn a_write_says_beforehand_what_its_undo_would_need() {
    let frozen = "NEW.at = CASE TG_OP WHEN 'INSERT' THEN now() ELSE OLD.at END";
    let db = database("", &[["BEFORE INSERT OR UPDATE ON orders", frozen]]);
    let client = Config::new(&db).serve();
    let delete = "DELETE FROM orders";
    let tried = client.call("execute_sql", json!({"sql": delete, "dry_run": true})).ok();
    let written = client.execute(delete).ok();
    each([&tried, &written], |it| {
        assert!(it["note"].to_string().contains("need accept for orders.at"), "{it}")
    });
    undo(&client, &written["undo"]).error_with("query_rejected", &[r#"accept: ["orders.at"]"#]);
    client.call("undo", json!({"id": written["undo"], "accept": ["orders.at"]})).ok();
    assert_eq!(db.sql("SELECT sum(amount) FROM orders"), "12");
}

#[test]
fn a_time_that_only_some_updates_set_is_no_stamp() {
    let renamed =
        "NEW.last_rename = CASE WHEN NEW.name <> OLD.name THEN now() ELSE OLD.last_rename END";
    let db = database(
        "ALTER TABLE users ADD last_rename timestamptz DEFAULT '2020-01-01'",
        &[["BEFORE UPDATE ON users", renamed]],
    );
    let client = Config::new(&db).serve();
    let written = client.execute("UPDATE users SET name = 'Eve' WHERE id = 1").ok();
    assert!(written["note"].to_string().contains("need accept for users.last_rename"), "{written}");
    undo(&client, &written["undo"]).error_with("query_rejected", &["users.last_rename"]);
}

#[test]
fn a_write_whose_undo_would_fail_needs_no_undo() {
    let seesaw = [
        [
            "AFTER UPDATE ON users",
            "UPDATE orders SET amount = amount + 1 WHERE pg_trigger_depth() = 1",
        ],
        ["AFTER UPDATE ON orders", "UPDATE users SET n = n + 1 WHERE pg_trigger_depth() = 1"],
    ];
    let guard = [["BEFORE INSERT ON orders", "RAISE 'closed'"]];
    let bypass = [[
        "BEFORE UPDATE ON users",
        "IF current_setting('app.admin', true) IS DISTINCT FROM 'on' THEN RAISE 'no'; END IF",
    ]];
    #[rustfmt::skip]
    let cases: [(&str, &[[&str; 2]], &str, &str); 8] = [
        ("CREATE FUNCTION least_amount() RETURNS int RETURN 0; ALTER TABLE orders ADD CHECK (amount > least_amount());
          CREATE OR REPLACE FUNCTION least_amount() RETURNS int RETURN 6", &[], "DELETE FROM orders", "23514"),
        ("CREATE TABLE k (n int); SET client_min_messages = error; CREATE PUBLICATION p FOR TABLE k", &[],
            "WITH w AS (UPDATE users SET n = 1) INSERT INTO k VALUES (1)", "55000"),
        ("CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
          CREATE TRIGGER no BEFORE DELETE ON orders EXECUTE FUNCTION no()", &[],
            "WITH w AS (UPDATE users SET n = 1) INSERT INTO users VALUES (3)", "P0001"),
        ("", &seesaw, "UPDATE users SET name = 'x'", "never settle"),
        ("", &guard, "DELETE FROM orders", "public.orders"),
        ("REVOKE INSERT ON orders FROM :write", &[], "DELETE FROM orders", "public.orders"),
        ("ALTER TABLE orders ADD CHECK (amount > 6) NOT VALID", &[], "DELETE FROM orders", "23514"),
        (
            "",
            &bypass,
            "UPDATE users SET name = set_config('app.admin', 'on', true)",
            "public.users",
        ),
    ];
    each(cases, |(more, triggers, sql, why)| {
        let db = database("", triggers);
        db.sql(more);
        let (client, first) = (Config::new(&db).serve(), db.sql(DUMP));
        client.execute(sql).error_with("query_rejected", &[why, "no_undo: true"]);
        assert_eq!(db.sql(DUMP), first);
        assert!(client.execute_for_good(sql).ok()["undo"].is_null());
    });
}

#[test]
fn nothing_is_rehearsed_where_a_trigger_could_reach_outside() {
    let db = database(
        "CREATE EXTENSION dblink; CREATE SEQUENCE fired",
        &[["AFTER UPDATE ON users", "PERFORM nextval('fired')"]],
    );
    let written = Config::new(&db)
        .set("databases.db.allow_cross_database", true)
        .serve()
        .execute("UPDATE users SET name = 'x' WHERE id = 1")
        .ok();
    assert!(
        written["undo"].is_string() && written["note"].to_string().contains("untried"),
        "{written}"
    );
    assert_eq!(db.sql("SELECT last_value FROM fired"), "1");
}

#[test]
fn a_log_that_the_login_cannot_read_is_no_obstacle() {
    let db = database("", &[["AFTER INSERT OR DELETE ON orders", LOG]]);
    db.sql("ALTER FUNCTION f0 SECURITY DEFINER; REVOKE ALL ON log FROM :read, :write");
    let (client, first) = (Config::new(&db).serve(), db.sql(DUMP));
    each(["DELETE FROM orders", "DO $$ BEGIN INSERT INTO orders VALUES (3); END $$"], |sql| {
        assert!(undo(&client, &id_of(&client, sql)).ok()["differs"].to_string().contains("log"));
        assert_eq!(db.sql(DUMP), first);
    });
}

#[test]
fn a_row_that_another_role_cannot_see_is_no_deleted_row() {
    let db = database("", &[]);
    let clerk = db.login("clerk", "");
    db.sql(&format!(
        "GRANT {0} TO :write; GRANT SELECT ON users TO {0}; ALTER TABLE users ENABLE ROW LEVEL SECURITY;
         CREATE POLICY all_but_clerk ON users USING (current_user <> '{0}')",
        clerk.user
    ));
    let (client, first) = (Config::new(&db).serve(), db.sql(DUMP));
    let written = batch(
        &client,
        &format!(
            "UPDATE users SET name = 'x' WHERE id = 1; SELECT set_config('role', '{}', true)",
            clerk.user
        ),
    );
    assert!(
        written["diff"][0]["rows"][0]["op"] == "update"
            && written["note"].to_string().contains("untried"),
        "{written}"
    );
    undo(&client, &written["undo"]).ok();
    assert_eq!(db.sql(DUMP), first);
}

#[test]
fn an_undo_needs_the_rights_that_its_caller_has_now() {
    let db = database("", &[]);
    let config = Config::new(&db).set("undo.folder", "./undo");
    let id = id_of(&config.serve(), "DELETE FROM orders");
    let config = config.caller("tools", json!(["undo", "read_rows"]));
    undo(&config.serve(), &id)
        .error_with("query_rejected", &["execute_sql, which you no longer have"]);
    let config = config.caller("tools", json!(["undo", "delete_rows"]));
    let one = json!([{"column": "id", "op": "=", "value": 2}]);
    let id =
        config.serve().call("delete_rows", json!({"table": "users", "where": one})).ok()["undo"]
            .take();
    let config = config.caller("tables", json!(["public.orders"]));
    undo(&config.serve(), &id).error_with("query_rejected", &["no longer among yours"]);
}

#[test]
fn a_refusal_names_every_obstacle_at_once() {
    let db = database("", &[]);
    let client = Config::new(&db).serve();
    let written = batch(&client, "INSERT INTO users VALUES (3); UPDATE orders SET amount = 0");
    db.sql("INSERT INTO orders VALUES (9, 3); UPDATE orders SET amount = 1 WHERE id = 1; DELETE FROM orders WHERE id = 2");
    let named = [
        r#"Columns: amount. Rows: {"id":1}"#,
        r#"since the write. Rows: {"id":2}"#,
        r#"to go. Rows: {"id":9}"#,
    ];
    undo(&client, &written["undo"]).error_with("query_rejected", &named);
}

#[test]
fn a_slow_rehearsal_gives_up_and_leaves_the_write_its_time() {
    let db = database("", &[["AFTER INSERT ON orders", "PERFORM pg_sleep(60)"]]);
    let written =
        Config::new(&db).set("limits.timeout", "6s").serve().execute("DELETE FROM orders").ok();
    assert!(
        written["undo"].is_string() && written["note"].to_string().contains("untried"),
        "{written}"
    );
}

#[test]
fn triggers_may_do_more_after_later_work_if_they_would_also_reverse_it() {
    const ORDERS: &str = "AFTER INSERT OR UPDATE OR DELETE ON orders";
    const SUMS: &str = "CREATE TABLE sums (id serial PRIMARY KEY, total int); INSERT INTO sums (total) VALUES (12)";
    const ADD: &str = "INSERT INTO orders VALUES (3, 1, 'paid', 1)";
    let rebuild = "DELETE FROM sums; INSERT INTO sums (total) SELECT sum(amount) FROM orders HAVING count(*) > 0";
    let running = "INSERT INTO sums SELECT 1, 0 ON CONFLICT DO NOTHING; UPDATE sums SET total = total + coalesce(NEW.amount, 0) - coalesce(OLD.amount, 0); DELETE FROM sums WHERE total = 0";
    let label = "UPDATE users SET name = CASE WHEN (SELECT sum(amount) FROM orders) > 13 THEN 'big' ELSE 'Ada' END WHERE id = 1";
    let index =
        "DELETE FROM sums WHERE id = OLD.id; INSERT INTO sums SELECT NEW.id WHERE NEW.id > 0";
    let card =
        "INSERT INTO cards VALUES (1, NEW.name) ON CONFLICT (id) DO UPDATE SET label = NEW.name";
    let words = "DELETE FROM words; INSERT INTO words (word) VALUES (NEW.name)";
    let revoke = "UPDATE orders SET amount = 0 WHERE user_id = NEW.id";
    const RENAME: &str = "UPDATE users SET name = 'Eve' WHERE id = 2";
    // More tables, a trigger, the write, the later work, a query, and its answer after the undo.
    #[rustfmt::skip]
    let cases = [
        (SUMS, [ORDERS, rebuild], ADD, "INSERT INTO orders VALUES (4, 1, 'paid', 100)", "SELECT total FROM sums", "112"),
        (SUMS, [ORDERS, running], ADD, "DELETE FROM orders WHERE id < 3", "SELECT count(*) FROM sums", "0"),
        ("", [ORDERS, label], ADD, "INSERT INTO orders VALUES (4, 1, 'paid', 1)", "SELECT name FROM users WHERE id = 1", "Ada"),
        ("CREATE TABLE sums (id int)", [ORDERS, index], ADD, "", "SELECT count(*) FROM sums", "0"),
        ("", ["AFTER UPDATE ON users", revoke], RENAME, "INSERT INTO orders VALUES (4, 2, 'paid', 9)", "SELECT amount FROM orders WHERE id = 4", "9"),
        ("CREATE TABLE cards (id int PRIMARY KEY, label text)", ["AFTER UPDATE ON users", card], RENAME, "UPDATE cards SET label = 'mine'", "SELECT label FROM cards", "mine"),
        ("CREATE TABLE words (id serial PRIMARY KEY, word text); INSERT INTO words (word) VALUES ('Bob')", ["AFTER UPDATE ON users", words], RENAME,
            "UPDATE users SET n = 1 WHERE id = 2; INSERT INTO words (word) VALUES ('mine')", "SELECT word FROM words ORDER BY 1", "Bob\nmine"),
    ];
    each(cases, |(more, trigger, write, later, query, expected)| {
        let db = database(more, &[trigger]);
        let client = Config::new(&db).serve();
        let id = id_of(&client, write);
        db.sql(later);
        let undone = undo(&client, &id).ok();
        assert_eq!(db.sql(query), expected, "{undone}");
    });
}

#[test]
fn a_ledger_s_entries_go_if_the_statement_made_them_or_remove_names_them() {
    let entry = "INSERT INTO orders VALUES (3, 1, 'paid', 40)";
    let db = database(
        "CREATE TABLE bills (id int PRIMARY KEY)",
        &[
            ["AFTER INSERT OR DELETE ON orders", TOTAL],
            ["AFTER INSERT ON bills", entry],
            ["AFTER UPDATE OF name ON users", LOG],
        ],
    );
    let (client, first) = (Config::new(&db).serve(), db.sql(DUMP));
    let written = client.execute("INSERT INTO bills VALUES (1)").ok();
    assert!(written["note"].to_string().contains("public.orders, and yet"), "{written}");
    client.call("undo", json!({"id": written["undo"], "remove": ["orders"]})).ok();
    assert_eq!(db.sql(DUMP), first);
    let written = batch(
        &client,
        "UPDATE users SET name = 'x' WHERE id = 1; INSERT INTO log (what) VALUES ('mine')",
    );
    undo(&client, &written["undo"]).ok();
    assert_eq!(db.sql("SELECT what FROM log"), "UPDATE\nUPDATE");
}

/// Each undo gives what the later work alone would have, or is refused where `None` is expected.
#[test]
fn no_guess_costs_a_value() {
    const PARTS: &str = "CREATE TABLE p (id int, state text, v int, note text, PRIMARY KEY (id, state)) PARTITION BY LIST (state);
        CREATE TABLE a PARTITION OF p FOR VALUES IN ('a'); CREATE TABLE b PARTITION OF p FOR VALUES IN ('b');
        CREATE TABLE c PARTITION OF p DEFAULT; REVOKE ALL ON a, b, c FROM :read, :write;";
    let parts = |rows: &str| format!("{PARTS} INSERT INTO p SELECT {rows}");
    let many = parts("i, chr(97 + i % 2), i FROM generate_series(1, 1100) i");
    let two = parts("i, 'a', i FROM generate_series(1, 2) i");
    const NOTE: &str = "UPDATE p SET note = 'mine' WHERE v = 2";
    const NOTED: &str = "SELECT id FROM p WHERE note = 'mine'";
    const ADD: &str = "INSERT INTO users VALUES (3)";
    const RENAME: &str = "UPDATE users SET name = 'Eve' WHERE id = 1";
    const ON_USERS: &str = "AFTER UPDATE ON users";
    let tasks = "CREATE TABLE tasks (id serial PRIMARY KEY, assigned_to text); INSERT INTO tasks VALUES (0, 'sam')";
    let reassign = "UPDATE tasks SET assigned_to = NULL; INSERT INTO tasks DEFAULT VALUES";
    let grants = "CREATE TABLE grants (id int, what text, PRIMARY KEY (id, what)); INSERT INTO grants VALUES (1, 'Ada')";
    let regrant = "DELETE FROM grants; INSERT INTO grants VALUES (NEW.id, NEW.name)";
    let raise = "IF NEW.at < '2020-01-01' THEN NEW.at = now(); END IF";
    let overdue = "UPDATE orders SET at = '2019-01-01' WHERE id = 1";
    let merge = "WITH gone AS (DELETE FROM p WHERE id = 1) INSERT INTO p VALUES (7, 'b', 7)";
    let quotas = "CREATE TABLE quotas (what text PRIMARY KEY, n int); INSERT INTO quotas VALUES ('Ada0', 500)";
    let requota =
        "DELETE FROM quotas; INSERT INTO quotas SELECT NEW.name || n, 1 FROM users WHERE id = 2";
    let coupons = "CREATE TABLE coupons (id serial PRIMARY KEY, valid_until date); INSERT INTO coupons VALUES (0, '2030-01-01')";
    let expire =
        "UPDATE coupons SET valid_until = '2020-01-01'; INSERT INTO coupons DEFAULT VALUES";
    let verify =
        "INSERT INTO log (what) VALUES ('audit'); INSERT INTO log (what) VALUES ('verify')";
    let withdraw = "IF NEW.name = 'Ada' THEN DELETE FROM orders WHERE id = 9; END IF;
        IF NEW.name = 'Eve' AND NEW.n < 0 THEN RAISE 'blocked'; END IF";
    let approve = "INSERT INTO orders VALUES (9, 1); SET session_replication_role = replica; UPDATE users SET n = -1";
    let reserve = "UPDATE orders SET amount = 1 WHERE id = 1 AND NEW.name = 'Eve';
        DELETE FROM orders WHERE id = 1 AND status = 'paid' AND NEW.name = 'Ada'";
    let book =
        "IF NEW.status = 'booked' THEN IF NEW.amount > OLD.amount THEN RAISE 'no rise'; END IF;
        UPDATE users SET n = NEW.amount WHERE id = 1; END IF";
    let retries = "IF NEW.name = 'Ada' THEN NEW.n = OLD.n + 1; END IF";
    let edited = "ALTER TABLE users ADD edited_at timestamptz";
    let edit = "IF NEW.name <> OLD.name THEN NEW.edited_at = now(); END IF";
    let settled = "ALTER TABLE orders ADD settled timestamptz DEFAULT '2020-01-01'";
    let settle = "IF NEW.status = 'paid' THEN NEW.settled = now(); END IF";
    let settle_later = "UPDATE orders SET settled = '2090-01-01' WHERE id > 2";
    let slugs = "ALTER TABLE users ADD slug text; UPDATE users SET slug = lower(name)";
    let slug = [["BEFORE UPDATE OF name ON users", "NEW.slug = lower(NEW.name)"]];
    let copy = [[ON_USERS, "UPDATE orders SET status = NEW.name WHERE user_id = NEW.id"]];
    let sessions = "CREATE TABLE sessions (id serial PRIMARY KEY, ended_at timestamptz); INSERT INTO sessions VALUES (-1), (0)";
    let sign_out = "UPDATE sessions SET ended_at = now() WHERE ended_at IS NULL; INSERT INTO sessions DEFAULT VALUES";
    let reasons =
        "ALTER TABLE orders ADD why text, ADD CHECK (status <> 'void' OR why IS NOT NULL)";
    let clear = [["BEFORE UPDATE ON orders", "IF NEW.status = 'paid' THEN NEW.why = NULL; END IF"]];
    let upsert = "INSERT INTO orders (id, status, why) VALUES (1, 'void', 'x'), (3, 'void', 'x') ON CONFLICT (id) DO UPDATE SET status = 'void', why = 'x'";
    let copies = "ALTER TABLE orders ADD why text; UPDATE orders SET status = 'Ada', why = 'ada'";
    let copy_on = [copy[0], ["BEFORE UPDATE OF status ON orders", "NEW.why = lower(NEW.status)"]];
    let rates = "CREATE TABLE rates (id serial PRIMARY KEY, name text, is_paid bool DEFAULT false); INSERT INTO rates VALUES (0, 'Ada', true)";
    let replan = "DELETE FROM rates; INSERT INTO rates (name) VALUES (NEW.name)";
    let cards =
        "CREATE TABLE cards (id int PRIMARY KEY, name text); INSERT INTO cards VALUES (1, 'Ada')";
    let card = "INSERT INTO cards VALUES (NEW.id, NEW.name) ON CONFLICT (id) DO UPDATE SET name = NEW.name";
    let price = [[
        "BEFORE UPDATE OF user_id ON orders",
        "NEW.amount = (SELECT n FROM users WHERE id = NEW.user_id)",
    ]];
    let fees = "CREATE TABLE fees (id serial PRIMARY KEY, order_id int, n int); INSERT INTO fees (order_id, n) VALUES (1, 12)";
    let fee = [[
        "AFTER INSERT OR DELETE ON orders",
        "DELETE FROM fees WHERE order_id = OLD.id; INSERT INTO fees (order_id, n) SELECT NEW.id, n FROM users WHERE id = NEW.user_id",
    ]];
    let replace = "DO $$ BEGIN DELETE FROM orders WHERE id = 1; INSERT INTO orders VALUES (1, 2, 'open', 5); END $$";
    let revise = [[
        "BEFORE UPDATE ON users",
        "IF OLD.name = 'Ada' THEN NEW.revision = OLD.revision + 1; END IF",
    ]];
    let plans = "CREATE TABLE plans (id serial PRIMARY KEY, user_id int REFERENCES users, ended_at timestamptz); INSERT INTO plans VALUES (-1, 1), (0, 1)";
    let replace_plans = "UPDATE plans SET ended_at = now() WHERE user_id = NEW.id AND ended_at IS NULL; INSERT INTO plans (user_id) VALUES (NEW.id)";
    let refee = [["AFTER UPDATE ON orders", fee[0][1]]];
    let two_fees = format!("{fees}, (2, 12)");
    let cancel =
        "IF NEW.name = 'Eve' THEN UPDATE plans SET ended_at = now() WHERE user_id = NEW.id;
        ELSIF NEW.name = 'Ada' THEN INSERT INTO plans (user_id) VALUES (NEW.id); END IF";
    let plan_each = plans.replace("(0, 1)", "(0, 2)");
    let sums = |column: &str| {
        format!(
            "CREATE TABLE sums (id serial PRIMARY KEY, n int, {column} timestamptz DEFAULT now()); INSERT INTO sums VALUES (0, 12, '2020-01-01')"
        )
    };
    let [created, computed] = ["created_at", "computed_at"].map(sums);
    let add_up = [[
        "AFTER INSERT OR UPDATE ON orders",
        "DELETE FROM sums; INSERT INTO sums (n) SELECT sum(amount) FROM orders",
    ]];
    let [cheapen, order] = [
        "UPDATE orders SET amount = 1 WHERE id = 1",
        "INSERT INTO orders VALUES (3, 1, 'paid', 2)",
    ];
    /// More tables, triggers, the write, the later work, a query and its answer.
    type Case<'a> = (&'a str, &'a [[&'a str; 2]], &'a str, &'a str, &'a str, Option<&'a str>);
    #[rustfmt::skip]
    let cases: [Case; 45] = [
        (&created, &add_up, cheapen, order, "SELECT n FROM sums", Some("14")),
        (&computed, &add_up, cheapen, order, "SELECT n FROM sums", None),
        (&plan_each, &[[ON_USERS, cancel]], "UPDATE users SET name = 'Eve'", "", "SELECT user_id FROM plans WHERE ended_at IS NULL ORDER BY 1", Some("1\n2")),
        ("UPDATE orders SET amount = 12", &price, "DO $$ BEGIN UPDATE orders SET user_id = 2; END $$", "UPDATE users SET n = 15", "SELECT sum(amount) FROM orders", Some("24")),
        (plans, &[[ON_USERS, replace_plans]], "UPDATE users SET n = 1", "", "SELECT count(ended_at) FROM plans WHERE id <= 0", Some("0")),
        (&two_fees, &refee, "UPDATE orders SET amount = 1", "UPDATE users SET n = 15; UPDATE orders SET status = 'held' WHERE id = 1", "TABLE fees", None),
        ("", &[[ON_USERS, LOG]], "INSERT INTO users VALUES (1), (3) ON CONFLICT (id) DO UPDATE SET updated_at = now()",
            "UPDATE users SET updated_at = '2090-01-01' WHERE id = 3", "TABLE users", None),
        ("", &[], replace, "UPDATE orders SET amount = 40 WHERE id = 1", "TABLE orders", None),
        ("UPDATE orders SET status = 'open'; ALTER TABLE orders ADD settled timestamptz DEFAULT '2020-01-01'", &[["BEFORE UPDATE ON orders", settle]],
            "UPDATE orders SET status = 'paid'", "UPDATE orders SET amount = 1", "TABLE orders", None),
        ("ALTER TABLE users ADD revision int DEFAULT 1", &revise, "INSERT INTO users VALUES (1), (3) ON CONFLICT (id) DO UPDATE SET n = 1",
            "UPDATE users SET revision = 77 WHERE id = 3", "TABLE users", None),
        ("CREATE TABLE sessions (id serial PRIMARY KEY, ended_at timestamptz); INSERT INTO sessions VALUES (0)", &[[ON_USERS, sign_out]], RENAME,
            "INSERT INTO sessions VALUES (99)", "SELECT count(ended_at) FROM sessions WHERE id = 99", Some("0")),
        ("UPDATE orders SET amount = 12", &price, "DO $$ BEGIN UPDATE orders SET user_id = 2; INSERT INTO orders VALUES (3, 2); END $$",
            "UPDATE orders SET amount = 17 WHERE id = 3", "TABLE orders", None),
        (cards, &[[ON_USERS, card]], "UPDATE users SET name = upper(name)", "UPDATE cards SET name = 'mine' WHERE id = 2",
            "SELECT name FROM cards ORDER BY id", Some("Ada\nmine")),
        ("UPDATE orders SET amount = 12", &price, "UPDATE orders SET user_id = 2", "UPDATE users SET n = 15", "SELECT sum(amount) FROM orders", Some("24")),
        (fees, &fee, "DELETE FROM orders WHERE id = 1", "UPDATE users SET n = 15", "TABLE fees", Some("1|1|12")),
        (reasons, &clear, "UPDATE orders SET status = 'void', why = 'x' WHERE id = 1", "UPDATE orders SET why = 'mine' WHERE id = 1", "TABLE orders", None),
        (reasons, &clear, upsert, "UPDATE orders SET why = 'mine' WHERE id = 3", "TABLE orders", None),
        (copies, &copy_on, RENAME, "INSERT INTO orders (id, user_id, status, why) VALUES (3, 1, 'Own', 'ada')", "SELECT status, why FROM orders WHERE id = 3", Some("Own|ada")),
        (rates, &[[ON_USERS, replan]], RENAME, "", "TABLE rates", Some("0|Ada|t")),
        (edited, &[["BEFORE UPDATE ON users", edit]], RENAME, "", "SELECT count(edited_at) FROM users", Some("0")),
        (settled, &[["BEFORE UPDATE ON orders", settle]], "UPDATE orders SET amount = 1 WHERE id = 1",
            "UPDATE orders SET status = 'void', settled = '2090-01-01' WHERE id = 1", "TABLE orders", None),
        (settled, &[["BEFORE UPDATE ON orders", settle]], "INSERT INTO orders VALUES (3, 1, 'paid'), (4, 1, 'open')", settle_later, "TABLE orders", None),
        (slugs, &slug, RENAME, "UPDATE users SET slug = 'mine' WHERE id = 1", "TABLE users", None),
        ("UPDATE orders SET status = 'Ada'", &copy, RENAME, "INSERT INTO orders VALUES (3, 1, 'mine')", "SELECT status FROM orders ORDER BY id", Some("Ada\nAda\nmine")),
        (sessions, &[[ON_USERS, sign_out]], RENAME, "", "SELECT count(ended_at) FROM sessions WHERE id <= 0", Some("0")),
        (&many, &[], "UPDATE p SET state = 'c'", NOTE, NOTED, Some("2")),
        (&two, &[], "UPDATE p SET state = 'c', v = 3 - v", NOTE, NOTED, None),
        (&two, &[], "UPDATE p SET id = id - 1", NOTE, NOTED, Some("2")),
        ("", &[], ADD, "BEGIN; ALTER TABLE users ADD bio text; UPDATE users SET bio = 'mine'; COMMIT", "TABLE users", None),
        ("ALTER TABLE users ADD editor_id int", &[STAMP], ADD, "UPDATE users SET editor_id = 7", "TABLE users", None),
        ("CREATE TABLE k (n int); INSERT INTO k VALUES (5)", &[], "INSERT INTO k VALUES (5)", "UPDATE k SET n = 6 WHERE ctid = '(0,2)'", "TABLE k", None),
        ("", &[["BEFORE UPDATE ON users", retries]], "UPDATE users SET name = 'Eve', n = 0 WHERE id = 1", "", "TABLE users", None),
        (tasks, &[[ON_USERS, reassign]], RENAME, "", "SELECT assigned_to FROM tasks WHERE id = 0", Some("sam")),
        (grants, &[[ON_USERS, regrant]], RENAME, "UPDATE grants SET what = 'billing'", "TABLE grants", None),
        (overdue, &[["BEFORE UPDATE ON orders", raise]], "UPDATE orders SET at = '2090-01-01'", "", "TABLE orders", None),
        ("", &[["BEFORE UPDATE ON orders", raise]], "INSERT INTO orders VALUES (3, 1, 'paid', 1, '2019-01-01')",
            "UPDATE orders SET at = '2090-01-01' WHERE id = 3", "TABLE orders", None),
        (overdue, &[["BEFORE UPDATE ON orders", raise]], "UPDATE orders SET at = now() WHERE id = 1", "", "TABLE orders", None),
        ("ALTER TABLE users ADD editor text DEFAULT 'Ida'", &[["BEFORE UPDATE ON users", "NEW.editor = lower(NEW.editor)"]],
            "UPDATE users SET editor = 'sam'", "", "TABLE users", None),
        ("", &[[ON_USERS, withdraw]], RENAME, approve, "SELECT max(id) FROM orders", Some("9")),
        ("", &[[ON_USERS, reserve]], RENAME, "UPDATE orders SET status = 'held'", "SELECT amount FROM orders WHERE id = 1", Some("5")),
        ("", &[["AFTER UPDATE ON orders", book]], "UPDATE orders SET amount = 50 WHERE id = 1", "UPDATE orders SET status = 'booked' WHERE id = 1",
            "TABLE users", None),
        (&two, &[], merge, "UPDATE p SET note = 'mine' WHERE id = 7", "TABLE p", None),
        (quotas, &[[ON_USERS, requota]], RENAME, "SET session_replication_role = replica; UPDATE users SET n = 1 WHERE id = 2",
            "SELECT n FROM quotas WHERE what = 'Ada0'", Some("500")),
        (coupons, &[[ON_USERS, expire]], RENAME, "", "SELECT valid_until FROM coupons WHERE id = 0", Some("2030-01-01")),
        ("CREATE UNIQUE INDEX ON log (what) WHERE what = 'verify'", &[[ON_USERS, verify]], RENAME, "",
            "SELECT what FROM log ORDER BY 1", Some("audit\naudit\nverify")),
    ];
    each(cases, |(more, triggers, write, later, query, expected)| {
        let db = database(more, triggers);
        let client = Config::new(&db).set("limits.write_rows", 3000).serve();
        let id = id_of(&client, write);
        db.sql(later);
        let (left, outcome) = (db.sql(query), undo(&client, &id));
        match expected {
            Some(_) => _ = outcome.ok(),
            None => outcome.error_with("query_rejected", &["not applied"]),
        }
        assert_eq!(db.sql(query), expected.unwrap_or(&left));
    });
}

#[test]
fn later_work_on_a_restored_row_does_not_pass_to_the_one_that_had_replaced_it() {
    let db = database("", &[]);
    let client = Config::new(&db).serve();
    let written = batch(
        &client,
        "DELETE FROM orders WHERE id = 1; INSERT INTO orders VALUES (1, 2, 'paid', 5)",
    );
    let undone = undo(&client, &written["undo"]).ok();
    db.sql("UPDATE orders SET amount = 9 WHERE id = 1");
    undo(&client, &undone["undo"]).error_with("query_rejected", &["Columns: amount"]);
}

#[test]
fn what_triggers_derive_in_one_batch_is_not_left_to_them_in_another() {
    let db = database(
        "CREATE TABLE p (id int PRIMARY KEY, state text, why text);
         INSERT INTO p SELECT generate_series(1, 12000), 'open'; UPDATE p SET state = 'held', why = 'mine' WHERE id = 11999",
        &[["BEFORE UPDATE ON p", "IF NEW.state = 'open' THEN NEW.why = NULL; END IF"]],
    );
    let (client, first) = (Config::new(&db).with_jobs().serve(), db.sql(DUMP));
    let change = json!({"table": "p", "action": "update", "set": "state = 'closed', why = 'old'", "where": "true"});
    let (written, second) = (client.call("execute_bulk", change).ok(), db.sql(DUMP));
    let undone = undo(&client, &written["undo"]).ok();
    assert!(db.sql(DUMP) == first, "{undone}");
    let again = undo(&client, &undone["undo"]).ok();
    assert!(db.sql(DUMP) == second, "{again}");
}

#[test]
fn an_undo_waits_for_another_session_also_where_only_the_root_is_granted() {
    let db = database(
        "CREATE TABLE p (id int PRIMARY KEY, title text, n int) PARTITION BY RANGE (id); CREATE TABLE rest PARTITION OF p DEFAULT;
         INSERT INTO p VALUES (1, 'old', 0); REVOKE ALL ON rest FROM :read, :write",
        &[["AFTER INSERT OR DELETE ON log", "UPDATE p SET n = (SELECT count(*) FROM log)"]],
    );
    let client = Config::new(&db).serve();
    let id = id_of(&client, "INSERT INTO log DEFAULT VALUES");
    let mut other = db.psql.hold("BEGIN; UPDATE p SET title = 'later';");
    let undoing = client.start("undo", json!({"id": id}));
    db.wait_until_blocked();
    other.run("COMMIT;");
    client.outcome(undoing).ok();
    assert_eq!(db.sql("TABLE p"), "1|later|0");
}
