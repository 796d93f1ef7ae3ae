//! `tools/list`: its text, its size, the shape of its schemas, and who sees what.

use std::fs;

use serde_json::{Value, json};

use crate::catalog::listed;
use crate::harness::{BUILT_IN_TOOLS, Client, Config, Database, Folder, each};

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
fn the_list_and_the_instructions_are_small() {
    let (db, folder) = (Database::new(""), Folder::new());
    let folder = folder.path().to_str().unwrap();
    let all = ["-ddl", "-bulk-rows", "100000", "-exports", folder, "-imports", folder];
    let every_tool = BUILT_IN_TOOLS.len() + ["execute_bulk", "export", "import", "job"].len();
    each([(&[][..], 12, 7_000), (&all, every_tool, 18_000)], |(flags, count, most)| {
        let client = Client::with_dsn(&db.write.dsn(), flags);
        let answer = client.request("tools/list", json!({}));
        let tools = answer["result"]["tools"].as_array().unwrap();
        assert!(tools.len() == count && tools[0]["title"].is_string());
        let size = answer.to_string().len();
        assert!(size <= most, "the list takes {size} bytes");
        let instructions = client.instructions();
        assert!(instructions.len() <= 1_500, "{instructions}");
        assert!(!format!("{answer}{instructions}").to_lowercase().contains("undone"));
    });
}

#[test]
fn the_instructions_state_the_limits_that_the_callers_tools_can_meet() {
    let db = Database::new("");
    let limits =
        "-rows=7 -bytes=900 -timeout=8s -write-rows=11 -drop-rows=12 -blocking=3s -job-timeout=50s";
    let sentences = [
        "7 rows, 900 bytes, 8s",
        "over 11 rows change",
        "undo may take 50s",
        "data of over 12 rows, or blocks others for 3s",
        "migrate, execute_bulk may change 600 rows",
    ];
    each([("", 1), ("-write", 3), ("-ddl", 4), ("-ddl -bulk-rows=600", 5)], |(flags, count)| {
        let flags = Vec::from_iter(limits.split(' ').chain(flags.split_whitespace()));
        let client = Client::with_dsn(&db.write.dsn(), &flags);
        let instructions = client.instructions();
        let stated = Vec::from_iter(sentences.into_iter().filter(|it| instructions.contains(it)));
        assert_eq!(stated, sentences[..count], "{instructions}");
        assert!(!Value::from(client.tools()).to_string().contains("900"));
    });
}

#[test]
fn database_is_required_only_where_a_call_needs_it() {
    let db = Database::new("");
    let two = || Config::new(&db).database("other", &[("read", &db.read)]);
    let having = |databases: &[&str]| two().caller("databases", databases);
    let cases =
        [(Config::new(&db), false), (having(&["db"]), false), (having(&["db", "other"]), true)];
    for (config, is_required) in cases {
        let client = config.serve();
        // Only `db` has a login for `execute_sql`, and yet a caller with two databases has to name it.
        each(["query_sql", "execute_sql"], |tool| {
            let required = if is_required { json!(["database", "sql"]) } else { json!(["sql"]) };
            assert_eq!(listed(&client, tool)["inputSchema"]["required"], required);
            assert_eq!(client.call(tool, json!({"sql": "SELECT 1"})).is_error, is_required);
        });
    }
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

/// The keys that a tool's result always has.
fn promised_keys(tool: &str, writes: bool) -> Vec<&'static str> {
    let own: &[&str] = match tool {
        "list_databases" => return vec!["objects"],
        "export" => &["path", "bytes"],
        _ if writes => &["rowsAffected", "changes"],
        _ => &[],
    };
    [&["rowCount", "truncated", "durationMs", "columns", "rows"], own].concat()
}

/// Every key of a write's result is a documented one, with its documented type.
fn assert_is_a_write(result: &Value) {
    for (key, value) in result.as_object().unwrap() {
        let fits = match key.as_str() {
            "rowCount" | "durationMs" | "rowsAffected" | "skipped" => value.is_i64(),
            "truncated" | "dryRun" => value.is_boolean(),
            "note" | "nextCursor" => value.is_string(),
            "undo" => value.is_string() || value.is_null(),
            "rows" | "undid" | "rowSecurity" => value.is_array(),
            "changes" | "replaced" | "differs" | "diff" | "destroyed" | "schemaDiff" | "breaks"
            | "steps" | "columns" => value.as_array().unwrap().iter().all(Value::is_object),
            _ => false,
        };
        assert!(fits, "{key} in {result}");
    }
}

#[test]
fn every_tool_s_result_has_its_keys_and_fits_its_hints() {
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
        assert_eq!(tool["outputSchema"], json!({"type": "object"}));
        assert_eq!(result.get("nextCursor").is_some(), name == "list_tables");
        let writes = result.get("changes").is_some();
        for key in promised_keys(name, writes) {
            assert!(result.get(key).is_some(), "{result} lacks {key}");
        }
        let mut hints = json!({"readOnlyHint": !writes, "openWorldHint": false});
        if writes {
            assert_is_a_write(&result);
            hints["destructiveHint"] = true.into();
        }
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
    let instructions = client.instructions();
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
