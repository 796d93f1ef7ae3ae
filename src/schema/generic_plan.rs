//! The plan of a statement whose parameters have no values, on every supported version.

use crate::base::error::Result;
use crate::db::{Form, Param, Read, Sql, Target};

const BASE_TYPES: &str = include_str!("base_types.sql");

pub async fn base_types(target: &Target<'_>, oids: &[u32]) -> Result<Vec<String>> {
    let names = target.fetch::<(String,)>(Sql::with(BASE_TYPES, [Param::array(oids)])).await?;
    Ok(names.into_iter().map(|(name,)| name).collect())
}

/// `types` are from [`base_types`], and `options` are those of `EXPLAIN`. Postgres has to have parsed
/// the statement alone.
pub fn of(statement: Sql, types: &[String], options: &str) -> Read {
    let list = |items: Vec<String>| {
        if items.is_empty() { String::new() } else { format!("({})", items.join(", ")) }
    };
    let qualified = |name: &String| {
        if name.contains('.') { name.clone() } else { format!("pg_catalog.{name}") }
    };
    let declared = list(types.iter().map(qualified).collect());
    let nulls = list(vec!["NULL".into(); types.len()]);
    let mut before = vec![Sql::new("SET LOCAL plan_cache_mode = force_generic_plan")];
    if !types.is_empty() {
        // Pruning would run functions on the NULLs, and drop every partition's part of the plan.
        before.push(Sql::new("SET LOCAL enable_partition_pruning = off"));
    }
    before.push(statement.behind(&format!("PREPARE apm_plan{declared} AS ")));
    let explain = Sql::verbatim(format!("EXPLAIN ({options}) EXECUTE apm_plan{nulls}"), Vec::new());
    Read { before, form: Form::AsWritten, ..explain.into() }
}
