//! The official MCP clients and the conformance suite against the built server.
//! `make test-clients` installs them. The scripts that drive them are in tests/clients.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use serde_json::json;

use crate::harness::{
    Client, Cluster, ClusterOptions, Config, Database, Folder, HttpServer, TOKEN, TYPES, Transport,
    binary, each, project, run, run_with_input, tool_call,
};

/// The suite's other scenarios test prompts, resources, logging, completion or extensions, or call
/// tools that only its own fixture has. Asked for 2025-06-18, it negotiates 2025-11-25 anyway.
const SCENARIOS: [(&str, &str); 14] = [
    ("2026-07-28", "server-stateless"),
    ("2026-07-28", "tools-list"),
    ("2026-07-28", "caching"),
    ("2026-07-28", "http-header-validation"),
    ("2026-07-28", "dns-rebinding-protection"),
    ("2026-07-28", "server-sse-multiple-streams"),
    ("2026-07-28", "input-required-result-unsupported-methods"),
    ("2025-11-25", "server-initialize"),
    ("2025-11-25", "server-session-lifecycle"),
    ("2025-11-25", "ping"),
    ("2025-11-25", "tools-list"),
    ("2025-11-25", "dns-rebinding-protection"),
    ("2025-11-25", "server-sse-multiple-streams"),
    ("2025-03-26", "server-session-lifecycle"),
];

#[test]
#[ignore = "run by make test-clients"]
fn the_typescript_clients_read_and_approve_writes() {
    drive("node", "client.mjs", "client 2025-11-25\nclient 2026-07-28\nsdk");
}

#[test]
#[ignore = "run by make test-clients"]
fn the_python_client_reads_and_approves_writes() {
    drive("python", "client.py", "python 2025-11-25\npython 2026-07-28");
}

#[test]
#[ignore = "run by make test-clients"]
fn the_conformance_suite_fails_only_what_the_baseline_explains() {
    let db = Database::new("");
    let config = Config::new(&db);
    let server = HttpServer::start(&config, Transport::Http1);
    let mut proxy = Command::new("node");
    let proxy = Client::spawn(proxy.arg(script("token_proxy.mjs")).args([&server.url, TOKEN]));
    let url = proxy.receive();
    each(SCENARIOS, |(revision, scenario)| {
        let mut suite = Command::new("conformance");
        suite.args(["server", "--url", url.as_str().unwrap(), "--spec-version", revision]);
        suite.args(["--scenario", scenario, "--expected-failures"]);
        let finished =
            run(suite.arg(script("conformance-baseline.yml")).current_dir(config.folder.path()));
        assert_eq!(finished.code, Some(0), "{finished}");
    });
}

#[test]
#[ignore = "run by make test-clients"]
fn the_typescript_client_signs_in_at_a_real_issuer_and_promtool_accepts_the_metrics() {
    let (db, issuer) =
        (Database::new(""), Client::spawn(Command::new("node").arg(script("issuer.mjs"))));
    let mut config = Config::new(&db)
        .set("public_url", "http://127.0.0.1/mcp")
        .set("oidc", json!({"issuer": issuer.receive(), "scopes": ["db:read"]}))
        .set("admin_listen", "127.0.0.1:0")
        .set("audit", "./audit.jsonl");
    config.server["databases"]["a \"quoted\" \\ name"] = config.server["databases"]["db"].clone();
    config.access["callers"] = json!([{"name": "staff", "oidc": {"groups": ["data"]}, "tools": ["query_sql"], "databases": ["db"]}]);
    let server = HttpServer::start(&config, Transport::Http1);
    server.set(&config, "public_url", json!(server.url));
    server.wait_for_log("reloaded the configuration", 1);
    let finished = run(Command::new("node").arg(script("sign_in.mjs")).arg(&server.url));
    assert_eq!((finished.code, finished.stdout.trim()), (Some(0), "[[42]]"), "{finished}");
    assert!(config.folder.read("audit.jsonl").contains(r#""person":"ada""#));

    let mut promtool = Command::new(env::var_os("PROMTOOL").unwrap());
    let checked =
        run_with_input(promtool.args(["check", "metrics"]), server.admin("/metrics").1.as_bytes());
    assert_eq!(checked.code, Some(0), "{checked}");
}

#[test]
#[ignore = "run by make test-clients"]
fn the_view_shows_each_kind_of_result_truthfully_in_both_browsers() {
    let settings = "shared_preload_libraries = pg_stat_statements";
    let cluster = Cluster::new(ClusterOptions { settings, ..ClusterOptions::default() });
    cluster.sql("CREATE DATABASE library");
    for file in [project("examples/library.sql"), script("view/setup.sql")] {
        cluster.psql("library").run(&fs::read_to_string(file).unwrap());
    }
    let dsn = format!("postgres://library_write:demo-write@127.0.0.1:{}/library", cluster.port);

    // Only an export over HTTP has a link.
    let db = Database::create(&cluster, "", "");
    let config = Config::new(&db).with_jobs();
    let server = HttpServer::start(&config, Transport::Http1);
    let export = tool_call(1, "export", json!({"sql": "SELECT generate_series(1, 9) AS n"}));
    let export = server.post(export).json()["result"].take();

    let folder = Folder::new();
    let given = json!({
        "program": binary().get_program().to_str(),
        "dsn": dsn,
        "folder": folder.path(),
        "types": TYPES.as_slice(),
        "export": export,
    });
    let finished = run(Command::new("node").arg(script("view/all.mjs")).arg(given.to_string()));
    assert_eq!(finished.code, Some(0), "{finished}");
}

/// Runs a client's script over stdio, HTTP and HTTPS. Each of its runs declines a write, and then
/// approves one that inserts the run's name.
fn drive(interpreter: &str, name: &str, runs: &str) {
    each([None, Some(Transport::Http1), Some(Transport::Https1)], |transport| {
        let db = Database::new("CREATE TABLE visits (name text)");
        let config = Config::new(&db).caller("approve_writes", true);
        let mut client = Command::new(interpreter);
        client.arg(script(name)).current_dir(config.folder.path());
        let server = transport.map(|transport| HttpServer::start(&config, transport));
        if let Some(server) = &server {
            let root = server.certs.iter().map(|certs| certs.path("root.crt"));
            let trust =
                |root: PathBuf| [("NODE_EXTRA_CA_CERTS", root.clone()), ("SSL_CERT_FILE", root)];
            client.args(["http", &server.url, TOKEN]).envs(root.flat_map(trust));
        } else {
            let server = config.command(&[]);
            client.arg("stdio").arg(server.get_program()).arg("serve").envs(&config.env);
        }
        let finished = run(&mut client);
        assert_eq!(finished.code, Some(0), "{finished}");
        assert_eq!(db.sql("SELECT name FROM visits ORDER BY 1"), runs);
    });
}

pub fn script(name: &str) -> PathBuf {
    PathBuf::from(env::var_os("CLIENT_SCRIPTS").expect("run `make test-clients`")).join(name)
}
