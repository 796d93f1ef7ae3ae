//! The smallest trees that connect some nodes of a graph, by Dreyfus and Wagner's method.

use std::collections::VecDeque;

/// One tree can be derived in many ways, so the search for more has to stop somewhere.
const MOST_ATTEMPTS: usize = 2000;
/// The work is three to the power of the wanted nodes, times the size of the graph.
const MOST_STEPS: f64 = 1e9;
const FAR: u32 = u32::MAX / 2;

pub struct Graph {
    /// For each node, its neighbours and the numbers of the edges to them.
    neighbours: Vec<Vec<(usize, usize)>>,
}

/// The smallest trees from `root` to some other nodes.
pub struct Trees<'a> {
    graph: &'a Graph,
    pub root: usize,
    sizes: Vec<Vec<u32>>,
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

    /// `None` if there are too many `others` to try.
    pub async fn connect(&self, root: usize, others: &[usize]) -> Option<Trees<'_>> {
        if 3_f64.powi(others.len() as i32) * self.neighbours.len() as f64 > MOST_STEPS {
            return None;
        }
        Some(Trees { graph: self, root, sizes: self.sizes(others).await })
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
            starts.sort();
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

impl Trees<'_> {
    /// The fewest edges that connect `node` with all the nodes but the root.
    pub fn distance(&self, node: usize) -> usize {
        self.sizes[self.sizes.len() - 1][node] as usize
    }

    /// Those whose every step away from the root, as a node and the edge to it, is `allowed`.
    /// Each is the sorted numbers of its edges, and can come more than once.
    pub fn by(&self, allowed: impl Fn(usize, usize) -> bool) -> impl Iterator<Item = Vec<usize>> {
        let Self { graph, root, sizes } = self;
        let all = sizes.len() - 1;
        // Each entry is how many of `edges` it keeps, the edge that it adds, and the subtrees
        // (nodes to reach, from where) still owed.
        let mut stack =
            Vec::from_iter((sizes[all][*root] < FAR).then(|| (0, None, vec![(all, *root)])));
        let mut edges = Vec::new();
        // It goes down until it has a tree or meets a dead end.
        let attempt = move || loop {
            let (kept, added, mut owed) = stack.pop()?;
            edges.truncate(kept);
            edges.extend(added);
            owed.retain(|&(set, node)| sizes[set][node] > 0);
            let Some((set, node)) = owed.pop() else {
                let mut tree = edges.clone();
                tree.sort();
                return Some(Some(tree));
            };
            let (size, untried) = (sizes[set][node], stack.len());
            let steps = graph.neighbours[node].iter();
            let steps = steps.filter(|&&(to, by)| sizes[set][to] + 1 == size && allowed(to, by));
            for &(next, edge) in steps.rev() {
                stack.push((edges.len(), Some(edge), [&owed[..], &[(set, next)]].concat()));
            }
            for (a, b) in halves(set).filter(|&(a, b)| sizes[a][node] + sizes[b][node] == size) {
                stack.push((edges.len(), None, [&owed[..], &[(a, node), (b, node)]].concat()));
            }
            if stack.len() == untried {
                return Some(None);
            }
        };
        std::iter::from_fn(attempt).take(MOST_ATTEMPTS).flatten()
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
        let graph = Graph::new(10, edges.iter().copied());
        let trees = graph.connect(0, others).await.unwrap();
        Vec::from_iter(trees.by(|_, _| true).collect::<std::collections::BTreeSet<_>>())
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
