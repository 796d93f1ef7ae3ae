//! Rights and extensions with which SQL acts outside its transaction, where no guard can undo it.

use serde::Deserialize;

use super::results::CheckResults;
use super::settings::CheckSettings;
use crate::base::error::Result;
use crate::config::{self, ExcessPower, FreeSql, SettingsAre};
use crate::db::{Sql, Target};

const RIGHTS: &str = include_str!("rights.sql");

const PROPER_LOGIN: &str = "An admin's connection string makes a proper login: adaptive-pg-mcp setup -dsn CONNECTION_STRING -apply";

#[derive(Deserialize)]
pub struct Right {
    kind: Power,
    /// The roles through which the login has it.
    through: String,
    /// The statements that take it away.
    removal: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Power {
    Superuser,
    Replication,
    Signal,
}

impl Right {
    pub async fn all(target: &Target<'_>) -> Result<Vec<Self>> {
        target.fetch(Sql::new(RIGHTS)).await
    }

    pub fn judge(
        &self,
        role: &str,
        subject: &str,
        settings: &config::Database,
        rules: &CheckSettings,
        checked: &mut CheckResults,
    ) {
        let Self { kind, through, removal } = self;
        let (has, harm) = match kind {
            Power::Superuser => {
                (format!("has superuser rights (as {through})"), "escape every guard")
            }
            Power::Replication => (
                format!("has REPLICATION (as {through})"),
                "make or drop a replication slot, even in a read",
            ),
            Power::Signal => (
                "is a member of pg_signal_backend".into(),
                "end other roles' sessions, even in a read",
            ),
        };
        if settings.allow_superuser {
            return checked.report(subject, format!("role {role} {has}."));
        }
        checked.verified.hides_system_schemas = true;
        if rules.free_sql == FreeSql::Off {
            let text = format!("role {role} {has}, so table tools do not read the system schemas.");
            return checked.report(subject, text);
        }
        let accept = permission("allow_superuser", rules);
        let advice = match kind {
            Power::Superuser => format!("Use a login of its own, or {accept}. {PROPER_LOGIN}"),
            _ => format!(
                "Use a login without that right, as from adaptive-pg-mcp setup -dsn ADMIN_CONNECTION_STRING -apply, or \
                 {accept}. If nothing else needs the right, \
                 this takes it away: {removal}"
            ),
        };
        let text = format!("role {role} {has}, which free SQL could use to {harm}. {advice}");
        too_powerful(subject, text, rules, checked);
    }
}

/// `extensions` belong to the database, so the advice is the same whoever logs in.
pub fn judge_extensions(
    extensions: &str,
    subject: &str,
    rules: &CheckSettings,
    checked: &mut CheckResults,
) {
    let accept = permission("allow_cross_database", rules);
    let text = format!(
        "with {extensions} installed, SQL could reach other databases, beyond rollback and caps. \
         If the database needs that, {accept}, and grant its functions, foreign servers and \
         foreign tables only where agents should use them. If not, run DROP EXTENSION {extensions};"
    );
    too_powerful(subject, text, rules, checked);
}

/// How the operator accepts a risk.
fn permission(key: &str, rules: &CheckSettings) -> String {
    match rules.policy.settings_are {
        SettingsAre::Keys => format!("set {key}: true"),
        SettingsAre::Flags => format!("pass -{}", key.replace('_', "-")),
    }
}

fn too_powerful(subject: &str, text: String, rules: &CheckSettings, checked: &mut CheckResults) {
    if rules.policy.excess_power == ExcessPower::RefusesDatabase {
        return checked.refuse(subject, text);
    }
    checked.report(subject, format!("the free SQL tools are refused: {text}"));
    // The checks run once, so a change in the database counts only from the next start.
    let refusal = &mut checked.verified.free_sql_refusal;
    *refusal = Some(match refusal.take() {
        Some(earlier) => format!("{earlier} Also, {text}"),
        None => format!("free SQL is off until this is mended and the server restarted: {text}"),
    });
}
