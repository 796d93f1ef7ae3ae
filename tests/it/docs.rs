//! The manual's examples work: its YAML loads and its SQL runs.

use std::fs;

use adaptive_pg_mcp::config::load;
use adaptive_pg_mcp::tools::registry;
use serde_json::{Value, json};

use crate::harness::{
    Cluster, ClusterOptions, Config, Database, Folder, Login, blocks, each, project, sha256_hex,
};

#[test]
fn every_yaml_block_in_one_of_our_formats_loads() {
    let pages = [project(""), project("docs")].into_iter().flat_map(|f| fs::read_dir(f).unwrap());
    let pages = pages.map(|entry| entry.unwrap().path());
    let mut loaded = 0;
    // The tests of `teams` run the walk-throughs whole.
    let pages = pages.filter(|path| !path.ends_with("sign-in.md") && !path.ends_with("tenants.md"));
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        for block in blocks(&page, "yaml") {
            if let Some(folder) = with_the_files_around(&block) {
                let findings =
                    load(&folder.path().join("server.yaml"), &registry::for_config()).err();
                assert!(findings.is_none(), "in {}:\n{block}\n{findings:?}", page.display());
                loaded += 1;
            }
        }
    }
    assert!(loaded >= 5, "only {loaded} blocks were recognised");
}

/// Writes a block, whole or an excerpt, beside the other files that it needs. `None` for the
/// formats of other programs.
fn with_the_files_around(block: &str) -> Option<Folder> {
    let example: Value = serde_norway::from_str(block).ok().or_else(|| {
        assert!(block.contains("apiVersion:"), "not one YAML document:\n{block}");
        None
    })?;
    let has = |key: &str| example.get(key).is_some();
    let mut server = json!({
        "version": 1, "mode": "standalone", "listen": "127.0.0.1:8080", "free_sql": "off",
        "limits": {"rows": 1, "bytes": 2, "timeout": "1s", "write_rows": 0},
        "catalog": "catalog", "databases": {"library": {"login": {"dsn_env": "DSN"}}},
    });
    let folder = Folder::new();
    folder.write("catalog/empty.sql", "");
    let whole = if has("version") { block.to_owned() } else { format!("version: 1\n{block}") };
    if has("callers") {
        folder.write("access.yaml", whole);
    } else if has("tools") {
        for (name, entry) in example["tools"].as_object()? {
            folder.write(&format!("catalog/{name}.sql"), format!("-- name: {name}\nSELECT"));
            for database in entry["databases"].as_array().unwrap() {
                let login = json!({"dsn_env": "DSN"});
                let database = &mut server["databases"][database.as_str().unwrap()];
                *database = json!({"logins": database["logins"].take()});
                database["logins"]["read"] = login.clone();
                database["logins"][entry["login"].as_str().unwrap()] = login;
            }
        }
        folder.write("catalog/tools.yaml", whole);
    } else if [
        "mode",
        "listen",
        "tls",
        "limits",
        "databases",
        "audit",
        "undo",
        "exports",
        "admin_listen",
    ]
    .into_iter()
    .any(has)
    {
        if has("version") {
            server = example.clone();
        } else {
            server.as_object_mut()?.extend(example.as_object()?.clone());
        }
        // Its paths may lead anywhere.
        for (key, path) in [("catalog", "catalog"), ("access", "access.yaml")] {
            server.get_mut(key).into_iter().for_each(|value| *value = path.into());
        }
    } else {
        return None;
    }
    if server["mode"] == "standalone" && !(has("version") && has("mode")) {
        server["access"] = "access.yaml".into();
    }
    if !has("callers") {
        let databases: Vec<_> = server["databases"].as_object().unwrap().keys().collect();
        let caller = json!({
            "name": "a", "token_sha256": sha256_hex("a"), "tools": ["read_rows"], "databases": databases,
        });
        folder.write("access.yaml", json!({"version": 1, "callers": [caller]}).to_string());
    }
    folder.write("server.yaml", server.to_string());
    Some(folder)
}

#[test]
fn the_example_files_load() {
    let config = load(&project("examples/server.yaml"), &registry::for_config()).unwrap();
    assert!(config.catalog.unlisted.is_empty() && !config.catalog.tools.is_empty());
}

#[test]
fn the_tools_of_the_catalog_page_run() {
    let db = Database::new(
        "CREATE TYPE genre AS ENUM ('novel', 'poetry');
         CREATE TABLE books (book_id int, title text, genre genre, published int);
         CREATE TABLE holds (hold_id int, placed_at timestamptz);
         INSERT INTO books VALUES (1, 'The Warden', 'novel', 1855), (2, 'The Prelude', 'poetry', 1850);
         INSERT INTO holds VALUES (1, now() - interval '3 days'), (2, now())",
    );
    let page = project("docs/catalog.md");
    let mut tools: Value = serde_norway::from_str(&blocks(&page, "yaml")[0]).unwrap();
    let client = Config::new(&db)
        .database("library", &[("read", &db.read), ("write", &db.write)])
        .caller("databases", json!(["library"]))
        .catalog(&blocks(&page, "sql")[0], tools["tools"].take())
        .serve();
    assert_eq!(client.call("find_books", json!({"title": "the"})).column("book_id"), json!([2, 1]));
    let novels = client.call("find_books", json!({"title": "the", "genre": "novel"}));
    assert_eq!(novels.column("book_id"), json!([1]));
    assert_eq!(client.call("expire_holds", json!({"hours": 48})).rows(), json!([[1]]));
}

#[test]
fn the_logins_page_grants_what_it_says() {
    // Its roles have fixed names, and roles belong to a whole cluster.
    let cluster = Cluster::new(ClusterOptions::default());
    cluster.sql("CREATE ROLE library_owner; CREATE DATABASE library OWNER library_owner");
    let psql = cluster.psql("library");
    psql.run(
        "SET ROLE library_owner;
         CREATE TABLE members (card_number int, joined_on date, fees_owed numeric);
         CREATE TABLE loans (loan_id serial, card_number int);
         CREATE TABLE holds (hold_id int GENERATED ALWAYS AS IDENTITY);
         INSERT INTO members VALUES (1, '2024-01-02', 3)",
    );
    psql.run(&blocks(&project("docs/logins.md"), "sql").concat());
    psql.run("SET ROLE library_owner; CREATE TABLE later ()");

    let [read, write, fees] = ["agent_read", "agent_write", "agent_fees"].map(|user| Login {
        user: user.into(),
        password: "change-me".into(),
        database: "library".into(),
        port: cluster.port,
    });
    let entry =
        json!({"description": "Waives.", "mode": "write", "databases": ["db"], "login": "fees"});
    let client = Config::with_logins(&read, &write)
        .database("db", &[("read", &read), ("write", &write), ("fees", &fees)])
        .catalog(
            "-- name: waive\nUPDATE members SET fees_owed = 0 WHERE card_number = 1",
            json!({"waive": entry}),
        )
        .serve();
    let members = client.call("read_rows", json!({"table": "members"}));
    assert_eq!(members.rows(), json!([[1, "2024-01-02"]]));
    assert_eq!(client.call("waive", json!({})).ok()["rowsAffected"], 1);
    let cases = [
        ("query_sql", "TABLE later", true),
        ("query_sql", "SELECT fees_owed FROM members", false),
        ("execute_sql", "INSERT INTO loans (card_number) VALUES (1) RETURNING loan_id", true),
        ("execute_sql", "INSERT INTO holds DEFAULT VALUES", true),
        ("execute_sql", "UPDATE members SET fees_owed = 9", false),
        ("execute_ddl", "CREATE TABLE scratch.notes (id int)", true),
        ("query_sql", "TABLE scratch.notes", true),
        ("execute_ddl", "CREATE TABLE public.notes (id int)", false),
        ("execute_ddl", "TRUNCATE loans", false),
        ("execute_ddl", "DROP TABLE loans", false),
    ];
    each(cases, |(tool, sql, is_allowed)| {
        let outcome = client.call(tool, json!({"sql": sql}));
        if is_allowed {
            outcome.ok();
        } else {
            outcome.error_with("query_failed", &["42501"]);
        }
    });
}

#[test]
fn the_recipe_that_hides_a_column_covers_partitions_and_children_now_and_later() {
    let cluster = Cluster::new(ClusterOptions::default());
    let layouts = [
        ("PARTITION BY LIST (card_number)", "PARTITION OF members FOR VALUES IN (N)"),
        ("", "() INHERITS (members)"),
    ];
    each(layouts, |(parent, child)| {
        cluster.sql(
            "DROP DATABASE IF EXISTS library WITH (FORCE);
             DROP ROLE IF EXISTS library_owner, agent_read, agent_write, agent_fees;
             CREATE ROLE library_owner; CREATE DATABASE library OWNER library_owner",
        );
        let psql = cluster.psql("library");
        let add = |number: &str| {
            let child = child.replace("(N)", &format!("({number})"));
            psql.run(&format!(
                "SET ROLE library_owner; CREATE TABLE members_{number} {child};
                 INSERT INTO members_{number} VALUES ({number}, NULL, 3)"
            ))
        };
        psql.run(&format!(
            "SET ROLE library_owner; CREATE TABLE loans (); CREATE TABLE holds ();
             CREATE TABLE members (card_number int, joined_on date, fees_owed numeric) {parent}"
        ));
        add("1");
        psql.run(&blocks(&project("docs/logins.md"), "sql").concat());
        add("2");
        let read = Login {
            user: "agent_read".into(),
            password: "change-me".into(),
            database: "library".into(),
            port: cluster.port,
        };
        let config = Config::with_logins(&read, &read);
        let client = config.serve();
        let members = client.call("read_rows", json!({"table": "members"}));
        assert_eq!(members.rows(), json!([[1, null], [2, null]]));
        each(["members", "members_1", "members_2"], |table| {
            let hidden = client.query(&format!("SELECT fees_owed FROM {table}"));
            hidden.error_with("query_failed", &["42501"]);
        });
        assert!(!config.check().found("report", &["more open"]));
    });
}
