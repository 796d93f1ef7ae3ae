//! How a capture's queries are sent and read. Each may fail without harm to its transaction.

use super::facts::Facts;
use super::row::{Ctid, Row, RowVersion};
use super::table::Table;
use crate::base::error::Result;
use crate::db::fault::Fault;
use crate::db::pipeline::PIN_PATH;
use crate::db::rows::types::oid;
use crate::db::session::exchange::Exchange;
use crate::db::session::optional;
use crate::db::sql::{Ident, Sql};

const LONGEST_QUERY_MS: u64 = 10_000;
/// Of the answers of one round trip.
const MOST_BYTES: usize = 256 << 20;
/// Of a value with more bytes than the first, only so many characters as the second are kept.
const LONGEST_VALUE: [u64; 2] = [1 << 20, 200];
/// A value that is stored in so few bytes does not grow past [`LONGEST_VALUE`] when it is decompressed.
const SURELY_SHORT: u64 = 2000;

/// Both connections have to print a value alike, whatever the write has set.
pub const PRINTING: [&str; 7] = [
    PIN_PATH,
    "SET LOCAL DateStyle = ISO",
    "SET LOCAL TimeZone = UTC",
    "SET LOCAL IntervalStyle = postgres",
    "SET LOCAL extra_float_digits = 3",
    "SET LOCAL bytea_output = hex",
    "SET LOCAL lc_monetary TO DEFAULT",
];

/// The values of a query's rows, each followed by a zero byte. A null is empty.
pub struct Answer(String);

/// Whether the transaction ends with a round trip's queries.
#[derive(PartialEq)]
pub enum Ending {
    Stay,
    Leave,
}

/// Asks the `queries` in one round trip, and then for the `facts` of any of the tables `oids` that are not
/// known yet. A query that fails, meets a lock or takes too long gives `None`.
pub async fn ask(
    exchange: &mut Exchange<'_>,
    mut queries: Vec<Sql>,
    facts: Option<(&mut Facts, Sql)>,
    ending: Ending,
) -> Result<Vec<Option<Answer>>, Fault> {
    let (facts, question) = facts.unzip();
    queries.extend(question);
    if queries.is_empty() {
        return Ok(Vec::new());
    }
    let mut replies = optional::queue(exchange, &queries, &PRINTING, LONGEST_QUERY_MS).await?;
    drop(queries);
    if ending == Ending::Leave {
        exchange.queue_cleanup(None);
    }
    exchange.opened().await?;
    let about_tables = facts.and_then(|facts| Some((facts, replies.pop()?)));
    let (mut answers, mut room) = (Vec::new(), MOST_BYTES);
    for reply in replies {
        answers.push(reply.read_as_text(exchange, &mut room).await?.map(Answer));
    }
    if let Some((facts, reply)) = about_tables {
        facts.learn(reply.read_best_effort(exchange, &mut room).await?.unwrap_or_default());
    }
    Ok(answers)
}

/// A query for [`Answer::versions`], up to its `FROM`. A long value is cut in Postgres, so that it is never
/// read into memory.
pub fn select_versions(table: &Table) -> Result<Sql> {
    let mut sql = Sql::new("SELECT ctid, xmin, cmin");
    for column in &table.columns {
        if column.is_hidden {
            sql.text(", '?'");
            continue;
        }
        let name = Ident::new(column.name.clone())?;
        // The output of `xml` drops a declaration, and its cast does not.
        let cast = if column.type_oid == oid::XML { "::text" } else { "" };
        if column.is_short {
            sql.text(", CASE WHEN num_nulls(changed.")
                .ident(&name)
                .text(") = 0 THEN concat('=', changed.");
            sql.ident(&name).text(") END");
            continue;
        }
        sql.text(", CASE WHEN pg_column_size(changed.")
            .ident(&name)
            .text(") <= ")
            .number(SURELY_SHORT);
        sql.text(" THEN concat('=', changed.")
            .ident(&name)
            .text(cast)
            .text(") WHEN num_nulls(changed.")
            .ident(&name);
        sql.text(") = 0 THEN (SELECT CASE WHEN octet_length(printed) <= ").number(LONGEST_VALUE[0]);
        sql.text(
            " THEN '=' || printed ELSE concat('#', encode(sha256(textsend(printed)), 'hex'), ' ',",
        );
        sql.text(" octet_length(printed), ' ', left(printed, ").number(LONGEST_VALUE[1]);
        sql.text(")) END FROM concat(changed.").ident(&name).text(cast).text(") printed) END");
    }
    Ok(sql)
}

impl Answer {
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator('\0')
    }

    /// For a query with two columns, of which the first is a ctid.
    pub fn pairs(&self) -> impl Iterator<Item = (Ctid, &str)> {
        let mut values = self.values();
        std::iter::from_fn(move || Some((Ctid::parse(values.next()?)?, values.next()?)))
    }

    /// Each with the number of the last command that has written or deleted it: `cmin` and `cmax` share a field.
    pub fn versions(&self, table: &Table) -> Vec<(RowVersion, u32)> {
        let mut rest = self.0.as_str();
        let next = || {
            let mut fields = rest.splitn(4, '\0');
            let (ctid, xmin, command) =
                (Ctid::parse(fields.next()?)?, fields.next()?, fields.next()?);
            let values = fields.next()?;
            let length = values.split_inclusive('\0').take(table.columns.len()).map(str::len).sum();
            let row = Row::from_marked(&values[..length]);
            rest = &values[length..];
            Some((RowVersion { row, ctid, xmin: xmin.parse().ok()? }, command.parse().ok()?))
        };
        std::iter::from_fn(next).collect()
    }
}
