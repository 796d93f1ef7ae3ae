//! `setup`: makes proper logins for agents from an admin's connection string.
//!
//! `survey` asks what there is, `plan` writes the statements that are missing, and `client` writes what a
//! client needs. The result goes to stdout, so that it can be piped, and all else to stderr.

mod client;
mod plan;
mod survey;
mod wishes;

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use adaptive_pg_wire::{Secret, for_login};

pub use self::client::ClientKind;
use self::plan::{Plan, Role};
pub use self::wishes::Wishes;
use super::flag_config::FlagSettings;
use super::output::{print, print_error};
use super::runtime::{Threads, block_on};
use super::source::DsnFlag;
use crate::base::cancel::Cancel;
use crate::base::error::{Category, Result, ToolError};
use crate::base::limits::Limits;
use crate::base::text::printable;
use crate::config::{CheckTiming, Dsn, HiddenColumn};
use crate::db::{Deadline, Login, Pool, PoolSettings, run_script};
use crate::server::{Purpose, Server};
use crate::tools::database::own_target;

const TIMEOUT: Duration = Duration::from_secs(300);

pub fn run(admin: &DsnFlag, settings: &FlagSettings, wishes: &Wishes) -> bool {
    let outcome = block_on(Threads::One, Box::pin(set_up(admin, settings, wishes)));
    outcome.unwrap_or_else(|error| {
        note(&format!("setup failed: {}", error.message));
        false
    })
}

fn note(text: &str) {
    print_error(&printable(text));
}

async fn set_up(admin: &DsnFlag, settings: &FlagSettings, wishes: &Wishes) -> Result<bool> {
    let (dsn, text) = admin.read().map_err(ToolError::invalid)?;
    let alone = PoolSettings {
        max_connections: 1,
        reuse_connections: false,
        share: 1,
        keeps_spares: false,
    };
    let pool = Pool::new(
        Login::new(String::new(), dsn.parsed.clone(), None, None),
        alone,
        &Arc::default(),
    );
    let deadline = Deadline::start(TIMEOUT, Cancel::NEVER);
    let target = own_target(&pool, Limits::LEAST, &deadline);
    let plan = Plan::new(&target, wishes).await?;
    plan.notes.iter().for_each(|text| note(text));

    // Supabase's pooler knows a role by its name, a dot and the project.
    let project = dsn.parsed.user().strip_prefix(&plan.admin).filter(|rest| rest.starts_with('.'));
    let dsn_of = |role: &Role| {
        let user = role.name.clone() + project.unwrap_or_default();
        for_login(text.expose(), &user, role.password.as_ref().unwrap_or(&Secret::new("PASSWORD")))
            .map_err(|why| ToolError::invalid(why.to_string()))
    };
    let (mut is_whole, script) = (true, plan.statements.join(";\n"));
    if plan.statements.is_empty() {
        note("There is nothing to change.");
    } else if wishes.applies {
        run_script(&pool, &deadline, &plan.statements).await.map_err(|error| {
            match error.category {
                Category::ConnectionFailed => {
                    error.and("Either all of it was applied or none. Run setup again to see.")
                }
                _ => error.and("Nothing was changed."),
            }
        })?;
        // Postgres answers a grant that it will not make with a mere warning.
        let left = Plan::new(&target, wishes).await?.statements;
        left.iter().for_each(|statement| note(&format!("This has had no effect: {statement}")));
        is_whole = left.is_empty();
    } else {
        let lines = format!("BEGIN;\n{script};\nCOMMIT;");
        let is_seen = std::io::stdout().is_terminal();
        is_whole = print(&if is_seen {
            Vec::from_iter(lines.lines().map(printable)).join("\n")
        } else {
            lines
        });
        note(
            "Nothing was changed. Call setup again with -apply. Or run that SQL in this database yourself, for which the following holds.",
        );
    }

    for role in &plan.roles {
        let dsn = dsn_of(role)?;
        if role.password.is_none() {
            note(&format!(
                "{0} keeps its password, which goes in place of PASSWORD. If it is lost, set another in psql with \\password {0}",
                role.name
            ));
        } else if wishes.applies {
            is_whole &= check(&dsn, settings, &plan.hidden).await?;
        }
        if role.writes != wishes.writes || !wishes.applies {
            note(&format!("The connection string of {}: {}", role.name, dsn.expose()));
        } else {
            note(&wishes.client.introduction());
            is_whole &= print(&wishes.client.entry(&plan.server_name, &dsn, role.writes));
        }
    }
    pool.close();
    Ok(is_whole)
}

/// Logs in as a new role, and runs the checks that `serve` would.
async fn check(dsn: &Secret, settings: &FlagSettings, hidden: &[HiddenColumn]) -> Result<bool> {
    let mut config = settings
        .clone()
        .into_config(Dsn::parse(dsn.expose(), "setup").map_err(ToolError::internal)?);
    config.checks.timing = CheckTiming::AtStart;
    config.databases[0].logins[0].must_not_read = hidden.into();
    let (server, findings) = Box::pin(Server::new(config, Purpose::Once)).await;
    server.close().await;
    findings.iter().for_each(|finding| note(&finding.to_string()));
    Ok(!findings.iter().any(|finding| finding.is_refusal()))
}
