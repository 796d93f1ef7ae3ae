//! What Postgres's statistics say of the tables and columns that some plans use.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;

use super::access::{Access, Search, SearchKind};
use crate::base::error::Result;
use crate::base::names::TableName;
use crate::db::{Param, Target};
use crate::schema::scope::scope;

const STATISTICS: &str = include_str!("statistics.sql");

/// It lacks the tables that are too small for an index, and those that the caller may not see.
pub struct Statistics(Vec<Table>);

#[derive(Deserialize)]
pub struct Table {
    name: TableName,
    /// The table itself, or the root of its partitions.
    pub root: TableName,
    /// That name as SQL writes it.
    pub written_root: String,
    pub rows: f64,
    pub columns: HashMap<String, Column>,
    /// The columns on which an expression may depend on a setting, as `at::date` does on the time zone.
    pub unsteady_columns: Vec<String>,
}

#[derive(Deserialize)]
pub struct Column {
    pub distinct: f64,
    pub bytes: u32,
    /// The most common first.
    common: Vec<String>,
    /// In order, with equally many rows between each two.
    bounds: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Frequency {
    Rare,
    Common,
}

impl Statistics {
    pub async fn read(
        target: &Target<'_>,
        accesses: impl Iterator<Item = &Access> + Clone,
    ) -> Result<Self> {
        let tables =
            BTreeSet::from_iter(accesses.clone().map(|it| (&it.table.schema, &it.table.table)));
        let columns =
            BTreeSet::from_iter(accesses.flat_map(|it| &it.columns).map(|(name, _)| name));
        let params = [
            Param::array(tables.iter().map(|(schema, _)| schema)),
            Param::array(tables.iter().map(|(_, name)| name)),
            Param::array(columns),
        ];
        Ok(Self(target.fetch(scope(target, STATISTICS, params)).await?))
    }

    pub fn table(&self, name: &TableName) -> Option<&Table> {
        self.0.iter().find(|table| table.name == *name)
    }

    /// A rare value for each parameter of a plan that is compared with a column, and then a common one.
    pub fn values(&self, accesses: &[Access]) -> impl Iterator<Item = HashMap<usize, String>> {
        let with = |frequency| {
            let searches = accesses
                .iter()
                .flat_map(|access| access.searches.iter().map(move |it| (access, it)));
            let value = |(access, search): (&Access, &Search)| {
                let column = self.table(&access.table)?.columns.get(search.column.as_ref()?)?;
                let is_start = |it: &Search| it.kind == SearchKind::Above && it.key == search.key;
                let value =
                    column.value(search.kind, frequency, access.searches.iter().any(is_start))?;
                Some((search.parameter?, value.clone()))
            };
            searches.filter_map(value).collect()
        };
        [Frequency::Rare, Frequency::Common].map(with).into_iter()
    }
}

impl Column {
    /// A rare range holds about a hundredth of the rows, and a common one a tenth.
    fn value(&self, kind: SearchKind, frequency: Frequency, has_start: bool) -> Option<&String> {
        let (bounds, middle) = (&self.bounds, self.bounds.get(self.bounds.len() / 2));
        let steps = if frequency == Frequency::Rare { 1 } else { bounds.len().div_ceil(10) };
        match (kind, frequency) {
            (SearchKind::Above, _) => bounds.iter().nth_back(steps),
            (SearchKind::Below, _) if has_start => bounds.last(),
            (SearchKind::Below, _) => bounds.get(steps),
            (_, Frequency::Rare) => middle.or(self.common.last()),
            (_, Frequency::Common) => self.common.first().or(middle),
        }
    }
}
