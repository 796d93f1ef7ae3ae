//! `health`. Most checks are one query for rows of severity, finding and advice.

use adaptive_pg_wire::SqlState;
use serde::Deserialize;
use serde_json::json;

use crate::base::error::{Category, Result};
use crate::config::FreeSql;
use crate::db::{Ident, Param, Rows, Sql};
use crate::schema::scope::scope;
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::discover::finding::Finding;
use crate::tools::discover::index_advice;
use crate::tools::discover::lookup::extension_schema;
use crate::tools::discover::workload::{self, Recurring};
use crate::tools::output::Output;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: "health",
    description: "Finds problems, worst first, with advice.",
    arguments: || {
        let names = schema::one_of(&names());
        let checks = json!({"type": "array", "items": names, "description": "Default: all but missing_indexes."});
        vec![schema::optional("checks", checks)]
    },
    instruction: None,
    needs: FreeSql::Read,
    sql_author: SqlAuthor::Server,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::Read(|context, arguments| Box::pin(check(context, arguments))),
    after_refusal: |_, _| None,
    has_view: true,
    subject: |_| None,
};

const MOST_FINDINGS: usize = 10;
/// Reading a sequence locks it until the transaction ends, and all sessions share the lock table.
const MOST_LOCKS: usize = 200;

const SEQUENCES: &str = include_str!("health/readable_sequences.sql");

const UNCALLED: &str = include_str!("health/uncalled_sequences.sql");

/// The checks that look at tables, and so can miss some.
const OF_TABLES: [&str; 8] = [
    "vacuum",
    "statistics",
    "bloat",
    "invalid_indexes",
    "duplicate_indexes",
    "unused_indexes",
    "unindexed_foreign_keys",
    "security",
];
const UNSEEN: &str = include_str!("health/unseen_tables.sql");

#[derive(Clone, Copy)]
enum Check {
    Query(&'static str),
    Sequences,
    SlowStatements,
    /// It plans each of many statements many times, so it runs only when it is named.
    MissingIndexes,
}

const CHECKS: [(&str, Check); 16] = [
    ("blocked_transactions", Check::Query(include_str!("health/blocked_transactions.sql"))),
    ("long_transactions", Check::Query(include_str!("health/long_transactions.sql"))),
    ("connections", Check::Query(include_str!("health/connections.sql"))),
    ("vacuum", Check::Query(include_str!("health/vacuum.sql"))),
    ("statistics", Check::Query(include_str!("health/statistics.sql"))),
    ("bloat", Check::Query(include_str!("health/bloat.sql"))),
    ("wraparound", Check::Query(include_str!("health/wraparound.sql"))),
    ("sequences", Check::Sequences),
    ("invalid_indexes", Check::Query(include_str!("health/invalid_indexes.sql"))),
    ("duplicate_indexes", Check::Query(include_str!("health/duplicate_indexes.sql"))),
    ("unused_indexes", Check::Query(include_str!("health/unused_indexes.sql"))),
    ("unindexed_foreign_keys", Check::Query(include_str!("health/unindexed_foreign_keys.sql"))),
    ("replication_slots", Check::Query(include_str!("health/replication_slots.sql"))),
    ("security", Check::Query(include_str!("health/security.sql"))),
    ("slow_statements", Check::SlowStatements),
    ("missing_indexes", Check::MissingIndexes),
];

/// The checks whose advice changes the database, which a standby cannot do.
const MENDED_ON_PRIMARY: [&str; 8] = [
    "bloat",
    "wraparound",
    "sequences",
    "invalid_indexes",
    "duplicate_indexes",
    "unindexed_foreign_keys",
    "security",
    "missing_indexes",
];

const SLOW_STATEMENTS: u64 = 5;

const SOURCES: &str = include_str!("health/sources.sql");

/// Which statistics this server has. Where one is missing it reads as zero, so that a busy index
/// would look unused and a bloated table clean.
#[derive(Default, Deserialize)]
struct Sources {
    is_standby: bool,
    tracks_counts: bool,
    tracks_activities: bool,
    tracks_statements: bool,
    sees_all_roles: bool,
}

impl Sources {
    /// Says why a check cannot be made here, if it cannot.
    fn lack(&self, check: &str) -> Option<Finding> {
        let (why, advice) = match check {
            "vacuum" | "statistics" | "unused_indexes" if self.is_standby => (
                "a standby does not have the primary's counts of scans and dead rows",
                "Run this check on the primary.",
            ),
            "vacuum" | "statistics" | "unused_indexes" if !self.tracks_counts => {
                ("track_counts is off", "Turn it on. Autovacuum needs it too.")
            }
            "long_transactions" if !self.tracks_activities => {
                ("track_activities is off", "Turn it on.")
            }
            "slow_statements" | "missing_indexes" if !self.tracks_statements => (
                "statements are not being tracked",
                "Set pg_stat_statements.track to top, and compute_query_id to auto.",
            ),
            _ => return None,
        };
        Some(Finding::info(format!("Not checked: {why}."), advice))
    }
}

fn names() -> [&'static str; CHECKS.len()] {
    CHECKS.map(|(name, _)| name)
}

async fn check(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let wanted = arguments.items("checks", |name| arguments::choice(name, &names()))?;
    let is_wanted = |(name, check): &(&str, Check)| {
        wanted.contains(name) || wanted.is_empty() && !matches!(check, Check::MissingIndexes)
    };
    let sources: Sources = context.target.fetch(Sql::new(SOURCES)).await?.pop().unwrap_or_default();
    let (mut rows, mut of_tables) = (Vec::new(), false);
    for (name, check) in CHECKS.into_iter().filter(is_wanted) {
        let mut findings = match run(context, &sources, name, check).await {
            Err(error) if error.category == Category::QueryFailed => {
                let advice = match error.sqlstate {
                    SqlState::INSUFFICIENT_PRIVILEGE => "Grant this login what it lacks.",
                    _ => "Fix that, and check again.",
                };
                vec![Finding::info(format!("Not checked: {}", error.message), advice)]
            }
            findings => findings?,
        };
        findings.sort_by_key(|finding| finding.severity);
        if sources.is_standby && MENDED_ON_PRIMARY.contains(&name) {
            findings
                .iter_mut()
                .for_each(|finding| finding.advice.insert_str(0, "On the primary: "));
        }
        if findings.len() > MOST_FINDINGS {
            let more = findings.drain(MOST_FINDINGS..).count();
            findings.push(Finding::info(
                format!("{more} more findings are not shown."),
                "Fix these, and check again.",
            ));
        }
        // A closed table is not for a tenant to check, so no grant is missing.
        if !of_tables && context.target.tenancy.is_none() && OF_TABLES.contains(&name) {
            of_tables = true;
            findings.extend(context.target.fetch(scope(&context.target, UNSEEN, [])).await?);
        }
        rows.extend(
            findings.iter().map(|it| (name, it.severity, it.text.clone(), it.advice_for(context))),
        );
    }
    rows.sort_by_key(|(_, severity, ..)| *severity);
    let limits = context.target.limits;
    let columns = ["check", "severity", "finding", "advice"].map(|name| (name, "text"));
    let output =
        Output::made(&columns, Rows::new(limits.rows, limits.bytes), rows, "Ask for fewer checks.");
    Ok(output.or_note("These checks found nothing to fix."))
}

async fn run(
    context: &Context<'_>,
    sources: &Sources,
    name: &str,
    check: Check,
) -> Result<Vec<Finding>> {
    if let Some(lack) = sources.lack(name) {
        return Ok(vec![lack]);
    }
    match check {
        Check::Query(query) => context.target.fetch(scope(&context.target, query, [])).await,
        Check::Sequences => sequences(context).await,
        Check::SlowStatements | Check::MissingIndexes => {
            of_statements(context, sources, check).await
        }
    }
}

async fn sequences(context: &Context<'_>) -> Result<Vec<Finding>> {
    let query = include_str!("health/sequences.sql");
    let all: Vec<(String, bool)> = context.target.fetch(Sql::new(SEQUENCES)).await?;
    let (readable, others): (Vec<_>, Vec<_>) =
        all.iter().partition(|(_, is_readable)| *is_readable);
    let mut findings = Vec::new();
    for some in readable.chunks(MOST_LOCKS) {
        let oids = Param::array(some.iter().map(|(oid, _)| oid.as_str()));
        // Reading by name fails if one has just been dropped, which must not cost the others.
        let starts = starts(context, oids.clone()).await.ok();
        findings.extend(
            context.target.fetch(scope(&context.target, query, [oids, starts.into()])).await?,
        );
    }
    if !others.is_empty() {
        let count = others.len();
        findings.push(Finding::info(
            format!(
                "Not checked: {count} sequences that are locked, or that this login may not read."
            ),
            "Grant it SELECT on the sequences.",
        ));
    }
    Ok(findings)
}

/// Where the [`UNCALLED`] sequences will start, as a JSON object from OIDs to numbers.
async fn starts(context: &Context<'_>, oids: Param) -> Result<String> {
    let uncalled: Vec<(u32, String, String)> =
        context.target.fetch(Sql::with(UNCALLED, [oids])).await?;
    let mut sql = Sql::new("SELECT concat(json_object_agg(oid, value)) FROM (VALUES (0, 0)");
    for (oid, schema, name) in uncalled {
        sql.text(", (").number(oid.into()).text(", (SELECT last_value FROM ");
        sql.ident(&Ident::new(schema)?).text(".").ident(&Ident::new(name)?).text("))");
    }
    sql.text(") starts (oid, value)");
    let (starts,) = context.target.fetch(sql).await?.pop().unwrap_or_default();
    Ok(starts)
}

/// The checks that rest on `pg_stat_statements`.
async fn of_statements(
    context: &Context<'_>,
    sources: &Sources,
    check: Check,
) -> Result<Vec<Finding>> {
    if context.target.tenancy.is_some() {
        return Ok(vec![Finding::info(
            "Not checked: the statements of other sessions can hold other tenants' values.",
            "Run this check as a caller without a context.",
        )]);
    }
    let Some(schema) = extension_schema(context, "pg_stat_statements").await? else {
        return Ok(vec![Finding::info(
            "Not checked: pg_stat_statements is not installed.",
            "Add it to shared_preload_libraries, and run CREATE EXTENSION pg_stat_statements.",
        )]);
    };
    let read = |most| workload::read(&context.target, &schema, most);
    let slow = |it: &Recurring| {
        let Recurring { calls, milliseconds, .. } = *it;
        let each = milliseconds / calls as f64;
        let text =
            format!("{milliseconds:.0} ms in {calls} calls, {each:.1} ms each: {}", it.shown());
        Finding::info(text, "Look at its plan with explain, or run the check missing_indexes.")
    };
    let mut findings = match check {
        Check::MissingIndexes => {
            Box::pin(index_advice::findings(context, &read(index_advice::MOST_STATEMENTS).await?))
                .await?
        }
        _ => read(SLOW_STATEMENTS).await?.iter().map(slow).collect(),
    };
    if !sources.sees_all_roles {
        findings.push(Finding::info(
            "Not checked for other logins: this one may see only its own statements.",
            "Grant it pg_read_all_stats.",
        ));
    }
    Ok(findings)
}
