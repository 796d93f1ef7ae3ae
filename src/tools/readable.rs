//! What a caller could read of a write's tables with its own tools. Reads run on the login `read`, so
//! that login decides, whichever one has written.

use std::collections::HashSet;
use std::sync::Arc;

use crate::base::error::Result;
use crate::base::limits::Limits;
use crate::base::names::TableName;
use crate::db::{Captured, Cell, Param, Pool, Row, Sql, Target, Versions, policy_inputs_of_t};
use crate::tools::context::Context;

/// For the tables with the schemas `$1` and the names `$2`: the columns that the login may read, and then
/// the two given values. The rows are of the table `$3`.`$4`, which may be a partition. A partition can
/// be read through its ancestors too, so it has their columns.
macro_rules! readable {
    ($($values:expr),+) => {
        concat!("SELECT place, to_json(ARRAY(SELECT attname FROM pg_attribute
            WHERE attrelid = ANY (lineage) AND attnum > 0 AND NOT attisdropped
              AND has_schema_privilege((SELECT relnamespace FROM pg_class WHERE oid = attrelid), 'USAGE')
              AND has_column_privilege(attrelid, attnum, 'SELECT'))), ",
        $($values),+,
        " FROM ROWS FROM (unnest($1::name[]), unnest($2::name[]), unnest($3::name[]), unnest($4::name[]))
          WITH ORDINALITY wanted (schema, name, real_schema, real_name, place),
        LATERAL (SELECT oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(oid)) FROM pg_class
          WHERE relname = name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema)
          OFFSET 0) c (lineage)")
    };
}

/// Planning the question about policies would take as long as a small write.
const WITHOUT_POLICIES: &str = readable!("NULL, false");

/// Also gives, if policies apply to the login, a query that tells which of some rows they let through. To
/// be safe, a partition has the policies of all its ancestors.
///
/// A changed row cannot be read back: its old version is gone after the commit, and a dry run has no new
/// one. So the policies are applied to the values. The last column says whether they read
/// anything else, which the write may have changed.
const WITH_POLICIES: &str = readable!("
      (SELECT 'SELECT apm_row FROM pg_catalog.unnest($1::pg_catalog.text[]) apm_row WHERE '
          || string_agg(format('EXISTS (SELECT FROM pg_catalog.unnest(ARRAY[apm_row::%I.%I]) %I WHERE %s)',
            real_schema, real_name, (pg_identify_object_as_address(1259, t, 0)).object_names[2], (
              SELECT format('((%s)) AND (%s)',
                coalesce(string_agg(condition, ') OR (') FILTER (WHERE polpermissive), 'false'),
                coalesce(string_agg(condition, ') AND (') FILTER (WHERE NOT polpermissive), 'true'))
              FROM pg_policy, pg_get_expr(polqual, polrelid) condition
              WHERE polrelid = t AND polcmd IN ('r', '*') AND EXISTS (
                SELECT FROM unnest(polroles) role WHERE CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END))),
            ' AND ')
        FROM (SELECT DISTINCT unnest(lineage)) l (t) WHERE row_security_active(t)),
      EXISTS (SELECT FROM unnest(lineage) t WHERE row_security_active(t) AND cardinality(",
    policy_inputs_of_t!(),
    ") > 0)");

#[derive(Default)]
pub struct Readable {
    tables: Vec<Table>,
    /// The login could not be asked, so nothing is shown.
    pub has_failed: bool,
}

struct Table {
    oid: u32,
    name: TableName,
    columns: Vec<String>,
    /// Where policies apply, the rows that they let through.
    rows: Option<HashSet<String>>,
    /// Its new rows can be judged only once the write has committed.
    awaits_commit: bool,
}

/// The rows of a table that are to be shown: those that the database has as it is now, and those that
/// it has at another time.
type Wanted<'a> = (&'a Captured, [&'a [Row]; 2]);

impl Readable {
    pub fn failed() -> Self {
        Self { has_failed: true, ..Self::default() }
    }

    /// Before the end of the write that has changed these rows.
    pub async fn of_write(context: &Context<'_>, captured: &[Captured]) -> Self {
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
        wanted.retain(|(it, _)| context.permit.has_table(Some(&it.name.schema), &it.name.table));
        match context.pool("read").filter(|_| context.sight.rows && !wanted.is_empty()) {
            Some(pool) => Self::ask(
                &Target {
                    pool,
                    limits: Limits { cost: None, ..context.target.limits },
                    ..context.target
                },
                context.target.pool,
                &wanted,
            )
            .await
            .unwrap_or(Self::failed()),
            None => Self::default(),
        }
    }

    async fn ask(reader: &Target<'_>, writer: &Arc<Pool>, wanted: &[Wanted<'_>]) -> Result<Self> {
        let list =
            |part: fn(&Captured) -> &String| Param::array(wanted.iter().map(|(it, _)| part(it)));
        let names = [
            list(|it| &it.name.schema),
            list(|it| &it.name.table),
            list(|it| &it.real_name.schema),
            list(|it| &it.real_name.table),
        ];
        let has_policies = wanted.iter().any(|(table, _)| table.has_row_security);
        let question = if has_policies { WITH_POLICIES } else { WITHOUT_POLICIES };
        let (mut tables, mut sieves) = (Vec::new(), Vec::new());
        for (place, columns, sieve, reads_more) in
            reader.fetch::<(usize, _, Option<String>, bool)>(Sql::with(question, names)).await?
        {
            let (table, [present, others]) = wanted[place - 1];
            // The writer has read the new rows itself, under the policies of a table that is no partition.
            let has_seen = Arc::ptr_eq(reader.pool, writer) && table.root == table.real_name;
            let awaits_commit = reads_more && !has_seen;
            let rows = present.iter().chain(others.iter().filter(|_| !awaits_commit));
            let (oid, name) = (table.oid, table.name.clone());
            tables.push(Table {
                oid,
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
        Ok(Self { tables, has_failed: false })
    }

    fn table(&self, captured: &Captured) -> Option<&Table> {
        self.tables.iter().find(|table| table.oid == captured.oid)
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

fn literal(row: &Row) -> String {
    Param::row(row.iter().map(|cell| cell.as_ref().map(Cell::start)))
}
