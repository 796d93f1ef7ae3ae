//! What a caller could read of a write's tables with its own tools. Reads run on the login `read`, so
//! that login decides, whichever one has written.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use crate::base::error::Result;
use crate::base::limits::Limits;
use crate::base::names::TableName;
use crate::change::show::readable_queries::{SHAPES, WITH_POLICIES, WITHOUT_POLICIES};
use crate::db::{CapturedTable, Cell, Param, Row, RowChange, Sql, Target};
use crate::schema::DatabaseContext;

/// A write must not wait long for a login that is down.
pub const PATIENCE_FOR_READER: Duration = Duration::from_secs(2);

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
    fn whole(table: &CapturedTable) -> Option<Self> {
        let is_whole = old_rows(table).next().is_some()
            && !table.table.access.may_have_policies
            && table.shown_as == table.table.name;
        is_whole.then(|| Self {
            oid: table.table.oid,
            name: table.shown_as.clone(),
            columns: table
                .table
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
type Wanted<'a> = (&'a CapturedTable, [Vec<&'a Row>; 2]);

/// A table and its ancestors, each with the columns that the login may read there.
type Lineage = Vec<(TableName, Vec<String>)>;

impl Readable {
    fn failed() -> Self {
        Self { has_failed: true, ..Self::default() }
    }

    /// Awaits the commit or rollback in `ending`, and learns what the caller may be shown of the write.
    /// The `context` has to have the pool that the write ran on.
    ///
    /// The question mostly runs beside the ending, and so costs no time. But a policy may look at a row that
    /// the write deletes, so policies are applied before the end. A table that the write has made or locked
    /// can only be asked about afterwards.
    pub async fn around<T>(
        context: &DatabaseContext<'_>,
        captured: &[CapturedTable],
        has_changed_structure: bool,
        ending: impl Future<Output = Result<T>>,
    ) -> Result<(T, Self)> {
        let (ended, readable) = if has_changed_structure {
            let ended = ending.await?;
            let after = timeout(PATIENCE_FOR_READER, Self::of_record(context, captured));
            (ended, after.await.ok())
        } else if captured.iter().any(|table| table.table.access.may_have_policies) {
            let before =
                timeout(PATIENCE_FOR_READER / 2, Self::of_write(context, captured)).await.ok();
            let ended = ending.await?;
            let after = timeout(PATIENCE_FOR_READER, Self::of_ended_write(context, captured));
            (ended, if before.is_some() { before } else { after.await.ok() })
        } else {
            let (mut asking, mut ending) = (pin!(Self::of_write(context, captured)), pin!(ending));
            tokio::select! {
                biased;
                ended = &mut ending => (ended?, timeout(PATIENCE_FOR_READER, asking).await.ok()),
                readable = &mut asking => (ending.await?, Some(readable)),
            }
        };
        Ok((ended, readable.unwrap_or_else(Self::failed)))
    }

    /// Before the end of the write that has changed these rows.
    async fn of_write(context: &DatabaseContext<'_>, captured: &[CapturedTable]) -> Self {
        let is_one_login =
            reader(context).is_some_and(|it| Arc::ptr_eq(it.pool, context.target.pool));
        let whole = |table: &CapturedTable| {
            Table::whole(table).filter(|_| is_one_login && may_use(context, &table.shown_as))
        };
        if let Some(tables) = captured.iter().map(whole).collect() {
            return Self { tables, ..Self::default() };
        }
        let wanted =
            captured.iter().map(|it| (it, [old_rows(it).collect(), new_rows(it).collect()]));
        Self::of(context, wanted.collect()).await
    }

    /// Where that could not be asked in time. The state that the old rows belong to may be gone.
    async fn of_ended_write(context: &DatabaseContext<'_>, captured: &[CapturedTable]) -> Self {
        let wanted = captured
            .iter()
            .map(|it| (it, [Vec::new(), old_rows(it).chain(new_rows(it)).collect()]));
        Self::of(context, wanted.collect()).await
    }

    /// For stored rows. Whether the reader has seen them itself depends on the `login` that wrote them, and
    /// `None` means that this login is gone.
    pub async fn of_stored(
        context: &DatabaseContext<'_>,
        login: &str,
        captured: &[CapturedTable],
    ) -> Option<Self> {
        let target = Target { pool: context.pool(login)?, ..context.target };
        Some(Self::of_record(&DatabaseContext { target, ..*context }, captured).await)
    }

    /// For rows whose tables may not be what they were, so that a name may mean another table or column:
    /// those of a stored write, or of a change of structure, which may have been rolled back.
    async fn of_record(context: &DatabaseContext<'_>, captured: &[CapturedTable]) -> Self {
        let readable = Self::of_ended_write(context, captured).await;
        let Some(reader) = reader(context).filter(|_| !captured.is_empty()) else {
            return readable;
        };
        let question = Sql::with(SHAPES, [Param::array(captured.iter().map(|it| it.table.oid))]);
        let Ok(shapes) = reader.fetch::<(u32, [TableName; 2], Vec<String>)>(question).await else {
            return Self::failed();
        };
        let shapes: HashMap<_, _> =
            shapes.iter().map(|(oid, names, columns)| (*oid, (names, columns))).collect();
        let is_found = |table: &CapturedTable| {
            shapes.get(&table.table.oid).is_some_and(|&([name, root], columns)| {
                let has_columns = table.table.columns.iter().map(|it| &it.name).eq(columns);
                (name, root) == (&table.table.name, &table.table.root)
                    && (has_columns || table.changes.is_err())
            })
        };
        let reshaped =
            captured.iter().filter(|table| may_use(context, &table.shown_as) && !is_found(table));
        Self { reshaped: reshaped.map(|it| it.table.oid).collect(), ..readable }
    }

    pub async fn of_rows(
        context: &DatabaseContext<'_>,
        table: &CapturedTable,
        rows: &[Row],
    ) -> Self {
        Self::of(context, vec![(table, [rows.iter().collect(), Vec::new()])]).await
    }

    /// Adds the new rows that only the committed state could decide on.
    pub async fn after_commit(
        &mut self,
        context: &DatabaseContext<'_>,
        captured: &[CapturedTable],
    ) {
        let waiting =
            captured.iter().filter(|table| self.table(table).is_some_and(|it| it.awaits_commit));
        let wanted = waiting.map(|table| (table, [new_rows(table).collect(), Vec::new()]));
        let committed = timeout(PATIENCE_FOR_READER, Self::of(context, wanted.collect())).await;
        for later in committed.unwrap_or_default().tables {
            let known = self.tables.iter_mut().find(|table| table.oid == later.oid);
            known
                .and_then(|it| it.rows.as_mut())
                .into_iter()
                .zip(later.rows)
                .for_each(|(rows, more)| rows.extend(more));
        }
    }

    async fn of(context: &DatabaseContext<'_>, mut wanted: Vec<Wanted<'_>>) -> Self {
        // Of a table that could not be captured, it may not be known whose child it is.
        wanted.retain(|(it, _)| may_use(context, &it.shown_as) || it.changes.is_err());
        match reader(context).filter(|_| !wanted.is_empty()) {
            Some(reader) => Self::ask(context, &reader, &wanted).await.unwrap_or(Self::failed()),
            None => Self::default(),
        }
    }

    async fn ask(
        context: &DatabaseContext<'_>,
        reader: &Target<'_>,
        wanted: &[Wanted<'_>],
    ) -> Result<Self> {
        // A table that inherits may have several parents, so all of them are asked about.
        let asked = wanted
            .iter()
            .map(|(it, _)| if it.table.is_partition() { &it.shown_as } else { &it.table.name });
        let real = wanted.iter().map(|(it, _)| &it.table.name);
        let names = [
            Param::array(asked.clone().map(|it| &it.schema)),
            Param::array(asked.map(|it| &it.table)),
            Param::array(real.clone().map(|it| &it.schema)),
            Param::array(real.map(|it| &it.table)),
        ];
        let has_policies = wanted.iter().any(|(table, _)| table.table.access.may_have_policies);
        let question =
            Sql::with(if has_policies { &WITH_POLICIES } else { &WITHOUT_POLICIES }, names);
        let (mut tables, mut sieves) = (Vec::new(), Vec::new());
        for (place, lineage, sieve, reads_more) in
            reader.fetch::<(usize, Lineage, Option<String>, bool)>(question).await?
        {
            let (table, [present, others]) = &wanted[place - 1];
            // The writer has read the new rows itself, under the policies of a table that has no parent.
            let has_seen = Arc::ptr_eq(reader.pool, context.target.pool)
                && !table.table.is_partition()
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
                oid: table.table.oid,
                name,
                columns,
                rows: sieve.is_some().then(HashSet::new),
                awaits_commit,
            });
            let rows =
                rows.filter(|row| !row.cells().any(|it| matches!(it, Cell::Long(_)))).copied();
            sieves.extend(
                sieve.map(|sql| Sql::by_postgres(sql, vec![Param::array(rows.map(literal))])),
            );
        }
        if !sieves.is_empty() {
            let passed = reader.fetch_optional::<(String,)>(&sieves).await?;
            for (rows, passed) in tables.iter_mut().filter_map(|it| it.rows.as_mut()).zip(passed) {
                rows.extend(passed.into_iter().flatten().map(|(row,)| row));
            }
        }
        Ok(Self { tables, ..Self::default() })
    }

    fn table(&self, captured: &CapturedTable) -> Option<&Table> {
        self.tables.iter().find(|table| table.oid == captured.table.oid)
    }

    pub fn name(&self, captured: &CapturedTable) -> TableName {
        self.table(captured).map_or(&captured.shown_as, |it| &it.name).clone()
    }

    pub fn is_reshaped(&self, captured: &CapturedTable) -> bool {
        self.reshaped.contains(&captured.table.oid)
    }

    /// `None` if there is none.
    pub fn columns(&self, captured: &CapturedTable) -> Option<&[String]> {
        Some(&self.table(captured)?.columns[..]).filter(|columns| !columns.is_empty())
    }

    pub fn has(&self, table: &TableName, column: &str) -> bool {
        self.tables
            .iter()
            .any(|it| it.name == *table && it.columns.iter().any(|known| known == column))
    }

    pub fn has_change(&self, captured: &CapturedTable, change: &RowChange) -> bool {
        change.old_row().into_iter().chain(change.new_row()).all(|row| self.has_row(captured, row))
    }

    pub fn has_row(&self, captured: &CapturedTable, row: &Row) -> bool {
        self.table(captured)
            .is_some_and(|it| it.rows.as_ref().is_none_or(|rows| rows.contains(&literal(row))))
    }
}

/// Unless the caller has no tool that reads rows.
fn reader<'c>(context: &'c DatabaseContext<'_>) -> Option<Target<'c>> {
    let pool = context.pool("read").filter(|_| context.visibility.rows)?;
    Some(Target { pool, limits: Limits { cost: None, ..context.target.limits }, ..context.target })
}

fn may_use(context: &DatabaseContext, name: &TableName) -> bool {
    context.permit.has_table(Some(&name.schema), &name.table)
}

fn literal(row: &Row) -> String {
    Param::row(row.cells().map(Cell::start))
}

fn old_rows(table: &CapturedTable) -> impl Iterator<Item = &Row> {
    table.changes.iter().flatten().filter_map(RowChange::old_row)
}

fn new_rows(table: &CapturedTable) -> impl Iterator<Item = &Row> {
    table.changes.iter().flatten().filter_map(RowChange::new_row)
}
