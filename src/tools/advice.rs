//! What to try after a refusal. It names only tools that the caller has, and that would work.

use crate::base::error::ToolError;
use crate::base::refusal::Refusal;
use crate::db::{INSERT_FEWER, StepReport};
use crate::tools::toolbox::Toolbox;

pub const BY_A_PERSON: &str = "No tool can run this: ask a person to run it, as with psql.";
pub const ROLES: &str =
    "No tool can change a role: ask a person with the right to do that to run it, as with psql.";
const RAISE_WRITE_ROWS: &str =
    "The operator can raise the limit with -write-rows N, or with limits.write_rows.";
const CONSTRAINTS: &str = "Add a check or foreign key as NOT VALID, and VALIDATE it in a later call. Before SET NOT \
    NULL, add and validate CHECK (column IS NOT NULL) in that way.";
const QUIET_TIME: &str =
    "It has no form without that lock, so a person should choose a quiet time for it.";
/// So many steps of a migration get advice.
const MOST_ADVISED: usize = 5;

/// The advice that holds whichever tool was refused.
pub fn for_any_tool(error: &ToolError, toolbox: &Toolbox) -> Option<String> {
    let offer = |purpose, tools: &[&str]| toolbox.offer(purpose, tools);
    let table_tools = ["insert_rows", "update_rows", "delete_rows"];
    let sentences = match error.refusal? {
        Refusal::ReadOnly => vec![
            offer("To change rows", &[&["execute_sql"][..], &table_tools].concat())
                .or_else(|| Some(toolbox.offer_job("To change rows", "execute_sql"))),
            offer("To change structure", &["execute_ddl"]),
        ],
        Refusal::ChangesStructure => vec![
            offer("For DDL", &["execute_ddl"])
                .or_else(|| Some(toolbox.offer_job("For DDL", "migrate"))),
            offer("If the table does that itself, by a trigger or for a new chunk", &table_tools),
        ],
        Refusal::ChangesRole => vec![Some(ROLES.into())],
        Refusal::NoStructure => {
            vec![offer("To change rows", &["execute_sql"]), offer("To read them", &["query_sql"])]
        }
        Refusal::WriteRows => vec![
            Some(RAISE_WRITE_ROWS.into()),
            (!error.message.contains(INSERT_FEWER))
                .then(|| toolbox.offer_job("To update or delete many rows", "execute_bulk")),
        ],
        Refusal::NeedsNoTransaction => {
            vec![Some(
                toolbox
                    .offer_job("To vacuum, or to build or drop an index concurrently", "maintain"),
            )]
        }
        Refusal::Copy => vec![
            Some(toolbox.offer_job("To write rows to a file", "export")),
            offer("To load one", &["import"]),
        ],
        Refusal::Blocking => vec![
            offer("To build an index without blocking", &["maintain"]),
            Some(format!(
                "{CONSTRAINTS} Otherwise call again at a quiet time, or have the operator raise blocking."
            )),
        ],
        _ => Vec::new(),
    };
    let sentences: Vec<_> = sentences.into_iter().flatten().collect();
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

/// For each step that has scanned or rewritten a table while it held others up, a way that would not.
/// Steps with the same way share its sentences.
pub fn safer_ways(steps: &[StepReport], toolbox: &Toolbox) -> Vec<String> {
    let slow = steps
        .iter()
        .zip(1..)
        .filter(|(step, _)| step.statements > 1 || step.tag != "TRUNCATE TABLE");
    let way = |(step, number): (&StepReport, usize)| {
        let (table, is_rewrite) = (step.held_up.as_ref()?, !step.rewrote.is_empty());
        let way = match step.tag.as_str() {
            _ if step.statements > 1 => {
                format!("A dry run of its {} statements alone tells more.", step.statements)
            }
            "CREATE INDEX" | "REINDEX" => {
                toolbox.offer_job("To build an index without blocking", "maintain")
            }
            "REFRESH MATERIALIZED VIEW" => "With CONCURRENTLY, readers go on meanwhile.".into(),
            "ALTER TABLE" if is_rewrite => format!(
                "Add a new column without a computed default, fill it, and then rename the columns. {}",
                toolbox.offer_job("To fill it", "execute_bulk")
            ),
            "ALTER TABLE" => format!(
                "{CONSTRAINTS} Add a unique or primary key USING INDEX. {} On a partitioned table, do that for each partition first, and then repeat this statement.",
                toolbox.offer_job("To build that index first", "maintain")
            ),
            "CLUSTER" => QUIET_TIME.into(),
            "REPACK" => toolbox.offer_job("To repack a table without blocking", "maintain"),
            _ if steps[..number - 1].last().is_some_and(|earlier| earlier.blocks(table)) => {
                "Make it a call of its own, so that no earlier statement's lock is held meanwhile."
                    .into()
            }
            _ => QUIET_TIME.into(),
        };
        let verb = if is_rewrite { "rewrote" } else { "scanned" };
        let line = step.line.map(|line| format!(" (line {line})")).unwrap_or_default();
        Some((format!("{number}{line} {verb} {table}"), way))
    };
    let mut ways = Vec::<(Vec<String>, String)>::new();
    for (step, way) in slow.filter_map(way).take(MOST_ADVISED) {
        match ways.iter_mut().find(|(_, known)| *known == way) {
            Some((steps, _)) => steps.push(step),
            None => ways.push((vec![step], way)),
        }
    }
    let sentences = |(at, (steps, way)): (usize, (Vec<String>, String))| {
        let lock = match at {
            0 => "a lock that blocks others, which takes long on a large table",
            _ => "such a lock",
        };
        format!("Step {} under {lock}. {way}", steps.join(" and step "))
    };
    ways.into_iter().enumerate().map(sentences).collect()
}
