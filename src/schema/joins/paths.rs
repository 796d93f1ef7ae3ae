//! Which ways to offer, and in which order.
//!
//! The ways with the fewest joins are always candidates. Where each of them is doubtful, longer ones
//! are too. Each then gets a cost, which stands for how unlikely it is to be what was meant.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::schema::Schema;
use super::smallest_trees::Trees;
use crate::schema::map::inference::{run_together, subject_of};
use crate::schema::map::model::{Evidence, Key};

/// How many trees of one kind are weighed.
const MOST_CANDIDATES: usize = 120;
/// How many steps the search for longer ways between two tables may take.
const MOST_STEPS: usize = 50_000;
/// A longer way is shown if it costs at most this much more than the best.
const SLACK: u32 = 130;

/// The sorted numbers of its edges.
type Tree = Vec<usize>;

/// A row of the answer.
#[derive(Serialize)]
pub struct JoinPath(String, bool, bool, Option<String>);

pub struct Finder<'a> {
    pub schema: &'a Schema<'a>,
    /// The named tables, in the order given.
    pub wanted: &'a [usize],
}

impl Finder<'_> {
    /// The best `most` ways, or `None` if there are too many tables to try.
    pub async fn ways(&self, most: usize) -> Option<Vec<JoinPath>> {
        let (schema, root) = (self.schema, self.wanted[0]);
        let trees = schema.graph.connect(root, &self.wanted[1..]).await?;
        let mut found = self.smallest(&trees, |tree| !schema.is_idle(tree));
        if found.is_empty() {
            found = self.smallest(&trees, |_| true);
        }
        let Some(fewest) = found.first().map(Vec::len) else { return Some(Vec::new()) };
        if found.iter().all(|tree| self.is_doubtful(tree)) {
            match self.wanted {
                [_, end] => found.extend(self.longer(&trees, *end)),
                _ => found.extend(self.chain().await),
            }
        }
        let mut found = Vec::from_iter(found.into_iter().map(|tree| (self.cost(&tree), tree)));
        found.sort_by_key(|(cost, _)| *cost);
        let (best, mut shapes) = (found[0].0, HashSet::new());
        found.retain(|(cost, tree)| tree.len() == fewest || *cost <= best + SLACK);
        let distinct =
            found.iter().filter(|(_, tree)| shapes.insert(schema.shape(root, None, tree)));
        let way = |(_, tree): &(u32, Tree)| {
            let (clause, fans_out) = schema.clause(root, tree);
            JoinPath(clause, fans_out, self.keys(tree).any(Key::is_inferred), self.caution(tree))
        };
        Some(distinct.take(most).map(way).collect())
    }

    /// Trees of each kind are sought by themselves, or the many ways through a hub such as `users`
    /// would crowd out those that cannot fan out or that use no doubtful key.
    fn smallest(&self, trees: &Trees, is_wanted: impl Fn(&[usize]) -> bool) -> Vec<Tree> {
        let kinds: [&dyn Fn(usize, usize) -> bool; 3] = [
            &|node, edge| !self.schema.fans_out(node, edge),
            &|_, edge| !is_weak(self.schema.edges[edge].2),
            &|_, _| true,
        ];
        let (mut seen, mut found) = (HashSet::new(), Vec::new());
        for is_allowed in kinds {
            let new =
                trees.by(is_allowed).filter(|tree| is_wanted(tree) && seen.insert(tree.clone()));
            found.extend(new.take(MOST_CANDIDATES));
        }
        found
    }

    /// The ways from the root to `end` with one join more than the fewest, and no doubt about them.
    fn longer(&self, trees: &Trees, end: usize) -> Vec<Tree> {
        let length = trees.distance(trees.root) + 1;
        let (mut found, mut paths) = (Vec::new(), vec![(vec![trees.root], Tree::new())]);
        for _ in 0..MOST_STEPS {
            let Some((nodes, mut edges)) = paths.pop() else { break };
            let node = nodes[edges.len()];
            if node == end {
                edges.sort();
                let is_new = edges.len() == length && !self.schema.is_idle(&edges);
                found.extend((is_new && !self.is_doubtful(&edges)).then_some(edges));
                continue;
            }
            for &(next, edge) in self.schema.graph.neighbours(node).iter().rev() {
                if edges.len() + 1 + trees.distance(next) <= length && !nodes.contains(&next) {
                    paths.push(([&nodes[..], &[next]].concat(), [&edges[..], &[edge]].concat()));
                }
            }
        }
        found
    }

    /// Joins each table by its best way to the one before it, or else to an earlier one.
    async fn chain(&self) -> Option<Tree> {
        let (mut tree, mut joined) = (Tree::new(), HashSet::from([self.wanted[0]]));
        for (place, &next) in self.wanted.iter().enumerate() {
            if joined.contains(&next) {
                continue;
            }
            let mut paths = Vec::new();
            for &start in self.wanted[..place].iter().rev().take(3) {
                let pair = Finder { schema: self.schema, wanted: &[start, next] };
                let trees = self.schema.graph.connect(start, &[next]).await?;
                paths.extend(pair.smallest(&trees, |_| true));
                paths.extend(pair.longer(&trees, next));
            }
            // A path that meets the tree twice would close a circle.
            paths.retain(|path| self.nodes(path).intersection(&joined).count() == 1);
            let path =
                paths.into_iter().min_by_key(|path| self.cost(&[&tree[..], path].concat()))?;
            joined.extend(self.nodes(&path));
            tree.extend(path);
        }
        tree.sort();
        Some(tree)
    }

    fn keys<'t>(&'t self, tree: &'t [usize]) -> impl Iterator<Item = &'t Key> {
        tree.iter().map(|&edge| self.schema.edges[edge].2)
    }

    fn nodes(&self, tree: &[usize]) -> HashSet<usize> {
        tree.iter()
            .map(|&edge| self.schema.edges[edge])
            .flat_map(|(from, to, _)| [from, to])
            .collect()
    }

    fn is_doubtful(&self, tree: &[usize]) -> bool {
        self.keys(tree).any(is_weak)
            || self.shared_parents(tree).any(|(parent, ..)| !self.wanted.contains(&parent))
    }

    /// Each table that two others of the tree refer to, many to one, with those two. Such a join
    /// pairs every row of the one with every row of the other that has the same parent.
    fn shared_parents<'t>(
        &'t self,
        tree: &'t [usize],
    ) -> impl Iterator<Item = (usize, usize, usize)> {
        let mut first_child = HashMap::new();
        let edges =
            tree.iter().map(|&edge| self.schema.edges[edge]).filter(|(.., key)| !key.is_unique);
        edges.filter_map(move |(child, parent, _)| {
            Some((parent, first_child.insert(parent, child)?, child))
        })
    }

    /// A join over a declared key costs 100.
    fn cost(&self, tree: &[usize]) -> u32 {
        let mut cost: u32 = self.keys(tree).map(key_cost).sum();
        for (parent, ..) in self.shared_parents(tree) {
            cost += if self.wanted.contains(&parent) { 15 } else { 170 };
        }
        for node in self.nodes(tree).into_iter().filter(|node| !self.wanted.contains(node)) {
            cost += self.cost_of_passing(node, tree);
        }
        let is_joined = |pair: &[usize]| {
            let mut edges = tree.iter().map(|&edge| self.schema.edges[edge]);
            edges.any(|(from, to, _)| pair == [from, to] || pair == [to, from])
        };
        cost += 20 * self.wanted.windows(2).filter(|pair| !is_joined(pair)).count() as u32;
        let mut ordered = tree.to_vec();
        ordered.sort();
        cost + u32::from(self.schema.clause(self.wanted[0], &ordered).1)
    }

    /// A table that refers to both of its neighbours may exist to link them, as `memberships` does,
    /// or merely mention both, as a log does. The first kind is narrow, or named after them.
    fn cost_of_passing(&self, node: usize, tree: &[usize]) -> u32 {
        let edges = tree.iter().map(|&edge| self.schema.edges[edge]);
        let parents = Vec::from_iter(edges.filter(|(from, ..)| *from == node).map(|(_, to, _)| to));
        let table = self.schema.nodes[node];
        if parents.len() < 2 {
            return if table.kind == "view" { 60 } else { 10 };
        }
        let name = table.name.to_lowercase().replace('_', "");
        let is_in_name = |parent: &&usize| {
            let subject = subject_of(self.schema.nodes[**parent]);
            name.contains(
                run_together(&subject[subject.len().saturating_sub(1)..]).trim_end_matches('i'),
            )
        };
        let unnamed = 2_usize.saturating_sub(parents.iter().filter(is_in_name).count());
        let is_view = table.kind == "view";
        (12 + 8 * unnamed + 3 * table.columns.len().min(20) + 50 * usize::from(is_view)) as u32
    }

    fn caution(&self, tree: &[usize]) -> Option<String> {
        let name = |node: usize| &self.schema.nodes[node].quoted_name;
        let mut cautions = Vec::from_iter(self.shared_parents(tree).take(1).map(|(parent, a, b)| {
            let [parent, a, b] = [parent, a, b].map(name);
            format!("{a} and {b} only share {parent}: each row of one is paired with every row of the other that has the same parent.")
        }));
        let mut nullable = Vec::new();
        for (from, _, key) in tree.iter().map(|&edge| self.schema.edges[edge]) {
            let (table, first) = (name(from), &key.comparisons[0][0]);
            match (&key.condition, key.evidence) {
                (Some([column, value]), Evidence::Likeness) => {
                    cautions.push(format!("That {table}.{column} is ever {value} is a guess."));
                }
                (None, Evidence::Likeness) => {
                    cautions.push(format!("Only the name {first} suggests this join."))
                }
                (None, Evidence::Guess) => {
                    cautions.push(format!("Which table {table}.{first} refers to is a guess."))
                }
                _ => {}
            }
            let can_be_null = |name: &&String| {
                self.schema.nodes[from].column(name).is_some_and(|it| !it.is_not_null)
            };
            let columns = key.comparisons.iter().map(|[column, ..]| column);
            nullable.extend(columns.filter(can_be_null).map(|column| format!("{table}.{column}")));
        }
        if !nullable.is_empty() {
            cautions.push(format!(
                "Rows where {} is null are dropped; an outer join keeps them.",
                nullable.join(" or ")
            ));
        }
        (!cautions.is_empty()).then(|| cautions.join(" "))
    }
}

fn is_weak(key: &Key) -> bool {
    key.evidence >= Evidence::Guess || key.names_a_role
}

fn key_cost(key: &Key) -> u32 {
    let cost = match key.evidence {
        Evidence::Declared => 100,
        Evidence::Name => 105,
        Evidence::Hint => 125,
        Evidence::Guess => 200,
        Evidence::Likeness => 300,
    };
    cost + if key.names_a_role { 60 } else { 0 }
}
