//! Reads an expression as `EXPLAIN (VERBOSE)` prints it.
//!
//! That form is far more regular than what people write: each operation stands in parentheses of its
//! own, each column has its table's alias, and each constant its type. So tokens and brackets are enough.

use std::ops::Range;

use crate::base::lexer::{Kind, Token, tokens};
use crate::base::text::sql_name;

/// The words that may stand before a bracket in an expression that is run again: functions that change
/// nothing, and types that take a length.
const HARMLESS: &str = "abs age array array_length btrim cardinality ceil char_length coalesce concat \
    current_setting date date_part date_trunc extract floor greatest initcap least left length lower ltrim \
    md5 now nullif replace right round row rtrim split_part substr substring timezone to_char to_date trim \
    trunc unaccent upper bit character interval numeric time timestamp varying";
const OPERATOR_SYMBOLS: &str = "+-*/<>=~!@#%^&|`?";

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub alias: String,
    pub name: String,
    /// Its bytes in the expression, and among them where its name starts.
    span: Range<usize>,
    name_start: usize,
}

impl Column {
    /// Its name as it is written in the `expression` that it was found in.
    pub fn name_in<'t>(&self, expression: &'t str) -> &'t str {
        &expression[self.name_start..self.span.end]
    }
}

pub fn columns(text: &str) -> Vec<Column> {
    let all = Vec::from_iter(tokens(text));
    let column = |(at, window): (usize, &[Token])| {
        let [alias, dot, name] = window else { return None };
        // Types, collations and functions can have a schema, which looks like an alias.
        let is_other = all[..at].last().is_some_and(|it| it.is(":") || it.is("COLLATE"))
            || all.get(at + 3).is_some_and(|it| it.is("("));
        (dot.is(".") && !is_other).then_some(Column {
            alias: alias.name()?,
            name: name.name()?,
            span: alias.start..name.end(),
            name_start: name.start,
        })
    };
    all.windows(3).enumerate().filter_map(column).collect()
}

/// The columns that give the expression its value, and do not only choose a branch of a `CASE`.
pub fn valued_columns(text: &str) -> Vec<Column> {
    let turns =
        Vec::from_iter(tokens(text).filter(|it| it.is("WHEN") || it.is("THEN") || it.is("FILTER")));
    let is_valued = |column: &Column| {
        turns.iter().rfind(|turn| turn.start < column.span.start).is_none_or(|it| it.is("THEN"))
    };
    columns(text).into_iter().filter(is_valued).collect()
}

/// The column that the expression is. Postgres compares a `varchar` as `text`, which does not count.
pub fn plain_column(text: &str) -> Option<Column> {
    let inner = bare(text.strip_suffix("::text").unwrap_or(text));
    columns(inner).pop().filter(|column| column.span == (0..inner.len()))
}

/// Gives the columns of `alias` another alias, or none.
pub fn realiased(text: &str, alias: &str, other: Option<&str>) -> String {
    let prefix = other.map(|other| sql_name(other) + ".").unwrap_or_default();
    let mut result = text.to_owned();
    for column in columns(text).into_iter().rev().filter(|column| column.alias == alias) {
        result.replace_range(column.span.start..column.name_start, &prefix);
    }
    result
}

/// Each token with the number of brackets that are open around it.
pub fn with_depth<'t>(
    tokens: impl Iterator<Item = Token<'t>>,
) -> impl Iterator<Item = (usize, Token<'t>)> {
    tokens.scan(0_usize, |open, token| {
        *open = open.saturating_sub(usize::from(token.is(")") || token.is("]")));
        let depth = *open;
        *open += usize::from(token.is("(") || token.is("["));
        Some((depth, token))
    })
}

fn outermost(text: &str) -> Vec<Token<'_>> {
    with_depth(tokens(text)).filter(|(depth, _)| *depth == 0).map(|(_, token)| token).collect()
}

/// Without the brackets that enclose all of it.
pub fn bare(text: &str) -> &str {
    match outermost(text)[..] {
        [open, close] if open.is("(") && close.is(")") => bare(&text[open.end()..close.start]),
        _ => text.trim(),
    }
}

/// The parts of a condition that all have to hold.
pub fn conjuncts(text: &str) -> Vec<&str> {
    let (text, mut start, mut parts) = (bare(text), 0, Vec::new());
    for and in outermost(text).into_iter().filter(|token| token.is("AND")) {
        parts.push(text[start..and.start].trim());
        start = and.end();
    }
    parts.push(text[start..].trim());
    parts
}

/// The expression, and whatever stands in brackets within it, at any depth.
pub fn parts(text: &str) -> Vec<&str> {
    let (mut open, mut parts) = (Vec::new(), vec![text]);
    for token in tokens(text) {
        match token.text {
            "(" => open.push(token.end()),
            ")" => parts.extend(open.pop().map(|start| &text[start..token.start])),
            _ => {}
        }
    }
    parts
}

/// The calls of the functions in `names`, each with its `FILTER`.
pub fn calls<'t>(text: &'t str, names: &[&str]) -> Vec<&'t str> {
    let call = |name: Token| {
        let rest = &text[name.start..];
        let end = match outermost(rest)[1..] {
            [open, _, filter, _, close, ..] if open.is("(") && filter.is("FILTER") => close,
            [open, close, ..] if open.is("(") => close,
            _ => return None,
        };
        Some(&rest[..end.end()])
    };
    tokens(text).filter(|token| names.contains(&token.text)).filter_map(call).collect()
}

/// Whether it can stand in another query, and does nothing there but give a value. A parameter or a
/// subplan has no meaning outside its plan, and an unknown function might do anything.
pub fn can_run_again(text: &str) -> bool {
    let all = Vec::from_iter(tokens(text));
    let is_unknown_call = |(at, name): (usize, &Token)| {
        let is_call = all.get(at + 1).is_some_and(|it| it.is("(") && it.start == name.end());
        let has_schema = all[..at].last().is_some_and(|it| it.is("."));
        let is_known = |name: String| HARMLESS.split(' ').any(|it| it.eq_ignore_ascii_case(&name));
        is_call && name.name().is_some_and(|name| has_schema || !is_known(name))
    };
    !all.iter().any(|token| ["$", "SubPlan", "InitPlan"].contains(&token.text))
        && !all.iter().enumerate().any(is_unknown_call)
}

/// The values of its string constants.
pub fn strings(text: &str) -> Vec<String> {
    tokens(text).filter_map(|token| token.string()).collect()
}

/// The items of an array's text, where `None` is a null.
pub fn items(array: &str) -> Vec<Option<String>> {
    let (mut items, mut item, mut letters) = (Vec::new(), String::new(), array.chars());
    let (mut is_in_quotes, mut had_quotes) = (false, false);
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => item.extend(letters.next()),
            '"' => (is_in_quotes, had_quotes) = (!is_in_quotes, true),
            '{' | ',' | '}' if !is_in_quotes => {
                let (text, had_quotes) =
                    (std::mem::take(&mut item), std::mem::take(&mut had_quotes));
                if had_quotes || !text.is_empty() {
                    items.push((had_quotes || text != "NULL").then_some(text));
                }
            }
            _ => item.push(letter),
        }
    }
    items
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison<'t> {
    pub left: &'t str,
    pub operator: &'t str,
    pub right: &'t str,
    /// The right side is an array, after `ANY` or `ALL`.
    pub is_list: bool,
}

impl<'t> Comparison<'t> {
    /// `None` unless the expression is one operator between two others.
    pub fn of(text: &'t str) -> Option<Self> {
        let text = bare(text);
        let is_symbol = |it: &Token| it.kind == Kind::Symbol && OPERATOR_SYMBOLS.contains(it.text);
        let symbols = Vec::from_iter(outermost(text).into_iter().filter(is_symbol));
        let (start, end) = (symbols.first()?.start, symbols.last()?.end());
        let right = text[end..].trim();
        let list = right.strip_prefix("ANY ").or(right.strip_prefix("ALL "));
        (start > 0 && end - start == symbols.len()).then(|| Self {
            left: text[..start].trim(),
            operator: &text[start..end],
            right: list.unwrap_or(right),
            is_list: list.is_some(),
        })
    }

    /// Itself, and with its sides swapped if that means the same.
    pub fn both_ways(self) -> impl Iterator<Item = Self> {
        let mirrors =
            [["=", "="], ["<>", "<>"], ["<", ">"], [">", "<"], ["<=", ">="], [">=", "<="]];
        let mirror = mirrors.into_iter().find(|[it, _]| *it == self.operator && !self.is_list);
        let swapped = |[_, operator]: [&'t str; 2]| Self {
            left: self.right,
            operator,
            right: self.left,
            ..self
        };
        [self].into_iter().chain(mirror.map(swapped))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(columns: Vec<Column>) -> Vec<String> {
        columns.into_iter().map(|it| format!("{}/{}", it.alias, it.name)).collect()
    }

    #[test]
    fn a_column_is_told_from_a_type_a_function_and_a_string() {
        let text =
            r#"(app.f(o."A.""b") = 'x.y'::app.kind COLLATE pg_catalog."C") AND ("L".n > 1.5)"#;
        assert_eq!(names(columns(text)), ["o/A.\"b", "L/n"]);
        assert_eq!(realiased("(o.a = l.a)", "o", Some("x y")), r#"("x y".a = l.a)"#);
        let call = "sum(CASE WHEN (o.kind = 1) THEN l.n ELSE 0 END) FILTER (WHERE p.ok)";
        assert_eq!(names(valued_columns(call)), ["l/n"]);
        assert_eq!(calls(&format!("round({call}, o.sum)"), &["sum"]), [call]);
    }

    #[test]
    fn a_condition_comes_apart_at_its_own_level() {
        let text = "(((o.a)::text <> ALL ('{x,\"y, z\",NULL,\"NULL\"}'::text[])) AND (o.b OR (o.c AND o.d)))";
        let [first, second] = conjuncts(text)[..] else { panic!() };
        assert_eq!(Comparison::of(second), None);
        let Comparison { left, operator, right, is_list } = Comparison::of(first).unwrap();
        assert_eq!(
            (plain_column(left).unwrap().name.as_str(), operator, is_list),
            ("a", "<>", true)
        );
        let expected = [Some("x"), Some("y, z"), None, Some("NULL")];
        assert_eq!(items(&strings(right)[0]), expected.map(|it| it.map(String::from)));
    }

    #[test]
    fn only_known_functions_run_again() {
        assert!(can_run_again("(lower((o.a)::character varying(5)) = ANY ('{$1,f()}'::text[]))"));
        for text in ["pg_sleep(o.a)", "app.lower(o.a)", "(o.a = $0)", "(NOT (hashed SubPlan 1))"] {
            assert!(!can_run_again(text), "{text}");
        }
    }
}
