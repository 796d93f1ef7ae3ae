//! Connects each login, and asks Postgres what it can do and which database it has reached.

use std::time::Duration;

use serde::Deserialize;
use tokio::time::timeout;

use super::callers;
use super::identity::{self, ReachedDatabase};
use super::results::CheckResults;
use super::rights::{self, Right};
use super::settings::CheckSettings;
use super::{hidden, partitions, tenants};
use crate::base::cancel::Cancel;
use crate::base::limits::Limits;
use crate::db::{Deadline, Sql, Target};
use crate::schema::database::Database;

/// The checks are no call: a timeout that suits an agent's query may not let them connect.
const LEAST_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_ANSWER: Duration = Duration::from_secs(5);

const PRIVILEGES: &str = include_str!("login.sql");

#[derive(Deserialize)]
struct Privileges {
    role: String,
    attributes: String,
    cross_database: Option<String>,
    tracks_counts: bool,
    tables: u64,
    readable: u64,
    /// Those of `readable` that have a column which it may not read.
    partly_readable: u64,
    writable: u64,
    owned: u64,
    /// Those that it may read or write, but only as far as their policies allow.
    under_row_security: u64,
}

pub fn limits(rules: &CheckSettings) -> (Limits, Deadline) {
    let limits = Limits { timeout: rules.limits.timeout.max(LEAST_TIMEOUT), ..rules.limits };
    (limits, Deadline::start(limits.timeout, Cancel::NEVER))
}

/// Says so if the database does not answer soon.
pub async fn silence(database: &Database, rules: &CheckSettings) -> Option<String> {
    let (limits, deadline) = limits(rules);
    let all_answer = async {
        for pool in &database.pools() {
            let _ = Target::own(pool, limits, &deadline).read_identity().await;
        }
    };
    timeout(FIRST_ANSWER, all_answer).await.err()?;
    Some(format!("database {}: no answer within {FIRST_ANSWER:?}.", database.name()))
}

/// Returns the names of the logins that answered.
pub async fn check_all(
    database: &Database,
    rules: &CheckSettings,
    checked: &mut CheckResults,
) -> Vec<String> {
    let (mut reached, mut arrivals, mut cross_database) = (Vec::new(), Vec::new(), None);
    for login in &database.logins {
        let pool = &login.pool;
        let names = login.names.join("/");
        let subject = format!("database {}, login {names}", database.name());
        if pool.login.config().is_remote_and_unverified() {
            let advice = "Use sslmode=verify-full.";
            checked.report(
                &subject,
                format!("the remote server's certificate is not verified. {advice}"),
            );
        }
        let (limits, deadline) = limits(rules);
        let target = Target::own(pool, limits, &deadline);
        let read = async {
            Ok((
                target.fetch::<Privileges>(Sql::new(PRIVILEGES)).await?,
                Right::all(&target).await?,
            ))
        };
        let (powers, rights) = match read.await {
            Ok(both) => both,
            Err(error) => {
                checked.fail(&subject, "cannot read what it may do", error);
                continue;
            }
        };
        if reached.is_empty() {
            callers::find_tables(&target, database.name(), rules, checked).await;
        }
        reached.extend_from_slice(&login.names);
        if pool.login.resets_login_trigger() {
            checked.report(
                &subject,
                "behind this pooler each call's reset undoes what the database's login trigger has \
                 set, for the pool's other clients too. If anything relies on that, connect directly.",
            );
        }
        let arrival = ReachedDatabase::read(&names, &target, rules).await;
        let arrival = arrival
            .map_err(|error| checked.fail(&subject, "cannot read which database it is on", error))
            .ok();
        for powers in powers {
            describe(&powers, &subject, checked);
            for right in &rights {
                right.judge(&powers.role, &subject, &database.settings, rules, checked);
            }
            let role = (arrival.as_ref().and_then(ReachedDatabase::server), powers.role.as_str());
            let uses = callers::role_uses(database.name(), login, role, rules);
            if uses.iter().any(|it| it.free_sql.is_some()) {
                tenants::report_plain_settings(&target, &subject, checked).await;
            }
            if uses.iter().any(|it| it.has_context) {
                tenants::check_policies_apply(&target, &subject, checked).await;
            }
            checked.verified.role_uses.extend(uses);
            cross_database = cross_database.or(powers.cross_database);
        }
        partitions::check(&target, &subject, checked).await;
        for settings in database.settings.logins.iter().filter(|it| it.names == login.names) {
            hidden::check(&target, &settings.must_not_read, &subject, checked).await;
        }
        if database.settings.context_key_env.is_some() {
            tenants::check_signing(&target, &subject, checked).await;
        }
        arrivals.extend(arrival);
    }
    let subject = format!("database {}", database.name());
    identity::compare(&arrivals, &subject, checked);
    if let Some(extensions) = cross_database.filter(|_| !database.settings.allow_cross_database) {
        rights::judge_extensions(&extensions, &subject, rules, checked);
    }
    reached
}

fn describe(powers: &Privileges, subject: &str, checked: &mut CheckResults) {
    let Privileges { role, attributes, tables, readable, writable, owned, .. } = powers;
    // "Every table" would promise the rows that a policy withholds.
    let share = |count: &u64| match count {
        0 => "no table".into(),
        _ if count == tables && powers.under_row_security == 0 => format!("every table ({count})"),
        _ => format!("{count} of {tables} tables"),
    };
    let (read, write, own) = (share(readable), share(writable), share(owned));
    let partly = match powers.partly_readable {
        0 => String::new(),
        count => format!(", {count} of them only in some columns"),
    };
    let mut text =
        format!("role {role} can read {read}{partly}, can write to {write} and owns {own}.");
    if let count @ 1.. = powers.under_row_security {
        text += &format!(
            " But row security applies to it on {count} of those, where it gets only the rows that a \
             policy allows, and none without a policy."
        );
    }
    if !attributes.is_empty() {
        text += &format!(" It has {attributes}.");
    }
    checked.report(subject, text);
    if !powers.tracks_counts {
        checked.report(subject, "track_counts is off, so every write will be refused. Turn it on.");
    }
}
