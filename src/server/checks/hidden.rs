//! `must_not_read`: refuses a login that Postgres's grants let reach such a column in any way.

use super::results::CheckResults;
use crate::config::HiddenColumn;
use crate::db::secret_columns::CARRIERS_OF_NAMED;
use crate::db::{Sql, Target};

pub async fn check(
    target: &Target<'_>,
    columns: &[HiddenColumn],
    subject: &str,
    checked: &mut CheckResults,
) {
    for (table, column) in columns {
        let (what, names) =
            (format!("must_not_read {table}.{column}"), [&table.schema, &table.table, column]);
        let mut question =
            Sql::with(include_str!("hidden_column.sql"), names.map(|name| name.as_str().into()));
        question.text(CARRIERS_OF_NAMED).text(include_str!("hidden.sql"));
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
