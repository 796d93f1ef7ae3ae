//! Stores a role's connection string, tries it, and says how a client gets it.

use std::path::PathBuf;

use adaptive_pg_wire::{Secret, for_login};

use super::client::EntryDsn;
use super::dsn_file::{self, Pending};
use super::options::SetupOptions;
use super::plan::Role;
use super::report::note;
use crate::base::error::{Result, ToolError};
use crate::cli::flag_config::FlagSettings;
use crate::cli::output::print;
use crate::config::{CheckTiming, Dsn, HiddenColumn};
use crate::server::{Purpose, Server};

/// Stands in for a password that `setup` does not know or may not show.
pub const PLACEHOLDER: &str = "PASSWORD";

/// A role, with the way to log in as it.
pub struct AgentLogin<'a> {
    role: &'a Role,
    /// It has [`PLACEHOLDER`] if the role keeps its password.
    dsn: Secret,
    file: Option<PathBuf>,
}

impl<'a> AgentLogin<'a> {
    pub fn new(role: &'a Role, admin_dsn: &Secret, user_suffix: &str) -> Result<Self> {
        let with = |password| {
            for_login(admin_dsn.expose(), &(role.name.clone() + user_suffix), password)
                .map_err(|why| ToolError::invalid(why.to_string()))
        };
        let placeholder = Secret::new(PLACEHOLDER);
        let file = dsn_file::path(&role.name, &with(&placeholder)?);
        Ok(Self { role, dsn: with(role.password.as_ref().unwrap_or(&placeholder))?, file })
    }

    fn existing_file(&self) -> Option<&PathBuf> {
        self.file.as_ref().filter(|path| path.exists())
    }

    /// Writes a new password to the disk. Even with `-print-password`, a client may rely on a file that exists.
    pub fn store(&self, options: &SetupOptions) -> Result<Option<Pending>> {
        if self.role.password.is_none() || options.prints_password && self.existing_file().is_none()
        {
            return Ok(None);
        }
        let failed = |why: String| {
            ToolError::invalid(format!(
                "cannot store the connection string: {why}. Nothing was changed. Set XDG_CONFIG_HOME to a folder that you can write to, or add -print-password."
            ))
        };
        let path =
            self.file.clone().ok_or_else(|| failed("there is no configuration folder".into()))?;
        let pending = Pending::write(path.clone(), &self.dsn);
        pending.map(Some).map_err(|error| failed(format!("{}: {error}", path.display())))
    }

    /// Tries the login, and says how a client gets it. Returns whether both worked.
    pub async fn hand_over(
        &self,
        server_name: &str,
        settings: &FlagSettings,
        options: &SetupOptions,
    ) -> Result<bool> {
        let Role { name, may_change, password, .. } = self.role;
        let is_printed = password.is_some() && (options.prints_password || !options.applies);
        let file = self.existing_file().filter(|_| !is_printed);
        let mut works = true;
        if password.is_none() && file.is_none() {
            note(&format!(
                "{name} keeps its password, which goes in place of {PLACEHOLDER}. To make and store a new one, add -rotate."
            ));
        } else if options.applies {
            let stored = file.and_then(|path| std::fs::read_to_string(path).ok());
            let dsn = stored.map_or(self.dsn.clone(), |text| Secret::new(text.trim_end()));
            works = check(&dsn, settings, &options.hide).await?;
            if !works && password.is_none() {
                note("If the stored password is out of date, add -rotate.");
            }
        }
        let has_entry = *may_change == options.may_change && options.applies;
        match file {
            Some(path) => {
                note(&format!("The connection string of {name} is in {}", path.display()))
            }
            None if has_entry => {}
            None => note(&format!("The connection string of {name}: {}", self.dsn.expose())),
        }
        if has_entry {
            let dsn = file.map_or(EntryDsn::Inline(&self.dsn), |path| EntryDsn::File(path));
            note(&options.client.introduction(dsn));
            works &= print(&options.client.entry(server_name, dsn, *may_change));
        }
        Ok(works)
    }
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
