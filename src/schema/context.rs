//! One call's view of one database.

use std::sync::Arc;

use super::database::{Database, PooledLogin, Verified};
use crate::access::Permit;
use crate::base::names::TableName;
use crate::db::{Pool, Target};

#[derive(Clone, Copy)]
pub struct DatabaseContext<'a> {
    pub permit: Permit<'a>,
    pub target: Target<'a>,
    pub database: &'a Database,
    pub verified: &'a Verified,
    pub visibility: Visibility,
}

/// What a caller could find out with its other tools, and so may be shown.
#[derive(Clone, Copy)]
pub struct Visibility {
    /// The rows that its own write changes.
    pub rows: bool,
    /// Values of any table, unasked.
    pub values: bool,
    /// The names and signatures of functions.
    pub functions: bool,
}

impl<'a> DatabaseContext<'a> {
    /// Narrows the call to a tenant's open tables, if there is such a list.
    pub fn within(self, tables: Option<&'a [TableName]>) -> Self {
        let Some(list) = tables else { return self };
        Self { permit: self.permit.within(list), target: Target { tables, ..self.target }, ..self }
    }

    /// The login that the call runs on.
    pub fn login(&self) -> &'a PooledLogin {
        let login = self.database.logins.iter().find(|it| Arc::ptr_eq(&it.pool, self.target.pool));
        login.expect("a call runs on a pool of its own database")
    }

    /// The pool that serves this caller where a tool names `login`.
    pub fn pool(&self, login: &str) -> Option<&'a Arc<Pool>> {
        self.database.pool(self.permit.login(login))
    }
}
