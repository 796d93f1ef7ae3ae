//! `describe_table`. A key, index or check shows only if all of its columns do.

use adaptive_pg_wire::SqlState;
use serde_json::{Map, Value, json};

use crate::base::error::Result;
use crate::base::names::is_system_schema;
use crate::base::text::shortened;
use crate::config::FreeSql;
use crate::db::{Rows, Target};
use crate::schema::DatabaseContext;
use crate::schema::map::model::{self, Link, unquoted};
use crate::schema::scope::scope;
use crate::schema::summary;
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::discover::lookup::map_view;
use crate::tools::output::Output;
use crate::tools::table::resolved::Table;
use crate::tools::table::shared_arguments;

pub const TOOL: Definition = Definition {
    name: "describe_table",
    description: "Shows a table's columns, values, keys, indexes, triggers and policies, or a \
        view's SQL.",
    arguments: || vec![shared_arguments::table(), shared_arguments::schema()],
    instruction: None,
    needs: FreeSql::Off,
    sql_author: SqlAuthor::Server,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::Read(|context, arguments| Box::pin(run(context, arguments))),
    after_refusal: |_, _| None,
    has_view: false,
    subject: Table::subject,
};

/// A table that thousands refer to must not flood the answer.
const MOST_ITEMS: usize = 100;

const COLUMNS: [(&str, &str); 8] = [
    ("name", "text"),
    ("type", "text"),
    ("nullable", "bool"),
    ("default", "text"),
    ("primary_key", "bool"),
    ("comment", "text"),
    ("allowed", "json"),
    ("values", "json"),
];

const LOCKED: &str = "The table is locked, so this lacks its defaults, values, keys, indexes, checks, triggers and policies.";

const DESCRIBE: &str = concat!(
    include_str!("../../schema/foreign_keys.sql"),
    ",",
    include_str!("../../schema/stray_bytes.sql"),
    include_str!("describe_table.sql")
);

/// The first seven of [`COLUMNS`].
type Described = (String, Value, Value, Value, Value, Value, Value);

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    // Neither of a pair needs the other's answer, so they share a round trip on two connections. A wait for a
    // lock is reported for the first.
    let beside = &Context {
        db: DatabaseContext { target: Target { status: None, ..context.target }, ..context.db },
        ..*context
    };
    let (table, usual_map) = tokio::join!(Table::find(context, arguments), map_view(beside, None));
    let table = table?;
    let map_view = match is_system_schema(&table.facts.schema) {
        true => map_view(context, Some(&table.facts.schema)).await?,
        false => usual_map?,
    };
    let index = map_view.map.index_of(table.facts.oid);
    let (described, values) = tokio::join!(
        context.target.fetch(scope(&context.target, DESCRIBE, table.params())),
        summary::of_columns(&beside.target, &map_view, index)
    );
    let mut found: Vec<(Map<String, Value>, bool, Vec<Described>)> = match described {
        Err(error) if error.sqlstate == SqlState::LOCK_NOT_AVAILABLE => {
            return index.map(|it| while_locked(context, &map_view.map.tables[it])).ok_or(error);
        }
        found => found?,
    };
    let Some((mut about, policies_apply, columns)) = found.pop() else {
        return Err(table.missing(context).await);
    };
    let (mut values, mut notes) = (values?, Vec::new());
    let inferred = index.map(|it| inferred_keys(&map_view.map, it));
    if let Some(inferred) = inferred.filter(|it| !it.is_empty()) {
        about.insert("inferredKeys".into(), inferred.into());
    }
    notes.extend(match about.get("rowSecurity").and_then(Value::as_bool) {
        Some(false) => Some("Row security is off, so the policies are idle: they restrict nobody."),
        Some(true) if !policies_apply => {
            Some("This login owns the table or bypasses row security, so no policy applies to it.")
        }
        _ => None,
    });
    if about["kind"].as_str().is_some_and(|kind| kind.ends_with("view")) {
        match about.get_mut("definition") {
            Some(Value::String(sql)) => {
                *sql = shortened(sql.trim(), context.target.limits.bytes / 2)
            }
            _ => notes
                .push("The definition names something that you may not use, so it is left out."),
        }
    }
    let columns =
        columns.into_iter().map(|(name, r#type, nullable, default, is_key, comment, allowed)| {
            let values = values.remove(&name);
            (name, r#type, nullable, default, is_key, comment, allowed, values)
        });
    let mut columns = Vec::from_iter(columns);
    // Every column matters more than any column's values.
    if serde_json::to_vec(&columns)
        .is_ok_and(|json| json.len() > context.target.limits.bytes / 4 * 3)
    {
        let dropped = columns.iter_mut().filter_map(|column| column.7.take()).count();
        notes.extend(
            (dropped > 0).then_some("The values do not fit. aggregate can show a column's."),
        );
    }
    let rows = Rows::new(u32::MAX, context.target.limits.bytes);
    let mut output =
        Output::made(&COLUMNS, rows, columns, "read_rows with limit 1 names every column.");
    notes.into_iter().for_each(|note| output.add_note(note.into()));
    for (key, value) in &mut about {
        if let Some(items) = value.as_array_mut().filter(|items| items.len() > MOST_ITEMS) {
            output.add_note(format!("{key} shows the first {MOST_ITEMS} of {}.", items.len()));
            items.truncate(MOST_ITEMS);
        }
    }
    output.table = Some(about.into());
    Ok(output)
}

/// What the map knows, which is read without a lock.
fn while_locked(context: &Context<'_>, known: &model::Table) -> Output {
    let columns = known.columns.iter().enumerate().map(|(position, column)| {
        let comment = Some(&column.comment).filter(|it| !it.is_empty());
        let allowed = column.r#type.enumeration.as_ref().map(|(_, labels)| labels);
        let is_key = known.primary_key.contains(&position);
        (&column.name, &column.r#type.name, !column.is_not_null, (), is_key, comment, allowed, ())
    });
    let rows = Rows::new(u32::MAX, context.target.limits.bytes);
    let mut output = Output::made(&COLUMNS, rows, columns, "Ask again when the lock is gone.");
    output.add_note(LOCKED.into());
    output.add_note(
        if context.toolbox.has("health") {
            "health finds who holds the lock."
        } else {
            "Ask again later."
        }
        .into(),
    );
    output.table = Some(json!({"kind": known.kind}));
    output
}

fn inferred_keys(map: &model::Map, table: usize) -> Vec<Value> {
    let own = map.links_from(table).filter(|link| map.keys[link.key].is_inferred());
    let describe = |link: &Link| {
        let (to, comparisons) = (&map.tables[link.to], &map.keys[link.key].comparisons);
        let side = |at: usize| Vec::from_iter(comparisons.iter().map(|it| unquoted(&it[at])));
        json!({"columns": side(0), "schema": to.schema, "table": to.name, "referencedColumns": side(2)})
    };
    own.map(describe).collect()
}
