//! The files in examples/, loaded and used as `make demo` uses them.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::harness::{BUILT_IN_TOOLS, Cluster, ClusterOptions, Outcome, binary, run};

#[test]
fn the_library_example_passes_its_checks_and_serves_its_callers() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
    // Its logins have fixed names, so it gets a cluster of its own.
    let cluster = Cluster::new(ClusterOptions::default());
    cluster.sql("CREATE DATABASE library");
    let psql = cluster.psql("library");
    psql.run(&fs::read_to_string(format!("{examples}/library.sql")).unwrap());

    let server = |command: &str| -> Command {
        let dsn = |role| {
            format!("postgres://library_{role}:demo-{role}@127.0.0.1:{}/library", cluster.port)
        };
        let mut server = binary();
        server.args([command, "-config", &format!("{examples}/server.yaml")]);
        server.env("LIBRARY_READ_DSN", dsn("read")).env("LIBRARY_WRITE_DSN", dsn("write"));
        server
    };
    let call = |token: &str, tool: &str, arguments: &str| {
        let finished =
            run(server("call").args([tool, arguments]).env("ADAPTIVE_PG_MCP_TOKEN", token));
        Outcome { is_error: finished.code != Some(0), text: finished.stdout + &finished.stderr }
    };

    let checked = run(&mut server("check"));
    assert_eq!(checked.code, Some(0), "{checked}");

    let overdue = call("demo-token", "overdue_loans", "{}");
    assert_eq!(overdue.column("days_late"), json!([21, 14, 7]));
    let overdue = call("front-desk-token", "overdue_loans", r#"{"days": 10}"#);
    assert_eq!(overdue.column("days_late"), json!([21, 14]));

    let expired = call("front-desk-token", "expire_holds", r#"{"hours": 168}"#);
    assert_eq!(expired.changes(), ["public.holds +0 ~0 -3"]);
    assert_eq!(psql.run("SELECT count(*) FROM holds"), "5");

    let tables = call("front-desk-token", "list_tables", "{}");
    assert_eq!(tables.column("name"), json!(["authors", "books", "holds"]));

    let access = fs::read_to_string(format!("{examples}/access.yaml")).unwrap();
    assert!(BUILT_IN_TOOLS.iter().all(|tool| access.contains(&format!("- {tool}\n"))));
}
