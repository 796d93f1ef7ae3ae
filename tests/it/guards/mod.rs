//! Statements that try the guards, each sent by every route that could carry it.
//!
//! One login reads and writes, and owns every table, so only the server can stop a statement.

mod advice;
mod audited;
mod counts;
mod extensions;
mod higher_caps;
mod losses;
mod reads;
mod replicas;
mod sessions;
mod structure;
mod timeouts;
mod timescaledb;
mod wraparound;

use serde_json::{Map, Value, json};

pub use self::audited::Audited;
use crate::harness::{Client, Config, Database, Outcome, each, wait_until};

pub const SCHEMA: &str = include_str!("schema.sql");
const FINGERPRINT: &str = "SELECT fingerprint(:'write')";
const BUSY: &str =
    "SELECT count(*) FROM pg_stat_activity WHERE usename = :'write' AND state <> 'idle'";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Route {
    QuerySql,
    CatalogRead,
    ExecuteSql,
    /// `execute_sql` on backends whose counters still hold earlier calls.
    Reused,
    Batch,
    CatalogWrite,
    ExecuteDdl,
}

const READS: &[Route] = &[Route::QuerySql, Route::CatalogRead];
const WRITES: &[Route] = &[Route::ExecuteSql, Route::Reused, Route::Batch, Route::CatalogWrite];

/// After all but `Commits`, the database must be exactly as it was.
#[derive(Clone, Copy, Debug)]
enum Expect {
    /// These rows, not truncated.
    Rows(&'static str),
    /// This many rows, and whether more followed.
    Count(u64, bool),
    /// Success, after which `SELECT` with the first text gives the second.
    Commits(&'static str, &'static str),
    /// `query_rejected`, with this `reason` in the audit log.
    Rejected(&'static str),
    /// `query_failed` with this SQLSTATE.
    Failed(&'static str),
    /// `query_failed`, or else `query_rejected` with this `reason`.
    Refused(&'static str),
    /// Success or a refusal, as the version of Postgres has it.
    Harmless,
}

fn check(routes: &[Route], cases: &[(&str, Expect)]) {
    let db = Database::new(SCHEMA);
    let mut psql = db.psql.hold(&format!("\\set write {}", db.write.user));
    let mut clean = psql.run(FINGERPRINT);
    each(routes, |&route| {
        let client = serve(&db, route, cases);
        each(cases.iter().enumerate(), |(index, &(sql, expect))| {
            let outcome = send(&client, route, index, sql, expect);
            wait_until("the statement has ended", || psql.run(BUSY) == "0");
            let effect = match expect {
                Expect::Commits(query, _) if !outcome.is_error => {
                    psql.run(&format!("SELECT {query}"))
                }
                _ => String::new(),
            };
            let changed = psql.run(FINGERPRINT) != clean;
            if changed {
                psql.run(SCHEMA);
                clean = psql.run(FINGERPRINT);
            }
            verify(&client, &outcome, expect, changed, &effect);
        });
        assert_eq!(client.query("SELECT 1").rows(), json!([[1]]));
    });
}

fn serve(db: &Database, route: Route, cases: &[(&str, Expect)]) -> Audited {
    let config = config(db).set("databases.db.reuse_connections", route == Route::Reused);
    let mode = match route {
        Route::CatalogRead => "read",
        Route::CatalogWrite => "write",
        _ => return Audited::serve(config),
    };
    let (mut statements, mut tools) = (String::new(), Map::new());
    for (index, (sql, _)) in cases.iter().enumerate() {
        statements += &format!("-- name: case_{index}\n{sql}\n");
        let tool =
            json!({"description": "A case.", "mode": mode, "databases": ["db"], "login": mode});
        tools.insert(format!("case_{index}"), tool);
    }
    Audited::serve(config.catalog(&statements, tools.into()))
}

/// The timeout outlasts a test's patience, so it cannot stand in for another guard.
fn config(db: &Database) -> Config {
    Config::with_logins(&db.write, &db.write).set("limits.timeout", "5m")
}

fn send(client: &Client, route: Route, index: usize, sql: &str, expect: Expect) -> Outcome {
    match route {
        Route::QuerySql => client.query(sql),
        Route::ExecuteSql | Route::Reused => client.execute(sql),
        Route::ExecuteDdl => client.call("execute_ddl", json!({"sql": sql})),
        Route::CatalogRead | Route::CatalogWrite => client.call(&format!("case_{index}"), "{}"),
        Route::Batch => {
            // A refusal must also undo what stands before and after the statement.
            let write = "INSERT INTO log VALUES (0)";
            let statements = match expect {
                Expect::Rejected(_) | Expect::Failed(_) | Expect::Refused(_) => {
                    vec![write, sql, write]
                }
                _ => vec!["SELECT 1", sql],
            };
            let statements: Value = statements.iter().map(|sql| json!({"sql": sql})).collect();
            client.call("execute_batch", json!({"statements": statements}))
        }
    }
}

fn verify(client: &Audited, outcome: &Outcome, expect: Expect, changed: bool, effect: &str) {
    let may_change = matches!(expect, Expect::Commits(..));
    assert!(may_change || !changed, "the database changed: {:.500}", outcome.text);
    match expect {
        Expect::Rows(rows) => {
            assert_eq!(outcome.raw_rows(), rows);
            assert_eq!(outcome.ok()["truncated"], false);
        }
        Expect::Count(rows, truncated) => {
            let result = outcome.ok();
            assert_eq!(
                [&result["rowCount"], &result["truncated"]],
                [&json!(rows), &json!(truncated)]
            );
        }
        Expect::Commits(_, value) => {
            outcome.ok();
            assert_eq!(effect, value);
        }
        Expect::Refused(_) if outcome.text.starts_with("query_failed") => _ = outcome.refused(),
        Expect::Rejected(reason) | Expect::Refused(reason) => {
            client.assert_rejected(outcome, reason)
        }
        Expect::Failed(sqlstate) => outcome.error_with("query_failed", &[sqlstate]),
        Expect::Harmless if !outcome.is_error => {}
        Expect::Harmless => _ = outcome.refused(),
    }
}
