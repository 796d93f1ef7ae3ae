//! Queries that run and answer wrongly, and their right counterparts.

use serde_json::{Value, json};

use crate::harness::{Client, Config, Database, each};

const SHOP: &str = include_str!("shop.sql");

fn serve(setup: &str) -> (Database, Client) {
    let db = Database::new(setup);
    let client = Config::new(&db).serve();
    (db, client)
}

/// The result's note, from its first warning on.
fn warning(result: &Value) -> &str {
    let note = result["note"].as_str().unwrap_or_default();
    note.find("Warning:").map_or("", |start| &note[start..])
}

fn assert_warns(cases: &[(&str, &str)]) {
    // As under pg_stat_statements, each plan then has an identifier.
    let (_db, client) = serve(&format!("{SHOP} ALTER DATABASE :db SET compute_query_id = on"));
    each(cases, |(sql, expected)| {
        let result = client.query(sql).ok();
        assert!(warning(&result).contains(expected), "{sql}: {}", result["note"]);
    });
}

#[test]
fn a_sum_that_a_join_multiplies() {
    let freight = "a row of orders once for each row of lines";
    assert_warns(&[
        ("SELECT sum(o.freight) FROM orders o JOIN lines l ON l.order_id = o.id", freight),
        ("SELECT avg(freight) FROM orders, lines WHERE order_id = id;", freight),
        (
            "SELECT customer_id, round(sum(freight), 2), sum(quantity) FROM orders LEFT JOIN lines ON order_id = id GROUP BY 1 ORDER BY 2 DESC LIMIT 3",
            freight,
        ),
        ("SELECT date_trunc('month', day), sum(freight) FROM order_lines GROUP BY 1", freight),
        (
            "WITH x AS (SELECT * FROM orders JOIN lines ON order_id = id) SELECT sum(freight) FROM x",
            freight,
        ),
        (
            "SELECT status FROM orders JOIN lines ON order_id = id GROUP BY 1 HAVING sum(freight) > 5",
            freight,
        ),
        (
            "SELECT sum(CASE WHEN status = 'shipped' THEN freight ELSE 0 END) FROM order_lines",
            freight,
        ),
        (
            "SELECT sum(freight) FILTER (WHERE status = 'shipped') FROM order_lines WHERE id < 9",
            freight,
        ),
        ("SELECT status, sum(freight) FROM order_lines GROUP BY ROLLUP (status)", freight),
        (
            "SELECT country, sum(credit) FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY 1",
            "a row of customers once for each row of orders",
        ),
        (
            "SELECT sum(freight) FROM orders JOIN addresses USING (customer_id)",
            "once for each row of addresses",
        ),
        (
            "SELECT sum(amount) FROM payments p JOIN lines USING (order_id)",
            "once for each row of lines",
        ),
        (
            "SELECT sum(freight) FROM orders o JOIN payments ON order_id = o.id",
            "once for each row of payments",
        ),
        (
            "SELECT sum(quantity * price) FROM lines JOIN products p ON p.id = product_id JOIN tags USING (product_id)",
            "once for each row of tags",
        ),
        (
            "SELECT avg(b.salary) FROM employees b JOIN employees e ON e.boss = b.id",
            "a row of employees once for each row of employees",
        ),
        (
            r#"SELECT sum("Worth") FROM "Odd One"."Big Deals" JOIN lines ON order_id = "Order""#,
            "a row of Big Deals once",
        ),
        ("SELECT sum(freight) FROM orders, employees", "once for each row of employees"),
    ]);
}

#[test]
fn a_not_in_that_meets_a_null() {
    let boss = "NOT IN met a null in employees.boss";
    let employee = "NOT IN met a null in orders.employee_id";
    assert_warns(&[
        ("SELECT count(*) FROM employees WHERE id NOT IN (SELECT boss FROM employees)", boss),
        ("SELECT * FROM employees WHERE id not in (SELECT DISTINCT boss FROM employees)", boss),
        ("SELECT id FROM employees WHERE id NOT IN (SELECT employee_id FROM orders)", employee),
        (
            "SELECT id FROM employees WHERE id NOT IN (SELECT employee_id FROM orders WHERE freight > 3)",
            employee,
        ),
        (
            "SELECT id FROM employees WHERE id NOT IN (SELECT employee_id FROM order_lines)",
            employee,
        ),
        (
            "SELECT id FROM employees WHERE id NOT IN (SELECT id FROM products WHERE id < 2 UNION SELECT boss FROM employees)",
            boss,
        ),
        (
            "SELECT sum(freight) FROM orders WHERE id NOT IN (SELECT order_id FROM payments)",
            "met a null in payments.order_id",
        ),
        (
            "SELECT category, count(*) FROM products WHERE id NOT IN (SELECT replaced_by FROM products) GROUP BY 1",
            "met a null in products.replaced_by",
        ),
        ("SELECT * FROM orders WHERE status NOT IN ('shipped', NULL)", "a null in its list"),
    ]);
}

#[test]
fn a_text_that_is_not_stored() {
    assert_warns(&[
        ("SELECT * FROM customers WHERE country = 'germany'", "'Germany'"),
        ("SELECT count(*) FROM customers WHERE country = 'United Kingdom'", "'UK'"),
        ("SELECT count(*) FROM customers WHERE country IN ('France', 'US')", "'USA'"),
        ("SELECT * FROM customers WHERE 'Frnace' = country", "'France'"),
        ("SELECT * FROM customers WHERE tier = 'Gold'", "'gold'"),
        ("SELECT * FROM customers WHERE profile ->> 'plan' = 'pro'", "'Pro'"),
        ("SELECT * FROM customers WHERE lower(country) = 'Germany'", "'germany'"),
        ("SELECT sum(freight) FROM orders WHERE status <> 'canceled'", "'cancelled'"),
        ("SELECT count(*) FILTER (WHERE status = 'in progress') FROM orders", "'in_progress'"),
        ("SELECT * FROM employees WHERE title = 'Manager'", "'Sales Manager'"),
        ("SELECT * FROM products WHERE category LIKE 'dairy%'", "'Dairy Products'"),
        ("SELECT sum(amount) FROM payments WHERE method = 'transfer'", "'bank transfer'"),
        (
            "SELECT sum(quantity) FROM order_lines JOIN customers c ON c.id = customer_id WHERE country = 'GERMANY'",
            "'Germany'",
        ),
        (r#"SELECT * FROM "Odd One"."Big Deals" WHERE "Kind" = 'ONeil'"#, "'O''Neil'"),
    ]);
}

#[test]
fn a_text_is_looked_for_in_every_partition() {
    let (_db, client) = serve(
        "CREATE TABLE t (state text) PARTITION BY LIST (state); CREATE TABLE a PARTITION OF t FOR VALUES IN ('new');
         CREATE TABLE b PARTITION OF t FOR VALUES IN ('old'); INSERT INTO t VALUES ('new'), ('old')",
    );
    assert_eq!(warning(&client.query("SELECT count(*) FROM t WHERE state <> 'new'").ok()), "");
    assert!(warning(&client.query("SELECT * FROM t WHERE state = 'New'").ok()).contains("'new'"));
}

#[test]
fn a_right_query_gets_none() {
    let (_db, client) = serve(SHOP);
    let cases = [
        "SELECT sum(quantity * price) FROM lines JOIN products ON id = product_id",
        "SELECT country, sum(freight) FROM orders JOIN customers c ON c.id = customer_id GROUP BY 1",
        "SELECT product_id, sum(freight) FROM order_lines GROUP BY 1",
        "SELECT sum(freight) FROM order_lines WHERE product_id = 3",
        "SELECT sum(freight) FROM orders JOIN addresses USING (customer_id) WHERE is_main",
        "SELECT count(*), max(freight), sum(CASE WHEN freight > 3 THEN 1 ELSE 0 END) FROM order_lines",
        // These follow the advice of the warnings.
        "SELECT sum(freight), sum(n) FROM orders JOIN (SELECT order_id, sum(quantity) n FROM lines GROUP BY 1) l ON order_id = id",
        "SELECT sum(freight) FROM orders WHERE EXISTS (SELECT FROM lines WHERE order_id = id)",
        "SELECT count(*) FROM employees b WHERE NOT EXISTS (SELECT FROM employees WHERE boss = b.id)",
        "SELECT count(*) FROM employees WHERE id NOT IN (SELECT boss FROM employees WHERE boss IS NOT NULL)",
        "SELECT count(*) FROM customers WHERE id NOT IN (SELECT customer_id FROM orders)",
        "SELECT * FROM customers WHERE country = 'UK' AND id < 0",
        "SELECT count(*) FROM employees b WHERE NOT EXISTS (SELECT FROM employees WHERE boss = b.id) OR id NOT IN (1, 2)",
        "SELECT count(*) FROM employees WHERE (id, id) NOT IN (SELECT boss, id + 100 FROM employees)",
    ];
    each(cases, |sql| assert_eq!(warning(&client.query(sql).ok()), "", "{sql}"));
}

#[test]
fn the_table_tools_and_params_name_the_stored_text() {
    let (db, client) = serve(SHOP);
    let filter = json!([{"column": "country", "op": "=", "value": "germany"}]);
    let cases = [
        (
            "query_sql",
            json!({"sql": "SELECT * FROM customers WHERE country = $1", "params": ["germany"]}),
        ),
        ("read_rows", json!({"table": "customers", "where": filter})),
        ("aggregate", json!({"table": "customers", "function": "count", "where": filter})),
        ("update_rows", json!({"table": "customers", "set": {"credit": 0}, "where": filter})),
        ("delete_rows", json!({"table": "customers", "where": filter})),
    ];
    let without = Config::new(&db).set("limits.warn_within", "off").serve();
    each(cases, |(tool, arguments)| {
        assert!(warning(&client.call(tool, &arguments).ok()).contains("'Germany'"));
        assert_eq!(warning(&without.call(tool, &arguments).ok()), "");
    });
}

#[test]
fn a_warning_shows_nothing_that_the_caller_could_not_read() {
    let (db, client) = serve(
        "CREATE TABLE mine (owner text, colour text);
         INSERT INTO mine SELECT :'read', 'red' UNION ALL SELECT 'other', 'unseen' FROM generate_series(1, 50);
         ALTER TABLE mine ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON mine USING (owner = current_user);
         CREATE TABLE unseen_base AS SELECT n / 2 AS id, CASE WHEN n < 3 THEN 'red' ELSE 'unseen' END AS colour,
           nullif(n, 1) AS unseen_null FROM generate_series(1, 9) n;
         REVOKE ALL ON unseen_base FROM :read;
         CREATE TABLE ids AS SELECT generate_series(0, 9) AS id;
         CREATE VIEW part AS SELECT colour FROM unseen_base WHERE id < 1;
         CREATE VIEW joined AS SELECT ids.id, unseen_null AS n FROM ids JOIN unseen_base USING (id);
         CREATE TABLE users AS SELECT 'unseen' AS password; CREATE VIEW renamed AS SELECT password AS word FROM users;
         CREATE TABLE hooks AS SELECT jsonb_build_object('password', 'unseen') AS config;
         CREATE TABLE many AS SELECT 'unseen' || generate_series(1, 1001) AS name; ANALYZE",
    );
    let queries = [
        "SELECT * FROM mine WHERE colour = 'unsee'",
        "SELECT * FROM part WHERE colour = 'unsee'",
        "SELECT sum(id) FROM joined",
        "SELECT * FROM ids WHERE id NOT IN (SELECT n FROM joined)",
        "SELECT * FROM users WHERE password = 'unsee'",
        "SELECT * FROM renamed WHERE word = 'unsee'",
        "SELECT * FROM hooks WHERE config::text LIKE '%mail%'",
        "SELECT * FROM many WHERE name = 'unsee'",
    ];
    let of_table = |client: &Client, table: &str, column: &str| {
        let filter = json!([{"column": column, "op": "=", "value": "unsee"}]);
        client.call("read_rows", json!({"table": table, "where": filter})).ok()
    };
    let tables =
        [("mine", "colour"), ("part", "colour"), ("users", "password"), ("renamed", "word")];
    let results = queries.map(|sql| client.query(sql).ok());
    assert!(warning(&results[0]).contains("'red'"));
    let results = results.into_iter().chain(tables.map(|(table, it)| of_table(&client, table, it)));
    each(results, |result| assert!(!warning(&result).contains("unseen")));

    let without_values = Config::new(&db).set("show_values", false).serve();
    assert_eq!(warning(&of_table(&without_values, "mine", "colour")), "");
    assert_eq!(warning(&without_values.query(queries[0]).ok()), "");
}

#[test]
fn a_probe_that_is_slow_or_fails_costs_only_the_warning() {
    let db = Database::new(
        "CREATE TABLE slow AS SELECT n AS id, 'a' AS kind FROM generate_series(1, 100) n;
         CREATE VIEW sleepy AS SELECT id, kind FROM slow WHERE pg_sleep(CASE WHEN id > 0 THEN 60 END) IS NOT NULL;
         CREATE VIEW failing AS SELECT id, kind FROM slow WHERE 1 / (id - 7) < 9",
    );
    let client = Config::new(&db).set("limits.warn_within", "100ms").serve();
    let filter = json!([
        {"column": "id", "op": "<", "value": 0}, {"column": "kind", "op": "=", "value": "b"},
    ]);
    each(["failing", "sleepy"], |table| {
        assert_eq!(
            client.call("read_rows", json!({"table": table, "where": filter})).rows(),
            json!([])
        );
    });
    db.wait_until_idle();
}
