//! The tables and conditions below a step of a plan, as one flat join from which a query can be written.

use super::expression::{can_run_again, columns};
use super::node::{Node, Source};

/// These steps pass on the rows of their input.
const PASSING: [&str; 8] = [
    "Sort",
    "Incremental Sort",
    "Hash",
    "Materialize",
    "Memoize",
    "Result",
    "Gather",
    "Gather Merge",
];

/// An outer join counts as an inner one, which only leaves out the rows that found no partner.
#[derive(Default)]
pub struct Join {
    pub inputs: Vec<Input>,
    /// The conditions that name only `inputs`, and can be run again.
    pub conditions: Vec<String>,
    /// The other conditions.
    pub left_out: Vec<String>,
    /// Some rows come from a step that is not understood, such as a function or a `LIMIT`.
    pub has_unknown_input: bool,
}

/// One table, or a subquery that groups some.
pub struct Input {
    pub sources: Vec<Source>,
    /// What tells the rows of a subquery apart. A table has none.
    pub group_keys: Vec<String>,
}

impl Input {
    pub fn is_in(&self, expression: &str) -> bool {
        columns(expression)
            .iter()
            .any(|column| self.sources.iter().any(|it| it.alias == column.alias))
    }
}

impl Join {
    pub fn of(step: &Node) -> Self {
        let mut join = Self::default();
        join.add(step);
        let conditions = std::mem::take(&mut join.conditions);
        (join.conditions, join.left_out) =
            conditions.into_iter().partition(|it| join.can_compute(it));
        join
    }

    pub fn can_compute(&self, expression: &str) -> bool {
        let is_known = |alias: &str| self.sources().any(|source| source.alias == alias);
        can_run_again(expression) && columns(expression).iter().all(|it| is_known(&it.alias))
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> + Clone {
        self.inputs.iter().flat_map(|input| &input.sources)
    }

    fn add(&mut self, step: &Node) {
        if let Some(scan) = step.scan() {
            self.conditions.extend(scan.conditions);
            return self.inputs.push(Input { sources: vec![scan.source], group_keys: Vec::new() });
        }
        let group_keys =
            if step.kind == "Unique" { step.output.clone() } else { step.group_keys() };
        match (&step.inputs()[..], step.join_type.as_deref()) {
            // A test such as `EXISTS` repeats no row, so its side is no part of the join.
            ([kept, tested], Some("Semi" | "Anti"))
            | ([tested, kept], Some("Right Semi" | "Right Anti")) => {
                self.add(kept);
                self.leave_out(tested);
            }
            ([outer, inner], Some(_)) => [outer, inner].into_iter().for_each(|side| self.add(side)),
            ([input], _) if PASSING.contains(&&*step.kind) => self.add(input),
            ([input], _) if !group_keys.is_empty() => {
                let known = self.inputs.len();
                self.add(input);
                let sources = self.inputs.drain(known..).flat_map(|it| it.sources).collect();
                match group_keys.iter().all(|key| can_run_again(key)) {
                    true => self.inputs.push(Input { sources, group_keys }),
                    false => self.has_unknown_input = true,
                }
            }
            _ => return self.leave_out(step),
        }
        self.conditions.extend(step.conditions().into_iter().map(String::from));
    }

    /// Its conditions are kept for now, since they show which of the other inputs they narrow.
    fn leave_out(&mut self, step: &Node) {
        self.has_unknown_input = true;
        let conditions = step.steps().into_iter().flat_map(Node::conditions);
        self.conditions.extend(conditions.filter(|it| !columns(it).is_empty()).map(String::from));
    }
}
