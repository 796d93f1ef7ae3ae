//! Partitions and children that show a login more than their parent does.
//!
//! Postgres applies the grants and policies of the table that a statement names. So a column that
//! is revoked on `members` can still be read from `members_2024`, if that has a grant of its own.

use serde::Deserialize;

use super::results::CheckResults;
use crate::db::{Sql, Target};

const MOST_PARENTS: usize = 10;

const MORE_OPEN: &str = include_str!("partitions.sql");

#[derive(Deserialize)]
struct ExposedChildren {
    parent: String,
    count: u64,
    /// The first few of the `count` that are more open.
    children: String,
    exposed: String,
}

pub async fn check(target: &Target<'_>, subject: &str, checked: &mut CheckResults) {
    let families: Vec<ExposedChildren> = match target.fetch(Sql::new(MORE_OPEN)).await {
        Ok(families) => families,
        Err(error) => return checked.skip(subject, "the grants on partitions", error),
    };
    for ExposedChildren { parent, count, children, exposed } in families.iter().take(MOST_PARENTS) {
        checked.report(
            subject,
            format!(
                "{parent} has partitions or children that are more open than it is ({count}, such \
                 as {children}). Through them the login reaches {exposed}. Revoke its grants on \
                 them, and the default privileges that would cover later ones."
            ),
        );
    }
    if families.len() > MOST_PARENTS {
        let more = families.len() - MOST_PARENTS;
        checked.report(subject, format!("{more} more tables have partitions that are more open."));
    }
}
