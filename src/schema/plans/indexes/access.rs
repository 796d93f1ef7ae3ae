//! How a plan gets at one of its tables: all that an index on that table could take over.

use crate::base::lexer::tokens;
use crate::base::names::TableName;
use crate::schema::plans::expression::{
    Comparison, bare, calls, can_run_again, columns, parts, plain_column, realiased,
};
use crate::schema::plans::node::{Node, Scan};

pub struct Access {
    /// Of a partitioned table, one of its partitions.
    pub table: TableName,
    pub searches: Vec<Search>,
    /// What its rows are sorted by, each as an index would name it, with any `DESC`.
    pub order: Vec<String>,
    /// The conditions that hold whatever the parameters are, such as `deleted_at IS NULL`.
    pub fixed_conditions: Vec<String>,
    /// Every column that the statement uses, by its name and as SQL writes it.
    pub columns: Vec<(String, String)>,
    pub is_sequential: bool,
    /// How many of its rows are wanted in the end.
    pub fewest_rows: f64,
}

/// A comparison that an index could answer.
pub struct Search {
    pub kind: SearchKind,
    /// The column, or the expression in brackets, as an index would name it.
    pub key: String,
    /// The name of that column.
    pub column: Option<String>,
    /// The parameter that it is compared with.
    pub parameter: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SearchKind {
    Equal,
    Above,
    Below,
    /// It equals a column of another table.
    Joined,
    /// It is one side of an `OR`, and so needs an index of its own.
    Alternative,
}

impl Access {
    pub fn all(plan: &Node) -> Vec<Self> {
        let scans = plan.scans();
        // A scan may pass on whole rows because that is cheaper, so only the steps above it show what is used.
        let steps = plan.steps().into_iter().filter(|step| step.scan().is_none());
        let steps = Vec::from_iter(steps);
        let of_scans = scans.iter().flat_map(|(scan, _)| &scan.conditions).map(String::as_str);
        let conditions =
            Vec::from_iter(steps.iter().flat_map(|step| step.conditions()).chain(of_scans));
        let outputs = steps.iter().copied().chain([plan]).flat_map(|step| &step.output);
        let used = Vec::from_iter(outputs.map(String::as_str).chain(conditions.iter().copied()));
        let access = |(scan, fewest_rows): &(Scan, f64)| {
            let alias = &scan.source.alias;
            let fixed = scan.conditions.iter().filter(|it| is_fixed(it, alias));
            Self {
                table: scan.source.tables[scan.source.tables.len() / 2].clone(),
                searches: conditions.iter().flat_map(|it| searches(it, alias)).collect(),
                order: steps.iter().find_map(|step| order(step, alias)).unwrap_or_default(),
                fixed_conditions: fixed.map(|it| realiased(it, alias, None)).collect(),
                columns: used_columns(&used, alias),
                is_sequential: scan.is_sequential,
                fewest_rows: *fewest_rows,
            }
        };
        scans.iter().map(access).collect()
    }
}

fn used_columns(expressions: &[&str], alias: &str) -> Vec<(String, String)> {
    let of = |text: &&str| {
        let own = columns(text).into_iter().filter(|column| column.alias == alias);
        Vec::from_iter(own.map(|column| (column.name.clone(), column.name_in(text).to_owned())))
    };
    let mut all = Vec::from_iter(expressions.iter().flat_map(of));
    all.sort();
    all.dedup();
    all
}

/// How an index names an expression, if that is made from the columns of `alias` alone.
fn key(expression: &str, alias: &str) -> Option<String> {
    let all = columns(expression);
    let is_own = !all.is_empty() && all.iter().all(|column| column.alias == alias);
    (is_own && can_run_again(expression)).then(|| match plain_column(expression) {
        Some(_) => all[0].name_in(expression).into(),
        None => format!("({})", realiased(bare(expression), alias, None)),
    })
}

fn searches(condition: &str, alias: &str) -> Vec<Search> {
    let search = |comparison: Comparison| {
        let Comparison { left, operator, right, is_list } = comparison;
        let others = columns(right);
        let kind = match operator {
            _ if others.iter().any(|column| column.alias == alias) => return None,
            "=" if others.is_empty() => SearchKind::Equal,
            "=" => SearchKind::Joined,
            ">" | ">=" => SearchKind::Above,
            "<" | "<=" => SearchKind::Below,
            _ => return None,
        };
        let uncast = bare(right.split("::").next()?);
        Some(Search {
            kind,
            key: key(left, alias)?,
            column: plain_column(left).map(|column| column.name),
            parameter: uncast.strip_prefix('$').and_then(|it| it.parse().ok()).filter(|_| !is_list),
        })
    };
    let of =
        |text| Comparison::of(text).into_iter().flat_map(Comparison::both_ways).filter_map(search);
    if !tokens(condition).any(|token| token.is("OR")) {
        return of(condition).collect();
    }
    let alternative = |search| Search { kind: SearchKind::Alternative, ..search };
    parts(condition).into_iter().flat_map(of).map(alternative).collect()
}

/// A condition with a constant is left out. An index for it would serve that one value.
fn is_fixed(condition: &str, alias: &str) -> bool {
    let inner = bare(condition).trim_start_matches("NOT ");
    let tested = inner.split(" IS ").next().unwrap_or(inner);
    !inner.contains(" DISTINCT ") && plain_column(tested).is_some_and(|it| it.alias == alias)
}

/// The keys of a sort, or the argument of a lone `min` or `max`.
fn order(step: &Node, alias: &str) -> Option<Vec<String>> {
    if let [only] = &step.output[..]
        && let [call] = calls(only, &["min", "max"])[..]
    {
        return Some(vec![key(bare(call.split_at("max".len()).1), alias)?]);
    }
    // An index can be read backwards, so one direction serves both.
    let is_backwards = step.sort_keys.iter().all(|it| it.ends_with(" DESC"));
    let with_direction = |sort_key: &String| {
        let start = tokens(sort_key).find(|it| it.is("DESC") || it.is("NULLS")).map(|it| it.start);
        let (expression, direction) = sort_key.split_at(start.map_or(sort_key.len(), |it| it - 1));
        Some(key(expression, alias)? + if is_backwards { "" } else { direction })
    };
    step.sort_keys
        .iter()
        .map(with_direction)
        .collect::<Option<Vec<_>>>()
        .filter(|it| !it.is_empty())
}
