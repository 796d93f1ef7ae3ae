//! What a company needs: sign-in, tenants, callers with terms of their own, reloads, and a view of it running.

mod coverage;
mod reload;
mod revocation;
mod sign_in;
mod tenants;
mod terms;
mod watching;

use serde_json::{Value, json};

use crate::harness::{Config, Database, Login, Post, blocks, project, request, wait_for};

/// With the tester's token.
fn call(tool: &str, arguments: Value) -> Post {
    request(1, "tools/call", json!({"name": tool, "arguments": arguments})).into()
}

fn query(sql: &str) -> Post {
    call("query_sql", json!({"sql": sql}))
}

/// Waits until audit.jsonl has so many lines.
fn audit(config: &Config, count: usize) -> Vec<Value> {
    wait_for("the audit lines", || {
        let lines = Vec::from_iter(
            config.folder.read("audit.jsonl").lines().flat_map(serde_json::from_str),
        );
        (lines.len() >= count).then_some(lines)
    })
}

/// The first two YAML files of a page of the manual, for a database on which its first SQL has run.
/// `logins` has each variable with its role.
fn walk_through(page: &str, db: &Database, logins: &[(&str, &str)]) -> Config {
    let page = project(page);
    db.sql(&blocks(&page, "sql")[0]);
    let (mut config, files) = (Config::new(db), blocks(&page, "yaml"));
    [config.server, config.access] =
        [0, 1].map(|index| serde_norway::from_str(&files[index]).unwrap());
    config.server["audit"] = "./audit.jsonl".into();
    for (variable, role) in logins {
        let login =
            Login { user: role.to_string(), password: "change-me".into(), ..db.read.clone() };
        config.env.insert(variable.to_string(), login.dsn());
    }
    config
}
