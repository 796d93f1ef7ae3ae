//! `tools/list`: its text, its size, the shape of its schemas, and who sees what.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{BUILT_IN_TOOLS, Config, Database, LEGACY, each};

const SNAPSHOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/protocol/tools.json");

/// With the catalog tools `find`, whose parameters are optional, and `purge`.
fn with_catalog(db: &Database) -> Config {
    let params = ["id", "day"].map(|name| json!({"name": name, "description": "Which."}));
    let entry = |mode, params: &[Value]| {
        json!({
            "description": "Does.", "mode": mode, "databases": ["db"], "login": mode, "params": params
        })
    };
    Config::new(db).catalog(
        "-- name: find\nSELECT $1::int8, $2::date\n-- name: purge\nDELETE FROM t RETURNING id",
        json!({"find": entry("read", &params), "purge": entry("write", &[])}),
    )
}

#[test]
fn the_list_is_the_committed_one() {
    let db = Database::new("");
    let listed = format!("{:#}\n", Value::from(Config::new(&db).with_jobs().serve().tools()));
    if std::env::var_os("UPDATE_SNAPSHOT").is_some() {
        fs::write(SNAPSHOT, &listed).unwrap();
    }
    assert!(
        listed == fs::read_to_string(SNAPSHOT).unwrap(),
        "tools/list has changed. Run this test with UPDATE_SNAPSHOT=1, and review the diff."
    );
}

#[test]
fn what_a_model_reads_of_the_list_is_small() {
    let db = Database::new("");
    let mut tools = Config::new(&db).serve().tools();
    let size = |tools: &[Value]| {
        let shown = |tool: &Value| {
            Value::from_iter(
                ["name", "description", "inputSchema"].map(|it| (it, tool[it].clone())),
            )
        };
        Value::from_iter(tools.iter().map(shown)).to_string().len()
    };
    assert_eq!(tools.len(), BUILT_IN_TOOLS.len() + ["job"].len());
    assert!(size(&tools) <= 16_000, "all tools take {} bytes", size(&tools));
    tools.retain(|tool| {
        tool["annotations"]["readOnlyHint"] == true
            && !["list_writes", "job"].contains(&tool["name"].as_str().unwrap())
    });
    assert_eq!(tools.len(), 12);
    let whole = json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": tools}}).to_string().len();
    assert!(whole <= 10_000, "the list of the read tools takes {whole} bytes");
}

#[test]
fn input_schemas_hold_only_what_every_client_accepts() {
    fn walk(schema: &Value) {
        for keyword in ["$ref", "$defs", "$schema", "anyOf", "oneOf", "allOf", "x-mcp-header"] {
            assert_eq!(schema.get(keyword), None, "{schema}");
        }
        assert!(schema["type"].is_string(), "not exactly one type: {schema}");
        if schema["type"] == "array" {
            walk(&schema["items"]);
        }
        schema["properties"].as_object().into_iter().flat_map(|all| all.values()).for_each(walk);
        for name in schema["required"].as_array().into_iter().flatten() {
            assert!(schema["properties"].get(name.as_str().unwrap()).is_some(), "{name}");
        }
    }
    let db = Database::new("CREATE TABLE t (id int)");
    each(with_catalog(&db).with_jobs().serve().tools(), |tool| {
        let schema = &tool["inputSchema"];
        assert!(schema["type"] == "object" && schema["properties"].is_object());
        walk(schema);
    });
}

/// Stricter than JSON Schema: an object that declares properties has no others.
fn assert_fits(value: &Value, schema: &Value) {
    let fits = match schema["type"].as_str() {
        None => true,
        Some("string") => value.is_string(),
        Some("integer") => value.is_i64(),
        Some("boolean") => value.is_boolean(),
        Some("array") => value.is_array(),
        Some(other) => other == "object" && value.is_object(),
    };
    assert!(fits, "{value} does not fit {schema}");
    for name in schema["required"].as_array().into_iter().flatten() {
        assert!(value.get(name.as_str().unwrap()).is_some(), "{value} lacks {name}");
    }
    if let Some(properties) = schema["properties"].as_object() {
        for (name, value) in value.as_object().unwrap() {
            assert_fits(value, properties.get(name).expect(name));
        }
    }
    value.as_array().into_iter().flatten().for_each(|item| assert_fits(item, &schema["items"]));
}

#[test]
fn every_tool_s_result_fits_its_output_schema() {
    let db = Database::new(
        "SET ROLE :write;
         CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3);
         CREATE TABLE u (id int REFERENCES t); CREATE TABLE v ()",
    );
    db.sql("SELECT format('CREATE TABLE w%s ()', generate_series(1, 100)) \\gexec");
    let config = with_catalog(&db).with_jobs().set("limits.rows", 2);
    let client = config.serve();
    let first = json!([{"column": "id", "op": "=", "value": "1"}]);
    let insert = json!({"sql": "INSERT INTO t VALUES (5)"});
    let written = client.execute("INSERT INTO t VALUES (6)").ok();
    let calls = json!({
        "undo": {"id": written["undo"]},
        "list_tables": {},
        "describe_table": {"table": "u"},
        "describe_function": {"name": "now"},
        "join_path": {"tables": ["t", "u"]},
        "read_rows": {"table": "t"},
        "aggregate": {"table": "t", "function": "count"},
        "query_sql": {"sql": "SELECT NULL, 1.5, '{\"a\": [1]}'::json"},
        "explain": {"sql": "TABLE t"},
        "insert_rows": {"table": "t", "rows": [{"id": 4}], "returning": ["id"]},
        "update_rows": {"table": "t", "set": {"id": 9}, "where": first, "dry_run": true},
        "delete_rows": {"table": "t", "where": first},
        "execute_sql": {"sql": "UPDATE t SET id = id RETURNING id"},
        "execute_batch": {"statements": [insert]},
        "execute_ddl": {"sql": "DROP TABLE v"},
        "migrate": {"statements": [{"sql": "ALTER TABLE u ADD n int"}]},
        "maintain": {"action": "analyze", "table": "t"},
        "execute_bulk": {"table": "t", "action": "delete", "where": "id = 2"},
        "export": {"sql": "TABLE t"},
        "import": {"file": "t.csv", "table": "t"},
    });
    std::fs::write(config.folder.path().join("imports/t.csv"), "id\n7\n").unwrap();
    // `job` gives the result of another tool.
    each(client.tools().into_iter().filter(|tool| tool["name"] != "job"), |tool| {
        let name = tool["name"].as_str().unwrap();
        let result = client.call(name, calls.get(name).unwrap_or(&json!({}))).ok();
        assert_eq!(tool["outputSchema"]["type"], "object");
        assert_fits(&result, &tool["outputSchema"]);
        assert_eq!(result.get("nextCursor").is_some(), name == "list_tables");
        let writes = result.get("changes").is_some();
        let hints = json!({
            "readOnlyHint": !writes, "destructiveHint": writes,
            "idempotentHint": !writes, "openWorldHint": false,
        });
        assert_eq!(tool["annotations"], hints);
    });
}

#[test]
fn a_caller_sees_only_its_tools_and_databases() {
    let db = Database::new("CREATE TABLE t (id int)");
    let client = with_catalog(&db)
        .database("open", &[("read", &db.read)])
        .database("shut", &[("read", &db.read)])
        .other_caller("everything")
        .caller("tools", json!(["list_databases", "read_rows", "delete_rows", "find"]))
        .caller("databases", json!(["open"]))
        .serve();
    let tools = client.tools();
    assert!(tools.iter().map(|tool| &tool["name"]).eq(["list_databases", "read_rows"]));
    assert_eq!(tools[1]["inputSchema"]["properties"]["database"]["enum"], json!(["open"]));
    let databases = client.call("list_databases", json!({})).ok();
    assert!(databases["objects"].as_array().unwrap().iter().map(|it| &it["value"]).eq(["open"]));
    let instructions = client.initialize(LEGACY, json!({}))["instructions"].to_string();
    assert!(instructions.contains("read_rows") && !instructions.contains("query_sql"));

    let of_tool = |name: &str| {
        client.request("tools/call", json!({"name": name}))["error"].to_string().replace(name, "")
    };
    assert!(of_tool("absent").contains("-32602"));
    each(["query_sql", "delete_rows", "find"], |name| assert_eq!(of_tool(name), of_tool("absent")));
    let of_database = |name: &str| {
        let outcome = client.call("read_rows", json!({"database": name, "table": "t"}));
        outcome.error("invalid_input").replace(name, "")
    };
    assert_eq!(of_database("shut"), of_database("absent"));
}
