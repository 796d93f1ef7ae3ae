//! `describe_function`: what a function or procedure takes and does.

use serde_json::Value;

use crate::base::error::{Result, ToolError};
use crate::base::nearest::nearest;
use crate::base::text::quoted;
use crate::config::FreeSql;
use crate::db::{Rows, Sql};
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::discover::lookup::{map_view, schema_filter};
use crate::tools::output::Output;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: "describe_function",
    description: "Shows the source of a function or procedure.",
    arguments: || {
        vec![schema::required("name", schema::text()), schema::optional("schema", schema::text())]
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

const FUNCTIONS: &str = concat!(
    "WITH ",
    include_str!("../../schema/stray_bytes.sql"),
    include_str!("describe_function.sql")
);

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let (name, limits) = (arguments.required("name", arguments::name)?, context.target.limits);
    // Escapes and characters of several bytes need room too.
    let longest = (limits.bytes / 4 * 3).min(i32::MAX as usize).to_string();
    let params = [name.as_str().into(), schema_filter(arguments)?, longest.as_str().into()];
    let mut found: Vec<Vec<Value>> = context.target.fetch(Sql::with(FUNCTIONS, params)).await?;
    if found.is_empty() {
        let map_view = map_view(context, None).await?;
        let near = nearest(name.as_str(), map_view.map.functions.iter().map(|it| it.name.as_str()));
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
