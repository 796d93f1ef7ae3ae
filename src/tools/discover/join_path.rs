//! `join_path`: the ways to join some tables, as clauses ready to run.

use crate::base::error::{Result, ToolError};
use crate::base::text::quoted;
use crate::config::FreeSql;
use crate::db::Rows;
use crate::schema::joins::guesses;
use crate::schema::joins::paths::Finder;
use crate::schema::joins::schema::Schema;
use crate::schema::map::model::Table;
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::discover::lookup::{map_view, no_table};
use crate::tools::output::Output;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: "join_path",
    description: "Gives FROM … JOIN clauses that connect tables. fans_out: rows of the first can \
        repeat.",
    arguments: || vec![schema::required("tables", schema::strings("As name or schema.name."))],
    instruction: None,
    needs: FreeSql::Off,
    sql_author: SqlAuthor::Server,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::Read(|context, arguments| Box::pin(run(context, arguments))),
    after_refusal: |_, _| None,
    has_view: false,
    subject: |_| None,
};

const MOST_TABLES: usize = 14;
const MOST_WAYS: usize = 10;

const COLUMNS: [(&str, &str); 4] =
    [("from", "text"), ("fans_out", "bool"), ("inferred", "bool"), ("caution", "text")];

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let names = arguments.some_items("tables", arguments::text)?;
    if !(2..=MOST_TABLES).contains(&names.len()) {
        return Err(ToolError::invalid(format!("tables: expected 2 to {MOST_TABLES} tables.")));
    }
    let map_view = map_view(context, None).await?;
    let map = &map_view.map;
    let is_readable =
        |table: &&Table| table.columns.is_empty() || table.columns.iter().any(|it| it.is_readable);
    let tables = Vec::from_iter(map.tables.iter().filter(is_readable));
    let (mut nodes, mut wanted) = (tables.clone(), Vec::new());
    for name in &names {
        let mut node = resolve(context, &tables, name)?;
        // A table named twice is joined to itself, so it stands in the graph twice.
        if wanted.contains(&node) {
            nodes.push(nodes[node]);
            node = nodes.len() - 1;
        }
        wanted.push(node);
    }

    let mut named = Vec::from_iter(wanted.iter().filter_map(|&node| map.index_of(nodes[node].oid)));
    named.sort();
    named.dedup();
    let samples = map_view.fresh_samples(&context.target, &named).await?;
    let guessed = guesses::between(map, &samples, &named);
    let keys = map.keys.iter().chain(&guessed);
    let keys = Vec::from_iter(keys.filter_map(|key| guesses::checked(map, &samples, key)));
    let schema = Schema::new(nodes, &wanted, keys.iter().map(|key| &**key));
    let finder = Finder { schema: &schema, wanted: &wanted };
    let ways = context.target.computing(finder.ways(MOST_WAYS + 1)).await?.ok_or_else(|| {
        ToolError::invalid("tables: too many for a schema of this size. Connect fewer per call.")
    })?;
    let limits = context.target.limits;
    let rows = Rows::new(limits.rows.min(MOST_WAYS as u32), limits.bytes);
    let output = Output::made(&COLUMNS, rows, ways, "Add a table that the way should pass.");
    Ok(output.or_note("No foreign keys connect these tables, declared or inferred. search_schema shows their columns."))
}

/// A bare name is the first table on the login's path, then that in `public`, or else the only one
/// of that name, in any case. If the path leads to a table that is hidden, no other stands in.
fn resolve(context: &Context, tables: &[&Table], wanted: &str) -> Result<usize> {
    let find = |matches: &dyn Fn(&Table) -> bool| {
        Vec::from_iter((0..tables.len()).filter(|&index| matches(tables[index])))
    };
    let is_named = |table: &Table, name: &str| name == table.name || name == table.quoted_name;
    let find_bare = |matches: &dyn Fn(&Table) -> bool| {
        find(&|table| {
            (table.is_first_on_path != Some(false) || !is_named(table, wanted)) && matches(table)
        })
    };
    let is_qualified = |table: &Table| {
        [&table.schema, &table.quoted_schema].iter().any(|schema| {
            let name = wanted.strip_prefix(*schema).and_then(|rest| rest.strip_prefix('.'));
            name.is_some_and(|name| is_named(table, name))
        })
    };
    let candidates = [
        find(&is_qualified),
        find_bare(&|table| table.is_first_on_path == Some(true) && is_named(table, wanted)),
        find_bare(&|table| table.schema == "public" && is_named(table, wanted)),
        find_bare(&|table| is_named(table, wanted)),
        find_bare(&|table| table.name.eq_ignore_ascii_case(wanted)),
    ];
    match candidates.iter().find(|found| !found.is_empty()).map(Vec::as_slice) {
        Some(&[only]) => Ok(only),
        Some(several) => {
            let several = several.iter().take(10).map(|&index| tables[index]);
            let names: Vec<_> = several.map(Table::qualified_name).collect();
            Err(ToolError::invalid(format!(
                "{} fits several tables. Write one of: {}.",
                quoted(wanted),
                names.join(", ")
            )))
        }
        None => {
            let parts = wanted.split_once('.');
            let (schema, name) =
                parts.map_or((None, wanted), |(schema, name)| (Some(schema), name));
            if !context.permit.has_table(schema, name) {
                return Err(context.permit.refuse_table(schema, name));
            }
            Err(no_table(wanted, tables.iter().map(|table| (&*table.schema, &*table.name))))
        }
    }
}
