//! Every request gets one answer under its id, unless it is cancelled, and nothing else gets any.
//! Each answer is one line of JSON-RPC, and none is an internal error.
//!
//! Input: one message per line. The database is a Unix socket that does not exist.
#![no_main]

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use adaptive_pg_mcp::base::changes::Changes;
use adaptive_pg_mcp::base::limits::Limits;
use adaptive_pg_mcp::cli::FlagSettings;
use adaptive_pg_mcp::config::{Dsn, RecordPlace, Storage};
use adaptive_pg_mcp::mcp::{self, Endpoint};
use adaptive_pg_mcp::server::{Purpose, Server};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;

type Members<'a> = BTreeMap<String, &'a RawValue>;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());

static ENDPOINT: LazyLock<Arc<Endpoint>> = LazyLock::new(|| {
    let folder = std::env::temp_dir().join(format!("apm-fuzz-{}", std::process::id()));
    std::fs::create_dir(&folder).unwrap();
    let dsn = format!("host='{}' user=app dbname=db", folder.display());
    let settings = FlagSettings {
        tools: None,
        approve_writes: false,
        undo: adaptive_pg_mcp::config::Undo::On,
        records: RecordPlace { storage: Storage::Memory, keep: Duration::from_secs(60) },
        exports: None,
        imports: None,
        limits: Limits {
            rows: 10,
            bytes: 1000,
            timeout: Duration::from_secs(30),
            write_rows: 10,
            ..Limits::LEAST
        },
        may_change: Changes::Structure,
        allow_superuser: false,
        allow_cross_database: false,
        reuse_connections: false,
        max_connections: 10,
    };
    let config = settings.into_config(Dsn::parse(&dsn, "the fuzz target").unwrap());
    Endpoint::new(RUNTIME.block_on(Server::new(config, Purpose::Once)).0)
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Making the endpoint blocks on the runtime, so it cannot happen inside `converse`.
    LazyLock::force(&ENDPOINT);
    RUNTIME.block_on(converse(input));
});

async fn converse(input: &[u8]) {
    let mut client = ENDPOINT.local_client().unwrap();
    let (mut sent, mut may_cancel) = (Vec::new(), false);
    for message in input.split(|&byte| byte == b'\n').take(16) {
        let (outlet, replies) = mpsc::channel(2);
        let has_request = mcp::receive(&ENDPOINT, &mut client, message, &outlet).await;
        // Only a notification cancels. It may stand in a batch.
        may_cancel |= !has_request || message.trim_ascii_start().starts_with(b"[");
        sent.push((message, has_request, replies));
    }
    for (message, has_request, mut replies) in sent {
        let members = serde_json::from_slice::<Members>(message);
        if let (false, Ok(members)) = (has_request, &members) {
            assert!(!(members.contains_key("id") && members.contains_key("method")));
        }
        let Some(reply) = replies.recv().await else {
            assert!(!has_request || may_cancel, "a request has no answer");
            continue;
        };
        assert!(has_request && replies.recv().await.is_none(), "an answer too many");
        let reply = &String::from_utf8(reply.json.into_vec()).unwrap();
        assert!(!reply.contains(['\n', '\r']));
        match serde_json::from_str::<Vec<&RawValue>>(reply) {
            Ok(batch) => batch.iter().for_each(|answer| drop(check(answer.get()))),
            Err(_) => {
                if let Some(id) = check(reply) {
                    let asked = members.unwrap()["id"].get();
                    let string = |json| serde_json::from_str::<String>(json).unwrap();
                    assert!(id == asked || string(&id) == string(asked));
                }
            }
        }
    }
}

/// Returns the JSON of the answer's id. Only an error may lack one.
fn check(answer: &str) -> Option<String> {
    let members: Members = serde_json::from_str(answer).unwrap();
    let member =
        |key| members.get(key).map(|raw| serde_json::from_str::<Value>(raw.get()).unwrap());
    assert_eq!(member("jsonrpc").unwrap(), "2.0");
    match (member("result"), member("error")) {
        (Some(result), None) => {
            assert!(result.is_object() && members.contains_key("id"));
            let text = result["content"][0]["text"].as_str().unwrap_or_default();
            assert!(!text.starts_with("internal_error"), "{text}");
        }
        (None, Some(error)) => assert!(error["code"].is_i64() && error["message"].is_string()),
        _ => panic!("it needs either a result or an error: {answer}"),
    }
    members.get("id").map(|id| id.get().into())
}
