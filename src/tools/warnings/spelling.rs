//! A text that is compared with a column which does not hold it.

use serde::Deserialize;

use super::probe::{Check, can_read, from_list, name_of};
use crate::base::names::{TableName, is_system_schema};
use crate::base::nearest::nearest;
use crate::base::secrets::{Kind, is_harmless, looks_secret};
use crate::base::text::{shortened, sql_literal, sql_name};
use crate::db::{Answer, Param, Sql};
use crate::schema::plans::expression::{
    Comparison, can_run_again, columns, items, parts, plain_column, realiased, strings,
};
use crate::schema::plans::node::Node;

pub const MOST_COMPARED: usize = 6;
/// Of one list.
const MOST_TEXTS: usize = 20;
/// A column with more values holds names or prose, where finding nothing is an answer.
const MOST_VALUES: usize = 1000;
/// So many rows mostly show at once that a column has more than that.
const FIRST_ROWS: usize = 3 * MOST_VALUES;
const LONGEST_VALUE: usize = 120;
/// Where no value is near, so many bytes of the most common are shown.
const LISTED_BYTES: usize = 250;
const TEXT_TYPES: [&str; 4] = ["text", "bpchar", "varying", "citext"];

const COLUMN_FACTS: &str = include_str!("column_facts.sql");

/// Texts that a query looks for, or leaves out.
#[derive(PartialEq)]
pub struct Compared {
    /// The table, or the first of the partitions that are read.
    table: TableName,
    column: String,
    /// What a warning calls the column or the expression.
    name: String,
    /// A `FROM` list, and the column or the expression on it.
    from: String,
    expression: String,
    /// `=`, `~~` or `~~*`.
    operator: &'static str,
    texts: Vec<String>,
}

#[derive(Deserialize)]
struct ColumnFacts {
    table: String,
    all_columns: Vec<String>,
    is_original: bool,
    in_statistics: Option<Vec<String>>,
}

impl Compared {
    /// A condition of a table tool, with the operator that it has there.
    pub fn new(
        table: &TableName,
        column: &str,
        operator: &str,
        texts: Vec<String>,
    ) -> Option<Self> {
        (!is_system_schema(&table.schema)).then_some(Self {
            table: table.clone(),
            column: column.into(),
            name: format!("{}.{column}", table.table),
            from: format!("{}.{} t", sql_name(&table.schema), sql_name(&table.table)),
            expression: format!("t.{}", sql_name(column)),
            operator: finding(operator)?,
            texts,
        })
    }
}

/// The operator that finds the rows which a comparison is about, whether it keeps them or leaves them out.
fn finding(operator: &str) -> Option<&'static str> {
    match operator {
        "=" | "<>" | "in" | "not in" => Some("="),
        "~~" | "!~~" | "like" => Some("~~"),
        "~~*" | "!~~*" | "ilike" => Some("~~*"),
        _ => None,
    }
}

/// `written` are the texts that the caller has given. Any other comes from a view or a policy.
pub fn in_plan(plan: &Node, written: &[String]) -> Vec<Compared> {
    let scans = plan.scans();
    let compared = |Comparison { left, operator, right, is_list }| {
        let (used, constants) = (columns(left), strings(right));
        let ([column, others @ ..], [constant]) = (&used[..], &constants[..]) else { return None };
        let is_text =
            TEXT_TYPES.iter().any(|name| right.trim_end_matches(['[', ']', ')']).ends_with(name));
        let is_constant =
            right.trim_start_matches('(').starts_with('\'') && columns(right).is_empty();
        let is_alone = others.iter().all(|it| it.alias == column.alias && it.name == column.name);
        let source =
            scans.iter().map(|(scan, _)| &scan.source).find(|it| it.alias == column.alias)?;
        let mut texts = if is_list {
            items(constant).into_iter().flatten().collect()
        } else {
            constants.clone()
        };
        texts.retain(|text| !text.is_empty() && written.iter().any(|it| it.contains(text)));
        if !(is_text && is_constant && is_alone && can_run_again(left) && can_read(source))
            || texts.is_empty()
        {
            return None;
        }
        let plain = Compared::new(&source.tables[0], &column.name, operator, texts)?;
        let name = match plain_column(left) {
            Some(_) => format!("{}.{}", name_of(source), column.name),
            None => format!("{} of {}", realiased(left, &column.alias, None), name_of(source)),
        };
        let expression = left.to_owned();
        Some(Compared {
            name,
            from: from_list([source].into_iter(), &[&expression], None),
            expression,
            ..plain
        })
    };
    let of_steps = plan.steps().into_iter().flat_map(Node::expressions);
    let all =
        scans.iter().flat_map(|(scan, _)| &scan.conditions).map(String::as_str).chain(of_steps);
    let mut found = Vec::new();
    for one in all
        .flat_map(parts)
        .filter_map(Comparison::of)
        .flat_map(Comparison::both_ways)
        .filter_map(compared)
    {
        if !found.contains(&one) && found.len() < MOST_COMPARED {
            found.push(one);
        }
    }
    found
}

pub fn check(mut compared: Compared) -> Check {
    compared.texts.truncate(MOST_TEXTS);
    let Compared { table, column, from, expression, operator, texts, .. } = &compared;
    let names = [&table.schema, &table.table, column, &MOST_VALUES.to_string()]
        .map(|it| it.as_str().into());
    let is_stored = (1..=texts.len())
        .map(|at| format!("EXISTS (SELECT FROM {from} WHERE {expression} {operator} ${at})"));
    let values = format!(
        "SELECT pg_catalog.left(({expression})::pg_catalog.text, {}) FROM {from} WHERE {expression} IS NOT NULL",
        LONGEST_VALUE + 1
    );
    // Postgres runs a subquery only when its `CASE` gets to it.
    let probe = format!(
        "SELECT pg_catalog.json_build_array(stored, CASE WHEN true OPERATOR(pg_catalog.=) ALL (stored) THEN NULL
          WHEN EXISTS (SELECT FROM ({values} LIMIT {FIRST_ROWS}) first (value) GROUP BY value OFFSET {MOST_VALUES}) THEN NULL
          ELSE ARRAY(SELECT value FROM ({values}) every (value) GROUP BY value
            ORDER BY pg_catalog.count(*) DESC, value LIMIT {}) END)
        FROM (SELECT ARRAY[{}] OFFSET 0) texts (stored)",
        MOST_VALUES + 1,
        Vec::from_iter(is_stored).join(", "),
    );
    let texts = texts.iter().map(|text| Param::Text(text.clone())).collect();
    Check {
        probes: vec![Sql::with(COLUMN_FACTS, names), Sql::by_postgres(probe, texts)],
        verdict: Box::new(move |answers| verdict(&compared, answers)),
    }
}

fn verdict(compared: &Compared, answers: Vec<Answer>) -> Option<String> {
    let [facts, found] = <[Answer; 2]>::try_from(answers).ok()?;
    let facts = ColumnFacts::deserialize(facts?).ok()?;
    // A key within JSON can name a secret as well as a column can.
    let is_secret = |name: &String| {
        looks_secret(&facts.table, facts.all_columns.iter().map(String::as_str), name, Kind::Text)
    };
    if strings(&compared.expression).iter().chain([&compared.column]).any(is_secret) {
        return None;
    }
    let is_certain = found.is_some();
    let (stored, mut values) = match found {
        Some(found) => serde_json::from_value::<(Vec<bool>, Vec<String>)>(found).ok()?,
        None => by_statistics(compared, facts.in_statistics?)?,
    };
    if values.len() > MOST_VALUES {
        return None;
    }
    let missing = compared.texts.iter().zip(stored).filter(|(_, is_stored)| !is_stored);
    let missing = Vec::from_iter(missing.map(|(text, _)| text.as_str()));
    values.retain(|value| value.len() <= LONGEST_VALUE && is_harmless(value));
    // A view or a generated column can show a secret under another name. There a value is shown only if
    // the caller has all but written it.
    if !facts.is_original {
        values.retain(|value| missing.iter().any(|text| folded(text) == folded(value)));
    }
    let near = Vec::from_iter(missing.iter().flat_map(|text| nearest_values(text, &values)));
    let list = |texts: &[&str]| {
        Vec::from_iter(texts.iter().map(|it| sql_literal(&shortened(it, LONGEST_VALUE)))).join(", ")
    };
    let instead = match (&near[..], common(&values)) {
        ([], _) if !is_certain => return None,
        ([], common) if common.is_empty() => String::new(),
        ([], common) if common.len() == values.len() => format!("; it has {}", list(&common)),
        ([], common) => format!("; its most common values are {}", list(&common)),
        (near, _) => format!("; the nearest stored: {}", list(near)),
    };
    let is_pattern = compared.operator != "=";
    let fact = match is_certain {
        true if is_pattern => "matches nothing in",
        true => "is not in",
        false => "is not among the values that the statistics know of",
    };
    (!missing.is_empty()).then(|| format!("{} {fact} {}{instead}.", list(&missing), compared.name))
}

/// For a table that is too large to be searched in time.
fn by_statistics(compared: &Compared, values: Vec<String>) -> Option<(Vec<bool>, Vec<String>)> {
    let is_plain = compared.operator == "=" && plain_column(&compared.expression).is_some();
    let is_stored = |text: &String| values.iter().any(|value| value.trim_end() == text.trim_end());
    is_plain.then(|| (compared.texts.iter().map(is_stored).collect(), values.clone()))
}

/// Without case, spaces, punctuation and wildcards.
fn folded(text: &str) -> String {
    text.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn nearest_values<'v>(text: &str, values: &'v [String]) -> Vec<&'v str> {
    let all = || values.iter().map(String::as_str);
    let initials = |text: &str| {
        let words = text.split([' ', '-', '_']).filter(|word| !["of", "and", "the"].contains(word));
        Some(folded(&String::from_iter(words.filter_map(|word| word.chars().next()))))
            .filter(|it| it.len() > 1)
    };
    let is_short_form = |short: &str, long: &str| {
        initials(long)
            .is_some_and(|it| folded(short).starts_with(&it) && folded(short).len() <= it.len() + 1)
    };
    let same = Vec::from_iter(all().filter(|value| folded(value) == folded(text)));
    let mut near = if same.is_empty() {
        let short_forms =
            all().filter(|value| is_short_form(value, text) || is_short_form(text, value));
        short_forms.chain(nearest(text.trim_matches('%'), all())).collect()
    } else {
        same
    };
    near.dedup();
    near.truncate(3);
    near
}

fn common(values: &[String]) -> Vec<&str> {
    let mut bytes = 0;
    let fits = |value: &&str| {
        bytes += value.len() + "'', ".len();
        bytes <= LISTED_BYTES
    };
    values.iter().map(String::as_str).take_while(fits).collect()
}
