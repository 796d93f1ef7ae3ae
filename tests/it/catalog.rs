//! Reviewed SQL as tools: their schemas, arguments, logins and limits.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::harness::{Client, Config, Database, each};
use crate::start_checks::Checked;

/// A tools.yaml entry on the login that its mode names. `params` maps names to constraints.
pub fn entry(mode: &str, params: &[(&str, Value)]) -> Value {
    let params = params.iter().map(|(name, constraints)| {
        let mut parameter = constraints.clone();
        parameter["name"] = json!(name);
        parameter["description"] = json!(format!("The {name}."));
        parameter
    });
    let params: Value = params.collect();
    json!({"description": "Does it.", "mode": mode, "databases": ["db"], "login": mode, "params": params})
}

pub fn with(mut entry: Value, key: &str, value: Value) -> Value {
    entry[key] = value;
    entry
}

/// Adds a catalog of names, statements and entries.
pub fn publish(config: Config, tools: &[(&str, &str, Value)]) -> Config {
    let statements = tools.iter().map(|(name, sql, _)| format!("-- name: {name}\n{sql}\n"));
    let entries = tools.iter().map(|(name, _, entry)| (*name, entry.clone()));
    config.catalog(&statements.collect::<String>(), entries.collect())
}

/// A tool as `tools/list` shows it.
#[track_caller]
pub fn listed(client: &Client, name: &str) -> Value {
    client.tools().into_iter().find(|tool| tool["name"] == name).expect(name)
}

#[test]
fn the_schema_follows_the_type_that_postgres_reports() {
    let db = Database::new(
        "CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0); CREATE DOMAIN age AS positive",
    );
    let uuid = "00000000-0000-0000-0000-0000000000ab";
    let cases = [
        ("bool", "boolean", "true", "true"),
        ("int2", "integer", "7", "7"),
        ("int4", "integer", r#""-7""#, "-7"),
        ("int8", "integer", "9007199254740993", r#""9007199254740993""#),
        ("float4", "number", "1.5", "1.5"),
        ("float8", "number", r#""2.5""#, "2.5"),
        ("numeric", "number", "0.12345678901234567890", r#""0.12345678901234567890""#),
        ("text", "string", r#""'; --""#, r#""'; --""#),
        ("varchar", "string", r#""""#, r#""""#),
        ("bpchar", "string", r#""é""#, r#""é""#),
        ("uuid", "string", &format!("{uuid:?}"), &format!("{uuid:?}")),
        ("date", "string", r#""2024-02-29""#, r#""2024-02-29""#),
        ("timestamp", "string", r#""2024-02-29 13:45""#, r#""2024-02-29T13:45:00""#),
        ("timestamptz", "string", r#""2024-02-29T13:45+01""#, r#""2024-02-29T12:45:00Z""#),
        ("json", "string", r#"{"a":[1]}"#, r#"{"a":[1]}"#),
        ("jsonb", "string", r#""[1]""#, "[1]"),
        ("age", "integer", "3", "3"),
    ];
    let statements = cases.map(|(name, ..)| format!("SELECT $1::{name}"));
    let tools = cases.iter().zip(&statements);
    let tools = tools.map(|(case, sql)| (case.0, &**sql, entry("read", &[("v", json!({}))])));
    let client = publish(Config::new(&db), &tools.collect::<Vec<_>>()).serve();
    each(cases, |(name, schema_type, argument, result)| {
        assert_eq!(listed(&client, name)["inputSchema"]["properties"]["v"]["type"], schema_type);
        let outcome = client.call(name, format!(r#"{{"v":{argument}}}"#));
        assert_eq!(outcome.raw_rows(), format!("[[{result}]]"));
    });
    client.call("age", json!({"v": 0})).error_with("query_failed", &["23514"]);
}

#[test]
fn constraints_are_published_and_enforced() {
    let db = Database::new("");
    let params = [
        ("hours", json!({"required": true, "minimum": 24, "maximum": 720})),
        ("kind", json!({"enum": ["a", "b"]})),
        ("code", json!({"pattern": "[0-9]{2}", "maxLength": 4})),
        ("size", json!({"enum": [1, 2]})),
        ("share", json!({"minimum": 0, "maximum": 0.5})),
        ("id", json!({"maximum": 9007199254740992_u64})),
    ];
    let sql = "SELECT $1::int, $2::text, $3::text, $4::int, $5::numeric, $6::int8";
    let client = publish(Config::new(&db), &[("tool", sql, entry("read", &params))]).serve();

    let tool = listed(&client, "tool");
    assert_eq!(tool["annotations"]["readOnlyHint"], true);
    assert!(tool["description"].as_str().unwrap().starts_with("Does it."));
    assert_eq!(tool["inputSchema"]["required"], json!(["hours"]));
    for (name, constraints) in &params {
        let property = &tool["inputSchema"]["properties"][name];
        assert_eq!(property["description"], format!("The {name}."));
        for (key, value) in constraints.as_object().unwrap() {
            assert!(key == "required" || property[key] == *value, "{key} in {property}");
        }
    }

    let absent = client.call("tool", json!({"hours": 24, "kind": null}));
    assert_eq!(absent.rows(), json!([[24, null, null, null, null, null]]));
    let all =
        json!({"hours": "720", "kind": "b", "code": "é12é", "size": "2", "share": 0.5, "id": 1});
    assert_eq!(client.call("tool", all).rows(), json!([[720, "b", "é12é", 2, 0.5, 1]]));

    client.call("tool", json!({})).error_with("invalid_input", &["hours"]);
    let refused = [
        ("hours", json!(null)),
        ("hours", json!(23)),
        ("hours", json!("721")),
        ("hours", json!(" 721")),
        ("hours", json!("0x2D1")),
        ("hours", json!("7_21")),
        ("hours", json!(24.5)),
        ("hours", json!([24])),
        ("kind", json!("A")),
        ("kind", json!("")),
        ("code", json!("a1b2")),
        ("code", json!("12345")),
        ("code", json!(12345)),
        ("size", json!(3)),
        ("share", json!("NaN")),
        ("share", json!("Infinity")),
        ("share", json!("0.50000000000000000001")),
        ("share", json!("-1e-400")),
        ("id", json!(9007199254740993_u64)),
        ("huors", json!(24)),
    ];
    each(refused, |(name, value)| {
        let arguments = with(json!({"hours": 24}), name, value);
        client.call("tool", arguments).error_with("invalid_input", &[name]);
    });
}

#[test]
fn an_enum_of_text_keeps_its_spelling() {
    let db = Database::new("");
    let release = entry("read", &[("release", json!({"enum": ["SPELT"]}))]);
    let config = publish(Config::new(&db), &[("tool", "SELECT $1::text", release)]);
    let unquoted = config.folder.read("catalog/tools.yaml").replace("SPELT", "1.10");
    config.folder.write("catalog/tools.yaml", unquoted);
    let client = config.serve();
    assert_eq!(client.call("tool", json!({"release": "1.10"})).rows(), json!([["1.10"]]));
    client.call("tool", json!({"release": "1.1"})).error("invalid_input");
}

#[test]
fn the_mode_decides_what_a_statement_may_do() {
    let db = Database::new(
        "CREATE TABLE t AS SELECT generate_series(1, 3) AS id;
         CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM t';
         CREATE FUNCTION build() RETURNS void LANGUAGE sql AS 'CREATE TABLE built ()'",
    );
    let tools = [
        (
            "remove",
            "DELETE FROM t WHERE id = $1 RETURNING id;",
            entry("write", &[("id", json!({}))]),
        ),
        ("wipe", "SELECT wipe()", with(entry("read", &[]), "login", json!("write"))),
        ("build", "SELECT build()", entry("write", &[])),
    ];
    let client = publish(Config::new(&db).set("free_sql", "off"), &tools).serve();
    assert_eq!(listed(&client, "remove")["annotations"]["destructiveHint"], true);
    let removed = client.call("remove", json!({"id": 2})).ok();
    assert_eq!((&removed["rowsAffected"], &removed["rows"]), (&json!(1), &json!([[2]])));
    client.call("wipe", json!({})).error("query_rejected");
    client.call("build", json!({})).error("query_rejected");
    assert_eq!(db.sql("SELECT array_agg(id), to_regclass('built') FROM t"), "{1,3}|");
}

#[test]
fn each_limit_of_an_entry_replaces_the_servers() {
    let db = Database::new("CREATE TABLE t (id int)");
    let limited = |mode, limits| with(entry(mode, &[("n", json!({}))]), "limits", limits);
    let series = "SELECT generate_series(1, $1::int)";
    let fill = format!("INSERT INTO t {series}");
    let tools = [
        ("plain", series, limited("read", json!({}))),
        ("more", series, limited("read", json!({"rows": 5}))),
        ("narrow", "SELECT repeat('x', $1)", limited("read", json!({"bytes": 50}))),
        ("brief", "SELECT pg_sleep($1)", limited("read", json!({"timeout": "1s"}))),
        ("fill", &fill, limited("write", json!({"write_rows": 2}))),
    ];
    let client = publish(Config::new(&db).set("limits.rows", 3), &tools).serve();
    let call = |tool, n: u32| client.call(tool, json!({"n": n}));
    each([("plain", 9, 3), ("more", 9, 5), ("narrow", 60, 0)], |(tool, n, rows)| {
        let result = call(tool, n).ok();
        assert_eq!((&result["rowCount"], &result["truncated"]), (&json!(rows), &json!(true)));
    });
    let stated = [
        ("plain", ""),
        ("more", " Limits: 5 rows."),
        ("narrow", " Limits: 50 bytes."),
        ("brief", " Limits: 1s."),
        ("fill", " Limits: rolled back if over 2 rows change, triggers and cascades included."),
    ];
    each(stated, |(tool, limits)| {
        assert_eq!(listed(&client, tool)["description"], format!("Does it.{limits}"));
    });
    call("brief", 20).error("query_rejected");
    call("fill", 3).error("query_rejected");
    call("fill", 2).ok();
    assert_eq!(db.sql("SELECT count(*) FROM t"), "2");
}

#[test]
fn a_tool_runs_on_its_own_login_and_databases_and_a_fresh_backend() {
    let (db, other) = (Database::new(""), Database::new(""));
    let extra = db.login("extra", "");
    let sql = "SELECT user, current_setting('app.mark', true), set_config('app.mark', 'x', false)";
    let config = Config::new(&db)
        .database("db", &[("read", &db.read), ("extra", &extra)])
        .database("other", &[("read", &other.read)]);
    let tools = [("who", sql, with(entry("read", &[]), "login", json!("extra")))];
    let client = publish(config, &tools).serve();
    assert_eq!(
        listed(&client, "who")["inputSchema"]["properties"]["database"]["enum"],
        json!(["db"])
    );
    for _ in 0..2 {
        let rows = client.call("who", json!({"database": "db"})).rows();
        assert_eq!(rows, json!([[extra.user, null, "x"]]));
    }
    client.call("who", json!({"database": "other"})).error("invalid_input");
}

#[test]
fn a_tool_takes_the_place_of_any_built_in_tool_of_its_name() {
    let db = Database::new("CREATE TABLE t (id int)");
    for free_sql in ["off", "read-write"] {
        let config = Config::new(&db)
            .set("free_sql", free_sql)
            .caller("tools", json!([]))
            .caller("tables", json!(["public.t"]));
        let config = publish(config, &[("query_sql", "SELECT 'reviewed'", entry("read", &[]))]);
        let check = config.check();
        let said = format!("{}{}", check.stdout, check.stderr);
        assert!(said.contains("tool query_sql has the name of a built-in tool"), "{said}");
        assert!(!said.contains("free_sql does not allow"), "{said}");
        let client = config.serve();
        assert_eq!(client.tools().len(), 1);
        assert!(
            listed(&client, "query_sql")["description"].as_str().unwrap().starts_with("Does it.")
        );
        assert_eq!(client.call("query_sql", json!({})).rows(), json!([["reviewed"]]));
    }
}

#[test]
fn only_listed_and_granted_statements_are_tools() {
    let db = Database::new("");
    let statements =
        "-- name: granted\nSELECT 1\n-- name: listed\nSELECT 2\n-- name: spare\nSELECT 3";
    let client = Config::new(&db)
        .catalog(statements, json!({"granted": entry("read", &[]), "listed": entry("read", &[])}))
        .caller("tools", json!(["granted", "spare"]))
        .serve();
    let names: Vec<_> = client.tools().iter().map(|tool| tool["name"].clone()).collect();
    assert_eq!(names, ["granted"]);
    each(["listed", "spare"], |name| {
        assert_eq!(client.request("tools/call", json!({"name": name}))["error"]["code"], -32602);
    });
}

#[test]
fn a_config_map_mount_loads_and_a_link_out_of_it_does_not() {
    let db = Database::new("");
    let config = Config::new(&db).set("catalog", "mount").caller("tools", json!(["top", "nested"]));
    for (folder, name) in [("", "top"), ("team/", "nested")] {
        let write = |file, text| config.folder.write(&format!("mount/..2024/{folder}{file}"), text);
        write("a.sql", format!("-- name: {name}\nSELECT '{name}'"));
        write("tools.yaml", json!({"version": 1, "tools": {name: entry("read", &[])}}).to_string());
    }
    let mount = config.folder.path().join("mount");
    symlink("..2024", mount.join("..data")).unwrap();
    for name in ["a.sql", "tools.yaml", "team"] {
        symlink(format!("..data/{name}"), mount.join(name)).unwrap();
    }
    let client = config.serve();
    each(["top", "nested"], |name| {
        assert_eq!(client.call(name, json!({})).rows(), json!([[name]]))
    });

    let outside = config.folder.write("outside.sql", "-- name: outside\nSELECT 1");
    for target in ["../outside.sql".into(), outside] {
        symlink(target, mount.join("b.sql")).unwrap();
        config.check().assert_refused(&["b.sql", "link"]);
        fs::remove_file(mount.join("b.sql")).unwrap();
    }
}
