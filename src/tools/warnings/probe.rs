//! What all the checks share: reading the tables of a plan again, and asking in one round trip.

use std::collections::BTreeSet;

use crate::base::names::TableName;
use crate::base::text::sql_name;
use crate::db::{Answer, Batch, Sql, Target};
use crate::schema::plans::expression::columns;
use crate::schema::plans::node::{ONE_PROCESS, Source};

/// Each partition costs a probe time to plan.
const MOST_TABLES: usize = 100;
const MOST_WARNINGS: usize = 4;

pub struct Check {
    /// The quickest first.
    pub probes: Vec<Sql>,
    /// Makes the warning from the probes' answers.
    pub verdict: Box<dyn FnOnce(Vec<Answer>) -> Option<String> + Send>,
}

/// Time may run out, so every check's first probe goes before any second one.
pub async fn run(target: &Target<'_>, checks: Vec<Check>, mark: fn(Sql) -> Sql) -> Vec<String> {
    let (mut probes, mut verdicts) = (Vec::new(), Vec::new());
    for (number, Check { probes: own, verdict }) in checks.into_iter().enumerate() {
        probes.extend(own.into_iter().enumerate().map(|(turn, sql)| (turn, number, mark(sql))));
        verdicts.push((verdict, Vec::new()));
    }
    probes.sort_by_key(|(turn, ..)| *turn);
    let (owners, queries): (Vec<_>, Vec<_>) =
        probes.into_iter().map(|(_, number, sql)| (number, sql)).unzip();
    let batch = Batch { queries: &queries, settings: &[ONE_PROCESS], after: None };
    let answers = if queries.is_empty() { Vec::new() } else { target.ask_in_time(batch).await };
    owners.into_iter().zip(answers).for_each(|(number, answer)| verdicts[number].1.push(answer));
    let mut warnings = Vec::new();
    for warning in verdicts.into_iter().filter_map(|(verdict, answers)| verdict(answers)) {
        let warning = format!("Warning: {warning}");
        if !warnings.contains(&warning) && warnings.len() < MOST_WARNINGS {
            warnings.push(warning);
        }
    }
    warnings
}

/// A `FROM` list with the columns that `expressions` use. With `row_id`, each source also has the column
/// `apm_row`, which tells its rows apart.
pub fn from_list<'s>(
    sources: impl Iterator<Item = &'s Source>,
    expressions: &[&String],
    row_id: Option<&str>,
) -> String {
    let used = Vec::from_iter(expressions.iter().flat_map(|it| columns(it)));
    let item = |Source { alias, tables }: &Source| {
        let own = used.iter().filter(|column| column.alias == *alias).map(|it| sql_name(&it.name));
        let names = BTreeSet::from_iter(own);
        let select = |(number, table): (usize, &TableName)| {
            let id = row_id.map(|id| format!("pg_catalog.concat({number}, ' ', {id}) AS apm_row"));
            let list = Vec::from_iter(id.into_iter().chain(names.iter().cloned())).join(", ");
            format!(
                "SELECT {list} FROM ONLY {}.{}",
                sql_name(&table.schema),
                sql_name(&table.table)
            )
        };
        let selects = Vec::from_iter(tables.iter().enumerate().map(select));
        format!("({}) {}", selects.join(" UNION ALL "), sql_name(alias))
    };
    Vec::from_iter(sources.map(item)).join(", ")
}

pub fn can_read(source: &Source) -> bool {
    source.tables.len() <= MOST_TABLES
}

pub fn all_of(conditions: &[&String]) -> String {
    Vec::from_iter(conditions.iter().map(|it| format!("({it})")).chain(["true".into()]))
        .join(" AND ")
}

/// What a warning calls it. Partitions go by the name that the query has for their table.
pub fn name_of(source: &Source) -> &str {
    match &source.tables[..] {
        [only] => &only.table,
        _ => &source.alias,
    }
}
