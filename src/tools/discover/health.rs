//! `health`. Each check is one query for rows of severity, finding and advice, worst first.
//! Where `maintain` can follow the advice, its arguments stand behind that, on a line of their own.

use adaptive_pg_wire::SqlState;
use serde::Deserialize;

use crate::base::error::{Category, Result};
use crate::config::FreeSql;
use crate::db::{Ident, Param, Rows, SIGNATURE, Sql};
use crate::schema::scope::scope;
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::discover::lookup::extension_schema;
use crate::tools::output::Output;
use crate::tools::schema;
use serde_json::json;

pub const TOOL: Definition = Definition {
    name: "health",
    description: |limits| {
        let purpose = "Checks the database for problems, worst first, with advice.";
        schema::read_description(purpose, limits)
    },
    arguments: || {
        let names = schema::one_of(&names());
        let checks = json!({"type": "array", "items": names, "description": "Default: all."});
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

const SEVERITIES: [&str; 3] = ["critical", "warning", "info"];
const MOST_FINDINGS: usize = 10;
/// Reading a sequence locks it until the transaction ends, and all sessions share the lock table.
const MOST_LOCKS: usize = 200;

const SEQUENCES: &str = include_str!("health/readable_sequences.sql");

const UNCALLED: &str = include_str!("health/uncalled_sequences.sql");

/// The checks that look at tables, and so can miss some.
const OF_TABLES: [&str; 5] =
    ["vacuum", "invalid_indexes", "duplicate_indexes", "unused_indexes", "unindexed_foreign_keys"];
const UNSEEN: &str = include_str!("health/unseen_tables.sql");

const CHECKS: [(&str, &str); 12] = [
    ("blocked_transactions", include_str!("health/blocked_transactions.sql")),
    ("long_transactions", include_str!("health/long_transactions.sql")),
    ("connections", include_str!("health/connections.sql")),
    ("vacuum", include_str!("health/vacuum.sql")),
    ("wraparound", include_str!("health/wraparound.sql")),
    ("sequences", include_str!("health/sequences.sql")),
    ("invalid_indexes", include_str!("health/invalid_indexes.sql")),
    ("duplicate_indexes", include_str!("health/duplicate_indexes.sql")),
    ("unused_indexes", include_str!("health/unused_indexes.sql")),
    ("unindexed_foreign_keys", include_str!("health/unindexed_foreign_keys.sql")),
    ("replication_slots", include_str!("health/replication_slots.sql")),
    ("slow_statements", include_str!("health/slow_statements.sql")),
];

/// The checks whose advice changes the database, which a standby cannot do.
const MENDED_ON_PRIMARY: [&str; 5] =
    ["wraparound", "sequences", "invalid_indexes", "duplicate_indexes", "unindexed_foreign_keys"];

/// Matches the statements of ours that do not end in [`SIGNATURE`]. The first kind, such as `BEGIN`
/// or `SET`, reads the same whoever sent it, but it has no plan to improve either. This only tidies
/// a report: no guard rests on it.
const UNSIGNED: &str = "^(BEGIN|START|COMMIT|ROLLBACK|SAVEPOINT|RELEASE|SET|RESET|SHOW|DISCARD|CLOSE\
    |DEALLOCATE|EXPLAIN)\\M\
    |^(DECLARE|PREPARE|EXECUTE|FETCH|MOVE)( \\w+)* apm_\
    |^SELECT pg_catalog\\.(pg_backend_pid|pg_is_in_recovery|current_setting)\\(\
    |\\.hypopg_(create_index\\(statement|reset\\()\\)";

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
            "vacuum" | "unused_indexes" if self.is_standby => (
                "a standby does not have the primary's counts of scans and dead rows",
                "Run this check on the primary.",
            ),
            "vacuum" | "unused_indexes" if !self.tracks_counts => {
                ("track_counts is off", "Turn it on. Autovacuum needs it too.")
            }
            "long_transactions" if !self.tracks_activities => {
                ("track_activities is off", "Turn it on.")
            }
            "slow_statements" if !self.tracks_statements => (
                "statements are not being tracked",
                "Set pg_stat_statements.track to top, and compute_query_id to auto.",
            ),
            _ => return None,
        };
        Some(info(format!("Not checked: {why}."), advice))
    }
}

type Finding = (String, String, String);

fn names() -> [&'static str; 12] {
    CHECKS.map(|(name, _)| name)
}

async fn check(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let wanted = arguments.items("checks", |name| arguments::choice(name, &names()))?;
    let sources: Sources = context.target.fetch(Sql::new(SOURCES)).await?.pop().unwrap_or_default();
    let (mut rows, mut of_tables) = (Vec::new(), false);
    for (name, query) in
        CHECKS.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(name))
    {
        let findings = match run(context, &sources, name, query).await {
            Err(error) if error.category == Category::QueryFailed => {
                let advice = match error.sqlstate {
                    SqlState::INSUFFICIENT_PRIVILEGE => "Grant this login what it lacks.",
                    _ => "Fix that, and check again.",
                };
                vec![info(format!("Not checked: {}", error.message), advice)]
            }
            findings => findings?,
        };
        let mut findings: Vec<_> = worst_first(&findings, |finding| &finding.0).cloned().collect();
        for (.., advice) in &mut findings {
            if let Some((words, call)) =
                advice.rsplit_once('\n').filter(|(_, call)| call.starts_with(r#"{"action""#))
            {
                let call = serde_json::from_str::<serde_json::Value>(call).ok().filter(|_| {
                    context.toolbox.has("maintain") && context.database.pool("write").is_some()
                });
                *advice = call.map_or(words.into(), |call| {
                    format!("{}. maintain does that with {call}", words.trim_end_matches('.'))
                });
            }
        }
        if sources.is_standby && MENDED_ON_PRIMARY.contains(&name) {
            findings.iter_mut().for_each(|(.., advice)| advice.insert_str(0, "On the primary: "));
        }
        if findings.len() > MOST_FINDINGS {
            let more = findings.drain(MOST_FINDINGS..).count();
            findings.push(info(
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
            findings
                .into_iter()
                .map(|(severity, finding, advice)| (name, severity, finding, advice)),
        );
    }
    let rows = worst_first(&rows, |row| &row.1);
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
    query: &'static str,
) -> Result<Vec<Finding>> {
    if let Some(lack) = sources.lack(name) {
        return Ok(vec![lack]);
    }
    match name {
        "sequences" => sequences(context, query).await,
        "slow_statements" if context.target.tenancy.is_some() => Ok(vec![info(
            "Not checked: the statements of other sessions can hold other tenants' values.".into(),
            "Run this check as a caller without a context.",
        )]),
        "slow_statements" => slow_statements(context, sources, query).await,
        _ => context.target.fetch(scope(&context.target, query, [])).await,
    }
}

async fn sequences(context: &Context<'_>, query: &'static str) -> Result<Vec<Finding>> {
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
        findings.push(info(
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

async fn slow_statements(
    context: &Context<'_>,
    sources: &Sources,
    query: &'static str,
) -> Result<Vec<Finding>> {
    let Some(schema) = extension_schema(context, "pg_stat_statements").await? else {
        return Ok(vec![info(
            "Not checked: pg_stat_statements is not installed.".into(),
            "Add it to shared_preload_libraries, and run CREATE EXTENSION pg_stat_statements.",
        )]);
    };
    let mut query = scope(&context.target, query, [SIGNATURE.into(), UNSIGNED.into()]);
    // Older versions of the extension lack `toplevel`, so it is read through JSON.
    query.ident(&schema).text(
        ".pg_stat_statements s ON s.dbid = d.oid AND s.queryid IS NOT NULL
        WHERE strpos(s.query, $3) = 0 AND s.query !~ $4 AND (pg_get_userbyid(s.userid) <> current_user
          OR to_jsonb(s) ->> 'toplevel' IS DISTINCT FROM 'false')
        ORDER BY s.total_exec_time DESC LIMIT 5",
    );
    let mut findings = context.target.fetch(query).await?;
    if !sources.sees_all_roles {
        findings.push(info(
            "Not checked for other logins: this one may see only its own statements.".into(),
            "Grant it pg_read_all_stats.",
        ));
    }
    Ok(findings)
}

fn info(finding: String, advice: &str) -> Finding {
    ("info".into(), finding, advice.into())
}

fn worst_first<T>(items: &[T], severity: fn(&T) -> &str) -> impl Iterator<Item = &T> {
    let having = move |wanted| items.iter().filter(move |item| severity(item) == wanted);
    SEVERITIES.into_iter().flat_map(having)
}
