//! A principal's leave to use one database, and the tables in it.

use super::principal::Principal;
use crate::base::error::{Result, ToolError};
use crate::base::names::{PrincipalId, SharedName, TableName, is_system_schema};
use crate::base::nearest::nearest;
use crate::base::refusal::Refusal;
use crate::base::text::quoted;

/// Proof that a caller may use a database. No tool runs without one.
#[derive(Clone, Copy)]
pub struct Permit<'a> {
    caller: &'a Principal,
    database: &'a str,
    tables: Option<&'a [TableName]>,
}

impl<'a> Permit<'a> {
    /// Lets the caller use `database`, if it is among those that a tool `offers`.
    /// A forbidden database reads the same as a missing one.
    pub fn new(caller: &'a Principal, database: &str, offers: &'a [String]) -> Result<Self> {
        let mut usable = offers.iter().filter(|name| caller.grants.has_database(name));
        match usable.clone().find(|name| *name == database) {
            Some(database) => {
                let tables = caller.grants.entry().and_then(|it| it.tables.as_deref());
                Ok(Self { caller, database, tables })
            }
            None => Err(ToolError::invalid(format!(
                "this tool has no database {}. Choose from: {}.",
                quoted(database),
                usable.by_ref().take(25).map(String::as_str).collect::<Vec<_>>().join(", ")
            ))),
        }
    }

    pub fn database(self) -> &'a str {
        self.database
    }

    pub fn principal(self) -> &'a PrincipalId {
        &self.caller.id
    }

    /// The login that serves this caller where a tool names `login`.
    pub fn login<'n>(self, login: &'n str) -> &'n str
    where
        'a: 'n,
    {
        self.caller.grants.login(login)
    }

    /// The only tables that the caller may see, if it is narrowed to some.
    pub fn tables(self) -> Option<&'a [TableName]> {
        self.tables
    }

    /// Narrows it to `tables`, which have to be among its own.
    pub fn within(self, tables: &'a [TableName]) -> Self {
        Self { tables: Some(tables), ..self }
    }

    /// What all tenants may read, if the caller's context keeps tenants apart.
    pub fn shared_among_tenants(self) -> Option<&'a [SharedName]> {
        self.caller.grants.entry()?.shared_among_tenants()
    }

    /// Whether the caller may use the table `name` in `schema`, which is `None` for a bare name
    /// that leads nowhere.
    pub fn has_table(self, schema: Option<&str>, name: &str) -> bool {
        let is_it = |table: &TableName| Some(&*table.schema) == schema && table.table == name;
        self.tables().is_none_or(|tables| tables.iter().any(is_it))
    }

    /// Whether the caller may use a table of this name in any schema.
    pub fn has_table_named(self, name: &str) -> bool {
        self.tables().is_none_or(|tables| tables.iter().any(|table| table.table == name))
    }

    /// The refusal of a table outside the caller's. It repeats only what the call gave, so it
    /// reads alike for a table that exists and one that does not.
    pub fn refuse_table(self, schema: Option<&str>, name: &str) -> ToolError {
        // A tenant's tables include the system's, which would crowd out its own.
        let tables = self.tables().unwrap_or_default().iter();
        let tables = Vec::from_iter(tables.filter(|table| !is_system_schema(&table.schema)));
        let near = nearest(name, tables.iter().map(|table| table.table.as_str()));
        let shown = tables.iter().filter(|table| near.is_empty() || near.contains(&&*table.table));
        let shown: Vec<_> = shown.take(10).map(|table| table.to_string()).collect();
        let place =
            schema.map_or("without schema".into(), |it| format!("in schema {}", quoted(it)));
        ToolError::refused(
            Refusal::NotYourTable,
            format!(
                "{} {place} is not among your tables, which include: {}.",
                quoted(name),
                shown.join(", ")
            ),
        )
    }
}
