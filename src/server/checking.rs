//! When the checks of a database run: at start, or else before its first call. `must_not_read` is checked
//! again before a call, once its last pass is a minute old.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::checks::{self, CheckResults, CheckSettings, Finding};
use super::purpose::Purpose;
use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::db::Pool;
use crate::observe::{Event, emit};
use crate::schema::database::{Database, PooledLogin, Verified};

/// Runs the checks of one snapshot's databases. A clone is cheap, and can go into a task.
#[derive(Clone)]
pub struct Checker {
    databases: Arc<[Arc<Database>]>,
    rules: Arc<CheckSettings>,
    purpose: Purpose,
}

impl Checker {
    pub fn new(databases: Arc<[Arc<Database>]>, rules: CheckSettings, purpose: Purpose) -> Self {
        Self { databases, rules: Arc::new(rules), purpose }
    }

    /// Checks the databases side by side, so that one that is down holds up no other. No connection
    /// stays open afterwards.
    pub async fn check_all(&self) -> Vec<Finding> {
        let start = |database: &Arc<Database>| {
            let (database, rules) = (database.clone(), self.rules.clone());
            tokio::spawn(async move {
                Pool::visit(&database.pools(), checks::at_start(&database, &rules)).await
            })
        };
        let tasks: Vec<_> = self.databases.iter().map(start).collect();
        let mut results = Vec::new();
        for (database, task) in self.databases.iter().zip(tasks) {
            results.push((database, task.await.expect("the checks do not panic")));
        }
        let learnt: Vec<_> = results
            .iter()
            .map(|(database, checked)| (database.name(), &checked.verified))
            .collect();
        let across = checks::across_databases(&self.rules.catalog, &learnt);

        let mut all = Vec::new();
        for (database, CheckResults { findings, unreachable, verified }) in results {
            if unreachable.is_empty() && !findings.iter().any(Finding::is_refusal) {
                let _ = database.verified.set(verified);
            }
            all.extend(findings);
            all.extend(unreachable.into_iter().map(|why| match database.settings.optional {
                true => Finding::Report(format!("{why} (optional: checked before its first call)")),
                false => Finding::Refusal(why),
            }));
        }
        all.extend(across);
        all
    }

    /// Runs a database's checks, unless they have passed. They run in a task of their own, which
    /// goes on if the call gives up. Otherwise checks that take longer than one call's timeout
    /// would never pass.
    pub async fn verify<'a>(&self, database: &'a Arc<Database>) -> Result<&'a Verified> {
        let (checker, own) = (self.clone(), database.clone());
        let (sender, outcome) = oneshot::channel();
        tokio::spawn(async move {
            let check = async || match sender.is_closed() {
                true => Err(ToolError::internal("nobody waits for the checks")),
                false => checker.check_late(&own).await,
            };
            let outcome = own.verified.get_or_try_init(check).await.map(drop);
            let _ = sender.send(outcome);
        });
        outcome.await.unwrap_or(Ok(()))?;
        database.verified.get().ok_or_else(|| ToolError::internal("the checks panicked"))
    }

    /// Like [`Checker::verify`], this goes on if the call gives up.
    pub fn recheck(
        &self,
        database: &Arc<Database>,
        login: &str,
    ) -> Option<impl Future<Output = Result<()>> + use<>> {
        let index =
            database.logins.iter().position(|it| it.names.iter().any(|name| name == login))?;
        let login = &database.logins[index];
        if checks::hidden_columns(database, login).is_empty() || !login.must_not_read.is_due() {
            return None;
        }
        let (checker, database) = (self.clone(), database.clone());
        let task =
            tokio::spawn(
                async move { checker.check_again(&database, &database.logins[index]).await },
            );
        Some(async {
            task.await.unwrap_or_else(|_| Err(ToolError::internal("the check panicked")))
        })
    }

    async fn check_again(&self, database: &Database, login: &PooledLogin) -> Result<()> {
        let state = &login.must_not_read;
        let _turn = state.turn.lock().await;
        if !state.is_due() {
            return Ok(());
        }
        let subject = format!("database {}, login {}", database.name(), login.names.join("/"));
        let CheckResults { findings, unreachable, .. } =
            checks::must_not_read(database, login, &subject, &self.rules).await;
        let refusal = findings.into_iter().find_map(|finding| match finding {
            Finding::Refusal(why) => Some(why),
            _ => None,
        });
        if refusal.is_none() && !unreachable.is_empty() {
            return Err(ToolError::unreachable(unreachable.join(" ")));
        }
        match (&refusal, state.has_failed()) {
            (Some(why), false) => emit(Event::LoginStopped(why)),
            (None, true) => emit(Event::LoginResumed(&subject)),
            _ => {}
        }
        state.note(refusal.is_none());
        let Some(why) = refusal else { return Ok(()) };
        let for_strangers = Some("the login is stopped, since it no longer passes must_not_read");
        Err(ToolError::refused(Refusal::StartCheck, format!("the login is stopped: {why}"))
            .with(|it| it.for_strangers = for_strangers))
    }

    /// The checks of a database that was not reached at start.
    async fn check_late(&self, database: &Database) -> Result<Verified> {
        let checks = checks::database(database, &self.rules);
        // The call that waits for the checks can use the connection of a database's only login.
        let CheckResults { mut findings, unreachable, verified } = match database.logins.len() {
            1 => checks.await,
            _ => Pool::visit(&database.pools(), checks).await,
        };
        if !unreachable.is_empty() {
            return Err(ToolError::unreachable(unreachable.join(" ")));
        }
        let others = self.databases.iter().filter_map(|it| Some((it.name(), it.verified.get()?)));
        let learnt: Vec<_> = others.chain([(database.name(), &verified)]).collect();
        findings.extend(checks::across_databases(&self.rules.catalog, &learnt));
        self.purpose.log(&findings);
        match findings.iter().find(|finding| finding.is_refusal()) {
            Some(Finding::CatalogRefusal(_)) => Err(ToolError::refused(
                Refusal::StartCheck,
                "a start check of the catalog failed. The log has the detail.",
            )),
            Some(refusal) => Err(ToolError::refused(
                Refusal::StartCheck,
                format!("a start check failed: {refusal}"),
            )
            .with(|it| it.for_strangers = Some("a start check of the database failed"))),
            None => Ok(verified),
        }
    }
}
