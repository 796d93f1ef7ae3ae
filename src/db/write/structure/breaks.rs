//! Finds the statements that Postgres accepts before a change of structure, and refuses after it.
//!
//! They are only parsed, first in the change's open transaction. Many fail there for another reason, such as a
//! constant that `pg_stat_statements` has replaced. So those that fail are parsed again after the rollback.

use std::collections::BTreeSet;

use adaptive_pg_wire::SqlState;
use serde::Serialize;

use crate::base::text::shortened;
use crate::db::definitions::diff::Affected;
use crate::db::definitions::reading;
use crate::db::fault::Fault;
use crate::db::pipeline::{BEGIN_READ, queue_rollback_to_savepoint};
use crate::db::session::exchange::Exchange;
use crate::db::session::target::Target;
use crate::db::session::{ending, opening, reply};
use crate::db::sql::{Origin, Param, Sql};

const KNOWN_STATEMENTS: &str = include_str!("known_statements.sql");
const NAMING_FUNCTIONS: &str = include_str!("naming_functions.sql");
const EXTENSION_SCHEMA: &str = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pg_stat_statements'";
const NOT_SEEN: &str = "breaks lacks the application's statements, since";
/// The characters that are shown of a statement.
const LONGEST_STATEMENT: usize = 300;
/// So many statements travel together, so that neither side's buffers fill up.
const PARSES_AT_ONCE: usize = 50;

/// An entry of `breaks`.
#[derive(Clone, Debug, Serialize)]
pub struct Break {
    pub statement: String,
    /// Only `pg_stat_statements` knows this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<u64>,
    pub error: String,
}

/// What is known before the rollback.
#[derive(Default)]
pub struct Suspects {
    /// Each with the SQL that Postgres has refused.
    refused: Vec<(Break, String)>,
    guesses: Vec<Break>,
    pub remark: Option<String>,
}

impl Suspects {
    /// `tools` are the names and the SQL of the catalog's tools, and `script` is the change itself.
    pub async fn find(
        exchange: &mut Exchange<'_>,
        affected: &[Affected],
        tools: Vec<(String, String)>,
        script: String,
    ) -> Result<Self, Fault> {
        // The change may have set a search path of its own.
        exchange.queue_first_settings();
        let names = BTreeSet::from_iter(affected.iter().map(|it| it.object.to_lowercase()));
        let (statements, remark) = known_statements(exchange, &names, script).await?;
        let entry = |statement, calls| Break { statement, calls, error: String::new() };
        let known = statements
            .into_iter()
            .map(|(sql, calls)| (entry(shortened(&sql, LONGEST_STATEMENT), Some(calls)), sql));
        let tools = tools.into_iter().filter(|(_, sql)| {
            let sql = sql.to_lowercase();
            names.iter().any(|name| sql.contains(name))
        });
        let tried = Vec::from_iter(
            tools
                .map(|(name, sql)| (entry(format!("catalog tool {name}"), None), sql))
                .chain(known),
        );
        let outcomes = parse_each(exchange, &tried).await?;
        let refused =
            tried.into_iter().zip(outcomes).filter_map(|((entry, sql), outcome)| match outcome {
                Parsed::Refused(error) => Some((Break { error, ..entry }, sql)),
                Parsed::Accepted | Parsed::Locked => None,
            });
        Ok(Self { refused: refused.collect(), guesses: guesses(exchange, affected).await?, remark })
    }

    /// After the rollback.
    pub async fn confirm(self, target: Target<'_>) -> Result<Vec<Break>, Fault> {
        let mut outcomes = Vec::new();
        if !self.refused.is_empty() {
            let mut exchange = opening::open(target, Origin::Verbatim, BEGIN_READ).await?;
            let parsed = parse_each(&mut exchange, &self.refused).await;
            outcomes = ending::end(exchange, parsed).await?;
        }
        let broken = self
            .refused
            .into_iter()
            .zip(outcomes)
            .filter(|(_, before)| matches!(before, Parsed::Accepted));
        Ok(broken.map(|((entry, _), _)| entry).chain(self.guesses).collect())
    }
}

/// The statements with their calls, and why they are not all.
async fn known_statements(
    exchange: &mut Exchange<'_>,
    names: &BTreeSet<String>,
    script: String,
) -> Result<(Vec<(String, u64)>, Option<String>), Fault> {
    let schema = reading::ask_one::<(String,)>(exchange, Sql::new(EXTENSION_SCHEMA)).await?;
    let Some((schema,)) = schema.and_then(|mut rows| rows.pop()) else {
        return Ok((
            Vec::new(),
            Some(format!("{NOT_SEEN} the database has no pg_stat_statements.")),
        ));
    };
    let query = Sql::with(KNOWN_STATEMENTS, [Param::Text(pattern(names)), Param::Text(script)]);
    let path = format!("SET LOCAL search_path = pg_catalog, {schema}, pg_temp");
    let answer = reading::ask::<(Vec<(String, u64)>, bool)>(exchange, &[query], &[&path]).await?;
    Ok(match answer.into_iter().flatten().flatten().next() {
        Some((statements, has_hidden)) => (
            statements,
            has_hidden.then(|| {
                format!("{NOT_SEEN} other roles' are shown only to a member of pg_read_all_stats.")
            }),
        ),
        None => (Vec::new(), Some(format!("{NOT_SEEN} pg_stat_statements could not be read."))),
    })
}

/// Postgres checks a function's body only when it runs, so there the text has to do.
async fn guesses(exchange: &mut Exchange<'_>, affected: &[Affected]) -> Result<Vec<Break>, Fault> {
    let gone = affected.iter().filter(|it| it.is_gone);
    if gone.clone().next().is_none() {
        return Ok(Vec::new());
    }
    let name = |it: &Affected| {
        Vec::from_iter([&it.object].into_iter().chain(&it.column).map(String::as_str)).join(".")
    };
    let params = [
        Param::array(gone.clone().map(name)),
        Param::array(gone.clone().map(|it| pattern([&it.object]))),
        Param::array(
            gone.clone().map(|it| it.column.as_ref().map(|it| pattern([it])).unwrap_or_default()),
        ),
        Param::array(gone.map(|it| it.oid)),
    ];
    let found =
        reading::ask_one::<(String, String)>(exchange, Sql::with(NAMING_FUNCTIONS, params)).await?;
    let guess = |(function, name)| Break {
        statement: format!("function {function}"),
        calls: None,
        error: format!("a guess: its source names {name}, which is gone"),
    };
    Ok(found.into_iter().flatten().map(guess).collect())
}

/// A regular expression for any of the `names` as a whole word.
fn pattern<'n>(names: impl IntoIterator<Item = &'n String>) -> String {
    let escaped = |name: &String| {
        let letter = |it: char| it.is_ascii_punctuation().then_some('\\').into_iter().chain([it]);
        String::from_iter(name.chars().flat_map(letter))
    };
    format!(r"(?<!\w)({})(?!\w)", Vec::from_iter(names.into_iter().map(escaped)).join("|"))
}

enum Parsed {
    Accepted,
    Refused(String),
    /// Another session holds one of its tables, so nothing is known.
    Locked,
}

async fn parse_each(
    exchange: &mut Exchange<'_>,
    statements: &[(Break, String)],
) -> Result<Vec<Parsed>, Fault> {
    let mut outcomes = Vec::new();
    for some in statements.chunks(PARSES_AT_ONCE) {
        let mut replies = Vec::new();
        for (_, sql) in some {
            reply::queue_savepoint_with(exchange.outbox(), &["SET LOCAL lock_timeout = 1"]);
            replies.push(reply::parse(exchange.outbox(), sql)?);
            exchange.sync();
            queue_rollback_to_savepoint(exchange.outbox());
        }
        exchange.opened().await?;
        for reply in replies {
            outcomes.push(match reply.read(exchange).await {
                Ok(_) => Parsed::Accepted,
                Err(Fault::Server(error)) if error.code == SqlState::LOCK_NOT_AVAILABLE => {
                    Parsed::Locked
                }
                Err(Fault::Server(error)) if error.code != SqlState::QUERY_CANCELED => {
                    Parsed::Refused(error.message)
                }
                Err(fault) => return Err(fault),
            });
            exchange.finish_segment().await?;
        }
    }
    Ok(outcomes)
}
