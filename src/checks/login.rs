//! Connects each login, and asks Postgres what it can do and which database it has reached.

use std::time::Duration;

use serde::Deserialize;
use tokio::time::timeout;

use super::{Checked, Rules};
use crate::builtin::FreeSql;
use crate::config::Limits;
use crate::database::{Database, own_target};
use crate::db::{Cancel, Deadline, Sql};

/// The checks are no call: a timeout that suits an agent's query may not let them connect.
const LEAST_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_ANSWER: Duration = Duration::from_secs(5);

/// `MEMBER` counts roles that the login could become with `SET ROLE`.
const POWERS: &str = "WITH mine AS (SELECT * FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER'))
    SELECT session_user,
      (SELECT string_agg(rolname, ', ' ORDER BY rolname <> session_user, rolname) FROM mine
        WHERE (rolsuper OR rolname IN ('pg_execute_server_program', 'pg_read_server_files', 'pg_write_server_files'))
          AND (rolname = session_user OR NOT EXISTS (SELECT FROM mine WHERE rolsuper AND rolname = session_user))),
      (SELECT concat_ws(', ', CASE WHEN bool_or(rolbypassrls) THEN 'BYPASSRLS' END,
        CASE WHEN bool_or(rolcreaterole) THEN 'CREATEROLE' END, CASE WHEN bool_or(rolcreatedb) THEN 'CREATEDB' END,
        CASE WHEN bool_or(rolreplication) THEN 'REPLICATION' END,
        string_agg(rolname, ', ' ORDER BY rolname) FILTER (WHERE rolname IN
          ('pg_read_all_data', 'pg_write_all_data', 'pg_signal_backend', 'pg_maintain')),
        'whatever SET ROLE adds as ' || string_agg(rolname, ' or ' ORDER BY rolname)
          FILTER (WHERE NOT pg_has_role(oid, 'USAGE') AND rolname <> session_user)) FROM mine),
      (SELECT string_agg(extname, ' and ' ORDER BY extname) FROM pg_extension
        WHERE extname IN ('dblink', 'postgres_fdw')),
      current_setting('track_counts')::bool,
      count(*), count(*) FILTER (WHERE usable AND has_any_column_privilege(c.oid, 'SELECT')),
      count(*) FILTER (WHERE usable AND NOT has_table_privilege(c.oid, 'SELECT')
        AND (SELECT count(DISTINCT has_column_privilege(c.oid, attnum, 'SELECT')) = 2
          FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0)),
      count(*) FILTER (WHERE usable AND (has_any_column_privilege(c.oid, 'INSERT, UPDATE')
        OR has_table_privilege(c.oid, 'DELETE, TRUNCATE'))),
      count(*) FILTER (WHERE pg_has_role(c.relowner, 'USAGE'))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, has_schema_privilege(n.oid, 'USAGE') usable
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'";

const PROPER_LOGIN: &str =
    "CREATE ROLE agent LOGIN PASSWORD '…'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO agent;";

#[derive(Deserialize)]
struct Powers {
    role: String,
    /// The roles through which it has a superuser's reach.
    superuser: Option<String>,
    attributes: String,
    cross_database: Option<String>,
    tracks_counts: bool,
    tables: u64,
    readable: u64,
    /// Those of `readable` that have a column which it may not read.
    partly_readable: u64,
    writable: u64,
    owned: u64,
}

pub fn limits(rules: &Rules) -> (Limits, Deadline) {
    let limits = Limits { timeout: rules.limits.timeout.max(LEAST_TIMEOUT), ..rules.limits };
    (limits, Deadline::start(limits.timeout, Cancel::NEVER))
}

/// Says so if the database does not answer soon.
pub async fn silence(database: &Database, rules: &Rules) -> Option<String> {
    let (limits, deadline) = limits(rules);
    let all_answer = async {
        for pool in &database.pools {
            let _ = own_target(pool, limits, &deadline).read_identity().await;
        }
    };
    timeout(FIRST_ANSWER, all_answer).await.err()?;
    Some(format!("database {}: no answer within {FIRST_ANSWER:?}.", database.name()))
}

/// Returns the names of the logins that answered.
pub async fn check_all(database: &Database, rules: &Rules, checked: &mut Checked) -> Vec<String> {
    let (mut reached, mut identities, mut cross_database) = (Vec::new(), Vec::new(), None);
    for (login, pool) in database.settings.logins.iter().zip(&database.pools) {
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
        let target = own_target(pool, limits, &deadline);
        let powers = match target.fetch::<Powers>(Sql::new(POWERS)).await {
            Ok(powers) => powers,
            Err(error) => {
                checked.fail(&subject, "cannot read what it may do", error);
                continue;
            }
        };
        reached.extend_from_slice(&login.names);
        if pool.login.resets_login_trigger() {
            checked.report(
                &subject,
                "behind this pooler each call's reset undoes what the database's login trigger has \
                 set, for the pool's other clients too. If anything relies on that, connect directly.",
            );
        }
        for powers in powers {
            judge(&powers, &subject, database, rules, checked);
            cross_database = cross_database.or(powers.cross_database);
        }
        match target.read_identity().await {
            Ok(identity) => identities.push((names, identity)),
            Err(error) => {
                let error = error.and("Grant it EXECUTE on the function pg_control_system().");
                checked.fail(&subject, "cannot read which database it is on", error);
            }
        }
    }
    let subject = format!("database {}", database.name());
    if let Some([a, b]) = identities.array_windows().find(|[a, b]| a.1 != b.1) {
        let which =
            format!("logins {} and {} reach different databases ({} and {})", a.0, b.0, a.1, b.1);
        checked
            .refuse(&subject, format!("{which}. Point their connection strings at the same one."));
    }
    if let Some(extension) = cross_database.filter(|_| !database.settings.allow_cross_database) {
        let text = format!(
            "{extension} is installed, so SQL could reach other databases, beyond rollback and caps. \
             Drop the extension"
        );
        too_powerful(&subject, &text, "allow_cross_database", rules, checked);
    }
    reached
}

fn judge(
    powers: &Powers,
    subject: &str,
    database: &Database,
    rules: &Rules,
    checked: &mut Checked,
) {
    let Powers { role, attributes, tables, readable, writable, owned, .. } = powers;
    let share = |count: &u64| match count {
        0 => "no table".into(),
        _ if count == tables => format!("every table ({count})"),
        _ => format!("{count} of {tables} tables"),
    };
    let (read, write, own) = (share(readable), share(writable), share(owned));
    let partly = match powers.partly_readable {
        0 => String::new(),
        count => format!(", {count} of them only in some columns"),
    };
    let has = if attributes.is_empty() { String::new() } else { format!(" It has {attributes}.") };
    checked.report(
        subject,
        format!("role {role} can read {read}{partly}, can write to {write} and owns {own}.{has}"),
    );
    if let Some(through) = &powers.superuser {
        let text = format!("role {role} has superuser rights (as {through})");
        if rules.free_sql == FreeSql::Off || database.settings.allow_superuser {
            checked.report(subject, format!("{text}."));
        } else {
            let text = format!(
                "{text}, which free SQL could use to escape every guard. Use a login of its own"
            );
            too_powerful(subject, &text, "allow_superuser", rules, checked);
        }
    }
    if !powers.tracks_counts {
        checked.report(subject, "track_counts is off, so every write will be refused. Turn it on.");
    }
}

fn too_powerful(subject: &str, text: &str, key: &str, rules: &Rules, checked: &mut Checked) {
    if rules.has_files() {
        return checked.refuse(subject, format!("{text}, or set {key}: true."));
    }
    let flag = key.replace('_', "-");
    let text = format!("{text}, or pass -{flag}. This makes a proper login: {PROPER_LOGIN}");
    checked.report(subject, format!("the free SQL tools are refused: {text}"));
    let refusal = &mut checked.verified.free_sql_refusal;
    *refusal =
        Some(refusal.take().map_or(text.clone(), |earlier| format!("{earlier} Also, {text}")));
}
