//! What the system catalogs say about one table: its keys, its lineage and its policies.
//!
//! Each fact is defined once, as a piece of SQL about the table whose OID is named `t`. `Sql::text` can append
//! a piece. A `.sql` file names one as a psql variable in parentheses, which [`expand`] fills in:
//!
//! ```text
//! \set keys `cat src/db/catalog/keys.sql`
//! SELECT names FROM CAST('orders'::regclass AS oid) t, LATERAL (:keys) k LIMIT 1;
//! ```

pub const KEYS: &str = include_str!("keys.sql");
pub const LINEAGE: &str = include_str!("lineage.sql");
pub const PARTITION_LINEAGE: &str = include_str!("partition_lineage.sql");
pub const POLICIES: &str = include_str!("policies.sql");

/// A piece may name those that follow it.
const PIECES: [(&str, &str); 7] = [
    ("is_plain", include_str!("is_plain.sql")),
    ("keys", KEYS),
    ("lineage", LINEAGE),
    ("partition_lineage", PARTITION_LINEAGE),
    ("policy_inputs", include_str!("policy_inputs.sql")),
    ("policies", POLICIES),
    ("sees_row_versions", include_str!("sees_row_versions.sql")),
];

/// The text of a `.sql` file with this folder's pieces filled in, and without its lines of comment.
pub fn expand(file: &str) -> String {
    expand_with(file, &[])
}

/// Like [`expand`], for a file that also names pieces of its `own`, each given with its name.
pub fn expand_with(file: &str, own: &[(&str, &str)]) -> String {
    own.iter().chain(&PIECES).fold(without_comments(file), |query, (name, piece)| {
        query.replace(&format!("(:{name})"), &format!("({})", without_comments(piece)))
    })
}

fn without_comments(file: &str) -> String {
    Vec::from_iter(file.lines().filter(|line| !line.trim_start().starts_with("--"))).join("\n")
}
