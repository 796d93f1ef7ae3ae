//! Runs a write's statements between two counts.
//!
//! An ordinary write takes one round trip here, so each step has two halves. The first queues its
//! questions and returns their handles, and the second reads those.

use super::attempt_state::AttemptState;
use super::commit_status::{TRANSACTION, TransactionId};
use super::intent::{Intent, Write};
use super::load::Load;
use super::progress::Progress;
use super::tags::tagged_rows;
use crate::base::error::ToolError;
use crate::db::capture::facts::{WRITER_STATE, WriterState};
use crate::db::fault::{Fault, GUARD};
use crate::db::own_xids::OwnXidsReply;
use crate::db::pipeline::{borrowed, send};
use crate::db::report::{Report, Returned};
use crate::db::rows::reader::Rows;
use crate::db::session::binding;
use crate::db::session::exchange::{Exchange, Overflow, check_tag, command};
use crate::db::session::notices;
use crate::db::session::opening::IDENTITY;
use crate::db::session::reply::{self, One, Optional, Reply, Statement};
use crate::db::session::row_security::{self, Among, Watch};
use crate::db::sql::{Origin, Sql};
use crate::db::table_stats::TableStats;
use crate::db::write::guard::brake;
use crate::db::write::guard::counters::{BASELINE, COUNT, CountReplies};
use crate::db::write::guard::deferred;
use crate::db::write::guard::extensions::ExtensionsReply;
use crate::db::write::guard::screen::CheckedStatement;
use crate::db::write::guard::sequences::{PositionReplies, UsedReply};
use crate::db::write::guard::stats::{self, BaselineStats, WriteStats, is_ddl, lasting_rows};
use crate::db::write::structure::changes::RelationFiles;
use crate::db::write::structure::steps::{
    ClockReply, ProfileReplies, Relation, StatementProfiler, StepReport, step_ends,
};

/// A script that has lost its line breaks can be one long comment.
const NO_STATEMENT: &str = "The script has no statement outside its comments, so nothing has run.";

/// What is learnt while the statements run.
pub struct Executed<'a> {
    pub stats: WriteStats<'a>,
    pub before: Vec<BaselineStats>,
    /// The tables' files before the write, if it may change structure.
    pub files: Option<RelationFiles>,
    pub returned: Returned,
    /// The transaction's id, unless the login may not ask for it.
    pub transaction: Option<TransactionId>,
    pub progress: Progress,
    pub steps: Vec<StepReport>,
    /// A parameter that looks like a list and was bound as one text.
    pub list_as_text: Option<usize>,
}

pub async fn execute<'a>(
    exchange: &mut Exchange<'a>,
    write: &Write,
    checked: Vec<CheckedStatement<'_>>,
    captures: bool,
    state: &mut AttemptState,
) -> Result<Executed<'a>, Fault> {
    let (mut execution, start) = Execution::queue_start(exchange, write, checked, state).await?;
    execution.captures = captures;
    let mut group = execution.queue_group(0).await?;
    let (before, files) = execution.read_start(start).await?;
    let end = loop {
        execution.read_statements(group.statements, &before).await?;
        match group.then {
            AfterGroup::End(end) => break end,
            AfterGroup::Load(load) => {
                execution.state.statement = None;
                let rows = load.run(execution.exchange).await?;
                // To every guard, this `COPY` is one plain insert.
                execution.tags.push(format!("INSERT 0 {rows}"));
                let end = execution.queue_end();
                execution.exchange.sync();
                break end;
            }
            AfterGroup::Statement(first) => {
                execution.exchange.catch_up().await?;
                group = execution.queue_group(first).await?;
            }
        }
    };
    let (tables, mut report) = execution.read_end(end).await?;
    let is_empty = write.statements.is_empty() && write.load.is_none();
    report.remarks.extend(is_empty.then(|| NO_STATEMENT.into()));

    let Execution {
        tags, subtotals, rows, list_as_text, transaction, mut progress, profiler, ..
    } = execution;
    let counters = before.iter().map(|it| (it.oid, it.counts));
    progress.counters = counters.chain(tables.iter().map(|it| (it.oid, it.counts))).collect();
    let tables = stats::subtract_baseline(&before, tables);
    let tagged: u64 = tags.iter().filter_map(|tag| Some(tagged_rows(tag)?.1)).sum();
    let uncounted = match &profiler {
        Some(profiler) => profiler.uncounted,
        None => tagged.saturating_sub(lasting_rows(&tables)),
    };
    let (intent, visible) = (write.intent, exchange.target.tables);
    let stats = WriteStats { intent, tags, tables, uncounted, subtotals, visible };
    Ok(Executed {
        stats,
        before,
        files,
        returned: Returned { rows, report },
        transaction,
        progress,
        steps: profiler.map(StatementProfiler::into_report).unwrap_or_default(),
        list_as_text,
    })
}

/// The replies about the state before the write.
struct StartReplies {
    sequences: PositionReplies,
    extensions: ExtensionsReply,
    baseline: CountReplies<BaselineStats>,
    /// Present if the write may change structure.
    files: Option<Reply<One<RelationFiles>>>,
    /// Present if the write is meant to change structure.
    relations: Option<Reply<Vec<Relation>>>,
    objection: Option<Reply<Vec<(String,)>>>,
}

/// The replies to statements that travel together.
struct GroupReplies<'w> {
    statements: Vec<StatementReplies>,
    then: AfterGroup<'w>,
}

enum AfterGroup<'w> {
    /// The index of the statement that starts the next group.
    Statement(usize),
    Load(&'w Load),
    End(EndReplies),
}

struct StatementReplies {
    index: usize,
    /// In a change of structure, the first statement of a step has this, and the last has `profile`.
    started: Option<ClockReply>,
    statement: Reply<Statement>,
    profile: Option<ProfileReplies>,
    subtotal: Option<CountReplies>,
}

/// The replies about the state after the last statement.
struct EndReplies {
    first_count: CountReplies,
    sequences: UsedReply,
    transaction: Reply<Optional<TransactionId>>,
    capture: Option<CaptureReplies>,
    own_xids: Option<OwnXidsReply>,
    second_count: CountReplies,
}

struct CaptureReplies {
    state: Reply<One<WriterState>>,
    database_id: Reply<Optional<(String,)>>,
}

/// What the steps share.
struct Execution<'e, 'a, 's> {
    exchange: &'e mut Exchange<'a>,
    write: &'e Write,
    checked: Vec<CheckedStatement<'s>>,
    state: &'e mut AttemptState,
    watch: Watch,
    /// The command tag of each statement that has run.
    tags: Vec<String>,
    /// Whether the batch has both plain statements and others, whose rows only a count can tell apart.
    is_mixed: bool,
    subtotals: Vec<(usize, u64)>,
    progress: Progress,
    /// The rows of the last statement. Those of the others are dropped.
    rows: Rows,
    list_as_text: Option<usize>,
    transaction: Option<TransactionId>,
    /// Whether the write's rows will be captured.
    captures: bool,
    /// Present for a change of structure, once its start has been read.
    profiler: Option<StatementProfiler>,
    /// Whether each statement is the last of a step. The list is empty unless the write changes structure.
    step_ends: Vec<bool>,
}

impl<'e, 'a, 's> Execution<'e, 'a, 's> {
    /// Queues the questions about the state before the write, and then the guard and the brake.
    async fn queue_start(
        exchange: &'e mut Exchange<'a>,
        write: &'e Write,
        checked: Vec<CheckedStatement<'s>>,
        state: &'e mut AttemptState,
    ) -> Result<(Self, StartReplies), Fault> {
        // Whatever the login or an earlier step made Postgres say is not about these statements.
        exchange.connection().take_notices();
        let objection = match &write.objection {
            Some(query) => Some((query, binding::values(exchange, query).await?.values)),
            None => None,
        };
        let watch = Watch::queue(exchange);
        let is_ddl = write.intent.is_structural();
        let replies = StartReplies {
            sequences: state.sequences.queue_before(exchange),
            extensions: ExtensionsReply::queue(exchange),
            baseline: queue_baseline(exchange, write),
            files: (write.intent != Intent::Rows).then(|| RelationFiles::queue(exchange, is_ddl)),
            relations: is_ddl.then(|| StatementProfiler::queue_start(exchange)),
            objection: objection.map(|(query, values)| {
                reply::pinned_rows(exchange.outbox(), query.as_str(), &borrowed(&values))
            }),
        };
        if Origin::of(&write.statements) == Origin::Verbatim {
            queue_guard(exchange);
        }
        if checked.iter().any(|statement| !statement.extended.is_empty()) {
            brake::queue_start(exchange);
        }
        let (tags, rows) = (Vec::new(), Rows::new(0, 0));
        let execution = Self {
            is_mixed: checked.windows(2).any(|pair| pair[0].is_plain != pair[1].is_plain),
            subtotals: Vec::new(),
            progress: Progress::default(),
            exchange,
            write,
            checked,
            state,
            watch,
            tags,
            rows,
            list_as_text: None,
            transaction: None,
            captures: false,
            profiler: None,
            step_ends: if is_ddl { step_ends(&write.statements) } else { Vec::new() },
        };
        Ok((execution, replies))
    }

    /// Reads the counters and files as they were before the write, and refuses on an objection.
    async fn read_start(
        &mut self,
        replies: StartReplies,
    ) -> Result<(Vec<BaselineStats>, Option<RelationFiles>), Fault> {
        self.state.statement = None;
        self.exchange.opened().await?;
        self.watch.read(self.exchange).await?;
        self.state.sequences.read_before(self.exchange, replies.sequences).await?;
        self.progress.extensions = replies.extensions.read(self.exchange).await?;
        let before = replies.baseline.read(self.exchange).await?;
        let mut files = None;
        if let Some(reply) = replies.files {
            files = Some(reply.read(self.exchange).await?);
        }
        if let Some((files, reply)) = files.as_ref().zip(replies.relations) {
            let counts = before.iter().map(|it| (it.oid, it.counts.iter().sum())).collect();
            self.profiler = Some(
                StatementProfiler::read_start(self.exchange, reply, counts, files.relations())
                    .await?,
            );
        }
        if let Some(objection) = replies.objection
            && let Some((why,)) = objection.read(self.exchange).await?.pop()
        {
            return Err(ToolError::invalid(why).into());
        }
        Ok((before, files))
    }

    /// Queues the statements from `first` on, which travel together. A
    /// group ends before a statement whose values cannot be bound until those before it have run, and with a step.
    async fn queue_group(&mut self, first: usize) -> Result<GroupReplies<'e>, Fault> {
        let count = self.write.statements.len();
        let end = (first + 1..count).find(|&index| {
            let has_values = !self.write.statements[index].params().is_empty();
            self.starts_step(index) || has_values && self.checked[index].bound.is_none()
        });
        let mut statements = Vec::new();
        for index in first..end.unwrap_or(count) {
            statements.push(self.queue_statement(index).await?);
        }
        let then = match (end, self.write.direct_load()) {
            (Some(next), _) => AfterGroup::Statement(next),
            (None, Some(load)) => AfterGroup::Load(load),
            (None, None) => AfterGroup::End(self.queue_end()),
        };
        self.exchange.sync();
        Ok(GroupReplies { statements, then })
    }

    async fn queue_statement(&mut self, index: usize) -> Result<StatementReplies, Fault> {
        self.state.statement = Some(index);
        let (sql, checked) = (&self.write.statements[index], &self.checked[index]);
        let bound = match &checked.bound {
            Some(bound) => bound,
            None => &binding::values(self.exchange, sql).await?,
        };
        self.list_as_text = self.list_as_text.or(bound.lists_as_text.first().copied());
        // The opening has the guard for the first statement.
        if let Some(tenancy) = self.exchange.target.tenancy.filter(|_| index > 0) {
            tenancy.queue_guard(self.exchange.outbox());
        }
        let is_measured = self.write.intent.is_structural();
        let started =
            self.starts_step(index).then(|| StatementProfiler::queue_clock(self.exchange));
        if started.is_none() && index > 0 {
            deferred::queue_timeout(self.exchange);
            if is_measured {
                // The replies so far tell which statement is running, should the call be stopped.
                self.exchange.outbox().flush();
            }
        }
        let sql = checked.extended.last().unwrap_or(sql);
        let statement = reply::statement(self.exchange.outbox(), sql, &bound.values, 0)?;
        let profile = (is_measured && self.step_ends[index]).then(|| {
            deferred::queue_timeout(self.exchange);
            StatementProfiler::queue_step_end(self.exchange)
        });
        let subtotal = self.has_subtotal_after(index).then(|| {
            deferred::queue_timeout(self.exchange);
            CountReplies::queue(self.exchange.outbox(), &COUNT, &[])
        });
        Ok(StatementReplies { index, started, statement, profile, subtotal })
    }

    fn starts_step(&self, index: usize) -> bool {
        self.write.intent.is_structural() && (index == 0 || self.step_ends[index - 1])
    }

    fn has_subtotal_after(&self, index: usize) -> bool {
        let is_plain = |index| self.checked.get(index).map(|it: &CheckedStatement| it.is_plain);
        self.is_mixed && is_plain(index) != is_plain(index + 1)
    }

    /// Only the capture and the search for damaged columns ask which rows are ours.
    fn needs_own_xids(&self) -> bool {
        self.captures || self.write.intent != Intent::Rows
    }

    /// Reads each statement's reply, and refuses by its tag a command that no write tool takes.
    async fn read_statements(
        &mut self,
        group: Vec<StatementReplies>,
        before: &[BaselineStats],
    ) -> Result<(), Fault> {
        for StatementReplies { index, started, statement, profile, subtotal } in group {
            self.state.statement = Some(index);
            if index + 1 == self.write.statements.len() {
                let limits = self.exchange.target.limits;
                self.rows = Rows::new(limits.rows, limits.bytes);
            }
            let CheckedStatement { extended, locator, returns_unchanged, .. } =
                &self.checked[index];
            self.rows.hidden_columns = extended.len();
            self.rows.hidden_values = locator.is_some().then(Vec::new);
            if let Some((profiler, started)) = self.profiler.as_mut().zip(started) {
                let step =
                    format!("Running statement {} of {}", index + 1, self.write.statements.len());
                self.exchange.target.status.inspect(|status| status.doing(step));
                profiler
                    .read_before(self.exchange, started, self.write.statements[index].line())
                    .await?;
            }
            let tag = statement.read(self.exchange, &mut self.rows, Overflow::Drain).await;
            // Only parsing gives an error a position, and the statement alone has been parsed.
            self.state.has_unfit_clause = !extended.is_empty()
                && matches!(&tag, Err(Fault::Server(error)) if error.position.is_some());
            // Only the counters know what such a statement has changed, as with a query that calls a function.
            let tag = tag?.filter(|_| !returns_unchanged).unwrap_or_else(|| "SELECT".into());
            check_tag(&tag)?;
            if let Some((locator, values)) = locator.as_ref().zip(self.rows.hidden_values.take()) {
                locator.read(&values, &mut self.progress.located);
            }
            if let Some(profiler) = &mut self.profiler {
                profiler.note_tag(&tag);
                if let Some(profile) = profile {
                    profiler.read_step_end(self.exchange, profile).await?;
                }
            }
            // These commands change no data, and have a use only beside other statements.
            let has_others = self.write.intent == Intent::Migration || self.checked.len() > 1;
            if !has_others || !matches!(command(&tag), "SET" | "RESET" | "LOCK" | "NOTIFY") {
                is_ddl(&tag)?;
                self.tags.push(tag);
            }
            if let Some(subtotal) = subtotal {
                let tables = stats::subtract_baseline(before, subtotal.read(self.exchange).await?);
                self.subtotals.push((self.tags.len(), lasting_rows(&tables)));
            }
        }
        Ok(())
    }

    /// Queues two rounds of settling. A deferred trigger may use a sequence or a table too, so the
    /// questions about those come after the first round.
    fn queue_end(&mut self) -> EndReplies {
        let first_count = deferred::queue_round(self.exchange);
        if let Some(tenancy) = self.exchange.target.tenancy {
            tenancy.queue_after_write(self.exchange.outbox(), self.write.intent.is_structural());
        }
        let sequences = self.state.sequences.queue_used(self.exchange);
        self.watch.queue_applied(self.exchange);
        let transaction = reply::optional_rows(self.exchange, &TRANSACTION, &[]);
        let capture = self.captures.then(|| CaptureReplies {
            state: reply::pinned_rows(self.exchange.outbox(), WRITER_STATE, &[]).one(),
            database_id: reply::optional_rows(self.exchange, IDENTITY, &[]),
        });
        let own_xids = self.needs_own_xids().then(|| OwnXidsReply::queue(self.exchange));
        let second_count = deferred::queue_round(self.exchange);
        EndReplies { first_count, sequences, transaction, capture, own_xids, second_count }
    }

    /// Settles the write. Returns the final count, and what the caller has to know besides.
    async fn read_end(&mut self, replies: EndReplies) -> Result<(Vec<TableStats>, Report), Fault> {
        let exchange = &mut *self.exchange;
        self.state.statement = None;
        let first_count = replies.first_count.read(exchange).await?;
        self.state.sequences.read_used(exchange, replies.sequences).await?;
        // Whether a policy's function got to read its table could tell of another tenant's row.
        let among = if exchange.target.has_context() { Among::Written } else { Among::Used };
        let row_security = self.watch.read_applied(exchange, among).await?;
        self.transaction =
            replies.transaction.read(exchange).await?.and_then(|mut rows| rows.pop());
        if let Some(capture) = replies.capture {
            self.progress.state = capture.state.read(exchange).await?;
            let database_id = capture.database_id.read(exchange).await?;
            self.progress.database_id = database_id.and_then(|mut rows| Some(rows.pop()?.0));
        }
        let mut own_xids = None;
        if let Some(reply) = replies.own_xids {
            own_xids = Some(reply.read(exchange).await?);
        }
        let (tables, had_settled) =
            deferred::finish(exchange, first_count, replies.second_count).await?;
        if own_xids.is_some() && !had_settled {
            exchange.catch_up().await?;
            own_xids = Some(OwnXidsReply::queue(exchange).read(exchange).await?);
        }
        exchange.catch_up().await?;
        self.progress.own_xids = own_xids.inspect(|it| it.note(exchange));
        exchange.check_encoding(&self.rows)?;
        let notices = notices::take(exchange);
        let remarks = self.state.sequences.remarks(exchange).await?;
        let row_security = match row_security {
            Some(tables) => tables,
            None => row_security::applied(exchange, among).await?,
        };
        Ok((tables, Report { row_security, notices, remarks, time_zone: None }))
    }
}

fn queue_baseline(exchange: &mut Exchange, write: &Write) -> CountReplies<BaselineStats> {
    let is_ddl = write.intent.is_structural();
    let is_unused = exchange.lease.is_fresh && !is_ddl && write.staged_load().is_none();
    let unused_pid = if is_unused { exchange.connection().pid() } else { 0 };
    let params = [is_ddl.to_string(), unused_pid.to_string()];
    CountReplies::queue(exchange.outbox(), &BASELINE, &[Some(&params[0]), Some(&params[1])])
}

/// A cursor that fails when a `COMMIT` runs it, and makes `PREPARE TRANSACTION` fail too.
fn queue_guard(exchange: &mut Exchange) {
    let mut guard = Sql::new("DECLARE ");
    guard.text(GUARD).text(" CURSOR WITH HOLD FOR SELECT pg_catalog.concat('").text(GUARD);
    send(exchange.outbox(), guard.text("', pg_catalog.random())::pg_catalog.int4").as_str());
}
