//! Results that are large and not wanted: the caps must stop them on the socket.

use serde_json::json;

use crate::driver::Answer;
use crate::items::Read;
use crate::measure::{Contender, medians, warm};
use crate::report::Report;
use crate::report::Unit::{Bytes, Seconds};
use crate::stage::Stage;

const CHATTER: &str = "CREATE FUNCTION chatter() RETURNS void LANGUAGE plpgsql
    AS $$ BEGIN LOOP RAISE NOTICE '%', repeat('x', 1000); END LOOP; END $$";

/// The work, its statement, its timeout, and a part of the right answer.
const FLOODS: [(&str, &str, &str, &str); 3] = [
    ("A 200 MB value", "SELECT repeat('x', 200000000)", "60s", "has 200000000 bytes"),
    ("A 200 MB error", "SELECT repeat('x', 200000000)::int", "60s", "22P02"),
    ("Endless notices", "SELECT chatter()", "2s", "timeout"),
];

pub fn run(stage: &Stage) -> Report {
    let mut report = Report::default();
    let login = &stage.items.database.read;
    let first = Read { ids: 1..=1000, ..stage.items.all(5_000_000) };
    let mut servers = [(); 2].map(|()| stage.serve(login, "-rows 1000 -bytes 1000000"));
    let mut both = Vec::new();
    for (server, limit) in servers.iter_mut().zip(["", " LIMIT 1000"]) {
        let (arguments, check_rows) =
            (json!({"sql": first.sql.clone() + limit}), first.check_ours());
        both.push(Contender::tool("", server, "query_sql", arguments, move |answer: &Answer| {
            check_rows(answer);
            assert_eq!(answer.outcome().ok()["truncated"], limit.is_empty());
        }));
    }
    warm(&mut both, 5);
    let times = medians(&mut both, 31, 1);
    let work = "5,000,000 rows cut at 1,000, paced";
    report.ratio(work, Seconds, times[0], Some(("`LIMIT 1000`", times[1])), 1.5);

    stage.items.database.sql(CHATTER);
    for (work, sql, timeout, expected) in FLOODS {
        let mut server = stage.serve(login, &format!("-timeout {timeout}"));
        let text = server.query(sql).outcome().text;
        assert!(text.contains(expected), "{text:.500}");
        assert_eq!(server.query("SELECT 1").outcome().raw_rows(), "[[1]]");
        report.limit(&format!("{work}, peak memory"), Bytes, server.peak_bytes(), 20e6);
    }
    report
}
