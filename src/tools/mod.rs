//! The tools. A read tool runs its queries; a write tool only makes a [`WritePlan`].

pub mod arguments;
pub mod builtin;
pub mod database;
mod definitions;
mod discover;
mod facts;
mod filter;
mod free_sql;
mod order;
mod output;
mod recent;
mod resolved;
mod reviewed;
mod table;

use serde_json::{Map, Value, json};

pub use discover::databases::list_databases;
pub use output::{Answer, Output};
pub use reviewed::{PARAMETER_TYPES, enum_item};

use self::arguments::Arguments;
use self::recent::Recent;
use self::resolved::Table;
use self::table::Change;
use crate::access::{Permit, Principal};
use crate::base::error::{Result, ToolError};
use crate::base::json::Object;
use crate::base::limits::Limits;
use crate::config::CatalogTool;
use crate::db::{Intent, Target, Write};
use crate::tools::builtin::{Builtin, FreeSql, IGNORED_ARGUMENTS};
use crate::tools::database::Verified;

pub struct Tool {
    pub name: String,
    pub description: String,
    pub writes: bool,
    /// The databases that it offers.
    pub databases: Vec<String>,
    pub login: String,
    pub limits: Limits,
    pub action: Action,
    /// Each argument but `database`: its name, whether it is required, and its schema.
    arguments: Vec<(String, bool, Value)>,
    recent: Recent,
}

pub enum Action {
    Builtin(Builtin),
    Reviewed(Box<CatalogTool>),
}

/// What a tool works with during one call.
pub struct Context<'a> {
    pub permit: Permit<'a>,
    pub target: Target<'a>,
    pub verified: &'a Verified,
}

pub struct WritePlan {
    pub write: Write,
}

impl Tool {
    pub fn builtin(tool: Builtin, limits: Limits, databases: Vec<String>) -> Self {
        let owned =
            |(name, required, schema): definitions::Argument| (name.into(), required, schema);
        Self {
            name: tool.name().into(),
            description: definitions::description(tool, &limits),
            writes: tool.writes(),
            databases,
            login: if tool.writes() { "write" } else { "read" }.into(),
            limits,
            action: Action::Builtin(tool),
            arguments: definitions::arguments(tool).into_iter().map(owned).collect(),
            recent: Recent::default(),
        }
    }

    /// `types` are those of its parameters, unless none of its databases could be reached.
    pub fn reviewed(tool: CatalogTool, types: Option<&[String]>) -> Self {
        let caps = definitions::caps(&tool.limits, true, tool.writes);
        Self {
            name: tool.name.clone(),
            description: format!("{} {caps}", tool.description.trim_end()),
            writes: tool.writes,
            databases: tool.databases.clone(),
            login: tool.login.clone(),
            limits: tool.limits,
            arguments: reviewed::arguments(&tool, types),
            action: Action::Reviewed(Box::new(tool)),
            recent: Recent::default(),
        }
    }

    pub fn takes_database(&self) -> bool {
        !matches!(self.action, Action::Builtin(Builtin::ListDatabases))
    }

    pub fn needs_free_sql(&self) -> bool {
        matches!(self.action, Action::Builtin(tool) if tool.needs() > FreeSql::Off)
    }

    /// A tool that a caller cannot use on any database does not exist for it.
    pub fn is_for(&self, caller: &Principal) -> bool {
        caller.grants.has_tool(&self.name)
            && (!self.takes_database()
                || self.databases.iter().any(|name| caller.grants.has_database(name)))
    }

    pub fn input_schema(&self, caller: &Principal) -> Value {
        let (mut properties, mut required) = (Map::new(), Vec::new());
        if self.takes_database() {
            let names: Vec<_> =
                self.databases.iter().filter(|name| caller.grants.has_database(name)).collect();
            properties.insert("database".into(), json!({"type": "string", "enum": names}));
            required.push("database");
        }
        for (name, is_required, schema) in &self.arguments {
            properties.insert(name.clone(), schema.clone());
            required.extend(is_required.then_some(name.as_str()));
        }
        json!({"type": "object", "properties": properties, "required": required})
    }

    pub fn output_schema(&self) -> Value {
        if self.takes_database() {
            output::rows_schema(self.writes)
        } else {
            output::objects_schema()
        }
    }

    /// Whether `key` is one that clients add by themselves, and no argument of this tool.
    pub fn ignores(&self, key: &str) -> bool {
        IGNORED_ARGUMENTS.contains(&key) && self.arguments.iter().all(|(name, ..)| name != key)
    }

    /// The arguments that it knows, and the error if there are others.
    pub fn read_arguments<'a>(&self, mut object: Object<'a>) -> (Arguments<'a>, Option<ToolError>) {
        object.retain(|key, _| !self.ignores(key));
        let own = self.arguments.iter().map(|(name, ..)| name.as_str());
        let known = self.takes_database().then_some("database").into_iter().chain(own);
        let (mut arguments, fault) = Arguments::new(object, "argument", known);
        let is_optional = |key: &str| match self.action {
            _ if key == "database" => true,
            // An empty guard is more likely a slip than a wish to write unguarded.
            Action::Builtin(_) if !matches!(key, "dry_run" | "expect_rows") => {
                self.arguments.iter().any(|(name, required, _)| name == key && !required)
            }
            _ => false,
        };
        arguments.drop_empty(is_optional);
        // In `params` an empty string is a value.
        arguments.drop_blank_lists(|key| key != "params" && is_optional(key));
        (arguments, fault)
    }

    /// The table or the SQL that a call is about, for the audit log.
    pub fn subject(&self, arguments: &Arguments) -> (Option<String>, Option<String>) {
        match &self.action {
            Action::Reviewed(tool) => (None, Some(tool.sql.clone())),
            Action::Builtin(_) => (Table::named_in(arguments), free_sql::text_in(arguments)),
        }
    }

    pub async fn read(&self, context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
        let tool = match &self.action {
            Action::Reviewed(tool) => return reviewed::read(tool, context, arguments).await,
            Action::Builtin(tool) => tool,
        };
        // Boxed, or every call would carry the state of the largest tool.
        match tool {
            Builtin::ListSchemas => Box::pin(discover::list::schemas(context, arguments)).await,
            Builtin::ListTables => Box::pin(discover::list::tables(context, arguments)).await,
            Builtin::DescribeTable => Box::pin(discover::describe::table(context, arguments)).await,
            Builtin::SearchSchema => Box::pin(discover::search::schema(context, arguments)).await,
            Builtin::JoinPath => Box::pin(discover::join::path(context, arguments)).await,
            Builtin::Health => Box::pin(discover::health::check(context, arguments)).await,
            Builtin::ReadRows => Box::pin(table::read_rows(context, arguments, &self.recent)).await,
            Builtin::Aggregate => {
                Box::pin(table::aggregate(context, arguments, &self.recent)).await
            }
            Builtin::QuerySql => Box::pin(free_sql::query(context, arguments)).await,
            Builtin::Explain => Box::pin(free_sql::explain(context, arguments)).await,
            _ => Err(ToolError::internal(format!("{} is no read tool", self.name))),
        }
    }

    pub async fn plan(
        &self,
        context: &Context<'_>,
        arguments: &Arguments<'_>,
    ) -> Result<WritePlan> {
        let write = self.write(context, arguments).await.map_err(ToolError::unapplied)?;
        Ok(WritePlan { write })
    }

    async fn write(&self, context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Write> {
        let of = |statements, intent| Ok(Write { statements, intent, objection: None });
        let build = match &self.action {
            Action::Builtin(Builtin::InsertRows) => table::insert,
            Action::Builtin(Builtin::UpdateRows) => table::update,
            Action::Builtin(Builtin::DeleteRows) => table::delete,
            Action::Builtin(Builtin::ExecuteBatch) => {
                return of(free_sql::batch(arguments)?, Intent::Rows);
            }
            Action::Builtin(Builtin::ExecuteDdl) => {
                return of(vec![free_sql::statement(arguments)?], Intent::Structure);
            }
            Action::Builtin(_) => return of(vec![free_sql::statement(arguments)?], Intent::Rows),
            Action::Reviewed(tool) => {
                return of(vec![reviewed::statement(tool, context, arguments)?], Intent::Rows);
            }
        };
        let mut table = Box::pin(Table::find(context, arguments)).await?;
        let Change { statement, objection } = build(&mut table, arguments)?;
        let has_returning = !table.columns(arguments, "returning")?.is_empty();
        let intent = Intent::Table { has_returning };
        Ok(Write { statements: vec![statement], intent, objection })
    }

    /// Adds what an agent needs to get the next call right after `plan` failed.
    pub async fn advise(
        &self,
        context: &Context<'_>,
        plan: &WritePlan,
        error: ToolError,
    ) -> ToolError {
        match self.action {
            Action::Builtin(_) if self.needs_free_sql() => {
                let has_params = plan.write.statements.iter().any(|sql| !sql.params().is_empty());
                free_sql::advise(context, has_params, error).await
            }
            Action::Builtin(_) => resolved::advise(error),
            Action::Reviewed(_) => error,
        }
    }
}
