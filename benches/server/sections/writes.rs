//! Counting a write's rows must not get much dearer with the number of tables.

use serde_json::json;

use crate::driver::Answer;
use crate::measure::{Contender, medians, warm};
use crate::report::Report;
use crate::report::Unit::Seconds;
use crate::stage::Stage;

const UPDATE: &str = "UPDATE t1 SET n = n + 1 WHERE id = 1";

pub fn run(stage: &Stage) -> Report {
    let databases = [10, 10_000].map(|tables| {
        stage.database(&format!(
            "SELECT format('CREATE TABLE t%s (id int, n int)', i)
             FROM generate_series(1, {tables}) i \\gexec
             ALTER TABLE t1 ADD PRIMARY KEY (id);
             INSERT INTO t1 VALUES (1, 0)"
        ))
    });
    let mut servers = databases.each_ref().map(|database| stage.serve(&database.write, "-write"));
    let (warming, turns) = (5, 31);
    let [plain, procedural] = [UPDATE.into(), format!("DO $$ BEGIN {UPDATE}; END $$")].map(|sql| {
        let mut both = servers.each_mut().map(|server| {
            Contender::tool("", server, "execute_sql", json!({"sql": sql}), |answer: &Answer| {
                assert_eq!(answer.outcome().changes(), ["public.t1 +0 ~1 -0"]);
            })
        });
        warm(&mut both, warming);
        medians(&mut both, turns, 1)
    });
    for database in &databases {
        assert_eq!(database.sql("SELECT n FROM t1"), (2 * (warming + turns)).to_string());
    }
    let mut report = Report::default();
    let work = "One-row `execute_sql` among 10,000 tables, paced";
    report.ratio(work, Seconds, plain[1], Some(("10 tables", plain[0])), 2.0);
    // After PL/pgSQL every table's counters are read.
    let names = ["10 tables".into(), "10,000 tables".into()];
    report.medians("The same inside `DO`", Seconds, &names, &procedural);
    report
}
