//! Turns a statement, as `pg_stat_statements` keeps it, into a query that finds the same rows.
//!
//! Postgres plans a write only for a login that may make it, so a write becomes a `SELECT`. And the
//! extension puts a parameter in the place of every constant, also where the grammar has none.

use std::collections::HashMap;

use crate::base::lexer::{Kind, Token, tokens};
use crate::schema::plans::expression::with_depth;

/// A constant can be written behind the name of its type, and a parameter cannot.
const TYPES: [&str; 5] = ["interval", "date", "time", "timestamp", "timestamptz"];
/// A page of results, where the size is not known. The planner would take it for a tenth of the rows.
const USUAL_LIMIT: &str = "20";

pub struct Query(Vec<Piece>);

enum Piece {
    Text(String),
    /// Its number, and what to put in its place if its value is not known.
    Parameter(usize, Option<String>),
}

/// A query's text, in which the parameters that are left are numbered from 1 again.
#[derive(Clone, PartialEq)]
pub struct Text {
    pub sql: String,
    /// The number that each of them had.
    pub parameters: Vec<usize>,
}

impl Text {
    pub fn origin_of(&self, parameter: usize) -> Option<usize> {
        self.parameters.get(parameter.checked_sub(1)?).copied()
    }
}

impl Query {
    /// `None` if the statement searches for no rows.
    pub fn of(statement: &str) -> Option<Self> {
        let select = as_select(statement)?;
        let all = Vec::from_iter(tokens(&select));
        let (mut pieces, mut done) = (Vec::new(), 0);
        for (at, dollar) in all.iter().enumerate().filter(|(_, it)| it.text == "$") {
            let digits = select[dollar.end()..].bytes().take_while(u8::is_ascii_digit).count();
            let end = dollar.end() + digits;
            let number = select[dollar.end()..end].parse().ok()?;
            let typed = all[..at].last().filter(|word| TYPES.iter().any(|it| word.is(it)));
            pieces.push(Piece::Text(select[done..typed.unwrap_or(dollar).start].into()));
            pieces.push(Piece::Parameter(number, stand_in(&all, at)));
            pieces.extend(typed.map(|word| Piece::Text(format!("::{}", word.text))));
            done = end;
        }
        pieces.push(Piece::Text(select[done..].into()));
        Some(Self(pieces))
    }

    pub fn with(&self, values: &HashMap<usize, String>) -> Text {
        let (mut sql, mut parameters) = (String::new(), Vec::new());
        for piece in &self.0 {
            match piece {
                Piece::Parameter(number, _) if values.contains_key(number) => {
                    sql +=
                        &format!(" E'{}'", values[number].replace('\\', r"\\").replace('\'', "''"));
                }
                Piece::Text(text) | Piece::Parameter(_, Some(text)) => sql += text,
                Piece::Parameter(number, None) => {
                    if !parameters.contains(number) {
                        parameters.push(*number);
                    }
                    let earlier = parameters.iter().take_while(|it| *it != number).count();
                    sql += &format!("${}", earlier + 1);
                }
            }
        }
        Text { sql, parameters }
    }
}

/// A constant for the parameter at `all[at]`, if Postgres could not tell its type or would misjudge it.
fn stand_in(all: &[Token], at: usize) -> Option<String> {
    let is_any = |token: &Token, words: &[&str]| words.iter().any(|word| token.is(word));
    let constant = match &all[..at] {
        [.., word] if is_any(word, &["LIMIT", "FIRST", "NEXT"]) => USUAL_LIMIT,
        [.., word] if word.is("OFFSET") => "0",
        [.., name, open] if open.is("(") && name.is("extract") => "year",
        [.., name, open] if open.is("(") && is_any(name, &["count", "sum"]) => "1",
        // The same call in `GROUP BY` has kept its constant, and the two have to agree.
        [.., name, open] if open.is("(") && name.is("date_trunc") => {
            let kept = all.windows(3).find(|it| it[0].is("date_trunc") && it[2].kind == Kind::Text);
            kept.map_or("'day'", |call| call[2].text)
        }
        [before @ .., word] if is_any(word, &["THEN", "ELSE"]) => {
            let case = before.iter().rposition(|it| it.is("CASE"))?;
            is_any(&before[case.checked_sub(2)?], &["sum", "avg"]).then_some("1")?
        }
        _ => return None,
    };
    Some(constant.into())
}

fn as_select(statement: &str) -> Option<String> {
    let top = with_depth(tokens(statement)).filter(|(depth, _)| *depth == 0);
    let top = Vec::from_iter(top.map(|(_, token)| token));
    // `IS DISTINCT FROM` starts no clause.
    let find = |words: &[&str]| {
        let is_it =
            |pair: &&[Token]| words.iter().any(|it| pair[1].is(it)) && !pair[0].is("DISTINCT");
        top.windows(2).find(is_it).map(|pair| pair[1])
    };
    let end = find(&["RETURNING", "FOR", ";"]).map_or(statement.len(), |it| it.start);
    let filter = find(&["WHERE"]).map_or(end, |it| it.start);
    let first = top.first()?;
    let (table, others) = if first.is("UPDATE") {
        (statement.get(first.end()..find(&["SET"])?.start)?, find(&["FROM"]))
    } else if first.is("DELETE") {
        let using = find(&["USING"]);
        (statement.get(find(&["FROM"])?.end()..using.map_or(filter, |it| it.start))?, using)
    } else {
        let is_query = ["SELECT", "WITH", "("].iter().any(|word| first.is(word));
        return is_query.then(|| statement[..end].into());
    };
    let others = others.and_then(|word| Some(format!(",{}", statement.get(word.end()..filter)?)));
    Some(format!(
        "SELECT FROM{table}{} {}",
        others.unwrap_or_default(),
        statement.get(filter..end)?
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_becomes_a_query_with_its_parameters_renumbered() {
        let cases = [
            (
                "UPDATE t a SET n = $1, m = (SELECT 1 FROM v) FROM u WHERE a.id = $2 RETURNING n",
                Some("SELECT FROM t a , u  WHERE a.id = $1 "),
            ),
            (
                "/* c */ DELETE FROM t WHERE at < now() - interval $2;",
                Some("SELECT FROM t  WHERE at < now() - $1::interval"),
            ),
            (
                "SELECT count($1) FROM t WHERE a = $3 LIMIT $4 FOR UPDATE",
                Some(r"SELECT count(1) FROM t WHERE a =  E'o''\\' LIMIT 20 "),
            ),
            ("INSERT INTO t VALUES ($1)", None),
        ];
        let values = HashMap::from([(3, r"o'\".to_owned())]);
        for (statement, expected) in cases {
            assert_eq!(Query::of(statement).map(|it| it.with(&values).sql).as_deref(), expected);
        }
    }
}
