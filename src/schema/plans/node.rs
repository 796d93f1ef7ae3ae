//! One step of a plan, from `EXPLAIN (VERBOSE, FORMAT JSON)`.

use serde::Deserialize;
use serde_json::Value;

use super::expression::{conjuncts, realiased};
use crate::base::lexer::tokens;
use crate::base::names::TableName;

pub const EXPLAIN: &str = "EXPLAIN (VERBOSE, FORMAT JSON) ";

/// A parallel plan computes each aggregate in two steps, and counts rows by the worker.
pub const ONE_PROCESS: &str = "SET LOCAL max_parallel_workers_per_gather = 0";
pub const NO_PRUNING: &str = "SET LOCAL enable_partition_pruning = off";

const SCANS: [&str; 4] = ["Seq Scan", "Index Scan", "Index Only Scan", "Bitmap Heap Scan"];

/// A query in the form to explain. Within another query, each of its columns is printed with an alias,
/// even if it has only one table.
pub fn enclosed(query: &str) -> String {
    let end = tokens(query).filter(|token| !token.is(";")).last().map_or(0, |last| last.end());
    format!("SELECT * FROM ({}) apm_query", &query[..end])
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    #[serde(rename = "Node Type")]
    pub kind: String,
    #[serde(rename = "Subplan Name")]
    pub subplan_name: Option<String>,
    #[serde(rename = "Join Type")]
    pub join_type: Option<String>,
    #[serde(rename = "Schema")]
    schema: String,
    #[serde(rename = "Relation Name")]
    table: String,
    #[serde(rename = "Alias")]
    alias: String,
    #[serde(rename = "Index Name")]
    pub index: Option<String>,
    #[serde(rename = "Total Cost")]
    pub cost: f64,
    #[serde(rename = "Plan Rows")]
    pub rows: f64,
    #[serde(rename = "Output")]
    pub output: Vec<String>,
    #[serde(rename = "Sort Key")]
    pub sort_keys: Vec<String>,
    #[serde(rename = "Group Key")]
    group_keys: Vec<String>,
    #[serde(rename = "Grouping Sets")]
    grouping_sets: Vec<GroupingSet>,
    /// A step has at most one of these.
    #[serde(
        rename = "Index Cond",
        alias = "Recheck Cond",
        alias = "Hash Cond",
        alias = "Merge Cond"
    )]
    matching: Option<String>,
    #[serde(rename = "Join Filter")]
    join_filter: Option<String>,
    #[serde(rename = "Filter", alias = "One-Time Filter")]
    filter: Option<String>,
    #[serde(rename = "Plans")]
    children: Vec<Node>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupingSet {
    #[serde(rename = "Group Keys", alias = "Hash Keys")]
    keys: Vec<Vec<String>>,
}

/// What the plan reads under one alias.
#[derive(Clone, Debug)]
pub struct Source {
    pub alias: String,
    /// One table, or the partitions or children of one.
    pub tables: Vec<TableName>,
}

pub struct Scan {
    pub source: Source,
    pub conditions: Vec<String>,
    /// It reads every row of a table.
    pub is_sequential: bool,
}

impl Node {
    /// `None` for a plan that nests too deep to read.
    pub fn of(explained: &Value) -> Option<Self> {
        match explained {
            // JSON arrives as text if a double cannot hold one of its numbers, such as the query's identifier.
            Value::String(text) => Self::of(&serde_json::from_str(text).ok()?),
            _ => Self::deserialize(&explained[0]["Plan"]).ok(),
        }
    }

    /// Itself and every step below it, those of subplans too.
    pub fn steps(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.children.iter().flat_map(Self::steps)).collect()
    }

    /// The steps whose rows it reads, the outer one first.
    pub fn inputs(&self) -> Vec<&Self> {
        self.children.iter().filter(|child| child.subplan_name.is_none()).collect()
    }

    pub fn subplans(&self) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(|child| child.subplan_name.is_some())
    }

    /// The conditions that each of its rows meets.
    pub fn conditions(&self) -> Vec<&str> {
        let all = [&self.matching, &self.join_filter, &self.filter];
        all.into_iter().flatten().flat_map(|it| conjuncts(it)).collect()
    }

    /// What it computes or tests.
    pub fn expressions(&self) -> impl Iterator<Item = &str> {
        self.output.iter().map(String::as_str).chain(self.conditions())
    }

    /// With grouping sets, the keys of them all.
    pub fn group_keys(&self) -> Vec<String> {
        let of_sets = self.grouping_sets.iter().flat_map(|set| &set.keys).flatten();
        self.group_keys.iter().chain(of_sets).cloned().collect()
    }

    pub fn is_append(&self) -> bool {
        self.kind.ends_with("Append")
    }

    /// What it reads, if it is the scan of a table, or appends those of a table's partitions.
    pub fn scan(&self) -> Option<Scan> {
        let parts = if self.is_append() { self.inputs() } else { vec![self] };
        let first = parts.first()?;
        // The steps above know a partitioned table as `orders`, and its partitions are `orders_1` and so on.
        // The first branch of a `UNION ALL` has no such number.
        let alias_of = |part: &Self| match self.is_append() {
            true => {
                let (parent, number) = part.alias.rsplit_once('_')?;
                number.parse::<u32>().ok().map(|_| parent.to_owned())
            }
            false => Some(part.alias.clone()),
        };
        let alias = alias_of(first)?;
        let is_part =
            |part: &&Self| SCANS.contains(&&*part.kind) && alias_of(part).as_ref() == Some(&alias);
        let conditions = first.conditions().into_iter();
        parts.iter().all(is_part).then(|| Scan {
            conditions: conditions.map(|it| first.as_part_of(&alias, it)).collect(),
            is_sequential: parts.iter().any(|part| part.kind == "Seq Scan"),
            source: Source {
                tables: parts
                    .iter()
                    .map(|part| TableName::new(&part.schema, &part.table))
                    .collect(),
                alias: alias.clone(),
            },
        })
    }

    /// An expression of this scan of a partition, as the steps above would write it.
    pub fn as_part_of(&self, parent: &str, expression: &str) -> String {
        realiased(expression, &self.alias, Some(parent))
    }

    /// Every scan in it or below it, each with the fewest rows that a join or limit above it leaves.
    pub fn scans(&self) -> Vec<(Scan, f64)> {
        let subplans = self.subplans().flat_map(Self::scans);
        if let Some(scan) = self.scan() {
            return [(scan, self.rows)].into_iter().chain(subplans).collect();
        }
        let narrows = self.join_type.is_some() || self.kind == "Limit";
        let most = if narrows { self.rows } else { f64::MAX };
        let below = self.inputs().into_iter().flat_map(Self::scans);
        below.map(|(scan, rows)| (scan, rows.min(most))).chain(subplans).collect()
    }
}
