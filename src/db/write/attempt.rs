//! One run of a write's statements, from the first question about them to the decision.

use super::attempt_state::AttemptState;
use super::commit_status::TransactionId;
use super::effect::{Effect, first_few};
use super::execution::{Executed, execute};
use super::intent::{Intent, Options, Write};
use super::progress::{Footprint, Progress};
use super::rows_affected::{REDIRECTS, may_be_redirected, rows_affected};
use crate::base::error::ToolError;
use crate::db::definitions::diff;
use crate::db::fault::Fault;
use crate::db::pipeline::{Values, send};
use crate::db::report::Returned;
use crate::db::session::binding::{self, either_meaning};
use crate::db::session::exchange::Exchange;
use crate::db::session::{cost, opening, reply};
use crate::db::sql::Sql;
use crate::db::write::guard::brake;
use crate::db::write::guard::rules;
use crate::db::write::guard::screen::{CheckedStatement, ends_no_transaction, screen};
use crate::db::write::guard::sequences::Sequences;
use crate::db::write::guard::stats::WriteStats;
use crate::db::write::structure::later_checks::seems_to_compute;
use crate::db::write::structure::losses::{Damage, RowsAtRisk};
use crate::db::write::structure::observer::{Foresight, Observed, Observer};
use crate::db::write::structure::scratch::{Scratch, ScratchOwner};
use crate::db::write::structure::scratch_inserts;
use crate::db::write::structure::watchdog::BlockingWatchdog;

/// An `ALTER` that waits for a lock stalls everyone behind it. So it waits two seconds at most, or
/// less if the login has a lower `lock_timeout` of its own.
pub const LIMIT_LOCK_WAIT: &str = "SELECT pg_catalog.set_config('lock_timeout', '2s', true)
    FROM CAST(pg_catalog.current_setting('lock_timeout') AS pg_catalog.interval) own
    WHERE own OPERATOR(pg_catalog.=) '0' OR own OPERATOR(pg_catalog.>) '2s' /* adaptive-pg-mcp */";

/// How an attempt ends, unless the write is refused.
pub enum AttemptOutcome {
    Allowed(Box<Allowed>),
    /// The write destroys data, which only a second attempt can count, or changes what it has not read beforehand.
    Again(Damage, Foresight),
}

pub struct Allowed {
    pub effect: Effect,
    pub returned: Returned,
    /// The tables that the write has made.
    pub scratch: Vec<Scratch>,
    pub footprint: Footprint,
    pub progress: Progress,
    pub transaction: Option<TransactionId>,
}

pub struct Attempt<'w> {
    pub write: &'w Write,
    pub options: &'w Options,
    /// Whether a table tool's statement gets the brake, and any statement the locator.
    pub extends: bool,
    /// What the attempt before this one has found.
    pub first_run_damage: Option<Damage>,
    pub foresight: Foresight,
}

impl Attempt<'_> {
    pub async fn run(
        &self,
        exchange: &mut Exchange<'_>,
        state: &mut AttemptState,
    ) -> Result<AttemptOutcome, Fault> {
        opening::check_identity(exchange).await?;
        if self.write.intent.is_structural() || self.first_run_damage.is_some() {
            send(exchange.outbox(), LIMIT_LOCK_WAIT);
        }
        self.options.settings.iter().for_each(|setting| send(exchange.outbox(), setting));
        if let Some(guard) = &self.write.guard {
            let values = binding::values(exchange, guard).await?.values;
            exchange.queue_guard(guard, &values);
        }
        if let Some(query) = &self.write.row_locks {
            let values = binding::values(exchange, query).await?.values;
            let locked =
                reply::statement(exchange.outbox(), query, &values, 0)?.rows::<(u64,)>().one();
            exchange.sync();
            exchange.opened().await?;
            locked.read(exchange).await?;
            exchange.catch_up().await?;
        }
        if let Some(load) = self.write.staged_load() {
            exchange.sync();
            exchange.opened().await?;
            load.run(exchange).await?;
        }
        state.scratch = self.options.owner.as_ref().map(ScratchOwner::tables).unwrap_or_default();
        let statements = self.prepare(exchange, state).await?;
        state.watchdog = self.write.intent.is_structural().then(|| BlockingWatchdog::new(exchange));
        let (watchdog, target) = (state.watchdog, exchange.target);
        BlockingWatchdog::supervise(
            watchdog,
            target,
            Box::pin(self.run_prepared(exchange, statements, state)),
        )
        .await
    }

    async fn run_prepared(
        &self,
        exchange: &mut Exchange<'_>,
        statements: Vec<CheckedStatement<'_>>,
        state: &mut AttemptState,
    ) -> Result<AttemptOutcome, Fault> {
        let mut at_risk = None;
        if let Some(damage) = &self.first_run_damage {
            at_risk = Some(RowsAtRisk::take(exchange, damage, &state.scratch).await?);
        }
        let mut observer = None;
        if self.write.intent.is_structural() {
            let first_run = self.first_run_damage.as_ref().map(|damage| (&self.foresight, damage));
            observer = Some(
                Observer::start(exchange, &self.write.statements, first_run, self.options.records)
                    .await?,
            );
        }
        let targets = statements
            .iter()
            .map(|it| it.targets.as_deref())
            .collect::<Option<Vec<_>>>()
            .filter(|_| self.write.load.is_none())
            .map(|it| it.concat());
        let executed =
            execute(exchange, self.write, statements, self.options.captures, state).await?;
        self.judge(exchange, executed, at_risk, targets, &state.scratch, observer).await
    }

    /// Binds each statement's values. Free SQL for rows is also screened, and a table tool's
    /// statement gets the brake.
    async fn prepare(
        &self,
        exchange: &mut Exchange<'_>,
        state: &mut AttemptState,
    ) -> Result<Vec<CheckedStatement<'_>>, Fault> {
        let statements = &self.write.statements;
        state.statement = Some(0);
        let (mut checked, locates) = (Vec::new(), self.extends && self.options.captures);
        match self.write.intent {
            Intent::Rows if self.write.locator.is_none() => {
                checked = screen(exchange, statements, locates, state).await?
            }
            Intent::Rows | Intent::Structure | Intent::Migration => {
                let sequences = Sequences::queue_list(exchange);
                exchange.opened().await?;
                state.sequences = Sequences::read_list(exchange, sequences).await?;
            }
            Intent::Table { .. } => {}
        }
        if self.write.intent == Intent::Migration {
            ends_no_transaction(exchange, statements, &mut state.statement).await?;
            state.statement = Some(0);
        }
        for sql in &statements[checked.len()..] {
            let mut extended = Vec::new();
            // The rows of a file have been counted beforehand.
            let brakes = self.extends && self.write.load.is_none();
            if let (Intent::Table { has_returning }, true) = (self.write.intent, brakes) {
                let cap = brake::cap(sql, &exchange.target.limits, &state.scratch);
                extended.push(brake::fitted(sql, has_returning, cap));
            }
            let locator = self.write.locator.clone().filter(|_| locates);
            if let Some(locator) = &locator {
                extended.push(locator.fitted(extended.last().unwrap_or(sql), !extended.is_empty()));
            }
            // A later statement of a migration may use a table that is not there yet.
            let bound =
                if checked.is_empty() { Some(binding::values(exchange, sql).await?) } else { None };
            checked.push(CheckedStatement {
                bound,
                extended,
                locator,
                targets: None,
                is_plain: false,
                returns_unchanged: false,
            });
        }
        for (index, (sql, checked)) in statements.iter().zip(&checked).enumerate() {
            state.statement = Some(index);
            // A statement whose values cannot be bound yet still has its cost checked if it takes no
            // values.
            let none = Values::new();
            cost::check(exchange, sql, checked.bound.as_ref().map_or(&none, |it| &it.values))
                .await?;
        }
        state.statement = None;
        Ok(checked)
    }

    /// Applies the rules, and asks Postgres what those on structure need to know.
    async fn judge(
        &self,
        exchange: &mut Exchange<'_>,
        executed: Executed<'_>,
        at_risk: Option<RowsAtRisk>,
        targets: Option<Vec<u32>>,
        scratch: &[Scratch],
        observer: Option<Observer>,
    ) -> Result<AttemptOutcome, Fault> {
        let Executed { stats, before, files, mut returned, transaction, progress, steps, .. } =
            executed;
        rules::check_kind(&stats)?;
        if exchange.target.tenancy.is_some_and(|tenancy| tenancy.free_sql.is_some()) {
            rules::leaves_triggers_alone(&stats)?;
        }
        let mut structure = None;
        if let Some(files) = &files
            && stats.has_changed_structure()?
        {
            structure = Some(files.compare(exchange, &stats, &before).await?);
        }
        let (old, no_damage) = (structure.as_ref().map(|it| &it.old), Damage::new());
        let damage = structure.as_ref().map_or(&no_damage, |it| &it.damage);
        progress.extensions.leaves_shards_alone(exchange, &stats, damage).await?;
        let scratch_inserts = scratch_inserts::count(exchange, &stats, scratch).await?;
        rules::stays_within_cap(&stats, &exchange.target.limits, old, scratch_inserts)?;
        let reformatted = at_risk.as_ref().map(RowsAtRisk::reformatted).unwrap_or_default();
        let mut observed = None;
        if let Some((observer, files)) = observer
            .zip(files.as_ref())
            .filter(|_| structure.is_some() && stats.has_changed_catalogs())
        {
            match observer
                .finish(exchange, &stats, &files.relations(), damage, self.options.records)
                .await?
            {
                Ok(it) => {
                    let seems_to_compute = seems_to_compute(&self.write.statements);
                    observed = Some(Observed { seems_to_compute, ..it });
                }
                Err(foresight) => {
                    return Ok(AttemptOutcome::Again(damage.clone(), foresight.with_steps(steps)));
                }
            }
        }
        let destroyed = match at_risk.zip(self.first_run_damage.as_ref()) {
            Some((at_risk, expected)) => at_risk.compare(exchange, damage, expected).await?,
            None if damage.is_empty() => Vec::new(),
            None => {
                return Ok(AttemptOutcome::Again(
                    damage.clone(),
                    Foresight::default().with_steps(steps),
                ));
            }
        };

        let mut effect = Effect {
            rows_affected: count_affected(exchange, &stats).await?,
            changes: stats.changes(stats.visible),
            all_changes: stats.changes(None),
            notices: std::mem::take(&mut returned.report.notices),
            remarks: std::mem::take(&mut returned.report.remarks),
            destroyed,
            reformatted,
            replaced: None,
            schema_diff: observed.as_ref().map(|it| diff::shown(&it.changes)).unwrap_or_default(),
            affected: observed
                .iter()
                .flat_map(|it| diff::affected(&it.before, &it.after, &it.changes))
                .collect(),
            breaks: None,
            steps: self.foresight.place_locks(steps),
        };
        let unseen = effect.rows_affected.saturating_sub(stats.total());
        effect.remarks.extend((unseen > 0).then(|| {
            format!(
                "{unseen} of the rows were changed where Postgres does not count them, so changes, \
                 the diff and an undo lack them."
            )
        }));
        // A parameter that looks like a list was bound as one text. No plan shows how a function
        // uses it, so the write is refused if it updated or deleted more than one row.
        let rewritten: u64 = effect.changes.iter().map(|it| it.updated + it.deleted).sum();
        if let Some(number) = executed.list_as_text.filter(|_| stats.is_opaque() && rewritten > 1) {
            return Err(ToolError::invalid(either_meaning(number)).into());
        }

        let mut scratch = Vec::new();
        match structure.filter(|_| stats.intent.is_structural()) {
            Some(structure) => {
                effect.replaced = Some(structure.replaced(&before));
                effect.remarks.extend(temporary_tables(&stats));
                if self.options.owner.is_some() {
                    scratch = structure.scratch(exchange, &stats).await?;
                }
            }
            None => exchange.learn_types(returned.rows.type_oids()).await?,
        }
        exchange.catch_up().await?;
        // A statement of ours has returned the table of each of its own rows.
        let is_located = self.write.locator.is_some() && self.extends;
        let located = || is_located.then(|| progress.located.keys().copied().collect());
        let footprint = Footprint {
            tables: stats.changed().cloned().collect(),
            is_plain: stats.is_plain(),
            only_updates: stats.tags.iter().all(|tag| tag.starts_with("UPDATE")),
            // A statement that reports no row may have had its rows diverted to another table by a trigger.
            targets: targets.or_else(located).filter(|_| stats.has_only_plain_statements()),
            // DDL that has changed no object leaves the rows beside it as easy to undo as any.
            has_changed_structure: stats.has_changed_catalogs(),
            observed,
            load: self.write.load.clone(),
            has_edited_large_object: stats.has_edited_large_object(),
            has_overwritten_large_object: stats.has_overwritten_large_object(),
            is_verbatim: self.write.statements.iter().any(Sql::is_verbatim),
            seems_to_set: self.options.captures && self.write.statements.iter().any(seems_to_set),
        };
        Ok(AttemptOutcome::Allowed(Box::new(Allowed {
            effect,
            returned,
            scratch,
            footprint,
            progress,
            transaction,
        })))
    }
}

fn seems_to_set(sql: &Sql) -> bool {
    let words = if sql.is_verbatim() { sql.keywords() } else { Vec::new() };
    matches!(&words[..], [first, second, ..] if first == "SET" && second != "CONSTRAINTS")
        || words.iter().any(|it| it == "SET_CONFIG")
}

/// Asks for the rules and triggers only where they could change the answer.
async fn count_affected(exchange: &mut Exchange<'_>, stats: &WriteStats<'_>) -> Result<u64, Fault> {
    let mut redirects = Vec::new();
    if may_be_redirected(stats) {
        let reply = reply::optional_rows(exchange, REDIRECTS, &[]);
        redirects = reply.read(exchange).await?.unwrap_or_default();
    }
    Ok(rows_affected(stats, &redirects))
}

/// An agent may take `CREATE TEMP TABLE backup AS …` for a backup.
fn temporary_tables(stats: &WriteStats) -> Option<String> {
    // Postgres calls our own temporary schema `pg_temp`, and numbers those of other sessions.
    let temporary = stats.tables.iter().filter(|table| table.name.schema == "pg_temp");
    let names = Vec::from_iter(temporary.map(|table| &table.name.table));
    (!names.is_empty()).then(|| {
        format!(
            "A temporary table ends with the call, so nothing remains of: {}. To keep one, make \
             it without TEMP.",
            first_few(&names, "tables")
        )
    })
}
