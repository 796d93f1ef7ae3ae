//! Partitions and children that show a login more than their parent does.
//!
//! Postgres applies the grants and policies of the table that a statement names. So a column that
//! is revoked on `members` can still be read from `members_2024`, if that has a grant of its own.

use serde::Deserialize;

use super::checked::Checked;
use crate::db::{Sql, Target};

const MOST_PARENTS: usize = 10;

/// A middle level of partitions that has no grant at all withholds nothing, as its root decides.
/// Columns are matched by name, since their numbers differ between a parent and its children.
const MORE_OPEN: &str = "WITH RECURSIVE family AS (
      SELECT oid AS parent, oid AS child, hides_columns, hides_rows
      FROM pg_class, LATERAL (SELECT
        NOT has_table_privilege(oid, 'SELECT')
          AND (NOT relispartition OR has_any_column_privilege(oid, 'SELECT')),
        relrowsecurity AND row_security_active(oid)) hides (hides_columns, hides_rows)
      WHERE relhassubclass AND relkind IN ('r', 'p', 'f') AND (hides_columns OR hides_rows)
      UNION
      SELECT parent, heir, hides_columns, hides_rows
      FROM family, unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = child)) heir),
    exposed AS (
      SELECT parent, child, what FROM family, LATERAL (
        SELECT 'column ' || quote_ident(attname) FROM pg_attribute
        WHERE attrelid = parent AND attnum > 0 AND NOT attisdropped AND CASE
          WHEN hides_columns AND NOT has_column_privilege(parent, attnum, 'SELECT')
          THEN (SELECT has_column_privilege(child, own.attnum, 'SELECT') FROM pg_attribute own
            WHERE own.attrelid = child AND own.attname = pg_attribute.attname) END
        UNION ALL
        SELECT 'rows that row security withholds'
        WHERE hides_rows AND NOT row_security_active(child)
          AND (has_any_column_privilege(child, 'SELECT, INSERT, UPDATE')
            OR has_table_privilege(child, 'DELETE'))) ways (what)
      WHERE child <> parent AND (SELECT relpersistence <> 't'
        AND has_schema_privilege(relnamespace, 'USAGE') FROM pg_class WHERE oid = child))
    SELECT parent::regclass::text, count(DISTINCT child),
      array_to_string((array_agg(DISTINCT child::regclass::text))[1:5], ', '),
      array_to_string((array_agg(DISTINCT what))[1:10], ', ')
    FROM exposed GROUP BY parent ORDER BY 1";

#[derive(Deserialize)]
struct Family {
    parent: String,
    count: u64,
    /// The first few of the `count` that are more open.
    children: String,
    exposed: String,
}

pub async fn check(target: &Target<'_>, subject: &str, checked: &mut Checked) {
    let families: Vec<Family> = match target.fetch(Sql::new(MORE_OPEN)).await {
        Ok(families) => families,
        Err(error) => return checked.skip(subject, "the grants on partitions", error),
    };
    for Family { parent, count, children, exposed } in families.iter().take(MOST_PARENTS) {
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
