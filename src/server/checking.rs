//! When the checks of a database run: at start, or else before its first call.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::{Purpose, Server};
use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::db::Pool;
use crate::server::checks::{self, Checked, Finding, Rules};
use crate::tools::database::{Database, Verified};

impl Server {
    /// Checks the databases side by side, so that one that is down holds up no other. No connection
    /// stays open afterwards.
    pub(crate) async fn check_all(&self) -> Vec<Finding> {
        let start = |database: &Arc<Database>| {
            let (database, rules) = (database.clone(), self.rules.clone());
            tokio::spawn(async move {
                Pool::visit(&database.pools, checks::at_start(&database, &rules)).await
            })
        };
        let mut all = Vec::new();
        for task in self.databases.iter().map(start).collect::<Vec<_>>() {
            all.push(task.await.expect("the checks do not panic"));
        }
        let pairs = self.databases.iter().zip(&all);
        let pairs: Vec<_> = pairs.map(|(database, one)| (database.name(), &one.verified)).collect();
        let disagreements = checks::disagreements(&self.rules.catalog, &pairs);
        let mut all_findings = Vec::new();
        for (database, Checked { findings, unreachable, verified }) in
            self.databases.iter().zip(all)
        {
            if unreachable.is_empty() && !findings.iter().any(Finding::is_refusal) {
                let _ = database.verified.set(verified);
            }
            all_findings.extend(findings);
            all_findings.extend(unreachable.into_iter().map(|why| {
                match database.settings.optional && self.rules.has_files() {
                    true => {
                        Finding::Report(format!("{why} (optional: checked before its first call)"))
                    }
                    false => Finding::Refusal(why),
                }
            }));
        }
        all_findings.extend(disagreements);
        all_findings
    }

    /// Runs the checks of a server without files ahead of its first call.
    pub(crate) async fn check_ahead(&self) -> Result<()> {
        let database = &self.databases[0];
        Pool::visit(&database.pools, self.verify(database)).await.map(drop)
    }

    /// Runs a database's checks, unless they have passed. They go on if their caller gives up,
    /// or checks that take longer than one call's timeout would never pass.
    pub(crate) async fn verify<'a>(&self, database: &'a Arc<Database>) -> Result<&'a Verified> {
        let (own, all, rules) = (database.clone(), self.databases.clone(), self.rules.clone());
        let (purpose, (sender, outcome)) = (self.purpose, oneshot::channel());
        tokio::spawn(async move {
            let check = async || match sender.is_closed() {
                true => Err(ToolError::internal("nobody waits for the checks")),
                false => check_late(&own, &all, &rules, purpose).await,
            };
            let outcome = own.verified.get_or_try_init(check).await.map(drop);
            let _ = sender.send(outcome);
        });
        outcome.await.unwrap_or(Ok(()))?;
        database.verified.get().ok_or_else(|| ToolError::internal("the checks panicked"))
    }
}

/// The checks of a database that was not reached at start.
async fn check_late(
    database: &Database,
    all: &[Arc<Database>],
    rules: &Rules,
    purpose: Purpose,
) -> Result<Verified> {
    let checks = checks::database(database, rules);
    // The call that waits for the checks can use the connection of a database's only login.
    let Checked { mut findings, unreachable, verified } = match database.pools.len() {
        1 => checks.await,
        _ => Pool::visit(&database.pools, checks).await,
    };
    if !unreachable.is_empty() {
        return Err(ToolError::unreachable(unreachable.join(" ")));
    }
    let others = all.iter().filter_map(|other| Some((other.name(), other.verified.get()?)));
    let all: Vec<_> = others.chain([(database.name(), &verified)]).collect();
    findings.extend(checks::disagreements(&rules.catalog, &all));
    purpose.log(&findings);
    match findings.iter().find(|finding| finding.is_refusal()) {
        // This caller may not be meant to know the tool, or its tables.
        Some(Finding::Refusal(text)) if text.starts_with("tool ") => Err(ToolError::refused(
            Refusal::StartCheck,
            "a start check of the catalog failed. The log has the detail.",
        )),
        Some(refusal) => Err(ToolError {
            for_strangers: Some("a start check of the database failed"),
            ..ToolError::refused(Refusal::StartCheck, format!("a start check failed: {refusal}"))
        }),
        None => Ok(verified),
    }
}
