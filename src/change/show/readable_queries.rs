//! The questions that [`super::readable`] asks the login that reads.

use std::sync::LazyLock;

use crate::db::catalog;

pub static WITHOUT_POLICIES: LazyLock<String> =
    LazyLock::new(|| expand(include_str!("readable_without_policies.sql")));
pub static WITH_POLICIES: LazyLock<String> =
    LazyLock::new(|| expand(include_str!("readable_with_policies.sql")));
pub const SHAPES: &str = include_str!("table_shapes.sql");

fn expand(file: &str) -> String {
    catalog::expand_with(file, &[("readable_columns", include_str!("readable_columns.sql"))])
}
