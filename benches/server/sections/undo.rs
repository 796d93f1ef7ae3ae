//! What it costs to show a write's rows and to record them.

use serde_json::json;

use crate::driver::{Answer, Server};
use crate::harness::{Config, Folder};
use crate::measure::{Contender, medians, warm};
use crate::report::Unit::{Bytes, Seconds};
use crate::report::{Report, grouped};
use crate::stage::Stage;

pub fn run(stage: &Stage) -> Report {
    let mut report = Report::default();
    let folder = Folder::new();
    let in_folder = format!("-write -undo {}", folder.path().display());
    for rows in [1000, 5_000_000] {
        let database = stage.database(&format!(
            "CREATE TABLE t AS SELECT i AS id, 0 AS n, md5(i::text) AS name FROM generate_series(1, {rows}) i;
             ALTER TABLE t ADD PRIMARY KEY (id)"
        ));
        let row = json!([{"column": "id", "op": "=", "value": 700}]);
        let calls = [
            // `now` is another value in each call.
            ("update_rows", json!({"table": "t", "set": {"at": "now"}, "where": row})),
            ("execute_sql", json!({"sql": "UPDATE t SET n = n + 1 WHERE id = 800"})),
        ];
        database.sql("ALTER TABLE t ADD at timestamptz");
        for (tool, arguments) in calls {
            let ways =
                [("-write -undo off", false), ("-write -undo memory", true), (&in_folder, true)];
            let mut servers =
                ways.map(|(flags, is_kept)| (stage.serve(&database.write, flags), is_kept));
            let mut all = servers.each_mut().map(|(server, is_kept)| {
                Contender::tool("", server, tool, arguments.clone(), |answer: &Answer| {
                    let result = answer.outcome().ok();
                    assert_eq!(
                        result["undo"].is_string() && result["diff"][0]["rows"][0].is_object(),
                        *is_kept
                    );
                })
            });
            warm(&mut all, 5);
            let times = medians(&mut all, 31, 1);
            let work = format!("One-row `{tool}` among {} rows, paced", grouped(rows));
            report.ratio(&work, Seconds, times[1], Some(("`undo: off`", times[0])), 2.0);
            report.figure("The same with an undo folder", Seconds, times[2]);
        }
    }
    let database = stage.database("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, repeat('x', 100000000))");
    let mut server = stage.serve(&database.write, "-write");
    let append = json!({"sql": "UPDATE t SET v = v || 'y'", "no_undo": true});
    let result = server.call("execute_sql", &append).outcome().ok();
    assert!(result["undo"].is_null() && result["note"].to_string().contains("cannot be undone"));
    report.limit("Peak memory of a write to a value of 100 MB", Bytes, server.peak_bytes(), 20e6);
    report
}

/// What the rehearsal adds to a write that meets triggers. A caller without `undo` gets the same diff, and none.
pub fn rehearsal(stage: &Stage) -> Report {
    let mut report = Report::default();
    let database = stage.database(&format!("{} {TRIGGERS}", comments(100_000)));
    let cases = [
        ("one row", "UPDATE comments SET points = points + 1 WHERE id = 700"),
        ("1,000 rows", "UPDATE comments SET points = points + 1 WHERE id <= 1000"),
    ];
    for (rows, sql) in cases {
        let mut servers =
            [&["execute_sql", "read_rows"][..], &["execute_sql", "read_rows", "undo"]].map(
                |tools| {
                    let config = Config::new(&database)
                        .set("limits.write_rows", 10_000)
                        .set("undo", "memory");
                    let config = config.caller("tools", tools);
                    (
                        Server::start(&mut stage.command(&config, &["serve"])),
                        tools.contains(&"undo"),
                        config,
                    )
                },
            );
        let mut all = servers.each_mut().map(|(server, has_undo, _)| {
            Contender::tool("", server, "execute_sql", json!({"sql": sql}), |answer: &Answer| {
                let result = answer.outcome().ok();
                assert!(
                    result["undo"].is_string() == *has_undo && result["note"].is_null(),
                    "{result}"
                );
            })
        });
        warm(&mut all, 3);
        let times = medians(&mut all, 15, 1);
        let work = format!("An update of {rows} under triggers, with the rehearsal of its undo");
        report.ratio(&work, Seconds, times[1], Some(("without it", times[0])), 2.0);
    }
    report
}

/// The undo of large writes, each in a new process so that the peak of memory is its own.
pub fn large(stage: &Stage) -> Report {
    let mut report = Report::default();
    let sql = |sql: &str| ("execute_sql", json!({"sql": sql}));
    let bulk = json!({"table": "comments", "action": "update", "set": "points = points + 1", "where": "true"});
    let writes = [
        ("update", sql("UPDATE comments SET points = points + 1")),
        ("delete", sql("DELETE FROM comments")),
        ("bulk update", ("execute_bulk", bulk)),
    ];
    for rows in [10_000, 100_000] {
        let database = stage.database(&comments(rows));
        let config = Config::new(&database).with_jobs().set("undo.folder", "./undo");
        let config = config.set("limits.write_rows", rows).set("limits.bulk_rows", rows);
        let serve = || Server::start(&mut stage.command(&config, &["serve"]));
        for (kind, (tool, arguments)) in &writes {
            let (written, mut server) = (serve().call(tool, arguments), serve());
            let undone = server.call("undo", &json!({"id": written.outcome().ok()["undo"]}));
            assert_eq!(undone.outcome().ok()["rowsAffected"], rows);
            let work = format!("The undo of one {kind} of {} rows", grouped(rows));
            report.ratio(&work, Seconds, undone.seconds, Some(("the write", written.seconds)), 3.0);
            report.limit("Its peak memory", Bytes, server.peak_bytes(), 60e6);
        }
    }
    report
}

fn comments(rows: u32) -> String {
    format!(
        "CREATE TABLE posts (id int PRIMARY KEY, total int, updated_at timestamptz);
         CREATE TABLE comments (id int PRIMARY KEY, post_id int REFERENCES posts, points int, body text);
         INSERT INTO posts SELECT i, 0, '2020-01-01' FROM generate_series(0, {rows} / 10) i;
         INSERT INTO comments SELECT i, i / 10, 0, md5(i::text) FROM generate_series(1, {rows}) i;"
    )
}

/// A total, a stamp and a log.
const TRIGGERS: &str = "
    CREATE TABLE audit (id bigserial PRIMARY KEY, old jsonb);
    CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.updated_at = now(); RETURN NEW; END $$;
    CREATE FUNCTION add_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      UPDATE posts SET total = total + NEW.points - OLD.points WHERE id = NEW.post_id;
      INSERT INTO audit (old) VALUES (to_jsonb(OLD)); RETURN NULL; END $$;
    CREATE TRIGGER stamp BEFORE UPDATE ON posts FOR EACH ROW EXECUTE FUNCTION stamp();
    CREATE TRIGGER add_up AFTER UPDATE ON comments FOR EACH ROW EXECUTE FUNCTION add_up()";
