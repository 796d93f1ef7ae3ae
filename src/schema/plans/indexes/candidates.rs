//! The indexes that could serve one access to a table.

use super::access::{Access, Search, SearchKind};
use super::statistics::{Statistics, Table};
use crate::base::lexer::tokens;
use crate::base::names::TableName;

const MOST_KEYS: usize = 4;
/// An index carries further columns to spare the visit to the table only while it stays much smaller than that.
const MOST_INCLUDED: usize = 4;
const MOST_INCLUDED_BYTES: u32 = 48;
/// The functions and types that make an expression depend on a setting or on the clock, whatever its columns are.
const UNSTEADY: &str = "age concat current_setting current_date current_timestamp localtimestamp date interval \
    money now time timestamp to_char to_date unaccent";

#[derive(Clone, PartialEq)]
pub struct Index {
    pub table: TableName,
    written_table: String,
    keys: Vec<String>,
    included: Vec<String>,
    conditions: Vec<String>,
}

impl Index {
    /// What follows the table's name in its `CREATE INDEX`.
    pub fn definition(&self) -> String {
        let mut text = format!("({})", self.keys.join(", "));
        if !self.included.is_empty() {
            text += &format!(" INCLUDE ({})", self.included.join(", "));
        }
        if !self.conditions.is_empty() {
            text += &format!(" WHERE {}", self.conditions.join(" AND "));
        }
        text
    }

    pub fn statement(&self) -> String {
        format!("CREATE INDEX ON {} {}", self.written_table, self.definition())
    }

    /// Its columns, and then whether it has all rows. Of two indexes, the wider one takes more room.
    pub(super) fn width(&self) -> (usize, bool) {
        (self.keys.len() + self.included.len(), self.conditions.is_empty())
    }

    pub(super) fn serves_for(&self, other: &Self) -> bool {
        self.table == other.table
            && self.keys.starts_with(&other.keys)
            && self.conditions.iter().all(|it| other.conditions.contains(it))
    }

    /// Whether Postgres is sure to accept its expressions, which have to be immutable. HypoPG checks that itself.
    pub(super) fn is_immutable(&self, table: &Table) -> bool {
        let is_unsteady = |name: String| {
            table.unsteady_columns.contains(&name)
                || UNSTEADY.split(' ').any(|it| it.eq_ignore_ascii_case(&name))
        };
        let mut expressions = self.keys.iter().filter(|key| key.starts_with('('));
        !expressions.any(|it| tokens(it).filter_map(|token| token.name()).any(is_unsteady))
    }

    /// Itself, without what it includes, and with its first key alone.
    pub(super) fn with_narrower_forms(&self) -> [Self; 3] {
        let plain = Self { included: Vec::new(), ..self.clone() };
        [self.clone(), Self { keys: self.keys[..1].into(), ..plain.clone() }, plain]
    }
}

pub fn of_all(accesses: &[Access], statistics: &Statistics) -> Vec<Index> {
    distinct(accesses.iter().flat_map(|access| of(access, statistics)))
}

/// The likeliest comes first.
pub fn of(access: &Access, statistics: &Statistics) -> Vec<Index> {
    let Some(table) = statistics.table(&access.table) else { return Vec::new() };
    let forms = |keys: Vec<String>| {
        let plain = Index {
            table: table.root.clone(),
            written_table: table.written_root.clone(),
            keys,
            included: Vec::new(),
            conditions: access.fixed_conditions.clone(),
        };
        let covering =
            included(access, table, &plain).map(|included| Index { included, ..plain.clone() });
        [plain].into_iter().chain(covering)
    };
    distinct(key_lists(access, table).into_iter().flat_map(forms))
}

/// An index finds its rows by equal keys and then one range, or gives them in order after the equal keys.
fn key_lists(access: &Access, table: &Table) -> Vec<Vec<String>> {
    // The key with the most values goes first, where it also serves the statements that have no other.
    let mut searches = Vec::from_iter(&access.searches);
    let values = |search: &Search| {
        search
            .column
            .as_ref()
            .and_then(|it| table.columns.get(it))
            .map_or(f64::MAX, |it| it.distinct)
    };
    searches.sort_by(|a, b| values(b).total_cmp(&values(a)));
    let keys = |kinds: &[SearchKind]| {
        distinct(searches.iter().filter(|it| kinds.contains(&it.kind)).map(|it| it.key.clone()))
    };
    let singly = |keys: Vec<String>| keys.into_iter().map(|key| vec![key]);
    let equal = keys(&[SearchKind::Equal]);
    let ranges = singly(keys(&[SearchKind::Above, SearchKind::Below]));
    let tails = Vec::from_iter(ranges.chain([access.order.clone()]));
    let joined = singly(keys(&[SearchKind::Joined]));
    let heads = [equal.clone()].into_iter().chain(joined.map(|key| [key, equal.clone()].concat()));
    let whole = heads.flat_map(|head| tails.iter().map(move |tail| [&head[..], tail].concat()));
    let alone = singly(keys(&[SearchKind::Equal, SearchKind::Joined, SearchKind::Alternative]));
    // Where fixed conditions pick the rows, any column will do as the key.
    let any = access.columns.first().filter(|_| !access.fixed_conditions.is_empty());
    let lists = whole.chain(alone).chain(any.map(|(_, written)| vec![written.clone()]));
    let lists = lists.map(|keys| Vec::from_iter(distinct(keys).into_iter().take(MOST_KEYS)));
    distinct(lists.filter(|keys| !keys.is_empty()))
}

/// The columns that `index` lacks to answer without the table, if they are few and narrow.
fn included(access: &Access, table: &Table, index: &Index) -> Option<Vec<String>> {
    let is_in = |written: &String, texts: &[String]| {
        texts.iter().any(|text| text == written || text.split(' ').any(|word| word == written))
    };
    let lacking = access.columns.iter();
    let lacking =
        lacking.filter(|(_, it)| !is_in(it, &index.keys) && !is_in(it, &index.conditions));
    let bytes: Option<u32> =
        lacking.clone().map(|(name, _)| Some(table.columns.get(name)?.bytes)).sum();
    let columns = Vec::from_iter(lacking.map(|(_, written)| written.clone()));
    ((1..=MOST_INCLUDED).contains(&columns.len()) && bytes? <= MOST_INCLUDED_BYTES)
        .then_some(columns)
}

/// In the order in which each first occurs.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}
