//! What the flags of `setup` ask for.

use super::client::ClientKind;
use crate::config::HiddenColumn;

#[derive(Clone)]
pub struct SetupOptions {
    /// The start of the roles' names, in place of the database's name and `_agent`.
    pub name: Option<String>,
    pub writes: bool,
    pub hide: Vec<HiddenColumn>,
    pub show: Vec<HiddenColumn>,
    /// Empty to keep those of the last run.
    pub schemas: Vec<String>,
    pub grants_later: bool,
    pub rotates: bool,
    pub prints_password: bool,
    pub applies: bool,
    pub client: ClientKind,
}
