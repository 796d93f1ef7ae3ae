//! Writes the calls of `maintain` that do the work of a statement which cannot run in a transaction.
//!
//! This reads the text of a statement that has been refused, and a mistake only makes the advice wrong.

use serde_json::{Value, json};

use crate::base::lexer::{Kind, Token, tokens};
use crate::db::Sql;

/// Postgres shortens a longer name to this many bytes.
const LONGEST_NAME: usize = 63;

/// The arguments of each call, or `None` if `sql` is no such statement. `VACUUM` takes a call for each table.
pub fn of(sql: &Sql) -> Option<Vec<Value>> {
    let tokens = Vec::from_iter(tokens(sql.as_str()));
    let tokens = &tokens[..tokens.iter().rposition(|it| !it.is(";"))? + 1];
    let mut rest = Tokens(tokens);
    if rest.skip("CREATE") {
        create_index(rest, sql.as_str()).map(|call| vec![call])
    } else if rest.skip("DROP INDEX CONCURRENTLY") {
        rest.skip("IF EXISTS");
        Some(vec![rest.call_on("drop_index", "index")?])
    } else if rest.skip("REINDEX") && tokens.iter().any(|it| it.is("CONCURRENTLY")) {
        rest.skip_list();
        let key = ["index", "table"].into_iter().find(|key| rest.skip(key))?;
        rest.skip("CONCURRENTLY");
        Some(vec![rest.call_on("reindex", key)?])
    } else if rest.skip("REPACK") && !tokens.iter().any(|it| it.is("USING")) {
        rest.skip_list();
        Some(vec![rest.call_on("repack", "table")?])
    } else if rest.skip("VACUUM") && !tokens.iter().any(|it| it.is("FULL")) {
        vacuum(rest)
    } else {
        None
    }
}

fn create_index(mut rest: Tokens, text: &str) -> Option<Value> {
    let is_unique = rest.skip("UNIQUE");
    rest.skip("INDEX CONCURRENTLY").then_some(())?;
    rest.skip("IF NOT EXISTS");
    let index = if rest.0.first()?.is("ON") { None } else { Some(rest.name()?) };
    rest.skip("ON").then_some(())?;
    rest.skip("ONLY");
    let mut call = rest.call_on("create_index", "table")?;
    call["definition"] = text[rest.0.first()?.start..rest.0.last()?.end()].into();
    if let Some(index) = index {
        call["index"] = index.into();
    }
    if is_unique {
        call["unique"] = true.into();
    }
    Some(call)
}

fn vacuum(mut rest: Tokens) -> Option<Vec<Value>> {
    rest.skip_list();
    while ["FREEZE", "VERBOSE", "ANALYZE", "ANALYSE"].iter().any(|option| rest.skip(option)) {}
    if rest.0.is_empty() {
        return Some(vec![json!({"action": "vacuum"})]);
    }
    let mut calls = Vec::new();
    while calls.is_empty() || rest.skip(",") {
        rest.skip("ONLY");
        calls.push(rest.call_on("vacuum", "table")?);
        rest.skip_list();
    }
    Some(calls)
}

/// The tokens that are still to be read.
struct Tokens<'a, 't>(&'a [Token<'t>]);

impl Tokens<'_, '_> {
    /// Passes over these words, if they all come next.
    fn skip(&mut self, words: &str) -> bool {
        let count = words.split(' ').count();
        let fits = count <= self.0.len() && words.split(' ').zip(self.0).all(|(a, b)| b.is(a));
        self.0 = &self.0[if fits { count } else { 0 }..];
        fits
    }

    /// Passes over options or columns in parentheses.
    fn skip_list(&mut self) {
        if self.skip("(") {
            self.0 = self.0.splitn(2, |token| token.is(")")).nth(1).unwrap_or_default();
        }
    }

    /// A name as Postgres stores it.
    fn name(&mut self) -> Option<String> {
        let (Token { kind, text, .. }, rest) = self.0.split_first()?;
        let mut name = match kind {
            // This is the start of `U&"…"`, whose escapes are not worth reading.
            _ if rest.first().is_some_and(|next| next.is("&")) => return None,
            Kind::Word => text.to_ascii_lowercase(),
            Kind::QuotedName => text[1..text.len() - 1].replace("\"\"", "\""),
            _ => return None,
        };
        while name.len() > LONGEST_NAME {
            name.pop();
        }
        self.0 = rest;
        Some(name)
    }

    /// A call with the name that comes next as its argument `key`, and with that name's schema if it has one.
    fn call_on(&mut self, action: &str, key: &str) -> Option<Value> {
        let mut call = json!({"action": action, key: self.name()?});
        while self.skip(".") {
            call["schema"] = std::mem::replace(&mut call[key], self.name()?.into());
        }
        Some(call)
    }
}
