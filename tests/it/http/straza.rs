//! `mode: straza`: its two kinds of token, the object mark and the object id.

use serde_json::{Value, json};

use crate::harness::{
    BUILT_IN_TOOLS, Config, Database, HttpServer, Post, TOKEN, Transport, each, modern, request,
    sha256_hex, sql_call, tool_call,
};

const OBJECT_ID: &str = "ai.straza/object-id";
const SETUP: &str = "CREATE TABLE t (id int); CREATE SEQUENCE s; GRANT ALL ON t, s TO PUBLIC";

/// With the gateway tokens [`TOKEN`] and `next`, the listing token `lister`, and the catalog tool
/// `count`. `alias` names the same database as `db`.
fn straza(db: &Database) -> Config {
    let entry =
        json!({"description": "Counts.", "mode": "read", "databases": ["db"], "login": "read"});
    let mut config = Config::new(db)
        .database("alias", &[("read", &db.read)])
        .catalog("-- name: count\nSELECT count(*) FROM t", json!({"count": entry}))
        .set("mode", "straza")
        .set("gateway_tokens_sha256", json!([sha256_hex(TOKEN), sha256_hex("next")]))
        .set("listing_tokens_sha256", json!([sha256_hex("lister")]));
    config.server.as_object_mut().unwrap().remove("access");
    config
}

fn tools(server: &HttpServer, token: &str) -> Vec<Value> {
    let list = Post::from(modern(request(1, "tools/list", json!({})))).token(token);
    server.post(list).json()["result"]["tools"].as_array().unwrap().clone()
}

/// The ids of `alias` and `db`, as a listing token gets them.
fn ids(server: &HttpServer) -> [Value; 2] {
    let list = Post::from(tool_call(1, "list_databases", json!({}))).token("lister");
    let mut listed = server.post(list).outcome().ok();
    [0, 1].map(|index| listed["objects"][index]["id"].take())
}

fn for_object(mut call: Value, id: &Value) -> Value {
    call["params"]["arguments"]["database"] = "db".into();
    call["params"]["_meta"][OBJECT_ID] = id.clone();
    call
}

#[test]
fn gateway_tokens_open_every_tool_and_listing_tokens_one() {
    let db = Database::new(SETUP);
    let config = straza(&db).set("audit", "audit.log");
    let server = HttpServer::start(&config, Transport::Http1);
    each([TOKEN, "next"], |token| {
        // The catalog's tool is there, and `list_writes` is not.
        assert_eq!(tools(&server, token).len(), BUILT_IN_TOOLS.len());
        server.post(Post::from(sql_call(1, "SELECT 1")).token(token)).outcome().ok();
    });
    assert_eq!(config.folder.read("audit.log").matches(r#""caller":"straza","#).count(), 2);

    assert!(tools(&server, "lister").iter().map(|tool| &tool["name"]).eq(["list_databases"]));
    let call = Post::from(sql_call(1, "SELECT 1"));
    assert_eq!(server.post(call.clone().token("lister")).json()["error"]["code"], -32602);
    assert_eq!(server.post(call.token("stranger")).status, 401);
}

#[test]
fn a_listing_token_does_not_open_a_catalog_tool_of_its_tools_name() {
    let db = Database::new(SETUP);
    let entry = crate::catalog::entry("read", &[]);
    let config = crate::catalog::publish(straza(&db), &[("list_databases", "TABLE t", entry)]);
    let server = HttpServer::start(&config, Transport::Http1);
    assert!(tools(&server, TOKEN).iter().any(|tool| tool["name"] == "list_databases"));
    assert!(tools(&server, "lister").is_empty());
}

#[test]
fn tools_that_take_a_database_are_marked_and_need_it() {
    let db = Database::new(SETUP);
    let mut config = straza(&db);
    config.server["databases"].as_object_mut().unwrap().remove("alias");
    let server = HttpServer::start(&config, Transport::Http1);
    let mark = json!({"ai.straza/object": {"type": "database", "argument": "database"}});
    each(tools(&server, TOKEN), |tool| {
        assert_eq!(tool.get("_meta"), (tool["name"] != "list_databases").then_some(&mark));
        assert_eq!(tool["inputSchema"]["required"][0] == "database", tool.get("_meta").is_some());
    });
    // The gateway could not judge a call that names none.
    let unnamed = server.post(tool_call(1, "count", json!({})));
    unnamed.outcome().error_with("invalid_input", &["database"]);
}

#[test]
fn every_tool_checks_the_object_id_before_its_statement_runs() {
    let db = Database::new(SETUP);
    let server = HttpServer::start(&straza(&db), Transport::Http1);
    let [alias, id] = ids(&server);
    let any = json!([{"column": "id", "op": "is null"}]);
    let advance = json!({"sql": "SELECT nextval('s')"});
    let arguments = json!({
        "describe_table": {"table": "t"},
        "describe_function": {"name": "now"},
        "join_path": {"tables": ["t", "u"]},
        "read_rows": {"table": "t"},
        "aggregate": {"table": "t", "function": "count"},
        "query_sql": {"sql": "TABLE t"},
        "explain": {"sql": "TABLE t"},
        "insert_rows": {"table": "t", "rows": [{}]},
        "update_rows": {"table": "t", "set": {"id": 1}, "where": any},
        "delete_rows": {"table": "t", "where": any},
        "execute_sql": advance,
        "execute_batch": {"statements": [advance]},
        "execute_ddl": {"sql": "CREATE TABLE made AS SELECT nextval('s')"},
    });
    db.sql("ALTER TABLE t ADD key serial UNIQUE; CREATE TABLE u (key int REFERENCES t (key))");
    let names = BUILT_IN_TOOLS[1..18].iter().chain(&["count"]);
    let calls = names.map(|name| tool_call(1, name, arguments[name].clone()));
    let other = json!(format!("1{}", id.as_str().unwrap()));
    each(calls.clone(), |call| {
        for wrong in [&other, &alias, &json!(""), &json!(7), &json!(null)] {
            let refused = server.post(for_object(call.clone(), wrong)).outcome();
            refused.error_with("query_rejected", &["object id"]);
        }
    });
    assert_eq!(db.sql("SELECT is_called FROM s; SELECT count(*) FROM t"), "f\n0");
    each(calls, |call| drop(server.post(modern(for_object(call, &id))).outcome().ok()));
}

#[test]
fn a_repeated_key_does_not_hide_the_object_id() {
    let db = Database::new(SETUP);
    let server = HttpServer::start(&straza(&db), Transport::Http1);
    let call = for_object(sql_call(1, "SELECT 1"), &json!("1:1:db")).to_string();
    let call = call.replace(r#""_meta":{"#, r#""_meta":{"twice":1,"twice":2,"#);
    assert_eq!(server.post(Post::bare(call)).json()["error"]["code"], -32602);
}

#[test]
fn a_database_made_again_is_refused_until_it_is_listed_again() {
    let db = Database::new(SETUP);
    let server = HttpServer::start(&straza(&db), Transport::Http1);
    let [_, old] = ids(&server);
    let calls = [
        sql_call(1, "TABLE t"),
        tool_call(1, "read_rows", json!({"table": "t"})),
        tool_call(1, "insert_rows", json!({"table": "t", "rows": [{"id": 1}]})),
    ];
    let outcomes = |id| calls.clone().map(|call| server.post(for_object(call, id)).outcome());
    each(outcomes(&old), |outcome| drop(outcome.ok()));

    db.sql("\\connect postgres\nDROP DATABASE :db WITH (FORCE); CREATE DATABASE :db");
    db.sql(SETUP);
    each(outcomes(&old), |outcome| outcome.error_with("query_rejected", &["List the databases"]));
    assert_eq!(db.sql("TABLE t"), "");
    let [_, new] = ids(&server);
    each(outcomes(&new), |outcome| drop(outcome.ok()));
}
