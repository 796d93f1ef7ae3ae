//! Each way to install, outside the checkout. `make test-packages` builds the packages and runs these tests.

use std::process::Command;

use serde_json::Value;

use crate::clients::script;
use crate::harness::{Client, Database, Folder, project, run, wait_until};

/// In a folder of its own, with `$DIST` and `$PROJECT` set.
fn shell(folder: &Folder, line: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-ec", line]).current_dir(folder.path());
    shell
        .env("DIST", project("dist"))
        .env("PROJECT", project(""))
        .env("UV_CACHE_DIR", folder.path().join("uv"));
    shell
        .env("npm_config_cache", folder.path().join("npm"))
        .env("npm_config_offline", "true")
        .env("UV_OFFLINE", "1");
    shell
}

#[track_caller]
fn succeeds(folder: &Folder, line: &str) -> String {
    let finished = run(&mut shell(folder, line));
    assert_eq!(finished.code, Some(0), "{finished}");
    finished.stdout
}

/// `start` answers a query of the official client, and passes on exit codes.
fn works(folder: &Folder, start: &str) {
    // The first start also installs it, which on a busy machine takes longer than the client waits.
    assert_eq!(run(&mut shell(folder, &format!("{start} -unknown"))).code, Some(2));
    let db = Database::new("");
    let line = format!(
        "AGENT_DSN={} node {} {start} serve -dsn-env AGENT_DSN",
        db.read.dsn(),
        script("query.mjs").display()
    );
    assert_eq!(succeeds(folder, &line), "[[42]]\n");
}

/// The server ends by itself, and so with code 0, although its input stays open.
fn passes_signals(folder: &Folder, start: &str) {
    for (signal, number) in [("TERM", 15), ("INT", 2)] {
        let client = Client::connect(&mut shell(
            folder,
            &format!("exec {start} serve -dsn 'host=127.0.0.1 port=1 user=a'"),
        ));
        // uv starts the server before it listens for signals, and the server can answer sooner than that.
        wait_until("the launcher listens", || {
            let status = std::fs::read_to_string(format!("/proc/{}/status", client.pid())).unwrap();
            let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
            u64::from_str_radix(caught.trim(), 16).unwrap() & 1 << (number - 1) != 0
        });
        client.signal(signal);
        assert_eq!(client.wait().code, Some(0));
    }
}

#[test]
#[ignore = "run by make test-packages"]
fn the_npm_tarballs_work_through_npx() {
    let folder = Folder::new();
    works(&folder, r#"npx --yes $(printf -- '--package=%s ' "$DIST"/*.tgz) -- adaptive-pg-mcp"#);
    succeeds(&folder, r#"npm install --prefix . --no-audit "$DIST"/*.tgz"#);
    passes_signals(&folder, "node_modules/.bin/adaptive-pg-mcp");
}

/// Node is only told that it runs on Windows, so this tests the launcher's choice and not the console.
#[test]
#[ignore = "run by make test-packages"]
fn on_windows_the_launcher_leaves_ctrl_c_to_the_server() {
    let folder = Folder::new();
    folder.write(
        "windows.cjs",
        r#"Object.defineProperties(process, { platform: { value: "win32" }, arch: { value: "x64" } });
           process.on("SIGINT", () => setImmediate(() => console.error("Ctrl-C was handled")));"#,
    );
    let client = Client::connect(&mut shell(
        &folder,
        r#"holder=node_modules/adaptive-pg-mcp-win32-x64; mkdir -p $holder
           ln -s "$DIST"/*/adaptive-pg-mcp $holder/adaptive-pg-mcp.exe
           cp "$PROJECT"/packaging/launcher.mjs .
           exec node --require ./windows.cjs launcher.mjs serve -dsn 'host=127.0.0.1 port=1 user=a'"#,
    ));
    client.signal("INT");
    wait_until("the launcher has the signal", || client.stderr().contains("Ctrl-C was handled"));
    // A server that had got the signal could still answer once.
    (0..3).for_each(|_| assert!(!client.tools().is_empty()));
    assert_eq!(client.finish().code, Some(0));
}

#[test]
#[ignore = "run by make test-packages"]
fn the_wheel_works_through_uvx() {
    let (folder, start) = (Folder::new(), r#"uvx --from "$DIST"/*.whl adaptive-pg-mcp"#);
    succeeds(&folder, r#"twine check --strict "$DIST"/*.whl"#);
    works(&folder, start);
    passes_signals(&folder, start);
}

#[test]
#[ignore = "run by make test-packages"]
fn the_bundle_starts_as_its_manifest_says_and_the_registrys_entry_has_its_hash() {
    let folder = Folder::new();
    // Claude Desktop drops the modes, and on macOS its folder has spaces in its name.
    succeeds(
        &folder,
        r#"mcpb unpack "$DIST"/*.mcpb 'my bundle'; mcpb validate 'my bundle/manifest.json'
           find 'my bundle' -type f -exec chmod 600 {} +"#,
    );
    let manifest: Value = serde_json::from_str(&folder.read("my bundle/manifest.json")).unwrap();
    let (db, config) = (Database::new(""), &manifest["server"]["mcp_config"]);
    let bundle = folder.path().join("my bundle");
    let filled = |word: &Value| {
        let word = word.as_str().unwrap().replace("${__dirname}", bundle.to_str().unwrap());
        word.replace("${user_config.write}", "false").replace("${user_config.dsn}", &db.read.dsn())
    };
    let words = [&config["command"]].into_iter().chain(config["args"].as_array().unwrap());
    let variables = config["env"].as_object().unwrap().iter().map(|(name, it)| (name, filled(it)));
    let finished =
        run(Command::new("node").arg(script("query.mjs")).args(words.map(filled)).envs(variables));
    assert_eq!(finished.stdout, "[[42]]\n", "{finished}");
    succeeds(&folder, r#"grep "$(sha256sum "$DIST"/*.mcpb | cut -c 1-64)" "$DIST"/server.json"#);
}

#[test]
#[ignore = "run by make test-packages"]
fn the_static_binary_works() {
    works(&Folder::new(), r#""$DIST"/*/adaptive-pg-mcp"#);
}

#[test]
#[ignore = "run by make test-packages"]
fn cargo_installs_the_last_commit() {
    let folder = Folder::new();
    // With the tests' build folder and their feature of tokio, most dependencies are built already.
    succeeds(
        &folder,
        r#"CARGO_BUILD_BUILD_DIR="$PROJECT/target" cargo install --features tokio/test-util \
             --locked --debug --quiet --root . --git "file://$PROJECT" adaptive-pg-mcp"#,
    );
    works(&folder, "bin/adaptive-pg-mcp");
}
