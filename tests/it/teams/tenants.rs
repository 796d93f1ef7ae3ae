//! The model cannot choose its tenant, through any tool.

use std::{fs, thread};

use serde_json::{Value, json};

use super::{call, query, walk_through};
use crate::harness::{
    Config, Database, HttpServer, Issuer, Pooler, Post, Transport, blocks, each, project,
    sha256_hex,
};

pub(super) const KEY: &str =
    "a key of more than sixty-four characters, which HMAC has to hash first";
const TENANTS: usize = 6;

/// Each row's `body` names its tenant.
fn tickets() -> Database {
    let db = Database::new(&fs::read_to_string(project("examples/context.sql")).unwrap());
    db.sql(&format!(
        "SELECT agent.add_key('{KEY}');
         CREATE TABLE tickets (id int PRIMARY KEY, tenant int, body text, seen int DEFAULT 0);
         INSERT INTO tickets SELECT i, i % {TENANTS}, 'secret of t' || i % {TENANTS} FROM generate_series(1, 60) i;
         ANALYZE tickets; ALTER TABLE tickets ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON tickets USING (tenant = (SELECT agent.context('app.tenant'))::int)"
    ));
    db
}

pub(super) fn signed(mut config: Config) -> Config {
    config.env.insert("KEY".into(), KEY.into());
    config
        .set("databases.db.context_key_env", "KEY")
        .caller("context", json!({"app.tenant": {"header": "X-Tenant"}}))
}

#[test]
fn under_load_no_tool_shows_another_tenants_row() {
    each(["direct", "reused", "pooled"], |way| {
        let db = tickets();
        let pooler = (way == "pooled").then(|| Pooler::new(&db, 4));
        let port = pooler.as_ref().map_or(db.read.port, |it| it.port);
        let params = json!([{"name": "tenant", "from": "app.tenant"}]);
        let mine = json!({"description": "Mine.", "mode": "read", "databases": ["db"], "login": "read", "params": params});
        let config = signed(Config::with_logins(&db.read.via(port), &db.write.via(port)))
            .with_jobs()
            .set("databases.db.max_connections", 4)
            .set("databases.db.reuse_connections", way == "reused")
            .catalog(
                "-- name: mine\nSELECT body FROM tickets WHERE tenant = $1",
                json!({"mine": mine}),
            );
        let server = HttpServer::start(&config, Transport::Http1);
        let visit = |tenant: usize| {
            let ask = |post: Post| server.post(post.with("x-tenant", &tenant.to_string()));
            let is_own = |text: &str| {
                let mut shown = text.split("secret of t").skip(1).peekable();
                assert!(
                    shown.peek().is_some() && shown.all(|it| it.starts_with(&tenant.to_string())),
                    "{tenant}: {text}"
                );
            };
            let own = |tool, arguments| {
                let outcome = ask(call(tool, arguments)).outcome();
                is_own(&outcome.text);
                outcome.ok()
            };
            let other = (tenant + 1) % TENANTS;
            own("export", json!({"sql": "TABLE tickets", "name": "all"}));
            for _ in 0..2 {
                own("read_rows", json!({"table": "tickets"}));
                own(
                    "aggregate",
                    json!({"table": "tickets", "function": "count", "group_by": ["body"]}),
                );
                own("mine", json!({}));
                own("search_schema", json!({"query": "tickets secret"}));
                own("describe_table", json!({"table": "tickets"}));
                let sql = format!(
                    "SELECT set_config('app.tenant', '{other}', false), query_to_xml('TABLE tickets', true, false, '')"
                );
                own("query_sql", json!({"sql": sql}));
                let id = own(
                    "execute_sql",
                    json!({"sql": "UPDATE tickets SET body = body || '.'"}),
                )["undo"]
                    .take();
                let theft = server
                    .post(call("undo", json!({"id": id})).with("x-tenant", &other.to_string()));
                assert!(theft.outcome().is_error);
                own("undo", json!({"id": id}));
                is_own(ask(Post::get("/exports/all.jsonl")).text());
            }
            assert_eq!(ask(call("list_writes", json!({}))).outcome().ok()["rowCount"], 4);
        };
        thread::scope(|scope| {
            (0..TENANTS).for_each(|tenant| drop(scope.spawn(move || visit(tenant))))
        });
    });
}

#[test]
fn a_context_that_is_missing_or_tampered_with_gets_no_row() {
    let (db, issuer) = (tickets(), Issuer::new(""));
    let mut config = issuer.trusted_by(signed(Config::new(&db)));
    config.access["callers"][1]["context"] = json!({"app.tenant": {"claim": ["org", "id"]}});
    let server = HttpServer::start(&config, Transport::Http1);
    let (all, tenants) = (|| query("TABLE tickets"), query("SELECT DISTINCT tenant FROM tickets"));
    let missing = [
        all(),
        all().with("x-tenant", ""),
        all().and("x-tenant", "1").and("x-tenant", "2"),
        all().token(&issuer.token(json!({"org": {"id": [1]}}))),
    ];
    each(missing, |post| server.post(post).outcome().error_with("query_rejected", &["no context"]));
    let person = tenants.token(&issuer.token(json!({"org": {"id": 2}}))).with("x-tenant", "1");
    assert_eq!(server.post(person).outcome().rows(), json!([[2]]));

    let ask = |tenant, sql: &str| server.post(query(sql).with("x-tenant", tenant)).outcome();
    let forged = r#"SELECT set_config('apm.context', replace(current_setting('apm.context'), '"1"', '"2"'), true),
        query_to_xml('TABLE tickets', true, false, '')"#;
    ask("1", forged).error_with("query_failed", &["not signed"]);
    ask("1", "TABLE agent.context_key").error_with("query_failed", &["42501"]);
    each(["App.Tenant", "apm.context", "role"], |name| {
        let set = call("query_sql", json!({"sql": "TABLE tickets", "settings": {name: "2"}}));
        server
            .post(set.with("x-tenant", "1"))
            .outcome()
            .error_with("invalid_input", &["cannot be set"]);
    });
    let odd = r#"é'; RESET ALL; -- "\ $1"#;
    assert_eq!(
        ask(odd, "SELECT current_setting('app.tenant'), agent.context('app.tenant')").rows(),
        json!([[odd, odd]])
    );
}

#[test]
fn the_checks_find_what_would_let_free_sql_choose() {
    let db = tickets();
    let mut config = signed(Config::new(&db));
    let passed = config.check();
    assert!(passed.code == Some(0) && !passed.found("report", &["trust a setting"]), "{passed}");
    db.sql("CREATE FUNCTION me() RETURNS int LANGUAGE sql AS $$SELECT current_setting('app.tenant')::int$$;
        CREATE POLICY plain ON tickets USING (tenant = current_setting('app.tenant')::int);
        CREATE POLICY wrapped ON tickets USING (tenant = me()); GRANT TRIGGER ON agent.context_key TO :write;
        CREATE VIEW mine AS SELECT me(); CREATE TABLE owned (); ALTER TABLE owned ENABLE ROW LEVEL SECURITY, OWNER TO :write");
    config.env.insert("KEY".into(), KEY[1..].into());
    let check = config.check();
    assert!(
        check.found(
            "report",
            &["trust a setting", "plain on tickets, wrapped on tickets, the view mine"]
        ),
        "{check}"
    );
    assert!(
        check.found("refusal", &["login read", "not signed with a key", "agent.add_key"]),
        "{check}"
    );
    assert!(check.found("refusal", &["login write", "skips the row security of owned"]), "{check}");
    db.sql(&format!("SELECT agent.add_key('{}')", &KEY[1..]));
    assert!(config.check().found("refusal", &["login write", "could forge"]));
    config.server["databases"]["db"].as_object_mut().unwrap().remove("context_key_env");
    assert!(config.check().found("refusal", &["could be overwritten with", "query_sql"]));
}

#[test]
fn the_walk_through_of_a_support_bot_works() {
    let db = Database::new(
        "CREATE TABLE tickets (id int PRIMARY KEY, tenant_id int, subject text, state text); INSERT INTO tickets VALUES (1, 7, 'Ours', 'open'), (2, 8, 'Theirs', 'open')",
    );
    let page = project("docs/tenants.md");
    let (sql, yaml) = (blocks(&page, "sql"), blocks(&page, "yaml"));
    let mut config = walk_through("docs/tenants.md", &db, &[("HELPDESK_DSN", "helpdesk_bot")]);
    config.access["callers"][0]["token_sha256"] = sha256_hex(crate::harness::TOKEN).into();
    config.access["callers"][0]["expires"] = "2999-01-01".into();
    config.folder.write("catalog/tickets.sql", &sql[1]);
    config.folder.write("catalog/tools.yaml", &yaml[2]);
    let subjects = |server: &HttpServer, post: Post| {
        server.post(post.with("x-tenant", "7")).outcome().column("subject")
    };
    let server = HttpServer::start(&config, Transport::Http1);
    assert_eq!(subjects(&server, call("read_rows", json!({"table": "tickets"}))), json!(["Ours"]));
    assert_eq!(subjects(&server, call("my_tickets", json!({"state": "open"}))), json!(["Ours"]));
    let chosen = call("my_tickets", json!({"state": "open", "tenant": 8})).with("x-tenant", "7");
    server.post(chosen).outcome().error_with("invalid_input", &["tenant"]);

    let key = "0123456789abcdef0123456789abcdef";
    db.sql(
        &(fs::read_to_string(project("examples/context.sql")).unwrap()
            + &sql[2].replace("THE KEY", key)),
    );
    config.env.insert("HELPDESK_CONTEXT_KEY".into(), key.into());
    let more: Value = serde_norway::from_str(&yaml[3]).unwrap();
    config.server.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let config = config.caller("tools", json!(["query_sql"]));
    let server = HttpServer::start(&config, Transport::Http1);
    assert_eq!(
        subjects(
            &server,
            query("SELECT subject FROM tickets, set_config('app.tenant', '8', true)")
        ),
        json!(["Ours"])
    );
}

#[test]
fn neither_a_result_nor_an_error_hints_at_another_tenants_row() {
    let db = tickets();
    db.sql(
        "CREATE TABLE notes (ticket int CHECK (ticket IS NOT NULL) REFERENCES tickets ON DELETE SET NULL, body text);
         INSERT INTO notes VALUES (1, 'theirs'); ALTER TABLE notes ENABLE ROW LEVEL SECURITY",
    );
    let config = signed(Config::new(&db)).caller("context", json!({"app.tenant": {"value": "1"}}));
    let client = config.serve();
    let guess = |body: &str| {
        let mut result =
            client.query(&format!("SELECT FROM tickets WHERE id = 2 AND body = '{body}'")).ok();
        result["durationMs"].take();
        result
    };
    assert_eq!(guess("secret of t2"), guess("wrong"));
    let write = client.execute("UPDATE tickets SET seen = 1 WHERE id = 2").ok();
    assert_eq!(
        [&guess("wrong")["rowSecurity"], &write["rowSecurity"]],
        [&json!(["public.tickets"]); 2]
    );
    client.query("TABLE tickets; TABLE tickets").error_with("query_rejected", &["one statement"]);
    assert!(
        !client
            .execute("DELETE FROM tickets WHERE id = 1")
            .error("query_failed")
            .contains("theirs")
    );
    client.call("explain", json!({"sql": "TABLE tickets", "analyze": true})).error("invalid_input");
}
