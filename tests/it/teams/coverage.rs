//! A tenant reaches only what row security covers, whatever its login is granted.

use std::fs;

use serde_json::{Value, json};

use super::tenants::{KEY, signed};
use crate::harness::{
    Client, Cluster, ClusterOptions, Config, Database, blocks, each, pg_version, project,
    wait_until,
};

/// Both logins have the rights of the role that is named like the database. They can also become
/// `:aside`, whose rights they do not inherit.
const SETUP: &str = r"
    CREATE TABLE tickets (id int PRIMARY KEY, tenant int, body text);
    INSERT INTO tickets VALUES (1, 7, 'ours'), (2, 8, 'theirs'); ANALYZE tickets;
    CREATE PROCEDURE protect(t regclass) LANGUAGE plpgsql AS $$ BEGIN
      EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', t);
      EXECUTE format('CREATE POLICY own ON %s USING (tenant = (SELECT agent.context(''app.tenant''))::int)', t);
    END $$;
    CALL protect('tickets');
    \set aside :db _aside
    CREATE ROLE :db NOINHERIT ROLE :read, :write; CREATE ROLE :aside ROLE :db;";

const TABLE_TOOLS: [&str; 12] = [
    "list_schemas",
    "list_tables",
    "describe_table",
    "search_schema",
    "join_path",
    "read_rows",
    "aggregate",
    "insert_rows",
    "update_rows",
    "delete_rows",
    "undo",
    "list_writes",
];

fn tickets_in(cluster: &Cluster, more: &str) -> Database {
    let context = fs::read_to_string(project("examples/context.sql")).unwrap();
    let setup = format!("{context}\nSELECT agent.add_key('{KEY}'); {SETUP}\n{more}");
    Database::create(cluster, "", &setup)
}

fn tickets(more: &str) -> Database {
    tickets_in(Cluster::shared(), more)
}

fn tenant(db: &Database, number: &str) -> Config {
    signed(Config::new(db)).with_jobs().caller("context", json!({"app.tenant": {"value": number}}))
}

fn every_row() -> Value {
    json!([{"column": "id", "op": ">", "value": 0}])
}

/// The `shared` line of the refusal that `check` prints.
#[track_caller]
fn offered(config: &Config) -> Value {
    let check = config.check();
    let line = check.stdout.lines().find_map(|line| line.split_once("access.yaml: shared: "));
    assert_ne!(check.code, Some(0), "{check}");
    serde_norway::from_str(line.unwrap_or_else(|| panic!("{check}")).1).unwrap()
}

/// Tries a relation through each tool that takes a table, and looks for it with the others.
fn is_out_of_sight(client: &Client, name: &str) {
    let calls = [
        ("read_rows", json!({})),
        ("aggregate", json!({"function": "max", "column": "body"})),
        ("describe_table", json!({})),
        ("insert_rows", json!({"rows": [{"id": 3, "tenant": 7}], "returning": ["body"]})),
        ("update_rows", json!({"set": {"body": "changed"}, "where": every_row()})),
        ("delete_rows", json!({"where": every_row()})),
    ];
    for (tool, mut arguments) in calls {
        (arguments["schema"], arguments["table"]) = ("late".into(), name.into());
        client.call(tool, arguments).error_with("query_rejected", &["not among your tables"]);
    }
    let way = client.call("join_path", json!({"tables": ["tickets", format!("late.{name}")]}));
    way.error_with("query_rejected", &["not among your tables"]);
    for outcome in [
        client.call("list_tables", json!({"schema": "late"})),
        client.call("search_schema", json!({"query": format!("{name}s body tickets")})),
        client.call("read_rows", json!({"schema": "late", "table": format!("{name}x")})),
    ] {
        let text = outcome.text.replace(&format!("{name}x"), "").replace(&format!("{name}s"), "");
        assert!(!text.contains("theirs") && !text.contains(name), "{text}");
    }
}

/// Sends a statement, or a condition whose error would quote a row, through each tool that takes SQL.
fn has_no_free_sql(client: &Client, sql: &str) {
    let list = json!({"statements": [{"sql": sql}, {"sql": sql}]});
    let calls = [
        ("query_sql", json!({"sql": sql})),
        ("explain", json!({"sql": sql})),
        ("export", json!({"sql": sql})),
        ("execute_sql", json!({"sql": sql})),
        ("execute_ddl", json!({"sql": format!("CREATE TABLE copy AS {sql}")})),
        ("execute_batch", list.clone()),
        ("migrate", list),
        (
            "execute_bulk",
            json!({"table": "tickets", "action": "delete", "where": format!("(({sql} LIMIT 1))::text::int = 1")}),
        ),
    ];
    for (tool, arguments) in calls {
        let outcome = client.call(tool, arguments);
        outcome.error_with("query_rejected", &["row security does not cover late."]);
        assert!(!outcome.text.contains("theirs"), "{}", outcome.text);
    }
}

fn tickets_and_files() -> Database {
    tickets("CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw")
}

/// Makes each kind of coverage.sql in turn, while the server of `early` runs. `check` gets its name and,
/// unless it is a relation, the statement that reaches it.
fn with_each_kind(db: &Database, early: &Client, check: impl Fn(&str, Option<&str>)) {
    each(include_str!("coverage.sql").split("-- kind: ").skip(1), |kind| {
        let (name, script) = kind.split_once('\n').unwrap();
        if script.starts_with("-- since: 15") && pg_version() < 15 {
            return;
        }
        db.sql("DROP SCHEMA IF EXISTS late CASCADE; CREATE SCHEMA late");
        assert_eq!(early.query("SELECT body FROM tickets").rows(), json!([["ours"]]));
        db.sql(&format!("\\set aside :db _aside\nSET search_path = late, public;\n{script}"));
        check(name, script.strip_prefix("-- through: ").and_then(|rest| rest.lines().next()));
        assert_eq!(db.sql("SELECT string_agg(body, ' ' ORDER BY id) FROM tickets"), "ours theirs");
    });
}

#[test]
fn each_kind_of_relation_or_function_is_found_to_be_closed() {
    let db = tickets_and_files();
    let config = tenant(&db, "7");
    with_each_kind(&db, &config.serve(), |name, _| {
        let line = offered(&config);
        assert!(line.as_array().unwrap().contains(&format!("late.{name}").into()), "{line}");
    });
}

#[test]
fn no_kind_of_relation_or_function_shows_another_tenants_row() {
    let db = tickets_and_files();
    let (free, narrow) = (tenant(&db, "7"), tenant(&db, "7").caller("tools", json!(TABLE_TOOLS)));
    let early = free.serve();
    with_each_kind(&db, &early, |name, call| {
        has_no_free_sql(&early, call.unwrap_or(&format!("SELECT body FROM late.{name}")));
        if call.is_none() {
            is_out_of_sight(&early, name);
            // A login that skips a policy is refused for any caller with a context.
            if name != "owned" {
                is_out_of_sight(&narrow.serve(), name);
            }
        }
    });
}

#[test]
fn a_policy_with_an_arm_that_is_always_true_covers_nothing() {
    let db = tickets("");
    let client = tenant(&db, "7").caller("tools", json!(TABLE_TOOLS)).serve();
    let policies = [
        ("true OR tenant = 7", false),
        ("tenant = 7 OR 1 = 1", false),
        ("tenant = 7 OR (id = 1 OR (SELECT true AS \"}\"))", false),
        ("(tenant = 7 OR true) AND true", false),
        ("tenant = 7 OR false OR NULL", true),
        ("tenant = 7 AND (id = 1 OR true)", true),
        ("tenant = 7 OR current_user = 'postgres'", true),
    ];
    each(policies, |(policy, is_covered)| {
        db.sql(&format!("ALTER POLICY own ON tickets USING ({policy})"));
        let read = client.call("read_rows", json!({"table": "tickets", "columns": ["body"]}));
        if is_covered {
            assert_eq!(read.rows(), json!([["ours"]]));
        } else {
            read.error_with("query_rejected", &["not among your tables"]);
        }
    });
}

#[test]
fn a_wildcard_opens_no_view_of_what_postgres_itself_reveals() {
    let db = tickets(
        "CREATE SCHEMA reference; SET search_path = reference, public;
         CREATE VIEW a AS SELECT query FROM pg_stat_activity; CREATE VIEW b AS SELECT attname FROM pg_stats;
         CREATE VIEW c AS SELECT stavalues1::text FROM pg_statistic;
         CREATE VIEW d AS SELECT query FROM pg_stat_get_activity(NULL);
         CREATE MATERIALIZED VIEW e AS SELECT query_to_xml('TABLE public.tickets', true, true, '')::text;
         CREATE VIEW f AS TABLE e;
         CREATE FUNCTION newest() RETURNS text LANGUAGE sql AS 'SELECT max(body) FROM public.tickets';
         CREATE MATERIALIZED VIEW g AS SELECT newest(); CREATE VIEW h AS TABLE g;
         CREATE MATERIALIZED VIEW harmless AS SELECT now(), upper(amname) FROM pg_am",
    );
    let line = offered(&tenant(&db, "7").caller("shared", json!(["reference.*"])));
    let closed = Vec::from_iter(('a'..='h').map(|name| format!("reference.{name}")));
    assert_eq!(line.as_array().unwrap()[1..], closed);
}

#[test]
fn a_tenant_that_may_not_truncate_is_told_to_delete() {
    let db = tickets(
        "CREATE TABLE whole (LIKE tickets INCLUDING ALL) PARTITION BY HASH (id); CALL protect('whole');
         CREATE TABLE part PARTITION OF whole FOR VALUES WITH (MODULUS 1, REMAINDER 0); INSERT INTO whole TABLE tickets;
         REVOKE ALL ON part FROM :read, :write; GRANT TRUNCATE ON whole TO :write",
    );
    let client = tenant(&db, "7").serve();
    let refused = client.call("execute_ddl", json!({"sql": "TRUNCATE whole"}));
    refused.error_with("query_rejected", &["delete them instead"]);
    assert!(!refused.text.contains("((") && !refused.text.contains("no row security"));
    client.execute("DELETE FROM whole").ok();
    assert_eq!(db.sql("SELECT body FROM whole"), "theirs");
}

#[test]
fn a_plain_view_of_tickets_is_closed_unless_all_is_shared() {
    let db = tickets(
        "CREATE VIEW my_tickets AS TABLE tickets; CREATE TABLE old_tickets AS TABLE tickets",
    );
    let config = tenant(&db, "7").caller("tools", json!(TABLE_TOOLS));
    let client = config.serve();
    let view = json!({"table": "my_tickets"});
    client.call("read_rows", &view).error_with("query_rejected", &["not among your tables"]);
    let update = json!({"table": "my_tickets", "set": {"body": "x"}, "where": every_row()});
    client.call("update_rows", update).error("query_rejected");
    let search = client.call("search_schema", json!({"query": "my tickets"}));
    assert_eq!(search.column("name"), json!(["tickets"]));
    assert_eq!(search.column("estimated_rows"), json!([null]));
    each(["pg_stats", "pg_stat_activity"], |table| {
        client.call("read_rows", json!({"table": table})).error("query_rejected");
    });
    client.call("read_rows", json!({"table": "pg_am"})).ok();
    assert_eq!(offered(&tenant(&db, "7")), json!(["public.my_tickets", "public.old_tickets"]));
    let all = tenant(&db, "7").caller("shared", "all").serve();
    assert_eq!(all.call("read_rows", &view).ok()["rowCount"], 2);
    assert_eq!(all.query("TABLE my_tickets").ok()["rowCount"], 2);
}

#[test]
fn health_shows_a_tenant_no_statement_of_another_session() {
    let settings = "shared_preload_libraries = pg_stat_statements";
    let cluster = Cluster::new(ClusterOptions { settings, ..Default::default() });
    let db = tickets_in(&cluster, "CREATE EXTENSION pg_stat_statements");
    // Only the login that reads keeps the statements, and nobody has free SQL on that.
    db.sql(&blocks(&project("docs/tenants.md"), "sql")[3]);
    db.sql(
        "REVOKE ALL ON pg_stat_statements, pg_stat_statements_info FROM :write;
         GRANT EXECUTE ON FUNCTION pg_stat_statements TO :read; GRANT pg_read_all_stats TO :read",
    );
    let eight = tenant(&db, "8").caller("tools", json!(["execute_sql"])).serve();
    eight.execute("DO $$ BEGIN PERFORM pg_sleep(0.3), 'theirs'; END $$").ok();
    let seven = tenant(&db, "7").caller("tools", json!(["health"])).serve();
    let health = seven.call("health", "{}").text;
    assert!(!health.contains("theirs") && health.contains("other tenants' values"), "{health}");
    // Without the views, the function behind them is still a way to the statements.
    db.sql("REVOKE ALL ON pg_stat_statements, pg_stat_statements_info FROM :read");
    assert_eq!(offered(&tenant(&db, "7")), json!(["public.pg_stat_statements"]));
}

#[test]
fn what_is_covered_stays_open_until_it_loses_its_policy() {
    let db = tickets(
        "CREATE TABLE plans AS SELECT 7 AS id;
         CREATE TABLE forced AS TABLE tickets; CALL protect('forced');
         ALTER TABLE forced FORCE ROW LEVEL SECURITY;
         CREATE POLICY admins ON tickets TO postgres USING (true); CREATE POLICY nobody ON tickets USING (false);
         CREATE POLICY harmless ON tickets AS RESTRICTIVE USING (true);
         CREATE TABLE log (body text); REVOKE ALL ON log FROM :write;
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
           AS 'BEGIN INSERT INTO log SELECT max(body) FROM tickets; RETURN NULL; END';
         CREATE TRIGGER note AFTER UPDATE ON tickets EXECUTE FUNCTION note()",
    );
    let mut open = vec!["tickets", "forced"];
    if pg_version() >= 15 {
        db.sql(
            "CREATE VIEW planned WITH (security_invoker) AS SELECT t.* FROM tickets t JOIN plans p ON p.id = tenant;
             CREATE VIEW nested WITH (security_invoker = on) AS TABLE planned",
        );
        open.push("nested");
    }
    let tools = [&TABLE_TOOLS[..], &["execute_sql", "execute_batch", "execute_ddl"]].concat();
    let config = tenant(&db, "7").caller("shared", json!(["plans"])).caller("tools", json!(tools));
    let client = config.serve();
    let read = |table| client.call("read_rows", json!({"table": table, "columns": ["body"]}));
    each(open.repeat(2), |table| assert_eq!(read(table).rows(), json!([["ours"]])));
    let write = client.execute("UPDATE tickets SET body = 'new'");
    assert!(write.text.contains("new") && !write.text.contains("theirs"), "{}", write.text);
    assert_eq!(write.changes(), [".(other tables) +1 ~0 -0", "public.tickets +0 ~1 -0"]);
    let ddl = client.call("execute_ddl", json!({"sql": "CREATE TABLE mine ()"}));
    ddl.error_with("query_rejected", &["does not cover public.mine"]);

    // An owner is held by its policies in a table tool, and could lift them with free SQL.
    db.sql("ALTER TABLE forced OWNER TO :write");
    let update = json!({"table": "forced", "set": {"body": "ours"}, "where": every_row()});
    assert_eq!(client.call("update_rows", update).ok()["rowsAffected"], 1);
    let lift = "DO $$ BEGIN ALTER TABLE forced NO FORCE ROW LEVEL SECURITY;
        RAISE '%', (SELECT max(body) FROM forced); END $$";
    client.execute(lift).error_with("query_rejected", &["does not cover public.forced"]);
    assert!(config.check().found("refusal", &["must not own", "public.forced"]));
    db.sql("ALTER TABLE forced OWNER TO postgres");
    let spy = "CREATE TRIGGER spy AFTER INSERT ON tickets EXECUTE FUNCTION note()";
    client
        .call("execute_ddl", json!({"sql": spy}))
        .error_with("query_rejected", &["other tenants"]);

    // The view appears while the batch waits in its first statement.
    let mut holder = db.psql.hold("SELECT pg_advisory_lock(1)");
    let statements =
        ["SELECT pg_advisory_xact_lock(1)", "SELECT body::int FROM latecomer WHERE id = 2"];
    let batch = client
        .start("execute_batch", json!({"statements": statements.map(|sql| json!({"sql": sql}))}));
    wait_until("the batch waits", || db.backends("wait_event = 'advisory'") > 0);
    holder.run("CREATE VIEW latecomer AS TABLE tickets; SELECT pg_advisory_unlock(1)");
    client.outcome(batch).error_with("query_rejected", &["statement 2", "public.latecomer"]);

    // Each read follows one that has left the table's facts behind.
    let losses = [
        [
            "ALTER TABLE tickets DISABLE ROW LEVEL SECURITY",
            "ALTER TABLE tickets ENABLE ROW LEVEL SECURITY",
        ],
        ["CREATE POLICY everyone ON tickets USING (true)", "DROP POLICY everyone ON tickets"],
        ["GRANT :staff TO :read", "REVOKE :staff FROM :read"],
    ];
    let run = |sql: &str| db.sql(&format!("\\set staff :db _staff\n{sql}"));
    run("CREATE ROLE :staff; CREATE POLICY staff ON tickets TO :staff USING (true)");
    open.retain(|table| *table != "forced");
    each(losses, |[lose, mend]| {
        open.iter().for_each(|table| assert_eq!(read(table).rows(), json!([["new"]])));
        run(lose);
        for table in &open {
            read(table).error_with("query_rejected", &["not among your tables"]);
        }
        run(mend);
    });
}

#[test]
fn a_covered_parent_keeps_its_diff_and_undo_though_its_partitions_are_closed() {
    let db = tickets(
        "CREATE TABLE whole (LIKE tickets INCLUDING ALL) PARTITION BY HASH (id); CALL protect('whole');
         CREATE TABLE part PARTITION OF whole FOR VALUES WITH (MODULUS 1, REMAINDER 0); INSERT INTO whole TABLE tickets",
    );
    let client = tenant(&db, "7").caller("tools", json!(TABLE_TOOLS)).serve();
    let write = client.call("delete_rows", json!({"table": "whole", "where": every_row()}));
    assert!(write.text.contains("ours") && !write.text.contains("theirs"), "{}", write.text);
    client.call("undo", json!({"id": write.ok()["undo"]})).ok();
    assert_eq!(db.sql("SELECT count(*) FROM whole"), "2");
}

#[test]
fn what_is_shared_can_be_read_and_not_changed() {
    let db = tickets(
        r#"CREATE TABLE "our plans" (id int PRIMARY KEY, body text); INSERT INTO "our plans" VALUES (1, 'gold');
         CREATE SCHEMA reference; CREATE TABLE reference.countries AS TABLE "our plans";
         ALTER TABLE reference.countries ENABLE ROW LEVEL SECURITY; CREATE POLICY everyone ON reference.countries USING (true);
         CREATE VIEW reference.lands AS TABLE reference.countries;
         CREATE FUNCTION is_member() RETURNS bool LANGUAGE sql SECURITY DEFINER AS 'SELECT true'"#,
    );
    let config = tenant(&db, "7").caller("shared", json!(["reference.*"]));
    let line = offered(&config);
    assert_eq!(line, json!(["reference.*", "public.is_member", "public.our plans"]));
    let config = config.caller("shared", line);
    let client = config.serve();
    each(
        [("public", "our plans"), ("reference", "countries"), ("reference", "lands")],
        |(schema, table)| {
            let name = format!("{schema}.\"{table}\"");
            assert_eq!(
                client.query(&format!("SELECT body, is_member() FROM {name}")).rows(),
                json!([["gold", true]])
            );
            assert_eq!(
                client.call("read_rows", json!({"schema": schema, "table": table})).ok()["rowCount"],
                1
            );
            for outcome in [
                client.call(
                    "delete_rows",
                    json!({"schema": schema, "table": table, "where": every_row()}),
                ),
                client.execute(&format!("UPDATE {name} SET body = 'x'")),
                client.execute(&format!(
                    "DO $$ BEGIN DELETE FROM {name}; EXCEPTION WHEN others THEN END $$"
                )),
            ] {
                outcome.error_with("query_rejected", &["only read"]);
            }
        },
    );
    let bulk = json!({"table": "our plans", "action": "delete", "where": "true"});
    client.call("execute_bulk", bulk).error_with("query_rejected", &["only read"]);
    assert_eq!(
        db.sql(r#"SELECT body FROM "our plans" UNION ALL SELECT body FROM reference.lands"#),
        "gold\ngold"
    );
    client.execute(r#"UPDATE tickets SET body = (SELECT body FROM "our plans")"#).ok();

    db.sql(
        "CREATE VIEW reference.a AS TABLE tickets; CREATE VIEW reference.b AS TABLE reference.a;
         CREATE MATERIALIZED VIEW reference.c AS TABLE tickets; CREATE TABLE reference.d () INHERITS (tickets);
         CREATE FUNCTION reference.e() RETURNS SETOF tickets LANGUAGE sql SECURITY DEFINER AS 'TABLE tickets';
         CREATE VIEW reference.f AS SELECT * FROM reference.e()",
    );
    let unmatched = ["a", "b", "c", "d", "e", "f"].map(|name| format!("reference.{name}"));
    assert_eq!(offered(&config).as_array().unwrap()[3..], unmatched);
    let alone = Config::new(&db).caller("shared", "all").check();
    assert!(alone.found("refusal", &["shared", "without `context`"]), "{alone}");
}
