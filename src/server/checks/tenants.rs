//! Whether row security can trust a call's context.

use std::sync::LazyLock;

use super::results::CheckResults;
use crate::base::names::PrincipalId;
use crate::db::{Sql, Target, catalog};

static TRUSTING: LazyLock<String> =
    LazyLock::new(|| catalog::expand(include_str!("unsigned_settings.sql")));

/// The tables with row security that the login may use, and whose policies it skips.
const SKIPPED: &str = "SELECT array_to_string((array_agg(oid::regclass::text ORDER BY oid))[1:5], ', ') FROM pg_class
    WHERE relrowsecurity AND NOT row_security_active(oid)
      AND (has_any_column_privilege(oid, 'SELECT, INSERT, UPDATE') OR has_table_privilege(oid, 'DELETE'))";

const SIGNED: &str = include_str!("signed_context.sql");

/// For a login that has free SQL.
pub async fn report_plain_settings(target: &Target<'_>, subject: &str, checked: &mut CheckResults) {
    match target.fetch::<(u64, Option<String>)>(Sql::new(&TRUSTING)).await.map(|mut rows| rows.pop()) {
        Ok(Some((count, Some(policies)))) => checked.report(
            subject,
            format!(
                "policies or views trust a setting that its free SQL can overwrite ({count}, such as {policies}). Sign the context \
                 with context_key_env and have them call agent.context, or keep free SQL off this login."
            ),
        ),
        Ok(_) => {}
        Err(error) => checked.skip(subject, "its policies", error),
    }
}

/// For a login that serves a caller with a context.
pub async fn check_policies_apply(target: &Target<'_>, subject: &str, checked: &mut CheckResults) {
    match target.fetch::<(Option<String>,)>(Sql::new(SKIPPED)).await.map(|mut rows| rows.pop()) {
        Ok(Some((Some(tables),))) => checked.refuse(
            subject,
            format!(
                "a caller with a context uses it, but it skips the row security of {tables}. Use a login that neither owns \
                 those nor has BYPASSRLS. For an owner, ALTER TABLE … FORCE ROW LEVEL SECURITY works too."
            ),
        ),
        Ok(_) => {}
        Err(error) => checked.fail(subject, "cannot read whether row security applies", error),
    }
}

/// For a database with `context_key_env`.
pub async fn check_signing(target: &Target<'_>, subject: &str, checked: &mut CheckResults) {
    let probe = PrincipalId::new("check", None, vec![("apm.check".into(), "signed".into())]);
    let answer = Target { caller: Some(&probe), ..*target }
        .fetch::<(Option<String>, bool)>(Sql::new(SIGNED))
        .await;
    let advice = "Run context.sql as a role that is no login of this server, and give it the key with agent.add_key";
    match answer.map(|mut rows| rows.pop()) {
        Ok(Some((Some(value), false))) if value == "signed" => {}
        Ok(Some((_, true))) => checked.refuse(
            subject,
            format!("it could forge a signed context, since it can read the key or owns a part of the schema agent. {advice}."),
        ),
        Ok(_) => checked.refuse(subject, format!("agent.context does not return the signed context. {advice}.")),
        Err(error) => checked.fail(subject, "signed context does not work", error.and(&format!("{advice}."))),
    }
}
