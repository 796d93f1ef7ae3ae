//! How two readings of the same objects differ, and how that is shown. Nothing here talks to Postgres.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::object::{Definitions, Kind, Method, Object, unquoted};
use crate::base::text::shortened;

/// The characters that are shown of a definition.
const LONGEST_DEFINITION: usize = 500;

/// An object before and after. At least one of the two is there.
#[derive(Clone, Deserialize, Serialize)]
pub struct ObjectChange {
    pub before: Option<Object>,
    pub after: Option<Object>,
}

/// An entry of `schemaDiff`.
#[derive(Clone, Debug, Serialize)]
pub struct SchemaChange {
    pub op: &'static str,
    pub kind: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
}

/// `compared` has the keys of the top objects that were read `after`, or are gone.
pub fn changes(
    before: &Definitions,
    after: &Definitions,
    compared: &HashSet<String>,
) -> Vec<ObjectChange> {
    let twin = |side: &Definitions, object: &Object| {
        side.get(&object.key).filter(|it| it.kind == object.kind).cloned()
    };
    let old = before.iter().filter(|it| compared.contains(&before.top(it).key));
    let old = old.map(|it| ObjectChange { before: Some(it.clone()), after: twin(after, it) });
    let new = after.iter().filter(|it| twin(before, it).is_none());
    let new = new.map(|it| ObjectChange { before: None, after: Some(it.clone()) });
    old.filter(ObjectChange::is_real).chain(new).collect()
}

impl ObjectChange {
    /// As it is afterwards, if it is still there.
    pub fn object(&self) -> &Object {
        self.after.as_ref().or(self.before.as_ref()).expect("a change has an object")
    }

    /// A definition also reads differently when something that it names is renamed. Its row then stays the same.
    fn is_real(&self) -> bool {
        let (Some(old), Some(new)) = (&self.before, &self.after) else { return true };
        let type_oid = |object: &Object| object.column().map(|it| it.type_oid);
        // After a table has been swapped for a copy, a sequence has another owner of the same name.
        let has_new_owner = new.key.ends_with("/owned by") && old.xmin != new.xmin;
        has_new_owner
            || (old.xmin != new.xmin || !has_own_row(new))
                && (&old.own, &old.schema, &old.definition, type_oid(old))
                    != (&new.own, &new.schema, &new.definition, type_oid(new))
    }

    pub fn is_by_another_session(&self) -> bool {
        self.after.as_ref().is_some_and(|it| has_own_row(it) && !it.is_ours)
    }
}

fn has_own_row(object: &Object) -> bool {
    !matches!(object.kind, Kind::Other | Kind::Setting)
}

/// The first object that no statement could put back.
pub fn irreversible(changes: &[ObjectChange]) -> Option<&Object> {
    let (made, dropped) =
        (keys(changes, |it| it.before.is_none()), keys(changes, |it| it.after.is_none()));
    let follows_parent = |object: &Object, parents: &HashSet<&str>| {
        object.parent.as_deref().is_some_and(|it| parents.contains(it))
    };
    // An enum's values and a view's columns come back with its definition.
    let is_implied = |object: &Object| {
        object.kind == Kind::Label || object.kind == Kind::Column && object.facts.is_none()
    };
    let is_generated = |object: &Object| object.column().map(|it| it.is_generated);
    let is_lost = |change: &&ObjectChange| match (&change.before, &change.after) {
        (None, Some(new)) if new.kind == Kind::Owner => {
            new.change == Method::Never && !follows_parent(new, &made)
        }
        (None, Some(new)) => {
            new.remove.is_empty() && !follows_parent(new, &made) && !is_implied(new)
        }
        (Some(old), None) if old.kind == Kind::Grant && old.change == Method::Never => true,
        (Some(old), None) => {
            old.make.is_empty() && !follows_parent(old, &dropped) && !is_implied(old)
        }
        (Some(old), Some(new)) => {
            let is_fixed = [old.change, new.change].contains(&Method::Never) || old.make.is_empty();
            old.definition != new.definition && is_fixed || is_generated(old) != is_generated(new)
        }
        (None, None) => false,
    };
    changes.iter().find(is_lost).map(ObjectChange::object)
}

fn keys(changes: &[ObjectChange], is_wanted: impl Fn(&ObjectChange) -> bool) -> HashSet<&str> {
    changes.iter().filter(|it| is_wanted(it)).map(|it| it.object().key.as_str()).collect()
}

/// What is made shows without its parts, and what is dropped only with those that have a name of their own.
/// An object that is dropped and made again shows as altered, or not at all.
pub fn shown(changes: &[ObjectChange]) -> Vec<SchemaChange> {
    let (made, dropped) =
        (keys(changes, |it| it.before.is_none()), keys(changes, |it| it.after.is_none()));
    let gone = changes.iter().filter(|it| it.after.is_none()).map(ObjectChange::object);
    let gone = HashMap::<_, _>::from_iter(gone.map(|it| ((it.kind, &it.name), it)));
    let fresh = changes.iter().filter(|it| it.before.is_none()).map(ObjectChange::object);
    let fresh = HashSet::<_>::from_iter(fresh.map(|it| (it.kind, &it.name)));
    let serials = serials_of_new_tables(changes, &made);
    let mut entries = Vec::new();
    for change in changes {
        let object = change.object();
        let has_parent_in =
            |keys: &HashSet<&str>| object.parent.as_deref().is_some_and(|it| keys.contains(it));
        let is_named_part = matches!(
            object.kind,
            Kind::Constraint
                | Kind::ForeignKey
                | Kind::Index
                | Kind::Trigger
                | Kind::Rule
                | Kind::Policy
        );
        // A table or column that is made again has lost its values.
        let is_same_if_remade = !matches!(object.kind, Kind::Table | Kind::Column);
        let id = (object.kind, &object.name);
        let (before, after) = match (&change.before, &change.after) {
            _ if object.kind == Kind::Label
                || object.kind == Kind::Column && object.facts.is_none() =>
            {
                continue;
            }
            (None, _) if has_parent_in(&made) || serials.contains(object.key.as_str()) => continue,
            (_, None) if has_parent_in(&dropped) && !is_named_part => continue,
            (_, None) if is_same_if_remade && fresh.contains(&id) => continue,
            (None, Some(new)) if is_same_if_remade => (gone.get(&id).copied(), Some(new)),
            (before, after) => (before.as_ref(), after.as_ref()),
        };
        entries.extend(entry(before, after).map(|entry| (object.kind, entry)));
    }
    entries.sort_by_key(|(kind, _)| *kind);
    entries.into_iter().map(|(_, entry)| entry).collect()
}

/// The keys of the sequences that fill a column of a new table and belong to it, and so are among that table's parts.
fn serials_of_new_tables<'c>(
    changes: &'c [ObjectChange],
    made: &HashSet<&str>,
) -> HashSet<&'c str> {
    let new = || changes.iter().filter(|it| it.before.is_none()).map(ObjectChange::object);
    let by_key = HashMap::<_, _>::from_iter(new().map(|it| (&it.key, it)));
    let owner_of =
        |sequence: &Object| Some(&by_key.get(&format!("{}/owned by", sequence.key))?.definition);
    let columns = new().filter(|it| {
        it.kind == Kind::Column && it.parent.as_deref().is_some_and(|it| made.contains(it))
    });
    let defaults = HashMap::<_, _>::from_iter(columns.filter_map(|it| {
        Some((&it.name, &by_key.get(&format!("{}/default", it.key))?.definition))
    }));
    let fills_its_owner = |it: &&Object| {
        owner_of(it)
            .and_then(|column| defaults.get(column))
            .is_some_and(|default| default.contains(&it.name))
    };
    let sequences = new().filter(|it| it.kind == Kind::Sequence);
    sequences.filter(fills_its_owner).map(|it| it.key.as_str()).collect()
}

fn entry(before: Option<&Object>, after: Option<&Object>) -> Option<SchemaChange> {
    let object = after.or(before)?;
    let text = |it: &Object| match it.kind {
        Kind::Table => it.make.concat(),
        _ => it.definition.clone(),
    };
    let (op, mut old, mut new) = match (before, after) {
        (Some(old), Some(new)) if (&old.own, &old.schema) != (&new.own, &new.schema) => {
            let [old, new] = [(old, new), (new, old)].map(|(it, other)| {
                match it.definition == other.definition {
                    true => it.name.clone(),
                    false => format!("{} {}", it.name, it.definition),
                }
            });
            ("alter", Some(old), Some(new))
        }
        (Some(old), Some(new)) if old.definition == new.definition => return None,
        (Some(old), Some(new)) => ("alter", Some(text(old)), Some(text(new))),
        (Some(old), None) => ("drop", Some(text(old)), None),
        (None, _) => ("create", None, Some(text(object))),
    };
    for side in [&mut old, &mut new] {
        *side =
            side.take().filter(|it| !it.is_empty()).map(|it| shortened(&it, LONGEST_DEFINITION));
    }
    Some(SchemaChange {
        op,
        kind: object.kind.word(),
        name: object.name.clone(),
        before: old,
        after: new,
    })
}

/// An object or a column that statements name, and that is no longer what it was.
#[derive(Clone, Debug)]
pub struct Affected {
    /// The name of the object, or of the column's table, as it was.
    pub object: String,
    pub oid: u32,
    pub column: Option<String>,
    /// Nothing has that name any longer.
    pub is_gone: bool,
}

/// A new function or column can break a statement too, by making a name ambiguous.
pub fn affected(
    before: &Definitions,
    after: &Definitions,
    changes: &[ObjectChange],
) -> Vec<Affected> {
    let named = after.by_name();
    let affected = |change: &ObjectChange| {
        let object = change.before.as_ref().unwrap_or(change.object());
        let top = match object.kind {
            Kind::Column => before.get(object.parent.as_ref()?)?,
            Kind::Function => object,
            kind if kind.is_top() => change.before.as_ref()?,
            _ => return None,
        };
        // The name of a function has its arguments, and one with others may serve the same calls.
        let is_there = |it: &Object| {
            named.contains_key(&(it.kind, it.name.as_str()))
                || it.kind == Kind::Function
                    && after.iter().any(|new| new.kind == it.kind && new.own == it.own)
        };
        // A table that is gone stands for its columns.
        (object.kind != Kind::Column || is_there(top)).then(|| Affected {
            object: unquoted(&top.own),
            oid: top.address().0.1,
            column: (object.kind == Kind::Column).then(|| unquoted(&object.own)),
            is_gone: !is_there(object),
        })
    };
    changes.iter().filter_map(affected).filter(|it| !it.object.is_empty()).collect()
}
