//! Finds and drops the indexes that a command has left behind, and never one of another session's.

use std::time::Duration;

use adaptive_pg_wire::SqlState;
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use super::command::{self, Command};
use crate::base::cancel::Cancel;
use crate::base::error::{Category, Result, ToolError};
use crate::base::limits::Limits;
use crate::base::refusal::Refusal;
use crate::db::deadline::Deadline;
use crate::db::fault::Fault;
use crate::db::session::target::Target;
use crate::db::sql::{Param, Sql};
use crate::observe::{Event, emit};

/// How long the answer waits for an index to go: after a cancel, and otherwise.
const TIME_TO_DROP: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];
const LEAST_TIME_IN_BACKGROUND: Duration = Duration::from_secs(600);
const PAUSE_BETWEEN_DROPS: Duration = Duration::from_millis(500);

const LEFT_BY_CREATE: &str = include_str!("left_by_create.sql");

const LEFT_BY_DROP: &str = include_str!("left_by_drop.sql");

#[derive(Clone)]
pub struct Leftovers {
    /// The query that lists the leftovers, each as an [`Index`].
    query: Sql,
    /// The indexes that `query` listed before a `REINDEX` began. Postgres chooses the names in a rebuild.
    before_reindex: Option<Vec<u32>>,
}

#[derive(Deserialize)]
pub struct Index {
    oid: u32,
    pub quoted: String,
    table: u32,
    transaction: String,
}

/// What has become of the leftovers. The texts list indexes.
pub enum DropOutcome {
    NoneLeft,
    Removed,
    Unknown,
    /// Another session may have made these indexes.
    Ambiguous(String),
    Failed(String),
    Pending(String),
}

impl Leftovers {
    /// The leftovers with exactly these names. Nobody else has an index of these names, since each has a
    /// random part.
    pub fn named(quoted_names: impl IntoIterator<Item = String>) -> Self {
        Self {
            query: Sql::with(LEFT_BY_CREATE, [Param::array(quoted_names)]),
            before_reindex: None,
        }
    }

    pub fn of_drop(index: u32) -> Self {
        let query = Sql::with(LEFT_BY_DROP, [Param::Text(index.to_string())]);
        Self { query, before_reindex: None }
    }

    pub async fn before_reindex(
        target: Target<'_>,
        table: u32,
        index: Option<u32>,
    ) -> Result<Self> {
        let params = [Param::Text(table.to_string()), index.map(|oid| oid.to_string()).into()];
        let query = Sql::with(include_str!("left_by_reindex.sql"), params);
        let all = Self { query, before_reindex: None };
        let before = all.find(target).await?.iter().map(|index| index.oid).collect();
        Ok(Self { before_reindex: Some(before), ..all })
    }

    pub async fn find(&self, target: Target<'_>) -> Result<Vec<Index>> {
        let mut found: Vec<Index> = command::fetch_with_retry(target, &self.query).await?;
        found.retain(|index| !self.before_reindex.iter().flatten().any(|oid| *oid == index.oid));
        Ok(found)
    }

    /// One rebuild names all its leftovers in one transaction. If there were two such transactions, or if
    /// a build is running on the table now, some of the indexes may be another session's.
    async fn are_ours(&self, target: Target<'_>, found: &[Index]) -> bool {
        self.before_reindex.is_none()
            || found.iter().all(|index| index.transaction == found[0].transaction)
                && command::other_builds(target, found[0].table).await.is_ok_and(|it| it.is_empty())
    }

    /// Dropping waits for older transactions, as the build may have. So it goes on after the answer.
    pub async fn remove(&self, target: Target<'_>) -> DropOutcome {
        let Ok(found) = self.find(target).await else { return DropOutcome::Unknown };
        if found.is_empty() {
            return DropOutcome::NoneLeft;
        }
        let listed = Vec::from_iter(found.iter().map(|index| &*index.quoted)).join(", ");
        if !self.are_ours(target, &found).await {
            return DropOutcome::Ambiguous(listed);
        }
        let (leftovers, pool, caller) = (self.clone(), target.pool.clone(), target.caller.cloned());
        let time = target.limits.job_timeout.max(LEAST_TIME_IN_BACKGROUND);
        let dropping = tokio::spawn(async move {
            let deadline = Deadline::start(time, Cancel::NEVER);
            let target =
                Target { caller: caller.as_ref(), ..Target::own(&pool, Limits::LEAST, &deadline) };
            let mut kept = Vec::new();
            for index in found {
                if leftovers.drop_index(target, &index).await.is_err() {
                    emit(Event::IndexLeft(&index.quoted));
                    kept.push(index.quoted);
                }
            }
            kept
        });
        let has_been_cancelled = matches!(target.deadline.check(), Err(Fault::Cancelled));
        match timeout(TIME_TO_DROP[usize::from(!has_been_cancelled)], dropping).await {
            Ok(Ok(kept)) if kept.is_empty() => DropOutcome::Removed,
            Ok(Ok(kept)) => DropOutcome::Failed(kept.join(", ")),
            _ => DropOutcome::Pending(listed),
        }
    }

    /// Looks again before each try, since by then the name may be another index's. A timeout of the
    /// role's or a lost connection ends one try, and not the cleanup.
    async fn drop_index(&self, target: Target<'_>, index: &Index) -> Result<()> {
        loop {
            command::wait_for_other_builds(target, index.table).await?;
            let found = self.find(target).await?;
            let Some(Index { quoted, .. }) = found.iter().find(|it| it.oid == index.oid) else {
                return Ok(());
            };
            let sql =
                Sql::by_postgres(format!("DROP INDEX CONCURRENTLY IF EXISTS {quoted}"), Vec::new());
            match Command::new(sql).run(target).await {
                Err(error) if may_pass(&error) && target.deadline.check().is_ok() => {
                    sleep(PAUSE_BETWEEN_DROPS).await
                }
                outcome => return outcome.map(drop),
            }
        }
    }
}

fn may_pass(error: &ToolError) -> bool {
    matches!(error.refusal, Some(Refusal::Timeout | Refusal::LockTimeout))
        || error.category == Category::ConnectionFailed
        || error.sqlstate == SqlState::DEADLOCK_DETECTED
}

impl DropOutcome {
    pub fn sentence(&self) -> String {
        match self {
            Self::NoneLeft => "No invalid index is left by this call.".into(),
            Self::Removed => {
                "What it had built is removed, so no invalid index is left by this call.".into()
            }
            Self::Unknown => {
                "An invalid index may be left, since the server could not look. health lists those."
                    .into()
            }
            Self::Ambiguous(names) => format!(
                "These invalid indexes stay, since another session may be rebuilding them: {names}. If health \
                 still lists them later, use drop_index on them."
            ),
            Self::Failed(names) => {
                format!("These indexes could not be removed: {names}. Use drop_index on them.")
            }
            Self::Pending(names) => format!(
                "These indexes are still there: {names}. The server drops them once older transactions have ended. \
                 If it stops before that, use drop_index on them."
            ),
        }
    }

    pub fn added_to(self, error: ToolError) -> ToolError {
        error.and(&self.sentence())
    }
}
