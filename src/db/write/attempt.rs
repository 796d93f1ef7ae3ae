//! One run of a write's statements, from the first question about them to the verdict.

use std::collections::HashSet;

use super::counters::{BASELINE, REDIRECTS};
use super::effect::{Effect, first_few};
use super::losses::{Census, Damage};
use super::scratch::{Scratch, ScratchOwner};
use super::screen::{Screened, screen};
use super::sequences::Sequences;
use super::structure::Files;
use super::verdict::{self, Before, Evidence, is_ddl};
use super::{Intent, Progress, Write, brake, settle};
use crate::base::error::ToolError;
use crate::db::pipeline::{borrowed, queue_pinned, send};
use crate::db::session::binding::either_meaning;
use crate::db::session::exchange::{Exchange, Overflow, check_tag};
use crate::db::session::fault::{Fault, GUARD};
use crate::db::session::notices;
use crate::db::session::row_security::{self, Watch};
use crate::db::{Rows, Sql};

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
    pub rows: Rows,
    /// The tables that it has made and filled.
    pub scratch: Vec<Scratch>,
}

pub struct Attempt<'w> {
    pub write: &'w Write,
    pub owner: Option<&'w ScratchOwner>,
    /// Whether a table tool's statement gets the brake.
    pub brakes: bool,
    /// What the attempt before this one has found.
    pub expected: Option<Damage>,
}

/// What is learnt while the statements run.
struct Ran<'a> {
    evidence: Evidence<'a>,
    before: Vec<Before>,
    files: Option<Files>,
    rows: Rows,
    /// A parameter that looks like a list and was bound as one text.
    list_as_text: Option<usize>,
}

impl Attempt<'_> {
    pub async fn run(
        &self,
        exchange: &mut Exchange<'_>,
        progress: &mut Progress,
    ) -> Result<Outcome, Fault> {
        exchange.check_identity().await?;
        if self.write.intent == Intent::Structure || self.expected.is_some() {
            send(exchange.outbox(), LIMIT_LOCK_WAIT);
        }
        let statements = self.prepare(exchange, progress).await?;
        let mut census = None;
        if let Some(damage) = &self.expected {
            let scratch = self.owner.map(ScratchOwner::tables).unwrap_or_default();
            census = Some(Census::take(exchange, damage, &scratch).await?);
        }
        let ran = self.execute(exchange, statements, progress).await?;
        self.judge(exchange, ran, census).await
    }

    /// Asks whatever has to be known before a statement runs. A table tool needs nothing.
    async fn prepare(
        &self,
        exchange: &mut Exchange<'_>,
        progress: &mut Progress,
    ) -> Result<Vec<Screened<'_>>, Fault> {
        let statements = &self.write.statements;
        progress.statement = Some(0);
        let mut screened = Vec::new();
        match self.write.intent {
            Intent::Rows => screened = screen(exchange, statements, progress).await?,
            Intent::Structure => {
                Sequences::queue_list(exchange);
                exchange.opened().await?;
                progress.sequences = Sequences::read_list(exchange).await?;
            }
            Intent::Table { .. } => {}
        }
        for sql in &statements[screened.len()..] {
            let braked = match self.write.intent {
                Intent::Table { has_returning } if self.brakes => {
                    Some(brake::fitted(sql, has_returning, exchange.target.limits.write_rows))
                }
                _ => None,
            };
            screened.push(Screened { bound: Some(exchange.values(sql).await?), braked });
        }
        progress.statement = None;
        Ok(screened)
    }

    /// Runs the statements between two counts.
    async fn execute<'a>(
        &self,
        exchange: &mut Exchange<'a>,
        screened: Vec<Screened<'_>>,
        progress: &mut Progress,
    ) -> Result<Ran<'a>, Fault> {
        let Write { ref statements, intent, ref objection } = *self.write;
        let is_verbatim = statements.iter().any(Sql::is_verbatim);
        // Whatever the login or an earlier step made Postgres say is not about these statements.
        exchange.connection().take_notices();

        let objection = match objection {
            Some(query) => Some((query, exchange.values(query).await?.values)),
            None => None,
        };
        let mut watch = Watch::queue(exchange);
        progress.sequences.queue_before(exchange);
        self.queue_baseline(exchange);
        if let Some((query, values)) = &objection {
            queue_pinned(exchange.outbox(), query.as_str(), &borrowed(values));
        }
        if is_verbatim {
            queue_guard(exchange);
        }
        if screened.iter().any(|statement| statement.braked.is_some()) {
            brake::queue_start(exchange);
        }

        // All statements travel together, up to one whose values cannot be bound until those
        // before it have run.
        let (mut tags, mut rows, mut list_as_text) = (Vec::new(), Rows::new(0, 0), None);
        let (mut before, mut files) = (Vec::new(), None);
        let is_braked = Vec::from_iter(screened.iter().map(|it| it.braked.is_some()));
        let mut unsent = screened.into_iter().zip(statements).enumerate().peekable();
        while tags.len() < statements.len() {
            let first = tags.len();
            let mut sent = first;
            while let Some((index, (screened, sql))) =
                unsent.next_if(|(index, (it, _))| *index == first || it.bound.is_some())
            {
                progress.statement = Some(index);
                let bound = match screened.bound {
                    Some(bound) => bound,
                    None => exchange.values(sql).await?,
                };
                list_as_text = list_as_text.or(bound.lists_as_text.first().copied());
                if index > 0 {
                    settle::queue_timeout(exchange);
                }
                exchange.queue(screened.braked.as_ref().unwrap_or(sql), &bound.values, 0)?;
                sent += 1;
            }
            if sent == statements.len() {
                // A deferred trigger may use a sequence or a table too, so one round comes first.
                settle::queue_round(exchange);
                progress.sequences.queue_after(exchange);
                watch.queue_after(exchange);
                settle::queue_round(exchange);
            }
            exchange.sync();

            if first == 0 {
                progress.statement = None;
                exchange.opened().await?;
                watch.read(exchange).await?;
                progress.sequences.read_before(exchange).await?;
                before = settle::read_count(exchange).await?;
                if intent != Intent::Rows {
                    files = Some(Files::read(exchange).await?);
                }
                if objection.is_some()
                    && let Some((why,)) = exchange.records::<(String,)>().await?.pop()
                {
                    return Err(ToolError::invalid(why).into());
                }
            }
            for (index, &is_braked) in is_braked.iter().enumerate().take(sent).skip(first) {
                progress.statement = Some(index);
                if index + 1 == statements.len() {
                    rows = Rows::new(exchange.target.limits.rows, exchange.target.limits.bytes);
                    rows.hides_last = is_braked;
                }
                let tag = exchange.reply(&mut rows, Overflow::Drain).await?.unwrap_or_default();
                check_tag(&tag)?;
                is_ddl(&tag)?;
                tags.push(tag);
            }
            if sent < statements.len() {
                exchange.catch_up().await?;
            }
        }
        progress.statement = None;
        let first_count = settle::read_count(exchange).await?;
        progress.sequences.read_after(exchange).await?;
        let row_security = watch.read_after(exchange).await?;
        let touched = verdict::since(&before, settle::finish(exchange, first_count).await?);
        exchange.catch_up().await?;
        exchange.check_encoding(&rows)?;
        rows.notices = notices::take(exchange);
        rows.remarks = progress.sequences.remarks(exchange).await?;
        rows.row_security = match row_security {
            Some(tables) => tables,
            None => row_security::applied(exchange).await?,
        };
        let evidence = Evidence { intent, tags, touched, visible: exchange.target.tables };
        Ok(Ran { evidence, before, files, rows, list_as_text })
    }

    /// Queues the questions about the state before the write.
    fn queue_baseline(&self, exchange: &mut Exchange) {
        let is_ddl = self.write.intent == Intent::Structure;
        let is_unused = exchange.lease.is_fresh && !is_ddl;
        let unused_pid = if is_unused { exchange.connection().pid() } else { 0 };
        let params = [is_ddl.to_string(), unused_pid.to_string()];
        settle::queue_count(exchange.outbox(), BASELINE, &[Some(&params[0]), Some(&params[1])]);
        if self.write.intent != Intent::Rows {
            Files::queue(exchange, is_ddl);
        }
    }

    /// Applies the rules, and asks Postgres what those on structure need to know.
    async fn judge(
        &self,
        exchange: &mut Exchange<'_>,
        Ran { evidence, before, files, mut rows, list_as_text }: Ran<'_>,
        census: Option<Census>,
    ) -> Result<Outcome, Fault> {
        evidence.check_kind()?;
        let mut aftermath = None;
        if let Some(files) = files
            && evidence.has_changed_structure()?
        {
            aftermath = Some(files.compare(exchange, &evidence, &before).await?);
        }
        let none = (HashSet::new(), Damage::new());
        let (old, damage) =
            aftermath.as_ref().map_or((&none.0, &none.1), |it| (&it.old, &it.damage));
        evidence.stays_within_cap(exchange.target.limits.write_rows, old)?;
        let destroyed = match census.zip(self.expected.as_ref()) {
            Some((census, expected)) => census.compare(exchange, damage, expected).await?,
            None if damage.is_empty() => Vec::new(),
            None => return Ok(Outcome::Damages(damage.clone())),
        };

        let mut redirects = Vec::new();
        if evidence.may_be_redirected() {
            exchange.queue_optional(REDIRECTS, &[]);
            redirects = exchange.optional_records().await?.unwrap_or_default();
        }
        let mut effect = Effect {
            rows_affected: evidence.rows_affected(&redirects),
            changes: evidence.changes(evidence.visible),
            all_changes: evidence.changes(None),
            notices: std::mem::take(&mut rows.notices),
            remarks: std::mem::take(&mut rows.remarks),
            destroyed,
            replaced: None,
        };
        // No plan shows what a function does with its argument, so there the count has to tell.
        let rewritten: u64 = effect.changes.iter().map(|it| it.updated + it.deleted).sum();
        if let Some(number) = list_as_text.filter(|_| evidence.is_opaque() && rewritten > 1) {
            return Err(ToolError::invalid(either_meaning(number)).into());
        }

        let mut scratch = Vec::new();
        match aftermath.filter(|_| evidence.intent == Intent::Structure) {
            Some(aftermath) => {
                effect.replaced = Some(aftermath.replaced(&before));
                effect.remarks.extend(temporary_tables(&evidence));
                if self.owner.is_some() {
                    scratch = aftermath.scratch(exchange, &evidence).await?;
                }
            }
            None => exchange.learn_types(rows.type_oids()).await?,
        }
        exchange.catch_up().await?;
        Ok(Outcome::Allowed(Box::new(Allowed { effect, rows, scratch })))
    }
}

/// A cursor that fails when a `COMMIT` runs it, and makes `PREPARE TRANSACTION` fail too.
fn queue_guard(exchange: &mut Exchange) {
    let fails = format!("pg_catalog.concat('{GUARD}', pg_catalog.random())::pg_catalog.int4");
    send(exchange.outbox(), &format!("DECLARE {GUARD} CURSOR WITH HOLD FOR SELECT {fails}"));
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
