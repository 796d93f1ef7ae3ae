//! Whether row security can trust a call's context.

use super::checked::Checked;
use crate::base::names::PrincipalId;
use crate::db::{Sql, Target};

/// The login's policies and views that call `current_setting`, by its two OIDs or in a function of their own.
const TRUSTING: &str = "WITH filters (name, class, id, tree) AS (
      SELECT format('%I on %s', polname, polrelid::regclass), 3256, oid, concat(polqual, polwithcheck)
      FROM pg_policy WHERE row_security_active(polrelid)
        AND EXISTS (SELECT FROM unnest(polroles) role WHERE CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END)
      UNION ALL
      SELECT 'the view ' || ev_class::regclass, 2618, oid, ev_action::text
      FROM pg_rewrite WHERE ev_class >= 16384 AND ev_type = '1' AND has_any_column_privilege(ev_class, 'SELECT'))
    SELECT count(*), array_to_string((array_agg(name ORDER BY class DESC, name))[1:5], ', ') FROM filters
    WHERE tree ~ ':funcid (2077|3294) ' OR EXISTS (
      SELECT FROM pg_depend JOIN pg_proc f ON f.oid = refobjid JOIN pg_namespace n ON n.oid = pronamespace
      WHERE (classid, objid, refclassid) = (class, id, 1255) AND (nspname, proname) <> ('agent', 'context')
        AND concat(prosrc, prosqlbody) ~* 'current_setting|:funcid (2077|3294) ')";

/// The tables with row security that the login may use, and whose policies it skips.
const SKIPPED: &str = "SELECT array_to_string((array_agg(oid::regclass::text ORDER BY oid))[1:5], ', ') FROM pg_class
    WHERE relrowsecurity AND NOT row_security_active(oid)
      AND (has_any_column_privilege(oid, 'SELECT, INSERT, UPDATE') OR has_table_privilege(oid, 'DELETE'))";

/// What `agent.context` makes of a signed context, and whether the login could get at the key or the function.
const SIGNED: &str = "SELECT agent.context('apm.check'), EXISTS (
    SELECT FROM pg_roles r, pg_class k, pg_proc f, pg_namespace n
    WHERE pg_has_role(session_user, r.oid, 'MEMBER') AND k.oid = 'agent.context_key'::regclass
      AND f.oid = 'agent.context(text)'::regprocedure AND n.oid = relnamespace
      AND (r.oid IN (relowner, proowner, nspowner) OR has_table_privilege(r.oid, k.oid, 'TRIGGER')
        OR has_any_column_privilege(r.oid, k.oid, 'SELECT, INSERT, UPDATE') AND (rolbypassrls OR NOT relrowsecurity)))";

/// For a login that has free SQL.
pub async fn report_plain_settings(target: &Target<'_>, subject: &str, checked: &mut Checked) {
    match target.fetch::<(u64, Option<String>)>(Sql::new(TRUSTING)).await.map(|mut rows| rows.pop()) {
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
pub async fn check_policies_apply(target: &Target<'_>, subject: &str, checked: &mut Checked) {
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
pub async fn check_signing(target: &Target<'_>, subject: &str, checked: &mut Checked) {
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
