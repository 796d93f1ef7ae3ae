//! Keys between the tables that a call names. That someone wants these two joined is evidence in
//! itself, so weaker signs count here than for the whole map.

use std::collections::HashSet;

use crate::tools::discover::map::chart::Samples;
use crate::tools::discover::map::inference::{
    identifiers, is_key_like, run_together, subject_of, type_column,
};
use crate::tools::discover::map::model::{Column, Evidence, Key, Map, Table};
use crate::tools::discover::map::parts::Parts;
use crate::tools::discover::map::samples::Profile;
use crate::tools::discover::map::words::{abbreviates, literal, lowercase};

/// Fewer values than this fit another column by chance.
const ENOUGH_VALUES: usize = 3;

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

/// The share of a column's values that the target has too, if all of the target's are known.
fn overlap((from, column): (Side, &Column), (to, target): (Side, &Column)) -> Option<f64> {
    let (values, known) =
        (&from.profile(column)?.values, to.profile(target).filter(|it| it.is_complete)?);
    let known: HashSet<_> = known.values.iter().map(|value| &value.text).collect();
    Some(
        values.iter().filter(|value| known.contains(&value.text)).count() as f64
            / values.len() as f64,
    )
}

/// Whether the data shows that an inferred key joins nothing.
pub fn is_refuted(map: &Map, samples: &Samples, key: &Key) -> bool {
    let [from_column, _, to_column, _] = &key.comparisons[0];
    let end = |oid, name: &str| {
        let side = Side::new(map, samples, map.index_of(oid)?);
        Some((side, side.table.column(name)?))
    };
    let ends =
        key.is_inferred().then(|| end(key.from, from_column).zip(end(key.to, to_column))).flatten();
    ends.is_some_and(|(from, to)| {
        // The same number can be written as 1 and as 1.0.
        from.1.r#type.base_oid != crate::db::oid::NUMERIC
            && to.1.r#type.base_oid != crate::db::oid::NUMERIC
            && from.0.profile(from.1).is_some_and(|it| it.values.len() >= ENOUGH_VALUES)
            && overlap(from, to) == Some(0.0)
    })
}

/// The best keys between each two of `tables` that have none.
pub fn between(map: &Map, samples: &Samples, tables: &[usize]) -> Vec<Key> {
    let mut keys = Vec::new();
    for (place, &a) in tables.iter().enumerate() {
        for &b in tables[..place].iter().filter(|&&b| b != a) {
            let is_linked = |from, to| {
                map.links_from(from)
                    .any(|link| link.to == to && !is_refuted(map, samples, &map.keys[link.key]))
            };
            let [a, b] = [a, b].map(|index| Side::new(map, samples, index));
            // Such a pair is one more way even beside a key, such as a note's author beside its subject.
            let mut found = [polymorphic(a, b), polymorphic(b, a)].concat();
            if !is_linked(a.index, b.index) && !is_linked(b.index, a.index) {
                for guess in [by_name, by_values, by_subtype] {
                    if found.is_empty() {
                        found = [guess(a, b), guess(b, a)].concat();
                        found.retain(|key| !is_refuted(map, samples, key));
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
        let names_it = |text: &&str| run_together(&lowercase(text)) == run_together(&subject);
        let profile = from.profile(kind);
        let seen = profile.and_then(|it| it.values.iter().map(|value| &*value.text).find(names_it));
        let (value, evidence) = match seen {
            Some(value) => (value.into(), Evidence::Name),
            None if profile.is_some_and(|it| it.is_complete) => return None,
            None => (class_name(&subject), Evidence::Likeness),
        };
        let condition = Some([kind.quoted().into(), literal(&value)]);
        Some(Key {
            condition,
            matches_many: false,
            ..Key::inferred((from.table, column), (to.table, target), evidence)
        })
    };
    from.free_columns().filter_map(key).collect()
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
        let mut fitting = targets.iter().map(|it| it.0).filter(|it| is_named || ends_alike(it));
        let target = fitting.clone().find(|it| it.r#type.compares_with(&column.r#type));
        if let Some(target) = target {
            let key = Key::inferred((from.table, column), (to.table, target), Evidence::Hint);
            return Some(Key { matches_many: false, ..key });
        }
        // One side keeps the key as text.
        let target =
            fitting.next().filter(|_| parts.marker == Some(0) && column.r#type.is_text())?;
        let mut key = Key::inferred((from.table, column), (to.table, target), Evidence::Hint);
        (key.comparisons[0][3], key.matches_many) = ("::text".into(), false);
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
    let is_identifying =
        |column: &&Column| to.profile(column).is_some_and(|it| it.is_complete && it.repeated == 0);
    let targets = Vec::from_iter(to.table.columns.iter().filter(is_identifying));
    let key = |column: &Column| {
        let profile = from.profile(column).filter(|it| it.values.len() >= ENOUGH_VALUES)?;
        let fits = |target: &&&Column| {
            // Of two columns with the same values, only one is said to refer to the other.
            let is_mirror = profile.repeated == 0
                && to.profile(target).is_some_and(|it| it.values.len() == profile.values.len())
                && from.index < to.index;
            target.r#type.compares_with(&column.r#type)
                && !is_mirror
                && overlap((from, column), (to, target)).is_some_and(|share| share >= 0.9)
        };
        let key = Key::inferred(
            (from.table, column),
            (to.table, targets.iter().find(fits)?),
            Evidence::Hint,
        );
        Some(Key { matches_many: false, ..key })
    };
    from.free_columns().filter(|column| column.r#type.category != 'N').filter_map(key).collect()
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
            Some(kinds) => {
                let is_named =
                    |text: &str| run_together(&lowercase(text)) == run_together(&parts.subject);
                kinds.values.iter().any(|value| is_named(&value.text)).then_some(Evidence::Name)?
            }
            None => (from.map.tables.iter().filter(|it| has(it, column)).count() > 2)
                .then_some(Evidence::Guess)?,
        };
        Some(Key {
            matches_many: false,
            ..Key::inferred((from.table, column), (to.table, target), evidence)
        })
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
        (is_specific && !is_refuted(a.map, a.samples, &key)).then_some(key)
    };
    a.free_columns().filter_map(key).collect()
}
