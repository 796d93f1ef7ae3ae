//! `must_not_read`: refuses a login that Postgres's grants let reach such a column in any way.

use super::checked::Checked;
use crate::config::HiddenColumn;
use crate::db::{Sql, Target};

/// Goes on from a list `named (oid, name)` of columns, to the `carriers (oid, attnum)` of their values.
///
/// Those are each column in its table, its partitions and its parents, with the columns generated from it; and with a null for `attnum`, each
/// view that uses one, and each view on such a view. Postgres records no dependency for a use of the whole
/// row, so that is read from the view's parsed form, in which column 0 is bit 7.
macro_rules! carriers {
    () => {
        r", below AS (TABLE named UNION SELECT inhrelid, name FROM pg_inherits JOIN below ON inhparent = oid),
        above AS (TABLE below UNION SELECT inhparent, name FROM pg_inherits JOIN above ON inhrelid = oid),
        stored AS (SELECT oid, attnum FROM above JOIN pg_attribute ON attrelid = oid AND attname = name),
        carriers AS (
          TABLE stored
          UNION
          SELECT s.oid, coalesce(adnum, objsubid::int2) FROM stored s
          JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = (1259, s.oid, attnum)
          LEFT JOIN pg_attrdef d ON classid = 2604 AND d.oid = objid
          WHERE adnum IS NOT NULL OR (classid, objid) = (1259, s.oid) AND objsubid > 0
          UNION
          SELECT ev_class, NULL FROM carriers c
          JOIN pg_depend ON (refclassid, refobjid, classid) = (1259, c.oid, 2618)
          JOIN pg_rewrite r ON r.oid = objid AND ev_class <> c.oid
          WHERE c.attnum IS NULL OR refobjsubid = c.attnum
            OR ev_action::text ~ (':relid ' || c.oid || ' ((?!:relid ).)*:selectedCols \(b( \d)* 7[ )]')) "
    };
}
pub(crate) use carriers;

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
