//! The smallest trees that connect some nodes of a graph, by Dreyfus and Wagner's method.

use std::collections::{BTreeSet, VecDeque};

pub const MOST_TREES: usize = 10;
/// One tree can be derived in many ways, so the search for more has to stop somewhere.
const MOST_DERIVATIONS: usize = 2000;
/// The work is three to the power of the wanted nodes, times the size of the graph.
const MOST_STEPS: f64 = 1e9;
const FAR: u32 = u32::MAX / 2;

pub struct Graph {
    /// For each node, its neighbours and the numbers of the edges to them.
    neighbours: Vec<Vec<(usize, usize)>>,
}

impl Graph {
    pub fn new(nodes: usize, edges: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut neighbours = vec![Vec::new(); nodes];
        for (edge, (a, b)) in edges.enumerate() {
            neighbours[a].push((b, edge));
            neighbours[b].push((a, edge));
        }
        Self { neighbours }
    }

    pub fn neighbours(&self, node: usize) -> &[(usize, usize)] {
        &self.neighbours[node]
    }

    /// Trees from `root` to all of `others`, each as the numbers of its edges; one more than
    /// [`MOST_TREES`] at most. `None` if there are too many `others` to try.
    pub async fn connect(&self, root: usize, others: &[usize]) -> Option<BTreeSet<Vec<usize>>> {
        if 3_f64.powi(others.len() as i32) * self.neighbours.len() as f64 > MOST_STEPS {
            return None;
        }
        let sizes = self.sizes(others).await;
        let all = sizes.len() - 1;
        let (mut trees, mut derivations) = (BTreeSet::new(), 0);
        // Each entry is how many of `edges` it keeps, the edge that it adds, and the subtrees
        // (nodes to reach, from where) still owed.
        let mut stack =
            Vec::from_iter((sizes[all][root] < FAR).then(|| (0, None, vec![(all, root)])));
        let mut edges = Vec::new();
        while let Some((kept, added, mut owed)) = stack.pop()
            && trees.len() <= MOST_TREES
            && derivations < MOST_DERIVATIONS
        {
            edges.truncate(kept);
            edges.extend(added);
            owed.retain(|&(set, node)| sizes[set][node] > 0);
            let Some((set, node)) = owed.pop() else {
                let mut tree = edges.clone();
                tree.sort_unstable();
                trees.insert(tree);
                derivations += 1;
                continue;
            };
            let size = sizes[set][node];
            let steps =
                self.neighbours[node].iter().filter(|(next, _)| sizes[set][*next] + 1 == size);
            for &(next, edge) in steps.take(MOST_TREES + 1) {
                stack.push((edges.len(), Some(edge), [&owed[..], &[(set, next)]].concat()));
            }
            for (a, b) in halves(set).filter(|&(a, b)| sizes[a][node] + sizes[b][node] == size) {
                stack.push((edges.len(), None, [&owed[..], &[(a, node), (b, node)]].concat()));
            }
        }
        Some(trees)
    }

    /// For each subset of `wanted`, as a bit set, and each node: the fewest edges that connect them.
    async fn sizes(&self, wanted: &[usize]) -> Vec<Vec<u32>> {
        let mut sizes: Vec<Vec<u32>> = vec![Vec::new()];
        for set in 1_usize..1 << wanted.len() {
            let mut best = vec![FAR; self.neighbours.len()];
            if set.is_power_of_two() {
                best[wanted[set.ilog2() as usize]] = 0;
            }
            for (a, b) in halves(set) {
                for ((best, a), b) in best.iter_mut().zip(&sizes[a]).zip(&sizes[b]) {
                    *best = (a + b).min(*best);
                }
            }
            let mut starts: Vec<_> =
                best.iter().copied().zip(0..).filter(|start| start.0 < FAR).collect();
            starts.sort_unstable();
            // Nodes are taken nearest first from both queues, so none enters the second twice.
            let (mut starts, mut queue) = (VecDeque::from(starts), VecDeque::new());
            while let Some((_, node)) = starts
                .pop_front_if(|start| queue.front().is_none_or(|first| *start <= *first))
                .or_else(|| queue.pop_front())
            {
                for &(next, _) in &self.neighbours[node] {
                    if best[node] + 1 < best[next] {
                        best[next] = best[node] + 1;
                        queue.push_back((best[next], next));
                    }
                }
            }
            sizes.push(best);
            // It can take seconds, in which other calls and the timeout need their turn.
            tokio::task::yield_now().await;
        }
        sizes
    }
}

/// Each way to split a bit set in two.
fn halves(set: usize) -> impl Iterator<Item = (usize, usize)> {
    let smaller = move |part: &usize| Some(part.checked_sub(1)? & set);
    let parts = std::iter::successors(smaller(&set), smaller);
    parts.map(move |part| (part, set ^ part)).take_while(|(part, rest)| part > rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn trees(edges: &[(usize, usize)], others: &[usize]) -> Vec<Vec<usize>> {
        Vec::from_iter(Graph::new(10, edges.iter().copied()).connect(0, others).await.unwrap())
    }

    #[tokio::test]
    async fn a_shared_hub_beats_the_shortest_paths_between_pairs() {
        let edges = [(0, 4), (4, 1), (1, 5), (5, 2), (0, 3), (1, 3), (2, 3)];
        assert_eq!(trees(&edges, &[1, 2]).await, [[4, 5, 6]]);
    }

    #[tokio::test]
    async fn parallel_edges_are_separate_ways_and_islands_have_none() {
        let edges = [(0, 1), (0, 1), (1, 2), (8, 9)];
        assert_eq!(trees(&edges, &[2]).await, [[0, 2], [1, 2]]);
        assert!(trees(&edges, &[2, 9]).await.is_empty());
    }
}
