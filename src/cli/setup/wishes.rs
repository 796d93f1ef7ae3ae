//! What the flags of `setup` ask for.

use super::client::ClientKind;
use crate::config::HiddenColumn;

pub struct Wishes {
    /// The start of the roles' names, in place of the database's name and `_agent`.
    pub name: Option<String>,
    pub writes: bool,
    pub hide: Vec<HiddenColumn>,
    pub applies: bool,
    pub client: ClientKind,
}
