//! Learns from Postgres what a caller's statements are, before any of them runs.
//!
//! This is the only protection against a `COMMIT` in a batch, which would commit the statements
//! before it by the time that its tag arrived. The guard cursor is not enough, since a trigger could
//! close it first. The other checks here only save work that the rules would refuse anyway, such as
//! building an index in `execute_sql`.

use adaptive_pg_wire::SqlState;
use serde_json::Value;

use super::brake;
use super::rules::changes_structure;
use super::sequences::Sequences;
use super::stats::is_ddl;
use crate::base::error::ToolError;
use crate::db::capture::locator::{Locator, LocatorReplies, Planned, top_node};
use crate::db::fault::Fault;
use crate::db::pipeline::{describe, queue_rollback_to_savepoint, queue_savepoint};
use crate::db::session::binding::{self, Bound, either_meaning, needs_types};
use crate::db::session::exchange::{Exchange, check_tag};
use crate::db::session::reply::{self, One, Reply};
use crate::db::sql::{Param, Sql};
use crate::db::write::attempt_state::AttemptState;

/// A statement that passes the cap by fewer rows runs to its end, which costs little
/// and lets its refusal give the count.
const TOLERATED_EXCESS: u64 = 1000;

/// Opens a cursor on the statement `$1` and runs nothing. For a command that is no query this
/// fails, with the command's tag in the message.
const TAG: &str = "SELECT pg_catalog.query_to_xmlschema($1, false, false, '')";

/// Asking where a statement's rows will be takes Postgres longer than a small write does, so a long
/// batch has only its first statements located.
const MOST_LOCATED: usize = 100;

/// A statement that may run.
pub struct CheckedStatement<'s> {
    /// `None` if its parameters' types depend on an earlier statement of the batch.
    pub bound: Option<Bound<'s>>,
    /// The statement with each clause that was added to its `RETURNING`. The last has all the clauses.
    pub extended: Vec<Sql>,
    /// Present if its clause is among those.
    pub locator: Option<Locator>,
    /// The tables that a plain statement itself writes to, if they are known.
    pub targets: Option<Vec<u32>>,
    /// Whether the statement's plan is that of an `INSERT`, `UPDATE`, `DELETE` or `MERGE`.
    pub is_plain: bool,
    /// It has `ON CONFLICT DO SELECT`, so the rows that it returns, and its tag counts, include unchanged ones.
    pub returns_unchanged: bool,
}

/// What the first question about a statement has shown.
enum StatementKind {
    /// A query, `INSERT`, `UPDATE`, `DELETE` or `MERGE`, with its plan if one could be made yet.
    Plannable(Value, Box<Planned>),
    Other,
}

pub async fn screen<'s>(
    exchange: &mut Exchange<'_>,
    statements: &'s [Sql],
    locates: bool,
    state: &mut AttemptState,
) -> Result<Vec<CheckedStatement<'s>>, Fault> {
    let locates = |index: usize| locates && index < MOST_LOCATED && statements[index].is_verbatim();
    let bound = bind_all(exchange, statements, state).await?;
    // The write needs this list before it runs, and here it costs no round trip.
    let sequences = Sequences::queue_list(exchange);
    let mut replies = Vec::new();
    for (index, (sql, bound)) in statements.iter().zip(&bound).enumerate() {
        state.statement = Some(index);
        replies.push(queue_kind(
            exchange,
            sql,
            bound.as_ref(),
            locates(index),
            statements.len() > 1,
        )?);
    }
    exchange.opened().await?;
    state.sequences = Sequences::read_list(exchange, sequences).await?;
    let mut kinds = Vec::new();
    for (index, (sql, replies)) in statements.iter().zip(replies).enumerate() {
        state.statement = Some(index);
        kinds.push(read_kind(exchange, sql, replies, index == 0).await?);
    }
    let mut checked = Vec::new();
    for (index, ((sql, bound), kind)) in statements.iter().zip(bound).zip(kinds).enumerate() {
        state.statement = Some(index);
        let (mut extended, mut locator, mut targets) = (Vec::new(), None, None);
        let has_plan = |fits: fn(&Value) -> bool| matches!(&kind, StatementKind::Plannable(plan, _) if fits(plan));
        let returns_unchanged = has_plan(|plan| top_node(plan)["Conflict Resolution"] == "SELECT");
        let is_plain = has_plan(modifies_a_table) && !returns_unchanged;
        match kind {
            StatementKind::Other => check_command(exchange, sql).await?,
            StatementKind::Plannable(plan, _) if returns_unchanged => {
                compares_no_list_as_text(sql, bound.as_ref(), &plan)?
            }
            StatementKind::Plannable(plan, planned) => {
                targets = planned.targets.filter(|_| is_plain);
                let fitted;
                (fitted, locator) = planned.located.unzip();
                extended.extend(fitted);
                compares_no_list_as_text(sql, bound.as_ref(), &plan)?;
                let cap = brake::cap(sql, &exchange.target.limits, &state.scratch);
                let cap = cap.saturating_add(TOLERATED_EXCESS);
                if rows_to_change(&plan).is_some_and(|rows| rows > cap as f64) {
                    let braked = brake::try_to_fit(exchange, extended.last().unwrap_or(sql), cap);
                    let braked = braked.await?;
                    extended.extend(braked);
                }
            }
        }
        checked.push(CheckedStatement {
            bound,
            extended,
            locator,
            targets,
            is_plain,
            returns_unchanged,
        });
    }
    Ok(checked)
}

/// Binds every statement's values, with one round trip for all the types that are needed.
async fn bind_all<'s>(
    exchange: &mut Exchange<'_>,
    statements: &'s [Sql],
    state: &mut AttemptState,
) -> Result<Vec<Option<Bound<'s>>>, Fault> {
    let mut replies = Vec::new();
    for (index, sql) in statements.iter().enumerate() {
        state.statement = Some(index);
        replies.push(
            needs_types(sql).then(|| reply::parameter_types(exchange, sql.as_str())).transpose()?,
        );
    }
    let mut types = Vec::new();
    for (index, reply) in replies.into_iter().enumerate() {
        state.statement = Some(index);
        types.push(match reply {
            Some(reply) => {
                exchange.opened().await?;
                let types = reply.read(exchange).await;
                unless_premature(exchange, types, index == 0).await?
            }
            None => Some(Vec::new()),
        });
    }
    let mut bound = Vec::new();
    for (index, (sql, types)) in statements.iter().zip(types).enumerate() {
        state.statement = Some(index);
        bound.push(match types {
            Some(types) => Some(binding::values_for(exchange, sql, &types).await?),
            None => None,
        });
    }
    Ok(bound)
}

/// An error about a later statement may go away once the earlier ones have run, as after a
/// `set_config` of `search_path`. So it is passed over, and running the statement will tell.
async fn unless_premature<T>(
    exchange: &mut Exchange<'_>,
    reply: Result<T, Fault>,
    is_first: bool,
) -> Result<Option<T>, Fault> {
    match reply {
        Err(Fault::Server(error)) if !is_first && error.code != SqlState::QUERY_CANCELED => {
            exchange.finish_segment().await.map(|()| None)
        }
        reply => reply.map(Some),
    }
}

struct KindReplies {
    is_plannable: Reply<One<(bool,)>>,
    /// Present if the statement's values are bound.
    plan: Option<Reply<One<(Value,)>>>,
    locator: Option<LocatorReplies>,
}

/// Postgres's grammar lets only a plannable statement follow `PREPARE`, which is parsed and not run.
/// The reply to `SELECT true` shows that the `PREPARE` was parsed.
fn queue_kind(
    exchange: &mut Exchange,
    sql: &Sql,
    bound: Option<&Bound>,
    locates: bool,
    is_in_batch: bool,
) -> Result<KindReplies, Fault> {
    let outbox = exchange.outbox();
    queue_savepoint(outbox);
    outbox.parse(sql.clone().behind("PREPARE apm AS ").as_str())?;
    let is_plannable = reply::row(outbox, "SELECT true", &[]);
    let (mut plan, mut locator) = (None, None);
    if let Some(bound) = bound {
        plan = Some(reply::statement(outbox, &explained(sql), &bound.values, 0)?.rows().one());
        if locates {
            locator = Some(LocatorReplies::queue(exchange, sql, is_in_batch)?);
        }
    }
    exchange.sync();
    queue_rollback_to_savepoint(exchange.outbox());
    Ok(KindReplies { is_plannable, plan, locator })
}

fn explained(sql: &Sql) -> Sql {
    sql.clone().behind("EXPLAIN (FORMAT JSON) ")
}

async fn read_kind(
    exchange: &mut Exchange<'_>,
    sql: &Sql,
    replies: KindReplies,
    is_first: bool,
) -> Result<StatementKind, Fault> {
    match replies.is_plannable.read(exchange).await {
        Err(Fault::Server(_)) => {
            return exchange.finish_segment().await.map(|()| StatementKind::Other);
        }
        passed => passed?,
    };
    let (mut plan, mut planned) = (Value::Null, Planned::default());
    if let Some(reply) = replies.plan {
        let reply = reply.read(exchange).await;
        let reply = reply.map_err(|fault| fault.within(&explained(sql)));
        match unless_premature(exchange, reply, is_first).await? {
            Some((explained,)) => plan = explained,
            None => return Ok(StatementKind::Plannable(plan, planned.into())),
        }
        if let Some(locator) = replies.locator {
            planned = locator.read(exchange, sql, &plan).await?;
        }
    }
    exchange.finish_segment().await?;
    Ok(StatementKind::Plannable(plan, planned.into()))
}

fn modifies_a_table(plan: &Value) -> bool {
    top_node(plan)["Node Type"] == "ModifyTable"
}

/// The planner's estimate, if the statement is one plain write. Rules can make several plans.
fn rows_to_change(plan: &Value) -> Option<f64> {
    let [only] = plan.as_array()?.as_slice() else { return None };
    let top = Some(&only["Plan"]).filter(|top| top["Node Type"] == "ModifyTable")?;
    let source = top["Plans"].as_array()?.iter().find(|it| it["Parent Relationship"] == "Outer")?;
    source["Plan Rows"].as_f64()
}

/// A plan shows the values in its conditions, and not those that it stores. So a list that was sent
/// as one text shows exactly where it decides which rows change.
fn compares_no_list_as_text(sql: &Sql, bound: Option<&Bound>, plan: &Value) -> Result<(), Fault> {
    for &number in bound.iter().flat_map(|bound| &bound.lists_as_text) {
        if let Param::Text(text) = &sql.params()[number - 1]
            && mentions(plan, &text.replace('\'', "''"))
        {
            return Err(ToolError::invalid(either_meaning(number)).into());
        }
    }
    Ok(())
}

fn mentions(plan: &Value, literal: &str) -> bool {
    match plan {
        Value::String(text) => text.contains(literal),
        Value::Array(parts) => parts.iter().any(|part| mentions(part, literal)),
        Value::Object(parts) => parts.values().any(|part| mentions(part, literal)),
        _ => false,
    }
}

/// Refuses a command that no tool for rows takes. `DO` and `CALL` pass.
async fn check_command(exchange: &mut Exchange<'_>, sql: &Sql) -> Result<(), Fault> {
    // A statement with values is no danger: Postgres would refuse to bind them to a `COMMIT`.
    if !sql.params().is_empty() {
        return Ok(());
    }
    queue_savepoint(exchange.outbox());
    describe(exchange.outbox(), TAG, &[Some(sql.as_str())], 0)?;
    exchange.sync();
    let tag = match exchange.catch_up().await {
        Err(Fault::Server(error)) if error.routine == "SPI_cursor_open_internal" => {
            tag_in(&error.message)
        }
        Err(Fault::Server(_)) | Ok(()) => None,
        Err(fault) => return Err(fault),
    };
    exchange.catch_up().await?;
    queue_rollback_to_savepoint(exchange.outbox());
    match tag.as_deref() {
        Some("DO" | "CALL") => Ok(()),
        Some(tag) if is_ddl(tag).is_ok_and(|is_ddl| is_ddl) => Err(changes_structure()),
        tag => {
            ends_no_transaction(exchange, std::slice::from_ref(sql), &mut None).await?;
            tag.map_or(Ok(()), check_tag)
        }
    }
}

/// The first word in capitals, which is the tag in whatever language Postgres speaks.
fn tag_in(message: &str) -> Option<String> {
    let mut words = message.split(|letter: char| !letter.is_ascii_alphabetic());
    let is_tag = |word: &&str| word.len() > 1 && word.bytes().all(|byte| byte.is_ascii_uppercase());
    words.find(is_tag).map(String::from)
}

/// A transaction that has failed binds only a statement that would end it. So the transaction is
/// made to fail inside a savepoint, and each statement is bound and not executed. This also finds a
/// wrong syntax, and needs none of the tables to exist yet. `at` is the index that an error is about.
pub async fn ends_no_transaction(
    exchange: &mut Exchange<'_>,
    statements: &[Sql],
    at: &mut Option<usize>,
) -> Result<(), Fault> {
    exchange.catch_up().await?;
    queue_savepoint(exchange.outbox());
    exchange.outbox().parse("fail on purpose")?;
    exchange.sync();
    for (index, sql) in statements.iter().enumerate() {
        *at = Some(index);
        exchange.outbox().parse(sql.as_str())?;
        exchange.outbox().bind(&[])?;
        exchange.sync();
    }
    queue_rollback_to_savepoint(exchange.outbox());
    match exchange.finish_segment().await {
        Err(Fault::Server(_)) => exchange.finish_segment().await?,
        outcome => outcome?,
    }
    for index in 0..statements.len() {
        *at = Some(index);
        match exchange.finish_segment().await {
            Ok(()) => return Err(Fault::transaction_control()),
            Err(Fault::Server(error)) if error.code == SqlState::IN_FAILED_SQL_TRANSACTION => {
                exchange.finish_segment().await?;
            }
            Err(fault) => return Err(fault),
        }
    }
    Ok(())
}
