//! One run of a write's statements, from the first question about them to the verdict.

use super::brake;
use super::capture::Changed;
use super::commit_status::TransactionId;
use super::counters::REDIRECTS;
use super::effect::{Effect, first_few};
use super::evidence::Evidence;
use super::execution::{Ran, execute};
use super::intent::{Intent, Options, Write};
use super::losses::{Census, Damage};
use super::progress::Progress;
use super::rows_affected::{may_be_redirected, rows_affected};
use super::scratch::{Scratch, ScratchOwner};
use super::screen::{Screened, ends_no_transaction, screen};
use super::sequences::Sequences;
use super::verdict;
use super::watchdog::BlockingWatchdog;
use crate::base::error::ToolError;
use crate::db::fault::Fault;
use crate::db::pipeline::{Values, send};
use crate::db::report::Returned;
use crate::db::session::binding::{self, either_meaning};
use crate::db::session::exchange::Exchange;
use crate::db::session::{cost, opening};

/// An `ALTER` that waits for a lock stalls everyone behind it. So it waits two seconds at most, or
/// less if the login has a lower `lock_timeout` of its own.
const LIMIT_LOCK_WAIT: &str = "SELECT pg_catalog.set_config('lock_timeout', '2s', true)
    FROM CAST(pg_catalog.current_setting('lock_timeout') AS pg_catalog.interval) own
    WHERE own OPERATOR(pg_catalog.=) '0' OR own OPERATOR(pg_catalog.>) '2s' /* adaptive-pg-mcp */";

/// How an attempt ends, unless the write is refused.
pub enum Outcome {
    Allowed(Box<Allowed>),
    /// The write destroys data, which only a second attempt can count.
    Damages(Damage),
}

pub struct Allowed {
    pub effect: Effect,
    pub returned: Returned,
    /// The tables that it has made and filled.
    pub scratch: Vec<Scratch>,
    pub changed: Changed,
    pub transaction: Option<TransactionId>,
}

pub struct Attempt<'w> {
    pub write: &'w Write,
    pub options: &'w Options,
    /// Whether a table tool's statement gets the brake, and any statement the locator.
    pub extends: bool,
    /// What the attempt before this one has found.
    pub first_run_damage: Option<Damage>,
}

impl Attempt<'_> {
    pub async fn run(
        &self,
        exchange: &mut Exchange<'_>,
        progress: &mut Progress,
    ) -> Result<Outcome, Fault> {
        opening::check_identity(exchange).await?;
        if self.write.intent.is_structural() || self.first_run_damage.is_some() {
            send(exchange.outbox(), LIMIT_LOCK_WAIT);
        }
        self.options.settings.iter().for_each(|setting| send(exchange.outbox(), setting));
        if let Some(query) = &self.write.row_locks {
            let values = binding::values(exchange, query).await?.values;
            exchange.queue(query, &values, 0)?;
            exchange.sync();
            exchange.opened().await?;
            exchange.record::<(u64,)>().await?;
            exchange.catch_up().await?;
        }
        let statements = self.prepare(exchange, progress).await?;
        progress.watchdog =
            self.write.intent.is_structural().then(|| BlockingWatchdog::post(exchange));
        let (watchdog, target) = (progress.watchdog, exchange.target);
        BlockingWatchdog::over(
            watchdog,
            target,
            Box::pin(self.run_prepared(exchange, statements, progress)),
        )
        .await
    }

    async fn run_prepared(
        &self,
        exchange: &mut Exchange<'_>,
        statements: Vec<Screened<'_>>,
        progress: &mut Progress,
    ) -> Result<Outcome, Fault> {
        let mut census = None;
        if let Some(damage) = &self.first_run_damage {
            let scratch = self.options.owner.as_ref().map(ScratchOwner::tables).unwrap_or_default();
            census = Some(Census::take(exchange, damage, &scratch).await?);
        }
        let ran =
            execute(exchange, self.write, statements, self.options.captures, progress).await?;
        self.judge(exchange, ran, census).await
    }

    /// Binds each statement's values. Free SQL for rows is also screened, and a table tool's
    /// statement gets the brake.
    async fn prepare(
        &self,
        exchange: &mut Exchange<'_>,
        progress: &mut Progress,
    ) -> Result<Vec<Screened<'_>>, Fault> {
        let statements = &self.write.statements;
        progress.statement = Some(0);
        let (mut screened, locates) = (Vec::new(), self.extends && self.options.captures);
        match self.write.intent {
            Intent::Rows if self.write.locator.is_none() => {
                screened = screen(exchange, statements, locates, progress).await?
            }
            Intent::Rows | Intent::Structure | Intent::Migration => {
                Sequences::queue_list(exchange);
                exchange.opened().await?;
                progress.sequences = Sequences::read_list(exchange).await?;
            }
            Intent::Table { .. } => {}
        }
        if self.write.intent == Intent::Migration {
            ends_no_transaction(exchange, statements, &mut progress.statement).await?;
            progress.statement = Some(0);
        }
        for sql in &statements[screened.len()..] {
            let mut extended = Vec::new();
            if let (Intent::Table { has_returning }, true) = (self.write.intent, self.extends) {
                extended.push(brake::fitted(sql, has_returning, exchange.target.limits.write_rows));
            }
            if let Some(locator) = self.write.locator.as_ref().filter(|_| locates) {
                extended.push(locator.fitted(extended.last().unwrap_or(sql), !extended.is_empty()));
            }
            // A later statement of a migration may use a table that is not there yet.
            let bound = if screened.is_empty() {
                Some(binding::values(exchange, sql).await?)
            } else {
                None
            };
            screened.push(Screened { bound, extended, is_plain: false });
        }
        for (index, (sql, screened)) in statements.iter().zip(&screened).enumerate() {
            progress.statement = Some(index);
            // One whose values cannot be bound yet is priced if it has none.
            let none = Values::new();
            cost::check(exchange, sql, screened.bound.as_ref().map_or(&none, |it| &it.values))
                .await?;
        }
        progress.statement = None;
        Ok(screened)
    }

    /// Applies the rules, and asks Postgres what those on structure need to know.
    async fn judge(
        &self,
        exchange: &mut Exchange<'_>,
        ran: Ran<'_>,
        census: Option<Census>,
    ) -> Result<Outcome, Fault> {
        let Ran {
            evidence,
            before,
            files,
            mut returned,
            transaction,
            transaction_facts,
            steps,
            ..
        } = ran;
        verdict::check_kind(&evidence)?;
        if exchange.target.tenancy.is_some_and(|tenancy| tenancy.free_sql.is_some()) {
            verdict::leaves_triggers_alone(&evidence)?;
        }
        let mut aftermath = None;
        if let Some(files) = files
            && evidence.has_changed_structure()?
        {
            aftermath = Some(files.compare(exchange, &evidence, &before).await?);
        }
        let (old, no_damage) = (aftermath.as_ref().map(|it| &it.old), Damage::new());
        let damage = aftermath.as_ref().map_or(&no_damage, |it| &it.damage);
        ran.extensions.leaves_shards_alone(exchange, &evidence, damage).await?;
        verdict::stays_within_cap(&evidence, exchange.target.limits.write_rows, old)?;
        let destroyed = match census.zip(self.first_run_damage.as_ref()) {
            Some((census, expected)) => census.compare(exchange, damage, expected).await?,
            None if damage.is_empty() => Vec::new(),
            None => return Ok(Outcome::Damages(damage.clone())),
        };

        let mut effect = Effect {
            rows_affected: count_affected(exchange, &evidence).await?,
            changes: evidence.changes(evidence.visible),
            all_changes: evidence.changes(None),
            notices: std::mem::take(&mut returned.report.notices),
            remarks: std::mem::take(&mut returned.report.remarks),
            destroyed,
            replaced: None,
            steps,
        };
        let unseen = effect.rows_affected.saturating_sub(evidence.total());
        effect.remarks.extend((unseen > 0).then(|| {
            format!(
                "{unseen} of the rows were changed where Postgres does not count them, so changes, \
                 the diff and an undo lack them."
            )
        }));
        // A parameter that looks like a list was bound as one text. No plan shows how a function
        // uses it, so the write is refused if it updated or deleted more than one row.
        let rewritten: u64 = effect.changes.iter().map(|it| it.updated + it.deleted).sum();
        if let Some(number) = ran.list_as_text.filter(|_| evidence.is_opaque() && rewritten > 1) {
            return Err(ToolError::invalid(either_meaning(number)).into());
        }

        let mut scratch = Vec::new();
        match aftermath.filter(|_| evidence.intent.is_structural()) {
            Some(aftermath) => {
                effect.replaced = Some(aftermath.replaced(&before));
                effect.remarks.extend(temporary_tables(&evidence));
                if self.options.owner.is_some() {
                    scratch = aftermath.scratch(exchange, &evidence).await?;
                }
            }
            None => exchange.learn_types(returned.rows.type_oids()).await?,
        }
        exchange.catch_up().await?;
        let changed = Changed {
            tables: evidence.changed().cloned().collect(),
            is_plain: evidence.is_plain(),
            has_changed_structure: evidence.has_changed_structure()?,
            has_edited_large_object: evidence.has_edited_large_object(),
            transaction_facts,
        };
        Ok(Outcome::Allowed(Box::new(Allowed { effect, returned, scratch, changed, transaction })))
    }
}

/// Asks for the rules and triggers only where they could change the answer.
async fn count_affected(
    exchange: &mut Exchange<'_>,
    evidence: &Evidence<'_>,
) -> Result<u64, Fault> {
    let mut redirects = Vec::new();
    if may_be_redirected(evidence) {
        exchange.queue_optional(REDIRECTS, &[]);
        redirects = exchange.optional_records().await?.unwrap_or_default();
    }
    Ok(rows_affected(evidence, &redirects))
}

/// An agent may take `CREATE TEMP TABLE backup AS …` for a backup.
fn temporary_tables(evidence: &Evidence) -> Option<String> {
    // Postgres calls our own temporary schema `pg_temp`, and numbers those of other sessions.
    let temporary = evidence.touched.iter().filter(|table| table.name.schema == "pg_temp");
    let names = Vec::from_iter(temporary.map(|table| &table.name.table));
    (!names.is_empty()).then(|| {
        format!(
            "A temporary table ends with the call, so nothing remains of: {}. To keep one, make \
             it without TEMP.",
            first_few(&names, "tables")
        )
    })
}
