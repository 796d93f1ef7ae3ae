//! `setup`: makes proper logins for agents from an admin's connection string.
//!
//! `survey` asks what there is, `hidden` picks the columns to withhold, `plan` and `grants` write the statements
//! that are missing, `ddl` does so for a login that works as an owner, and `client` writes what a client needs.
//! The result goes to stdout, so that it can be piped, and all else to stderr.

mod client;
mod comment;
mod ddl;
mod dsn_file;
mod grants;
mod hidden;
mod login;
mod options;
mod plan;
mod report;
mod survey;

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use adaptive_pg_wire::SqlState;

pub use self::client::ClientKind;
use self::dsn_file::Pending;
use self::login::{AgentLogin, PLACEHOLDER};
pub use self::options::SetupOptions;
use self::plan::{PasswordForm, Plan, Shortfall};
use self::report::{Report, note};
use super::flag_config::FlagSettings;
use super::output::print;
use super::runtime::{Threads, block_on};
use super::source::DsnFlag;
use crate::base::cancel::Cancel;
use crate::base::error::{Category, Result, ToolError};
use crate::base::limits::Limits;
use crate::base::text::printable;
use crate::db::{Deadline, Login, Pool, PoolSettings, Target, run_script};

const TIMEOUT: Duration = Duration::from_secs(300);
pub fn run(admin: &DsnFlag, settings: &FlagSettings, options: &SetupOptions) -> bool {
    let outcome = block_on(Threads::One, Box::pin(set_up(admin, settings, options)));
    outcome.unwrap_or_else(|error| {
        note(&format!("setup failed: {}", error.message));
        false
    })
}

async fn set_up(admin: &DsnFlag, settings: &FlagSettings, options: &SetupOptions) -> Result<bool> {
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
    let target = Target::own(&pool, Limits::LEAST, &deadline);
    let mut report = Report::default();
    let plan = Plan::new(&target, options, &mut report).await?;
    report.lines().for_each(|line| note(&line));
    if plan.shortfall == Some(Shortfall::NoTable) {
        return Err(ToolError::invalid(format!(
            "the login could read nothing, since there is no table that {} can grant. Nothing was changed. Check the database in the connection string, and connect as the tables' owner or a superuser.",
            plan.admin
        )));
    }

    // Supabase's pooler knows a role by its name, a dot and the project.
    let project = dsn.parsed.user().strip_prefix(&plan.admin).filter(|rest| rest.starts_with('.'));
    let logins =
        plan.roles.iter().map(|role| AgentLogin::new(role, &text, project.unwrap_or_default()));
    let logins = logins.collect::<Result<Vec<_>>>()?;
    let statements = plan.statements(PasswordForm::Verifier);
    let mut is_whole = true;
    if statements.is_empty() {
        note("There is nothing to change.");
    } else if options.applies {
        let files = logins.iter().map(|login| login.store(options)).collect::<Result<Vec<_>>>()?;
        apply(&pool, &deadline, &plan).await?;
        files.into_iter().flatten().try_for_each(Pending::publish).map_err(|error| {
            ToolError::invalid(format!("the SQL was applied, but a connection string was not stored: {error}. Run setup again with -rotate."))
        })?;
        // Postgres answers a grant that it will not make with a mere warning.
        let again = SetupOptions { rotates: false, ..options.clone() };
        let left = Plan::new(&target, &again, &mut Report::default())
            .await?
            .statements(PasswordForm::Verifier);
        left.iter().for_each(|statement| note(&format!("This has had no effect: {statement}")));
        is_whole = left.is_empty();
    } else {
        is_whole = print_script(&statements);
    }
    pool.close();

    for login in &logins {
        is_whole &= login.hand_over(&plan.server_name, settings, options).await?;
    }
    if plan.shortfall == Some(Shortfall::NoPolicy) {
        note(
            "setup failed: the login can read nothing until one of its tables has a policy for it.",
        );
    }
    Ok(is_whole && plan.shortfall.is_none())
}

fn print_script(statements: &[String]) -> bool {
    let lines = format!("BEGIN;\n{};\nCOMMIT;", statements.join(";\n"));
    let is_printed = print(&match std::io::stdout().is_terminal() {
        true => Vec::from_iter(lines.lines().map(printable)).join("\n"),
        false => lines,
    });
    note(
        "Nothing was changed. Call setup again with -apply. Or run that SQL in this database yourself, for which the following holds.",
    );
    is_printed
}

async fn apply(pool: &Arc<Pool>, deadline: &Deadline, plan: &Plan) -> Result<()> {
    let run = async |form| {
        run_script(pool, deadline, &plan.statements(form), form == PasswordForm::Plain).await
    };
    let outcome = match run(PasswordForm::Verifier).await {
        // Neon hands each password to its control plane, which takes no verifier.
        Err(error)
            if error.sqlstate == SqlState::INTERNAL_ERROR
                && error.message.contains("plaintext password") =>
        {
            note("This server takes no SCRAM verifier, so setup tries the password itself.");
            run(PasswordForm::Plain).await
        }
        outcome => outcome,
    };
    outcome.map_err(|mut error| {
        for password in plan.roles.iter().filter_map(|role| role.password.as_ref()) {
            error.message = error.message.replace(password.expose(), PLACEHOLDER);
        }
        match error.category {
            Category::ConnectionFailed => {
                error.and("Either all of it was applied or none. Run setup again with -rotate.")
            }
            _ => error.and("Nothing was changed."),
        }
    })
}
