//! Keys between the tables that a call names. That someone wants these two joined is evidence in
//! itself, so weaker signs count here than for the whole map.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::base::text::sql_literal;
use crate::db::oid;
use crate::schema::map::inference::{
    identifiers, is_key_like, meant_column, run_together, shared_prefix, subject_of, type_column,
};
use crate::schema::map::model::{Column, Evidence, Key, Map, Table};
use crate::schema::map::parts::Parts;
use crate::schema::map::samples::Profile;
use crate::schema::map::view::Samples;
use crate::schema::map::words::{abbreviates, lowercase};

/// Fewer values than this fit another column by chance.
const ENOUGH_VALUES: usize = 3;
/// So many columns of each table have their values compared with the other's.
const MOST_COMPARED: usize = 30;

/// A table with its sample.
#[derive(Clone, Copy)]
struct Side<'a> {
    map: &'a Map,
    index: usize,
    table: &'a Table,
    samples: &'a Samples,
}

impl<'a> Side<'a> {
    fn new(map: &'a Map, samples: &'a Samples, index: usize) -> Self {
        Self { map, index, table: &map.tables[index], samples }
    }

    fn profile(self, column: &Column) -> Option<&'a Profile> {
        let position = self.table.columns.iter().position(|it| it.number == column.number)?;
        self.samples.get(&self.index)?.columns.get(&position).filter(|it| !it.values.is_empty())
    }

    /// The columns that refer to no table yet.
    fn free_columns(self) -> impl Iterator<Item = &'a Column> {
        let keys = self.map.links_from(self.index).map(|link| &self.map.keys[link.key]);
        let taken: HashSet<_> =
            keys.flat_map(|key| &key.comparisons).map(|[name, ..]| name.as_str()).collect();
        self.table
            .columns
            .iter()
            .filter(move |it| it.r#type.can_identify() && !taken.contains(&*it.quoted()))
    }
}

/// Some types compare without regard to case.
fn folded(profile: &Profile) -> HashSet<String> {
    profile.values.iter().map(|value| value.text.to_lowercase()).collect()
}

fn is_named(text: &str, subject: &[String]) -> bool {
    run_together(&lowercase(text)) == run_together(subject)
}

/// A key as the data shows it. An inferred one is dropped if it joins nothing, or if it is half of a
/// pair such as `item_type` with `item_id`. It cannot fan out if its target has no value twice.
pub fn checked<'k>(map: &Map, samples: &Samples, key: &'k Key) -> Option<Cow<'k, Key>> {
    let end = |oid, name: &str| {
        let side =
            Side::new(map, samples, map.index_of(oid).filter(|it| samples.contains_key(it))?);
        Some((side, side.table.column(name)?))
    };
    let ([[from_column, _, to_column, _]], true) = (&key.comparisons[..], key.is_inferred()) else {
        return Some(Cow::Borrowed(key));
    };
    let Some((to, target)) = end(key.to, to_column) else { return Some(Cow::Borrowed(key)) };
    let known = to.profile(target).filter(|it| it.is_complete);
    if let (Some((from, column)), None) = (end(key.from, from_column), &key.condition) {
        let kinds =
            type_column(from.table, &Parts::of(&column.name)).and_then(|(_, it)| from.profile(it));
        let subject = subject_of(to.table);
        let is_half =
            kinds.is_some_and(|kinds| kinds.values.iter().any(|it| is_named(&it.text, &subject)));
        // The same number can be written as 1 and as 1.0.
        let is_comparable = [column, target].iter().all(|it| it.r#type.base_oid != oid::NUMERIC);
        let values =
            from.profile(column).filter(|it| is_comparable && it.values.len() >= ENOUGH_VALUES);
        if is_half
            || values
                .zip(known)
                .is_some_and(|(values, known)| folded(values).is_disjoint(&folded(known)))
        {
            return None;
        }
    }
    let matches_many = key.matches_many && known.is_none_or(|it| it.repeated > 0);
    Some(Cow::Owned(Key { matches_many, ..key.clone() }))
}

/// The best keys between each two of `tables` that have none.
pub fn between(map: &Map, samples: &Samples, tables: &[usize]) -> Vec<Key> {
    let mut keys = Vec::new();
    for (place, &a) in tables.iter().enumerate() {
        for &b in tables[..place].iter().filter(|&&b| b != a) {
            let is_linked = |from, to| {
                map.links_from(from).any(|link| {
                    link.to == to && checked(map, samples, &map.keys[link.key]).is_some()
                })
            };
            let [a, b] = [a, b].map(|index| Side::new(map, samples, index));
            // Such a pair is one more way even beside a key, such as a note's author beside its subject.
            let mut found = [polymorphic(a, b), polymorphic(b, a)].concat();
            if !is_linked(a.index, b.index) && !is_linked(b.index, a.index) {
                for guess in [by_columns, by_name, by_values, by_subtype] {
                    if found.is_empty() {
                        found = [guess(a, b), guess(b, a)].concat();
                        found.retain(|key| checked(map, samples, key).is_some());
                    }
                }
                if found.is_empty() {
                    found = alike(a, b);
                }
            }
            keys.append(&mut found);
        }
    }
    keys
}

/// `noteable_id`, where `noteable_type` is `'Issue'`. Without values to go by, that spelling is assumed.
fn polymorphic(from: Side, to: Side) -> Vec<Key> {
    let subject = subject_of(to.table);
    let key = |column: &Column| {
        let (_, kind) =
            type_column(from.table, &Parts::of(&column.name)).filter(|(_, it)| it.is_readable)?;
        let (target, _) = identifiers(to.table)
            .into_iter()
            .find(|(it, _)| it.r#type.compares_with(&column.r#type))?;
        let names_it = |text: &&str| is_named(text, &subject);
        let profile = from.profile(kind);
        let seen = profile.and_then(|it| it.values.iter().map(|value| &*value.text).find(names_it));
        let (value, evidence) = match seen {
            Some(value) => (value.into(), Evidence::Name),
            None if profile.is_some_and(|it| it.is_complete) => return None,
            None if !from.free_columns().any(|free| free.number == column.number) => return None,
            None => (class_name(&subject), Evidence::Likeness),
        };
        let condition = Some([kind.quoted().into(), sql_literal(&value)]);
        Some(Key { condition, ..Key::inferred((from.table, column), (to.table, target), evidence) })
    };
    from.table.columns.iter().filter(|it| it.r#type.can_identify()).filter_map(key).collect()
}

/// `MergeRequest` for `merge_requests`.
fn class_name(words: &[String]) -> String {
    let capitalized = words.iter().flat_map(|word| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters)
    });
    let mut name: String = capitalized.collect();
    let endings = [
        ("ies", "y"),
        ("sses", "ss"),
        ("xes", "x"),
        ("ches", "ch"),
        ("uses", "us"),
        ("ss", "ss"),
        ("s", ""),
    ];
    if let Some((plural, singular)) = endings.iter().find(|(plural, _)| name.ends_with(plural)) {
        name.replace_range(name.len() - plural.len().., singular);
    }
    name
}

/// A column that ends in the other table's name, in a short form of it or in the name of its key:
/// `from_airport`, `cust_no` or `txcustid`. The schema does not matter.
fn by_name(from: Side, to: Side) -> Vec<Key> {
    let (subject, targets) = (subject_of(to.table), identifiers(to.table));
    let (whole, last) = (
        run_together(&subject),
        subject.last().map(|last| run_together(std::slice::from_ref(last))),
    );
    let own = identifiers(from.table).first().map(|(own, _)| own.number);
    let key = |column: &Column| {
        let parts = Parts::of(&column.name);
        let named = run_together(&parts.subject[parts.subject.len().checked_sub(1)?..]);
        let is_named = run_together(&parts.subject).ends_with(&whole) && whole.len() >= named.len()
            || parts.marker.is_some()
                && (Some(&named) == last.as_ref() || abbreviates(&named, &whole));
        let ends_alike = |target: &Column| {
            let [a, b] = [column, target].map(|it| lowercase(&it.name).concat());
            let shared = a.bytes().rev().zip(b.bytes().rev()).take_while(|(a, b)| a == b).count();
            parts.marker.is_some() && shared >= 6 && shared + 3 >= b.len()
        };
        let alike = || {
            targets
                .iter()
                .map(|it| it.0)
                .find(|it| ends_alike(it) && it.r#type.compares_with(&column.r#type))
        };
        let named = is_named.then(|| meant_column(to.table, &targets, column, &parts)).flatten();
        if let Some(target) = named.or_else(alike) {
            return Some(Key::inferred((from.table, column), (to.table, target), Evidence::Hint));
        }
        // One side keeps the key as text.
        let (target, _) = targets
            .first()
            .filter(|_| is_named && parts.marker == Some(0) && column.r#type.is_text())?;
        let mut key = Key::inferred((from.table, column), (to.table, target), Evidence::Hint);
        key.comparisons[0][3] = "::text".into();
        Some(key)
    };
    from.free_columns()
        .filter(|column| Some(column.number) != own || column.is_unique)
        .filter_map(key)
        .collect()
}

/// A column whose values all occur in one that identifies the other table. Small numbers occur in
/// every key, so only texts and UUIDs count.
fn by_values(from: Side, to: Side) -> Vec<Key> {
    let targets = to.table.columns.iter().filter(|column| column.r#type.category != 'N');
    let targets = targets.filter_map(|column| Some((column, to.profile(column)?)));
    let targets = targets.filter(|(_, it)| it.is_complete && it.repeated == 0).take(MOST_COMPARED);
    let texts = |profile: &Profile| {
        HashSet::<_>::from_iter(profile.values.iter().map(|it| it.text.clone()))
    };
    let targets = Vec::from_iter(targets.map(|(column, profile)| (column, texts(profile))));
    let key = |column: &Column| {
        let profile = from.profile(column).filter(|it| it.values.len() >= ENOUGH_VALUES)?;
        let fits = |(target, known): &&(&Column, HashSet<_>)| {
            // Of two columns with the same values, only one is said to refer to the other.
            let is_mirror = profile.repeated == 0
                && known.len() == profile.values.len()
                && from.index < to.index;
            let mut strangers = profile.values.iter().filter(|value| !known.contains(&value.text));
            target.r#type.compares_with(&column.r#type)
                && !is_mirror
                && strangers.nth(profile.values.len() / 10).is_none()
        };
        Some(Key::inferred(
            (from.table, column),
            (to.table, targets.iter().find(fits)?.0),
            Evidence::Hint,
        ))
    };
    let columns = from.free_columns().filter(|column| column.r#type.category != 'N');
    columns.take(MOST_COMPARED).filter_map(key).collect()
}

/// A table that has every column of the other's primary key, where that has several.
fn by_columns(from: Side, to: Side) -> Vec<Key> {
    let [ours, theirs] = [from, to].map(|side| shared_prefix(side.table));
    let pair = |&position: &usize| {
        let target = &to.table.columns[position];
        let is_twin = |it: &&Column| {
            it.name[ours..] == target.name[theirs..] && it.r#type.compares_with(&target.r#type)
        };
        // Each table means its own row by these.
        let is_own = |it: &&Column| ["id", "name", "title"].contains(&&*it.name.to_lowercase());
        Some((from.table.columns.iter().find(is_twin).filter(|it| !is_own(it))?, target))
    };
    let pairs: Vec<_> =
        to.table.primary_key.iter().map(pair).collect::<Option<_>>().unwrap_or_default();
    let [(column, target), _, ..] = pairs[..] else { return Vec::new() };
    let first = Key::inferred((from.table, column), (to.table, target), Evidence::Hint);
    let comparisons = pairs.iter().map(|(column, target)| column.compared_with(target)).collect();
    vec![Key { comparisons, matches_many: false, ..first }]
}

/// One table can hold several kinds of thing and tell them apart in a column `type`. A key is then
/// named after its kind: `admin_id` refers to `people`, where `type` is `'Admin'`. Without values, a
/// name that several tables use and no table has is taken for such a kind.
fn by_subtype(from: Side, to: Side) -> Vec<Key> {
    let Some(kind) = to.table.columns.iter().find(|it| it.name == "type" && it.r#type.is_text())
    else {
        return Vec::new();
    };
    let has =
        |table: &Table, column: &Column| table.columns.iter().any(|it| it.name == column.name);
    let key = |column: &Column| {
        let parts = Parts::of(&column.name);
        let is_plain = parts.marker == Some(0)
            && matches!(&parts.subject[..], [only] if only.len() > 2)
            && type_column(from.table, &parts).is_none();
        if !is_plain || has(to.table, column) {
            return None;
        }
        let (target, _) = identifiers(to.table)
            .into_iter()
            .find(|(it, _)| it.r#type.compares_with(&column.r#type))?;
        let evidence = match to.profile(kind) {
            Some(kinds) => kinds
                .values
                .iter()
                .any(|value| is_named(&value.text, &parts.subject))
                .then_some(Evidence::Name)?,
            None => (from.map.tables.iter().filter(|it| has(it, column)).count() > 2)
                .then_some(Evidence::Guess)?,
        };
        Some(Key::inferred((from.table, column), (to.table, target), evidence))
    };
    from.free_columns().filter_map(key).collect()
}

/// Two columns with the same specific name, of which neither refers to a table, as in a warehouse.
fn alike(a: Side, b: Side) -> Vec<Key> {
    let key = |column: &Column| {
        let is_twin = |other: &&Column| {
            other.name == column.name && other.r#type.compares_with(&column.r#type)
        };
        let twin = b.free_columns().find(is_twin)?;
        let is_specific = is_key_like(column) && !Parts::of(&column.name).subject.is_empty();
        let key = Key::inferred((a.table, column), (b.table, twin), Evidence::Likeness);
        (is_specific && checked(a.map, a.samples, &key).is_some()).then_some(key)
    };
    a.free_columns().filter_map(key).collect()
}
