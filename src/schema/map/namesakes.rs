//! Keys from a column that has a table's name and no ending such as `_id`: `city.country`, or `match.home_team`.

use std::collections::HashMap;

use super::model::{Column, Evidence, Key, Table};
use super::parts::Parts;
use super::words::{lowercase, stem};

/// What tells rows apart in a table that declares no key, the likeliest first.
const OWN_NAMES: [&str; 5] = ["id", "code", "key", "name", "title"];
/// With one of these, a column such as `max_level` measures something and refers to nothing.
const MEASURES: &str = "num number no nr count total sum max min avg average is has per of amount";
/// These can follow the table's name, as in `airport_from`.
const SIDES: &str = "from to src dst source target a b old new";

/// The tables of one schema by their names, each with its identifiers.
pub struct Namesakes<'a>(pub HashMap<String, (&'a Table, Vec<&'a Column>)>);

impl Namesakes<'_> {
    /// The column has just the name of a table.
    pub fn exact(&self, from: &Table, column: &Column, name: &str) -> Option<Key> {
        self.key(from, column, &lowercase(name), Evidence::Name)
    }

    /// It also says what that table's row is to this one.
    pub fn in_role(&self, from: &Table, column: &Column, name: &str) -> Option<Key> {
        let mut words = lowercase(name);
        if words.iter().any(|word| MEASURES.split(' ').any(|it| it == word)) {
            return None;
        }
        words.pop_if(|last| SIDES.split(' ').any(|it| it == last));
        (0..words.len()).find_map(|start| self.key(from, column, &words[start..], Evidence::Hint))
    }

    fn key(
        &self,
        from: &Table,
        column: &Column,
        words: &[String],
        evidence: Evidence,
    ) -> Option<Key> {
        let (to, identifiers) = self.0.get(&stem(&words.concat()))?;
        // `students` counts them, and beside `country_id` a `country` only repeats its name.
        let is_plural =
            words.last()?.strip_suffix('s').is_some_and(|it| !it.ends_with(['s', 'u', 'i']));
        let is_its_id = |other: &Column| {
            let parts = Parts::of(&other.name);
            parts.marker.is_some() && parts.subject == lowercase(&column.name)
        };
        if is_plural || to.oid == from.oid || from.columns.iter().any(is_its_id) {
            return None;
        }

        // Of a key of several columns, this column stands for the one that the table itself names.
        let primary = Vec::from_iter(to.primary_key.iter().map(|&at| &to.columns[at]));
        let own = OWN_NAMES
            .iter()
            .filter_map(|name| to.columns.iter().find(|it| it.name.eq_ignore_ascii_case(name)));
        let own = own
            .filter(|it| primary.is_empty() || primary.iter().any(|key| key.number == it.number));
        let fitting = identifiers
            .iter()
            .copied()
            .chain(own)
            .filter(|it| it.r#type.compares_with(&column.r#type));
        // Without a declared key, a `varchar(4)` means the `code` of that length rather than the `name`.
        let target =
            fitting.min_by_key(|it| primary.is_empty() && it.r#type.name != column.r#type.name)?;
        let mut key = Key::inferred((from, column), (to, target), evidence);
        let twin = |other: &&Column| {
            let is_twin =
                |it: &&Column| it.name == other.name && it.r#type.compares_with(&other.r#type);
            Some(from.columns.iter().find(is_twin)?.compared_with(other))
        };
        let rest = primary.iter().filter(|it| it.number != target.number);
        if primary.iter().any(|it| it.number == target.number)
            && let Some(rest) = rest.map(twin).collect::<Option<Vec<_>>>()
        {
            key.comparisons.extend(rest);
            key.matches_many = false;
        }
        Some(key)
    }
}
