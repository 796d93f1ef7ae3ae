//! Refuses a tenant's free SQL on a login that can reach something which row security does not cover.

use std::collections::BTreeSet;

use super::callers;
use super::login::limits;
use super::results::CheckResults;
use super::settings::CheckSettings;
use crate::base::names::SharedName;
use crate::db::{Target, Tenancy};
use crate::schema::database::{Database, RoleUse};

/// Makes one finding for all logins of a caller, so that its `shared` line is whole.
pub async fn check(database: &Database, rules: &CheckSettings, checked: &mut CheckResults) {
    for caller in callers::of_database(rules, database.name()) {
        let Some(shared) = caller.shared_among_tenants() else { continue };
        let (mut logins, mut closed) = (Vec::new(), BTreeSet::new());
        for login in &database.logins {
            let names = login.names.join("/");
            let is_here =
                |it: &&RoleUse| it.login == names && it.caller.as_ref() == Some(&caller.name);
            let free_sql =
                checked.verified.role_uses.iter().find(is_here).and_then(|it| it.free_sql);
            if free_sql.is_none() {
                continue;
            }
            let (limits, deadline) = limits(rules);
            let question = Tenancy { shared, free_sql }.closed();
            let subject = format!("login {names}");
            match Target::own(&login.pool, limits, &deadline).fetch::<SharedName>(question).await {
                Ok(found) if found.is_empty() => {}
                Ok(found) => {
                    closed.extend(found);
                    logins.push(subject);
                }
                Err(error) => {
                    let subject = format!("database {}, {subject}", database.name());
                    checked.fail(&subject, "cannot read what row security covers", error);
                }
            }
        }
        if !closed.is_empty() {
            let subject = format!("database {}, {}", database.name(), logins.join(" and "));
            checked.refuse(&subject, advice(&caller.name, shared, &closed));
        }
    }
}

fn advice(caller: &str, shared: &[SharedName], closed: &BTreeSet<SharedName>) -> String {
    let in_yaml = |name: &SharedName| match name.to_string() {
        text if text.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c)) => text,
        text => serde_json::Value::from(text).to_string(),
    };
    let line = Vec::from_iter(shared.iter().chain(closed).map(in_yaml)).join(", ");
    format!(
        "the caller {caller} has a context and free SQL, and could reach other tenants' rows through relations that \
         row security does not cover, or SECURITY DEFINER functions ({} in all). Give such a table a policy that is no \
         constant and such a view security_invoker, or revoke it from the login, its roles and PUBLIC. The login \
         must not own a table with policies. What is the \
         same for all tenants can stay in this line for access.yaml: shared: [{line}]",
        closed.len()
    )
}
