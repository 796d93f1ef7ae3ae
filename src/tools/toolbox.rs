//! The built-in tools that a caller has, and what follows from them.

use crate::schema::Visibility;

/// The names of those tools.
pub struct Toolbox<'a>(pub Vec<&'a str>);

impl Toolbox<'_> {
    pub fn has(&self, tool: &str) -> bool {
        self.0.contains(&tool)
    }

    pub fn can_undo(&self) -> bool {
        self.has("undo")
    }

    pub fn can_wait_for_jobs(&self) -> bool {
        self.has("job")
    }

    /// A catalog tool counts for nothing here, since only its author knows what it lets through.
    /// `allows_free_sql` is false where the start checks have refused that on the database.
    pub fn visibility(&self, allows_free_sql: bool) -> Visibility {
        let has_sql = allows_free_sql && self.has("query_sql");
        let reads = has_sql || self.has("read_rows") || self.has("aggregate");
        Visibility {
            rows: reads,
            values: reads,
            functions: has_sql || self.has("describe_function"),
        }
    }

    /// A sentence that offers those of `tools` which the caller has, if any.
    pub fn offer(&self, purpose: &str, tools: &[&str]) -> Option<String> {
        let own: Vec<_> = tools.iter().copied().filter(|name| self.0.contains(name)).collect();
        (!own.is_empty()).then(|| format!("{purpose}, use {}.", own.join(" or ")))
    }

    /// Offers the tool for a big job, or else says what the operator would have to set for it.
    pub fn offer_job(&self, purpose: &str, tool: &str) -> String {
        let [key, flags] = match tool {
            "execute_bulk" => ["free_sql: read-write and limits.bulk_rows", "-write -bulk-rows N"],
            "export" => ["free_sql and exports", "-exports FOLDER"],
            "execute_sql" => ["free_sql: read-write", "-write"],
            _ => ["free_sql: read-write", "-ddl"],
        };
        self.offer(purpose, &[tool]).unwrap_or_else(|| {
            format!("{purpose}, the operator can start the server with {flags}, or set {key} and give you the tool that this adds.")
        })
    }
}
