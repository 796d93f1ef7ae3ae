//! The application's statements that take the most time, from `pg_stat_statements`.

use serde::Deserialize;

use crate::base::error::Result;
use crate::base::text::shortened;
use crate::db::{Ident, Param, SIGNATURE, Sql, Target};

/// Only these have a plan to improve. That leaves out a load, a change of structure, and most of what this
/// server sends without its [`SIGNATURE`]. It only tidies a report: no guard rests on it.
const HAS_A_PLAN: &str = r"^(\s|\(|--[^\n]*\n|/\*([^*]|\*[^/])*\*/)*(SELECT|WITH|INSERT|UPDATE|DELETE|MERGE|TABLE|VALUES|CALL)\M";
/// The rest of what it sends without.
const UNSIGNED: &str = r"^SELECT pg_catalog\.(pg_backend_pid|pg_is_in_recovery|current_setting)\(|\.hypopg_(create_index\(statement|reset\()\)";
const LONGEST_SHOWN: usize = 300;

#[derive(Deserialize)]
pub struct Recurring {
    pub text: String,
    pub calls: u64,
    /// Of all its calls.
    pub milliseconds: f64,
}

impl Recurring {
    /// Its start, on one line.
    pub fn shown(&self) -> String {
        shortened(&Vec::from_iter(self.text.split_whitespace()).join(" "), LONGEST_SHOWN)
    }
}

/// The costliest first. `schema` is that of the extension.
pub async fn read(target: &Target<'_>, schema: &Ident, most: u64) -> Result<Vec<Recurring>> {
    let patterns = [SIGNATURE, HAS_A_PLAN, UNSIGNED].map(Param::from);
    let mut sql = Sql::with("SELECT query, sum(calls)::int8, sum(total_exec_time) FROM ", patterns);
    // What a statement of ours runs inside itself is listed under this login. Older versions of the extension
    // lack `toplevel`, so it is read through JSON.
    sql.ident(schema).text(
        ".pg_stat_statements s
        WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND queryid IS NOT NULL
          AND strpos(query, $1) = 0 AND query ~* $2 AND query !~ $3
          AND (pg_get_userbyid(userid) <> current_user OR to_jsonb(s) ->> 'toplevel' IS DISTINCT FROM 'false')
        GROUP BY query HAVING sum(calls) > 1 ORDER BY 3 DESC LIMIT ",
    );
    sql.number(most);
    target.fetch(sql).await
}
