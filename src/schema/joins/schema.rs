//! The tables as a graph whose edges are keys, and a tree of edges as a `FROM` clause.

use std::collections::{HashMap, HashSet};

use super::smallest_trees::Graph;
use crate::schema::map::model::{Key, Table};

/// How a key with a `PERIOD` compares its last column. It can match many rows either way.
const OVERLAPS: &str = "&&";

pub struct Schema<'a> {
    pub nodes: Vec<&'a Table>,
    /// The referring node, the node referred to, and their key.
    pub edges: Vec<(usize, usize, &'a Key)>,
    pub(super) graph: Graph,
}

impl<'a> Schema<'a> {
    /// A partition is used only if it is `wanted`, since a way through it would lose the rows of
    /// its siblings. Then it has its ancestors' keys. A key of its own serves the whole table too.
    pub fn new(
        nodes: Vec<&'a Table>,
        wanted: &[usize],
        keys: impl Iterator<Item = &'a Key>,
    ) -> Self {
        let mut by_oid = HashMap::<_, Vec<_>>::new();
        for (node, table) in nodes.iter().enumerate() {
            let ancestors =
                table.ancestors.iter().filter(|_| table.is_partition && wanted.contains(&node));
            for oid in ancestors.chain([&table.oid]) {
                by_oid.entry(*oid).or_default().push(node);
            }
        }
        let of = |oid| by_oid.get(&oid).into_iter().flatten().copied();
        let (mut edges, mut seen) = (Vec::new(), HashSet::new());
        for key in keys {
            let is_visible = |oid: &&u32| of(**oid).any(|node| nodes[node].oid == **oid);
            let whole = key.lineage.iter().flatten().rfind(is_visible).unwrap_or(&key.from);
            for from in of(*whole).chain(of(key.from).filter(|node| wanted.contains(node))) {
                let is_usable = |&to: &usize| {
                    let is_readable = |[a, _, b, _]: &[String; 4]| {
                        may_read(nodes[from], a) && may_read(nodes[to], b)
                    };
                    to != from
                        && key.comparisons.iter().all(is_readable)
                        && seen.insert((from, to, &key.comparisons, &key.condition))
                };
                edges.extend(of(key.to).filter(is_usable).map(|to| (from, to, key)));
            }
        }
        let graph = Graph::new(nodes.len(), edges.iter().map(|&(from, to, _)| (from, to)));
        Self { nodes, edges, graph }
    }

    /// Whether a tree follows one key of a table twice, which only pairs a row with itself.
    pub fn is_idle(&self, tree: &[usize]) -> bool {
        let mut followed = HashSet::new();
        let mut edges = tree.iter().map(|&edge| self.edges[edge]);
        edges.any(|(from, _, key)| !followed.insert((from, std::ptr::from_ref(key))))
    }

    /// A text that is the same for trees which join the same rows. The copies of a table that is
    /// named again can swap places, two tables can each refer to the other by the same columns,
    /// and a key can be declared twice with its columns in another order.
    pub fn shape(&self, node: usize, by: Option<usize>, tree: &[usize]) -> String {
        let mut parts = Vec::new();
        if let Some((from, _, key)) = by.map(|edge| self.edges[edge]) {
            let pair = |[a, _, b, _]: &[String; 4]| match from == node {
                true => format!("{a}={b}"),
                false => format!("{b}={a}"),
            };
            parts.extend(key.comparisons.iter().map(pair));
        }
        let onward = self.onward(node, by, tree);
        parts.extend(onward.map(|(next, edge)| self.shape(next, Some(edge), tree)));
        parts.sort();
        format!("{}({})", self.nodes[node].oid, parts.join(","))
    }

    /// The nodes that a tree reaches from `node`, which it came to `by` an edge, with their edges.
    pub fn onward(
        &self,
        node: usize,
        by: Option<usize>,
        tree: &[usize],
    ) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        let neighbours = self.graph.neighbours(node).iter().copied();
        neighbours.filter(move |(_, edge)| Some(*edge) != by && tree.binary_search(edge).is_ok())
    }

    /// Whether joining `node` by `edge` can repeat the rows joined so far.
    pub fn fans_out(&self, node: usize, edge: usize) -> bool {
        let (table, (from, _, key)) = (self.nodes[node], self.edges[edge]);
        let is_unique = key.is_unique && (key.lineage.is_none() || table.oid == key.from);
        let overlaps = key.comparisons.iter().any(|[_, operator, ..]| operator == OVERLAPS);
        let repeats = if node == from { !is_unique } else { key.matches_many };
        repeats || table.is_inherited() || overlaps
    }

    /// The clause for a tree of edges, and whether it can repeat rows of `root`.
    pub fn clause(&self, root: usize, tree: &[usize]) -> (String, bool) {
        let (mut clause, mut fans_out) = (String::new(), false);
        let (mut aliases, mut taken) = (HashMap::new(), HashSet::new());
        let mut spare = (2..).map(|number| format!("t{number}"));
        let mut stack = vec![(root, None)];
        while let Some((node, by)) = stack.pop() {
            let table = self.nodes[node];
            clause += if node == root { "FROM " } else { " JOIN " };
            clause += &table.qualified_name();
            let mut names = std::iter::once(table.quoted_name.clone()).chain(&mut spare);
            let alias = names.find(|name| taken.insert(name.clone()));
            let alias = alias.expect("numbers do not run out");
            if alias != table.quoted_name {
                clause += &format!(" AS {alias}");
            }
            aliases.insert(node, alias);
            if let Some(edge) = by {
                fans_out |= self.fans_out(node, edge);
                let (from, to, key) = self.edges[edge];
                let (from, to) = (&aliases[&from], &aliases[&to]);
                for (index, [a, operator, b, collate]) in key.comparisons.iter().enumerate() {
                    clause += if index == 0 { " ON " } else { " AND " };
                    clause += &format!("{from}.{a} {operator} {to}.{b}{collate}");
                }
                if let Some([column, value]) = &key.condition {
                    clause += &format!(" AND {from}.{column} = {value}");
                }
            }
            stack.extend(self.onward(node, by, tree).rev().map(|(next, edge)| (next, Some(edge))));
        }
        (clause, fans_out)
    }
}

fn may_read(table: &Table, column: &str) -> bool {
    table.column(column).is_some_and(|column| column.is_readable)
}
