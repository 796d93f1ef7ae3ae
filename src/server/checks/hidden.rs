//! `must_not_read`: refuses a login that Postgres's grants let reach such a column in any way.

use super::checked::Checked;
use crate::config::HiddenColumn;
use crate::db::{Sql, Target, carriers};

/// Of the column `$3` in the table `$2` of the schema `$1`: whether it exists, and the ways to it. A view
/// that runs with its reader's rights is no way by itself. An owner can grant itself anything.
const WAYS: &str = concat!(
    "WITH RECURSIVE named (oid, name) AS (
      SELECT c.oid, attname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
      WHERE nspname = $1::name AND relname = $2::name AND attname = $3::name)",
    carriers!(),
    "SELECT EXISTS (TABLE named), (
      SELECT array_to_string((array_agg(DISTINCT c.oid::regclass::text
        || CASE WHEN rolname <> session_user THEN ' as ' || quote_ident(rolname) ELSE '' END))[1:5], ', ')
      FROM carriers c JOIN pg_class k USING (oid), pg_roles r
      WHERE pg_has_role(session_user, r.oid, 'MEMBER') AND (rolname = session_user OR NOT pg_has_role(r.oid, 'USAGE'))
        AND CASE WHEN attnum IS NOT NULL
          THEN has_column_privilege(r.oid, c.oid, attnum, 'SELECT') OR pg_has_role(r.oid, relowner, 'USAGE')
          ELSE has_any_column_privilege(r.oid, c.oid, 'SELECT') AND NOT EXISTS (
            SELECT FROM pg_options_to_table(reloptions) WHERE CASE WHEN option_name = 'security_invoker' THEN option_value::bool END)
        END)"
);

pub async fn check(
    target: &Target<'_>,
    columns: &[HiddenColumn],
    subject: &str,
    checked: &mut Checked,
) {
    for (table, column) in columns {
        let (what, names) =
            (format!("must_not_read {table}.{column}"), [&table.schema, &table.table, column]);
        let question = Sql::with(WAYS, names.map(|name| name.as_str().into()));
        match target.fetch::<(bool, Option<String>)>(question).await.map(|mut rows| rows.pop()) {
            Ok(Some((true, None))) => {}
            Ok(Some((true, Some(ways)))) => checked.refuse(
                subject,
                format!(
                    "{what}, but it can, through: {ways}. Revoke SELECT on those, from its roles and PUBLIC too, and grant \
                     the table's other columns by name."
                ),
            ),
            Ok(_) => checked.refuse(subject, format!("{what}, which does not exist. Write it in the case that Postgres stores.")),
            Err(error) => checked.fail(subject, &format!("{what}, which cannot be checked"), error),
        }
    }
}
