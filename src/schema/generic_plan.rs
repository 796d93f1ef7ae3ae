//! The plan of a statement whose parameters have no values, on every supported version.

use crate::base::error::Result;
use crate::db::{Form, Param, Read, Sql, Target};

/// Each type reduced to its base, since a `NOT NULL` domain would refuse the NULLs that stand in for
/// values. Only the system's types keep a bare name.
const BASE_TYPES: &str = "WITH RECURSIVE chain (position, oid) AS (
      SELECT position, oid FROM unnest($1::oid[]) WITH ORDINALITY given (oid, position)
      UNION ALL SELECT position, typbasetype FROM chain JOIN pg_type USING (oid))
    SELECT CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname::text
      ELSE concat(typnamespace::regnamespace, '.', quote_ident(typname)) END
    FROM chain JOIN pg_type USING (oid) WHERE typbasetype = 0 ORDER BY position";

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
