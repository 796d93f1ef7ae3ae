//! What the flags of `setup` ask for.

use super::client::ClientKind;
use crate::base::changes::Changes;
use crate::config::HiddenColumn;

#[derive(Clone)]
pub struct SetupOptions {
    /// The start of the roles' names, in place of the database's name and `_agent`.
    pub name: Option<String>,
    pub may_change: Changes,
    /// The role that the login of `-ddl` is to work as.
    pub owner: Option<String>,
    pub hide: Vec<HiddenColumn>,
    pub show: Vec<HiddenColumn>,
    /// Empty to keep those of the last run.
    pub schemas: Vec<String>,
    pub grants_later: bool,
    /// The login that reads gets `pg_monitor`.
    pub monitors: bool,
    pub rotates: bool,
    pub prints_password: bool,
    pub applies: bool,
    pub client: ClientKind,
}

impl SetupOptions {
    pub fn validate(&self) -> Result<(), &'static str> {
        let is_ddl = self.may_change == Changes::Structure;
        if is_ddl && !self.hide.is_empty() {
            Err(
                "-hide does not go with -ddl, since an owner sees every column. To hide one, use -write.",
            )
        } else if !is_ddl && self.owner.is_some() {
            Err("-owner goes with -ddl.")
        } else {
            Ok(())
        }
    }
}
