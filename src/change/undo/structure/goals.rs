//! What each object should be after the undo, and the statements that lead there. Nothing here talks to Postgres.
//!
//! The goal is the database as it is now, with the record's changes reversed. As with rows, the order of the
//! statements only makes the way short: one that fails is planned again after the next reading.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::statements::{self, Task};
use crate::base::error::ToolError;
use crate::change::journal::records::refused;
use crate::db::{
    Address, Anchor, Definitions, Kind, Method, Object, ObjectChange, StructureRecord,
};

/// Why an undo must not commit, as a clause.
pub type Obstacle = String;

const MOST_NAMED: usize = 10;

pub fn refusal(mut obstacles: Vec<Obstacle>) -> ToolError {
    let more = obstacles.len().saturating_sub(MOST_NAMED);
    obstacles.truncate(MOST_NAMED);
    obstacles.extend((more > 0).then(|| format!("there are {more} more obstacles")));
    refused(&format!("cannot undo: {}.", obstacles.join("; ")))
}

pub struct Goals<'r> {
    record: &'r StructureRecord,
    goals: Vec<Goal>,
    /// The keys of the objects that have to go.
    doomed: HashSet<String>,
    /// The parts of a doomed object are dropped first, as the foreign keys of a circle have to be.
    drops_parts: bool,
    /// Names have been given back, so what is now printed in definitions is what has to stay.
    has_settled_names: bool,
    spare_names: u32,
    /// The `xmin` that each object had once the names were back.
    first_versions: HashMap<String, u32>,
    /// The keys of the types that are dropped to be made again.
    rebuilt_types: HashSet<String>,
}

struct Goal {
    object: Object,
    /// Of the object that stands for it now.
    key: Option<String>,
    is_recorded: bool,
    /// It has to have its definition. Otherwise it is none of the undo's business, and only has to survive.
    is_enforced: bool,
}

/// Before the rows can come back, their tables have to. Constraints and triggers must not be there yet.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    BeforeData,
    AfterData,
}

fn is_same(recorded: &Object, present: &Object, is_made_again: bool) -> bool {
    let is_stored_as_text = matches!(recorded.kind, Kind::Function | Kind::Comment);
    recorded.definition == present.definition
        || is_made_again
            && !is_stored_as_text
            && flattened(&recorded.definition) == flattened(&present.definition)
}

/// Postgres prints `a BETWEEN 1 AND 2 AND b` as `(((a >= 1) AND (a <= 2)) AND b)`. When it parses that again, it takes
/// the first operand's terms into the outer list. This drops the same brackets, and no others.
fn flattened(definition: &str) -> String {
    let (mut text, mut open) = (String::new(), Vec::new());
    for (at, character) in definition.char_indices() {
        let connective = |rest: &str| [" AND ", " OR "].into_iter().find(|it| rest.starts_with(it));
        match character {
            '(' => open.push((text.len(), None)),
            ')' if let Some((start, Some(own))) = open.pop()
                && text[..start].ends_with('(')
                && connective(&definition[at + 1..]) == Some(own) =>
            {
                text.remove(start);
                continue;
            }
            ' ' if let Some((_, own)) = open.last_mut() => {
                *own = own.or(connective(&definition[at..]))
            }
            _ => {}
        }
        text.push(character);
    }
    text
}

impl<'r> Goals<'r> {
    /// The addresses of the objects that the change has made, whose dependents have to be among those read at the
    /// start. Without a reading of `now`, they are the recorded ones.
    pub fn made(record: &StructureRecord, now: Option<&Definitions>) -> Vec<(Address, u32)> {
        let named = now.map(Definitions::by_name);
        let made = record
            .changes
            .iter()
            .filter(|it| it.before.is_none())
            .filter_map(|it| it.after.as_ref());
        let holds_more =
            |it: &&Object| matches!(it.kind, Kind::Table | Kind::Column | Kind::Extension);
        made.filter(holds_more)
            .filter_map(|it| {
                named.as_ref().map_or(Some(it), |named| named.get(&(it.kind, &it.name)).copied())
            })
            .map(Object::address)
            .collect()
    }

    /// Fails with everything that has been made or changed since, and is in the way.
    pub fn new(record: &'r StructureRecord, now: &Definitions) -> Result<Self, Vec<Obstacle>> {
        let (named, mut obstacles) = (now.by_name(), Vec::new());
        let (mut goals, mut doomed, mut recorded) = (Vec::new(), HashSet::new(), HashSet::new());
        let mut gone = Vec::new();
        for Anchor { key, kind, name, shape } in &record.anchors {
            let is_same = |it: &&Object| {
                it.key == *key || now.get(key).is_none() && now.shape(&it.key) == *shape
            };
            if named.get(&(*kind, name.as_str())).copied().filter(is_same).is_none() {
                obstacles.push(format!("{} {name} is gone, renamed or replaced", kind.word()));
            }
        }
        // An operator or a cast that comes back with its extension has a new OID, and no name to find it by.
        let dropped =
            record.changes.iter().filter(|it| it.after.is_none()).map(ObjectChange::object);
        let members = dropped.filter(|it| it.kind == Kind::Other && it.parent.is_some());
        let members = HashSet::<_>::from_iter(members.map(|it| &it.key));
        let is_member = |it: &Object| {
            members.contains(&it.key) || it.parent.as_ref().is_some_and(|it| members.contains(it))
        };
        for change in record.changes.iter().filter(|it| !is_member(it.object())) {
            let mut key = None;
            if let Some(after) = &change.after {
                let Some(&present) = named.get(&(after.kind, &after.name)) else {
                    gone.push(after);
                    continue;
                };
                let is_namesake = present.key != after.key && now.get(&after.key).is_some();
                obstacles.extend(
                    (is_namesake || after.definition != present.definition)
                        .then(|| format!("{} has changed since", after.title())),
                );
                recorded.insert(present.key.clone());
                key = Some(present.key.clone());
            }
            match &change.before {
                Some(before) => goals.push(Goal {
                    object: before.clone(),
                    key,
                    is_recorded: true,
                    is_enforced: true,
                }),
                None => doomed.extend(key),
            }
        }
        // Every object has an owner and grants, so those are worth naming only if nothing else is gone.
        let is_implied = |it: &Object| matches!(it.kind, Kind::Owner | Kind::Grant);
        let has_others = !obstacles.is_empty() || gone.iter().any(|it| !is_implied(it));
        gone.retain(|it| !(has_others && is_implied(it)));
        obstacles.extend(gone.into_iter().map(|it| format!("{} is gone or renamed", it.title())));
        let retyped = goals
            .iter()
            .filter(|it| it.object.kind == Kind::Column)
            .filter_map(|it| it.key.clone());
        let retyped = HashSet::<_>::from_iter(retyped);
        for object in now.iter().filter(|it| !recorded.contains(&it.key)) {
            let has_parent_in =
                |keys: &HashSet<String>| object.parent.as_ref().is_some_and(|it| keys.contains(it));
            if has_parent_in(&doomed) {
                obstacles
                    .push(format!("{} has been made since, and would be dropped", object.title()));
            }
            // Our own statements take these along: a REVOKE on a table its columns' grants, a new definition a view's
            // options, a conversion its column's default or comment, and a parent's index those that it has adopted.
            let is_enforced = matches!(object.kind, Kind::Grant | Kind::Setting | Kind::Comment)
                || has_parent_in(&retyped)
                || matches!(object.kind, Kind::Index | Kind::Constraint)
                    && now.has_parent_table(now.top(object));
            goals.push(Goal {
                object: object.clone(),
                key: Some(object.key.clone()),
                is_recorded: false,
                is_enforced,
            });
        }
        let missing_types =
            goals.iter().filter(|it| it.key.is_none() && it.object.kind == Kind::Type);
        let namesakes =
            missing_types.filter_map(|it| named.get(&(Kind::Type, it.object.name.as_str())));
        let rebuilt_types = namesakes.map(|it| it.key.clone()).collect();
        match obstacles.is_empty() {
            true => Ok(Self {
                record,
                goals,
                doomed,
                drops_parts: false,
                has_settled_names: false,
                spare_names: 0,
                first_versions: HashMap::new(),
                rebuilt_types,
            }),
            false => Err(obstacles),
        }
    }

    /// The tables and columns that have to go, and that can hold data.
    pub fn doomed_data<'g>(&'g self, now: &'g Definitions) -> Vec<&'g Object> {
        let doomed = self.doomed.iter().filter_map(|key| now.get(key));
        let is_own =
            |it: &Object| now.top(it).table().is_some() && !self.doomed.contains(&now.top(it).key);
        doomed.filter(|it| it.table().is_some() || it.column().is_some() && is_own(it)).collect()
    }

    /// The tables in which a column has to get another type.
    pub fn converted_tables<'g>(&'g self, now: &'g Definitions) -> impl Iterator<Item = u32> + 'g {
        let present = self.open(now).filter_map(|(_, present)| present);
        present.filter(|it| it.column().is_some()).map(|it| it.address().0.1)
    }

    /// The tables that are there, and that get rows back. One that has been renamed is found by its goal.
    pub fn refilled_tables<'g>(&'g self, now: &'g Definitions) -> impl Iterator<Item = u32> + 'g {
        let names = HashSet::<_>::from_iter(self.record.data.iter().map(|it| &it.table));
        let goals = self
            .goals
            .iter()
            .filter(move |it| it.object.kind == Kind::Table && names.contains(&it.object.name));
        goals.filter_map(|it| Some(now.get(it.key.as_ref()?)?.address().0.1))
    }

    /// Finds each goal's object in a new reading: by its key, or by its name if it has been made again.
    pub fn bind(&mut self, now: &Definitions) -> Result<(), Obstacle> {
        self.doomed.retain(|key| now.get(key).is_some());
        for goal in &mut self.goals {
            goal.key = goal
                .key
                .take()
                .filter(|key| now.get(key).is_some_and(|it| it.kind == goal.object.kind));
        }
        let renames = self.renames(now);
        // A schema that is back must be known as such, since objects may be waiting to move into it.
        let (is_named_right, are_schemas_right) =
            (renames.is_empty(), renames.iter().all(|it| it.0.kind != Kind::Schema));
        let has_its_name =
            |it: &Goal| is_named_right || are_schemas_right && it.object.kind == Kind::Schema;
        if !self.has_settled_names {
            for goal in self.goals.iter_mut().filter(|it| !it.is_recorded) {
                goal.object =
                    goal.key.as_ref().and_then(|key| now.get(key)).unwrap_or(&goal.object).clone();
            }
            self.has_settled_names = is_named_right;
            // A rename writes an object's row too, and leaves its definition as it is.
            self.first_versions = now.iter().map(|it| (it.key.clone(), it.xmin)).collect();
        }
        let taken = HashMap::<_, _>::from_iter(
            self.goals.iter().filter_map(|it| Some((it.key.clone()?, it.is_recorded))),
        );
        let named = now.by_name();
        for goal in self.goals.iter_mut().filter(|it| it.key.is_none() && has_its_name(it)) {
            let Some(found) = named
                .get(&(goal.object.kind, &goal.object.name))
                .filter(|it| !self.doomed.contains(&it.key))
            else {
                continue;
            };
            match taken.get(&found.key) {
                Some(false) => {
                    return Err(format!(
                        "{} has been made since, and would be replaced",
                        found.title()
                    ));
                }
                Some(true) => {}
                None => goal.key = Some(found.key.clone()),
            }
        }
        self.adopt_indexes(now);
        Ok(())
    }

    /// A partition that is made again gets its parent's keys and indexes, under names that Postgres chooses. They can be
    /// neither dropped nor doubled, so each stands for a missing one of the same definition, and is then renamed.
    fn adopt_indexes(&mut self, now: &Definitions) {
        let bound =
            self.goals.iter().filter_map(|it| Some((it.object.key.clone(), it.key.clone()?)));
        let bound = HashMap::<_, _>::from_iter(bound);
        let mut taken = HashSet::<_>::from_iter(bound.values().chain(&self.doomed));
        let nameless = |it: &Object| match it.kind {
            Kind::Index => it.definition.replacen(&it.own, "", 1),
            _ => it.definition.clone(),
        };
        let is_missing = |it: &&mut Goal| {
            it.key.is_none()
                && it.is_recorded
                && matches!(it.object.kind, Kind::Index | Kind::Constraint)
        };
        for Goal { object, key, .. } in self.goals.iter_mut().filter(is_missing) {
            let Some(table) = object.parent.as_ref().and_then(|it| bound.get(it)) else { continue };
            let twin = now.parts(table).find(|it| {
                it.kind == object.kind
                    && !taken.contains(&it.key)
                    && nameless(it) == nameless(object)
            });
            taken.extend(twin.map(|it| &it.key));
            *key = twin.map(|it| it.key.clone());
        }
    }

    /// The goals that are not met, each with its object if that is there.
    fn open<'g>(
        &'g self,
        now: &'g Definitions,
    ) -> impl Iterator<Item = (&'g Object, Option<&'g Object>)> {
        self.goals.iter().filter(|it| it.is_enforced).filter_map(|goal| {
            let present = goal.key.as_ref().and_then(|key| now.get(key));
            let is_met = present.is_some_and(|it| {
                is_same(&goal.object, it, self.first_versions.get(&it.key) != Some(&it.xmin))
            });
            (!is_met).then_some((&goal.object, present))
        })
    }

    /// The objects with a wrong name or schema, each with its goal. A schema's name is a part of the names in it, and
    /// a table's of its columns', so only the outermost are given.
    fn renames<'g>(&'g self, now: &'g Definitions) -> Vec<(&'g Object, &'g Object)> {
        let recorded = self.goals.iter().filter(|it| it.is_recorded);
        let mut wrong = Vec::from_iter(
            recorded.filter_map(|it| Some((&it.object, now.get(it.key.as_ref()?)?))),
        );
        wrong
            .retain(|(goal, present)| (&goal.own, &goal.schema) != (&present.own, &present.schema));
        let depth = |it: &Object| (it.kind != Kind::Schema, !it.kind.is_top());
        let outermost = wrong.iter().map(|(goal, _)| depth(goal)).min();
        wrong.retain(|(goal, _)| Some(depth(goal)) == outermost);
        wrong
    }

    pub fn plan(&self, now: &Definitions, stage: Stage) -> Vec<Task> {
        let goes_with_parent = |it: &Object| {
            let can_block = matches!(
                it.kind,
                Kind::ForeignKey
                    | Kind::Default
                    | Kind::Policy
                    | Kind::Trigger
                    | Kind::Rule
                    | Kind::Parent
            );
            it.parent.as_ref().is_some_and(|parent| self.doomed.contains(parent))
                && !(self.drops_parts && can_block)
        };
        // A detached partition has its parent's checks as its own. Attaching it needs them, and takes them back.
        let detached = HashSet::<_>::from_iter(self.detached_tables());
        let is_needed_to_attach = |it: &Object| {
            (it.kind == Kind::NotNull
                || it.kind == Kind::Constraint && it.definition.starts_with("CHECK"))
                && it.parent.as_ref().is_some_and(|table| detached.contains(table))
        };
        let doomed = self.doomed.iter().filter_map(|key| now.get(key));
        let mut drops =
            Vec::from_iter(doomed.filter(|it| !goes_with_parent(it) && !is_needed_to_attach(it)));
        let renames = self.renames(now);
        // What is made while an old type is still there would hold on to it. A table may have to move into a schema.
        let has_old_type = !self.rebuilt_types.is_disjoint(&self.doomed);
        let mut open = Vec::from_iter(self.open(now).filter(|(goal, present)| match present {
            Some(_) => renames.is_empty(),
            None => {
                goal.kind == Kind::Schema
                    || renames.is_empty() && (goal.kind == Kind::Type || !has_old_type)
            }
        }));
        let is_remade = |it: &&Object| {
            it.change == Method::Recreate || it.column().is_some_and(|it| it.is_generated)
        };
        drops.extend(open.iter().filter_map(|(_, present)| present.filter(is_remade)));
        drops.sort_by_key(|it| Reverse((it.kind, it.address())));
        let mut tasks =
            Vec::from_iter(self.doomed_ownerships(now).chain(drops).map(statements::dropping));
        tasks.extend(renames.iter().map(|(goal, present)| statements::renaming(present, goal)));

        // An object's parts wait for it, since some come with it. A partition's index has to be there before its
        // parent's, which then adopts it. Among partitions, the lower one mostly has the higher OID.
        let missing = HashSet::<_>::from_iter(
            open.iter().filter(|(_, present)| present.is_none()).map(|(goal, _)| &goal.key),
        );
        open.retain(|(goal, _)| {
            goal.parent.as_ref().is_none_or(|it| !missing.contains(it))
                && (stage == Stage::AfterData || goal.kind < Kind::NotNull)
        });
        let places = self.goals.iter().filter(|it| it.object.kind == Kind::Parent);
        let partitions = HashSet::<_>::from_iter(places.map(|it| &it.object.parent));
        open.sort_by_key(|(goal, _)| {
            let ((_, id), column) = goal.address();
            match goal.kind {
                Kind::Constraint | Kind::Index => {
                    (goal.kind, !partitions.contains(&goal.parent), u32::MAX - id, 0)
                }
                _ => (goal.kind, false, id, column),
            }
        });
        tasks.extend(open.into_iter().filter_map(|(goal, present)| {
            match present.map(|it| (it.change, it)) {
                Some((_, present)) if is_remade(&present) => None,
                None | Some((Method::Set, _)) => Some(statements::making(goal, None)),
                Some((Method::Reset, present)) => Some(statements::making(goal, Some(present))),
                Some((Method::Convert, present)) => {
                    statements::converting(present, goal, self.record, now)
                }
                Some(_) => None,
            }
        }));
        if tasks.is_empty() && stage == Stage::AfterData {
            tasks.extend(self.strays(now).map(statements::dropping));
        }
        tasks.retain(|task| !task.is_empty());
        tasks
    }

    /// The keys of the tables that have yet to get their parent back.
    fn detached_tables(&self) -> impl Iterator<Item = &String> {
        let places =
            self.goals.iter().filter(|it| it.object.kind == Kind::Parent && it.key.is_none());
        let tables = HashSet::<_>::from_iter(places.filter_map(|it| it.object.parent.as_ref()));
        self.goals
            .iter()
            .filter(move |it| tables.contains(&it.object.key))
            .filter_map(|it| it.key.as_ref())
    }

    /// A sequence that has to stay would go with the column that owns it, as after a table has been swapped for a copy.
    fn doomed_ownerships<'g>(&self, now: &'g Definitions) -> impl Iterator<Item = &'g Object> {
        let columns =
            self.doomed.iter().filter_map(|key| now.get(key)).filter(|it| it.kind == Kind::Column);
        let columns = HashSet::<_>::from_iter(columns.map(|it| &it.name));
        let staying =
            now.iter().filter(|it| it.kind == Kind::Sequence && !self.doomed.contains(&it.key));
        let ownerships = staying.filter_map(|it| now.get(&format!("{}/owned by", it.key)));
        ownerships.filter(move |it| columns.contains(&it.definition))
    }

    /// What has come along unasked with an object that was made again, as its comment does with an extension.
    fn strays<'g>(&self, now: &'g Definitions) -> impl Iterator<Item = &'g Object> {
        let bound = HashSet::<_>::from_iter(self.goals.iter().filter_map(|it| it.key.clone()));
        let is_stray = move |it: &&Object| {
            !bound.contains(&it.key) && it.parent.as_ref().is_some_and(|it| bound.contains(it))
        };
        now.iter()
            .filter(is_stray)
            .filter(|it| !it.kind.is_top() && it.kind != Kind::Column && !it.remove.is_empty())
    }

    /// Whether every table and column is as the rows need it.
    pub fn can_take_rows(&self, now: &Definitions) -> bool {
        let holds_rows = |it: &Object| {
            matches!(it.kind, Kind::Table | Kind::Column)
                && (it.kind == Kind::Table || it.facts.is_some())
        };
        self.renames(now).is_empty() && !self.open(now).any(|(goal, _)| holds_rows(goal))
    }

    /// The first remedy when no statement passes. Returns whether it is a new one.
    pub fn drop_parts_first(&mut self) -> bool {
        !std::mem::replace(&mut self.drops_parts, true) && !self.doomed.is_empty()
    }

    /// The second: the objects that no statement can alter into their old selves, such as an enum with a new value.
    pub fn to_rebuild<'g>(&'g self, now: &'g Definitions) -> Vec<&'g Object> {
        let can_rebuild = |it: &&Object| {
            matches!(it.kind, Kind::Type | Kind::View | Kind::MaterializedView | Kind::Function)
        };
        self.open(now)
            .filter_map(|(_, present)| present)
            .filter(can_rebuild)
            .filter(|_| self.renames(now).is_empty())
            .collect()
    }

    /// Has the `roots` and the objects with the `keys`, which depend on them, dropped and made again. A column stays,
    /// and is converted once its type has made way. So do the indexes and constraints that do not name the type.
    pub fn rebuild(&mut self, now: &Definitions, roots: &[Object], keys: &HashSet<String>) {
        self.rebuilt_types
            .extend(roots.iter().filter(|it| it.kind == Kind::Type).map(|it| it.key.clone()));
        let known = HashSet::<_>::from_iter(self.goals.iter().filter_map(|it| it.key.clone()));
        for object in
            now.iter().filter(|it| !known.contains(&it.key) && !self.doomed.contains(&it.key))
        {
            let is_enforced = object.kind == Kind::Grant;
            self.goals.push(Goal {
                object: object.clone(),
                key: Some(object.key.clone()),
                is_recorded: false,
                is_enforced,
            });
        }
        let goes = |it: &Object| match it.kind {
            Kind::Table | Kind::Sequence | Kind::NotNull | Kind::Column => false,
            Kind::Constraint | Kind::ForeignKey | Kind::Index => {
                keys.contains(&it.key)
                    && roots.iter().any(|root| it.definition.contains(&root.name))
            }
            _ => keys.contains(&it.key),
        };
        let mut going = Vec::from_iter(now.iter().filter(|it| goes(it)));
        let mut gone = HashSet::new();
        while let Some(object) = going.pop() {
            going.extend(now.parts(&object.key).filter(|it| it.kind != Kind::Storage));
            gone.insert(object.key.clone());
        }
        for goal in &mut self.goals {
            let Some(key) = goal.key.clone() else { continue };
            goal.is_enforced |=
                gone.contains(&key) || keys.contains(key.trim_end_matches("/default"));
            goal.key = Some(key).filter(|key| !gone.contains(key));
        }
        self.doomed.extend(gone);
    }

    /// The third: an object that cannot go or move yet gives up a name that another has to get back.
    pub fn make_way(&mut self, now: &Definitions) -> Vec<Task> {
        let moving = self.renames(now).into_iter().map(|(_, present)| present.key.clone());
        let leaving = HashSet::<_>::from_iter(moving.chain(self.doomed.iter().cloned()));
        let named = now.by_name();
        let holder = |goal: &Goal| {
            named
                .get(&(goal.object.kind, &goal.object.name))
                .copied()
                .filter(|it| Some(&it.key) != goal.key.as_ref())
        };
        let holders = self
            .goals
            .iter()
            .filter_map(holder)
            .filter(|it| leaving.contains(&it.key) && it.kind != Kind::Label);
        let holders =
            Vec::from_iter(holders.filter(|it| {
                it.parent.as_ref().is_none_or(|parent| !self.doomed.contains(parent))
            }));
        let spare = |holder: &Object| {
            self.spare_names += 1;
            statements::renaming(
                holder,
                &Object { own: format!("apm_spare_{}", self.spare_names), ..holder.clone() },
            )
        };
        holders.into_iter().map(spare).filter(|task| !task.is_empty()).collect()
    }

    /// What is not as it should be in the end.
    pub fn unmet(&self, now: &Definitions) -> Vec<Obstacle> {
        let lost = self.goals.iter().filter(|it| !it.is_enforced && it.key.is_none());
        let lost = lost
            .map(|it| format!("{} has been made since, and would be dropped", it.object.title()));
        let left = self
            .doomed
            .iter()
            .filter_map(|key| now.get(key))
            .map(|it| format!("{} cannot be dropped", it.title()));
        let open = self
            .open(now)
            .map(|(goal, _)| goal)
            .chain(self.renames(now).into_iter().map(|(goal, _)| goal));
        let mut unmet = Vec::from_iter(
            lost.chain(open.map(|it| format!("{} does not come back as it was", it.title())))
                .chain(left),
        );
        unmet.extend(self.strays(now).map(|it| format!("{} cannot be dropped", it.title())));
        unmet
    }
}

#[cfg(test)]
mod tests {
    use super::flattened;

    #[test]
    fn only_the_brackets_that_postgres_would_drop_are_passed_over() {
        assert_eq!(flattened("((((a) AND b) AND c) AND d)"), "((a) AND b AND c AND d)");
        for kept in ["((a OR b) AND c)", "(a OR (b AND c))", "((a + b) * c)", "(NOT (a OR b) OR c)"]
        {
            assert_eq!(flattened(kept), kept);
        }
    }
}
