//! What a caller could read of a write's tables with its own tools. Reads run on the login `read`, so
//! that login decides, whichever one has written.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::base::error::Result;
use crate::base::limits::Limits;
use crate::base::names::TableName;
use crate::db::{Captured, Cell, Param, Row, Sql, Target, Versions};
use crate::tools::context::Context;
use crate::tools::readable_queries::{SHAPES, WITH_POLICIES, WITHOUT_POLICIES};

#[derive(Default)]
pub struct Readable {
    tables: Vec<Table>,
    /// The tables that the login does not find with the name, the parent and the columns that the write saw.
    reshaped: Vec<u32>,
    /// The login could not be asked, so nothing is shown.
    pub has_failed: bool,
}

struct Table {
    oid: u32,
    /// The nearest table of its lineage that the caller may read.
    name: TableName,
    columns: Vec<String>,
    /// Where policies apply, the rows that they let through.
    rows: Option<HashSet<String>>,
    /// Its new rows can be judged only once the write has committed.
    awaits_commit: bool,
}

impl Table {
    /// Old rows come from a second connection of the login that writes. So that login may read the captured
    /// columns of a table that has such rows and no policies, and need not be asked.
    fn whole(table: &Captured) -> Option<Self> {
        let versions = table.versions.as_ref().ok().filter(|it| !it.old.is_empty())?;
        (!table.may_have_policies && table.name == table.real_name).then(|| Self {
            oid: table.oid,
            name: table.name.clone(),
            columns: versions
                .columns
                .iter()
                .filter(|it| !it.is_hidden)
                .map(|it| it.name.clone())
                .collect(),
            rows: None,
            awaits_commit: false,
        })
    }
}

/// The rows of a table that are to be shown: those that the database has as it is now, and those that
/// it has at another time.
type Wanted<'a> = (&'a Captured, [&'a [Row]; 2]);

/// A table and its ancestors, each with the columns that the login may read there.
type Lineage = Vec<(TableName, Vec<String>)>;

impl Readable {
    pub fn failed() -> Self {
        Self { has_failed: true, ..Self::default() }
    }

    /// Before the end of the write that has changed these rows. Here and after it, the `context` has to
    /// have the pool that the write ran on.
    pub async fn of_write(context: &Context<'_>, captured: &[Captured]) -> Self {
        let is_one_login =
            reader(context).is_some_and(|it| Arc::ptr_eq(it.pool, context.target.pool));
        let whole = |table: &Captured| {
            Table::whole(table).filter(|_| is_one_login && may_use(context, &table.name))
        };
        if let Some(tables) = captured.iter().map(whole).collect() {
            return Self { tables, ..Self::default() };
        }
        let wanted = captured.iter().map(|table| {
            (table, table.versions.as_ref().map_or([&[][..]; 2], |it| [&it.old, &it.new]))
        });
        Self::of(context, wanted.collect()).await
    }

    /// Where that could not be asked in time. The state that the old rows belong to may be gone.
    pub async fn of_ended_write(context: &Context<'_>, captured: &[Captured]) -> Self {
        let both = |it: &Versions| [&it.old[..], &it.new].concat();
        let rows = Vec::from_iter(
            captured.iter().map(|table| table.versions.as_ref().map(both).unwrap_or_default()),
        );
        Self::of(
            context,
            captured.iter().zip(&rows).map(|(table, rows)| (table, [&[], &rows[..]])).collect(),
        )
        .await
    }

    /// After a change of structure. Where that was rolled back, a name may mean another table or column again.
    pub async fn of_changed_structure(context: &Context<'_>, captured: &[Captured]) -> Self {
        let readable = Self::of_ended_write(context, captured).await;
        let Some(reader) = reader(context).filter(|_| !captured.is_empty()) else {
            return readable;
        };
        let question = Sql::with(SHAPES, [Param::array(captured.iter().map(|table| table.oid))]);
        let Ok(shapes) = reader.fetch::<(u32, [TableName; 2], Vec<String>)>(question).await else {
            return Self::failed();
        };
        let shapes: HashMap<_, _> =
            shapes.iter().map(|(oid, names, columns)| (*oid, (names, columns))).collect();
        let is_found = |table: &Captured| {
            shapes.get(&table.oid).is_some_and(|&([name, root], columns)| {
                let has_columns = |it: &Versions| it.columns.iter().map(|it| &it.name).eq(columns);
                (name, root) == (&table.real_name, &table.root)
                    && table.versions.iter().all(has_columns)
            })
        };
        let reshaped =
            captured.iter().filter(|table| may_use(context, &table.name) && !is_found(table));
        Self { reshaped: reshaped.map(|table| table.oid).collect(), ..readable }
    }

    pub async fn of_rows(context: &Context<'_>, table: &Captured, rows: &[Row]) -> Self {
        Self::of(context, vec![(table, [rows, &[]])]).await
    }

    /// Adds the new rows that only the committed state could decide on.
    pub async fn after_commit(&mut self, context: &Context<'_>, captured: &[Captured]) {
        let waiting =
            captured.iter().filter(|table| self.table(table).is_some_and(|it| it.awaits_commit));
        let wanted = waiting
            .filter_map(|table| Some((table, [&table.versions.as_ref().ok()?.new[..], &[]])));
        for later in Self::of(context, wanted.collect()).await.tables {
            let known = self.tables.iter_mut().find(|table| table.oid == later.oid);
            known
                .and_then(|it| it.rows.as_mut())
                .into_iter()
                .zip(later.rows)
                .for_each(|(rows, more)| rows.extend(more));
        }
    }

    async fn of(context: &Context<'_>, mut wanted: Vec<Wanted<'_>>) -> Self {
        // Of a table that could not be captured, it may not be known whose child it is.
        wanted.retain(|(it, _)| may_use(context, &it.name) || it.versions.is_err());
        match reader(context).filter(|_| !wanted.is_empty()) {
            Some(reader) => Self::ask(context, &reader, &wanted).await.unwrap_or(Self::failed()),
            None => Self::default(),
        }
    }

    async fn ask(
        context: &Context<'_>,
        reader: &Target<'_>,
        wanted: &[Wanted<'_>],
    ) -> Result<Self> {
        // A table that inherits may have several parents, so all of them are asked about.
        let asked = wanted
            .iter()
            .map(|(it, _)| if it.root == it.real_name { &it.real_name } else { &it.name });
        let real = wanted.iter().map(|(it, _)| &it.real_name);
        let names = [
            Param::array(asked.clone().map(|it| &it.schema)),
            Param::array(asked.map(|it| &it.table)),
            Param::array(real.clone().map(|it| &it.schema)),
            Param::array(real.map(|it| &it.table)),
        ];
        let has_policies = wanted.iter().any(|(table, _)| table.may_have_policies);
        let question =
            Sql::with(if has_policies { WITH_POLICIES } else { WITHOUT_POLICIES }, names);
        let (mut tables, mut sieves) = (Vec::new(), Vec::new());
        for (place, lineage, sieve, reads_more) in
            reader.fetch::<(usize, Lineage, Option<String>, bool)>(question).await?
        {
            let (table, [present, others]) = wanted[place - 1];
            // The writer has read the new rows itself, under the policies of a table that has no parent.
            let has_seen = Arc::ptr_eq(reader.pool, context.target.pool)
                && table.root == table.real_name
                && lineage.len() == 1;
            let usable = Vec::from_iter(
                lineage
                    .into_iter()
                    .filter(|(name, columns)| may_use(context, name) && !columns.is_empty()),
            );
            let Some((name, _)) = usable.first().cloned() else { continue };
            let columns = usable.into_iter().flat_map(|(_, columns)| columns).collect();
            let awaits_commit = reads_more && !has_seen;
            let rows = present.iter().chain(others.iter().filter(|_| !awaits_commit));
            tables.push(Table {
                oid: table.oid,
                name,
                columns,
                rows: sieve.is_some().then(HashSet::new),
                awaits_commit,
            });
            let rows =
                rows.filter(|row| !row.iter().any(|it| matches!(it, Some(Cell::Long { .. }))));
            sieves.extend(
                sieve.map(|sql| Sql::by_postgres(sql, vec![Param::array(rows.map(literal))])),
            );
        }
        if !sieves.is_empty() {
            let passed = reader.glance::<(String,)>(&sieves).await?;
            for (rows, passed) in tables.iter_mut().filter_map(|it| it.rows.as_mut()).zip(passed) {
                rows.extend(passed.into_iter().flatten().map(|(row,)| row));
            }
        }
        Ok(Self { tables, ..Self::default() })
    }

    fn table(&self, captured: &Captured) -> Option<&Table> {
        self.tables.iter().find(|table| table.oid == captured.oid)
    }

    pub fn name(&self, captured: &Captured) -> TableName {
        self.table(captured).map_or(&captured.name, |it| &it.name).clone()
    }

    pub fn is_reshaped(&self, captured: &Captured) -> bool {
        self.reshaped.contains(&captured.oid)
    }

    /// `None` if there is none.
    pub fn columns(&self, captured: &Captured) -> Option<&[String]> {
        Some(&self.table(captured)?.columns[..]).filter(|columns| !columns.is_empty())
    }

    pub fn has(&self, table: &TableName, column: &str) -> bool {
        self.tables
            .iter()
            .any(|it| it.name == *table && it.columns.iter().any(|known| known == column))
    }

    pub fn has_row(&self, captured: &Captured, row: &Row) -> bool {
        self.table(captured)
            .is_some_and(|it| it.rows.as_ref().is_none_or(|rows| rows.contains(&literal(row))))
    }
}

/// Unless the caller has no tool that reads rows.
fn reader<'c>(context: &'c Context<'_>) -> Option<Target<'c>> {
    let pool = context.pool("read").filter(|_| context.sight.rows)?;
    Some(Target { pool, limits: Limits { cost: None, ..context.target.limits }, ..context.target })
}

fn may_use(context: &Context, name: &TableName) -> bool {
    context.permit.has_table(Some(&name.schema), &name.table)
}

fn literal(row: &Row) -> String {
    Param::row(row.iter().map(|cell| cell.as_ref().map(Cell::start)))
}
