//! `describe_function`: what a function or procedure takes and does.

use serde_json::Value;

use crate::base::error::{Result, ToolError};
use crate::base::nearest::nearest;
use crate::base::text::quoted;
use crate::config::FreeSql;
use crate::db::{Rows, Sql};
use crate::schema::cut;
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::discover::lookup::{chart, schema_filter};
use crate::tools::output::Output;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: "describe_function",
    description: |limits| {
        schema::listing_description(
            "Shows each overload of a function or procedure, with its source.",
            limits,
        )
    },
    arguments: || {
        vec![
            schema::required("name", schema::string("Exact name, without arguments.")),
            schema::optional("schema", schema::string("Default: all.")),
        ]
    },
    instruction: None,
    needs: FreeSql::Read,
    sql_author: SqlAuthor::Server,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::Read(|context, arguments| Box::pin(run(context, arguments))),
    after_refusal: |_, _| None,
    has_view: false,
    subject: |_| None,
};

const COLUMNS: [(&str, &str); 8] = [
    ("schema", "text"),
    ("signature", "text"),
    ("kind", "text"),
    ("language", "text"),
    ("volatility", "text"),
    ("security", "text"),
    ("comment", "text"),
    ("source", "text"),
];

/// Only what the login may execute. `$3` is the most characters of a source. A body in standard SQL
/// is stored parsed, and has no `prosrc`.
const FUNCTIONS: &str = concat!(
    "SELECT nspname, concat(quote_ident(proname), '(', pg_get_function_arguments(p.oid), ')',
        ' RETURNS ' || pg_get_function_result(p.oid)),
      CASE prokind WHEN 'p' THEN 'procedure' WHEN 'a' THEN 'aggregate' WHEN 'w' THEN 'window'
        ELSE 'function' END,
      (SELECT lanname FROM pg_language WHERE oid = prolang),
      CASE provolatile WHEN 'i' THEN 'immutable' WHEN 's' THEN 'stable' ELSE 'volatile' END,
      CASE WHEN prosecdef THEN 'definer' ELSE 'invoker' END,",
    cut!("obj_description(p.oid, 'pg_proc')", 1000),
    ", CASE WHEN length(source) > $3::int THEN left(source, $3::int) || '...' ELSE source END,
      length(source) > $3::int
    FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace,
      coalesce(pg_get_function_sqlbody(p.oid), prosrc) source
    WHERE proname = $1::name AND (nspname = $2::name OR $2 IS NULL) AND nspname !~ '^pg_temp'
      AND has_schema_privilege(n.oid, 'USAGE') AND has_function_privilege(p.oid, 'EXECUTE')
    ORDER BY NOT pg_function_is_visible(p.oid), 1, 2"
);

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let (name, limits) = (arguments.required("name", arguments::name)?, context.target.limits);
    // Escapes and characters of several bytes need room too.
    let longest = (limits.bytes / 4 * 3).min(i32::MAX as usize).to_string();
    let params = [name.as_str().into(), schema_filter(arguments)?, longest.as_str().into()];
    let mut found: Vec<Vec<Value>> = context.target.fetch(Sql::with(FUNCTIONS, params)).await?;
    if found.is_empty() {
        let chart = chart(context, None).await?;
        let near = nearest(name.as_str(), chart.map.functions.iter().map(|it| it.name.as_str()));
        let advice = match near.is_empty() {
            true => "search_schema finds functions.".into(),
            false => format!("Nearest: {}.", near.join(", ")),
        };
        let name = quoted(name.as_str());
        return Err(ToolError::invalid(format!(
            "there is no function {name} that you may run. {advice}"
        )));
    }
    let cut = found.iter_mut().filter_map(Vec::pop).filter(|is_cut| *is_cut == true).count();
    let rows = Rows::new(limits.rows, limits.bytes);
    let advice = "query_sql can read a source in parts: substr(prosrc, …) from pg_proc.";
    let mut output = Output::made(&COLUMNS, rows, found, advice);
    if cut > 0 && !output.truncated {
        output.add_note(format!("A source is cut after {longest} characters. {advice}"));
    }
    Ok(output)
}
