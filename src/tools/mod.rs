//! The tools. A read tool runs its queries; a write tool only makes a [`WritePlan`].

pub mod arguments;
mod definitions;
mod discover;
mod filter;
mod free_sql;
mod output;
mod reviewed;
mod table;

use serde_json::{Map, Value, json};

pub use discover::databases::list_databases;
pub use output::{Answer, Output};
pub use reviewed::{PARAMETER_TYPES, enum_item};

use self::arguments::Arguments;
use self::discover::lookup::Table;
use crate::access::{Caller, Permit};
use crate::builtin::{Builtin, FreeSql};
use crate::config::{CatalogTool, Limits};
use crate::database::Verified;
use crate::db::{Intent, Sql, Target, Write};
use crate::error::{Result, ToolError};
use crate::json::Object;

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
}

pub enum Action {
    Builtin(Builtin),
    Reviewed(CatalogTool),
}

/// What a tool works with during one call.
pub struct Context<'a> {
    pub permit: Permit<'a>,
    pub target: Target<'a>,
    pub verified: &'a Verified,
}

pub struct WritePlan {
    pub write: Write,
    /// The table of a table tool.
    table: Option<Table>,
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
            action: Action::Reviewed(tool),
        }
    }

    pub fn takes_database(&self) -> bool {
        !matches!(self.action, Action::Builtin(Builtin::ListDatabases))
    }

    pub fn needs_free_sql(&self) -> bool {
        matches!(self.action, Action::Builtin(tool) if tool.needs() > FreeSql::Off)
    }

    /// A tool that a caller cannot use on any database does not exist for it.
    pub fn is_for(&self, caller: &Caller) -> bool {
        caller.has_tool(&self.name)
            && (!self.takes_database()
                || self.databases.iter().any(|name| caller.has_database(name)))
    }

    pub fn input_schema(&self, caller: &Caller) -> Value {
        let (mut properties, mut required) = (Map::new(), Vec::new());
        if self.takes_database() {
            let names: Vec<_> =
                self.databases.iter().filter(|name| caller.has_database(name)).collect();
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

    /// The arguments that it knows, and the error if there are others.
    pub fn read_arguments<'a>(&self, object: Object<'a>) -> (Arguments<'a>, Option<ToolError>) {
        let own = self.arguments.iter().map(|(name, ..)| name.as_str());
        let known = self.takes_database().then_some("database").into_iter().chain(own);
        let (mut arguments, fault) = Arguments::new(object, "argument", known);
        arguments.drop_empty(|key| match self.action {
            _ if key == "database" => true,
            // An empty guard is more likely a slip than a wish to write unguarded.
            Action::Builtin(_) if !matches!(key, "dry_run" | "expect_rows") => {
                self.arguments.iter().any(|(name, required, _)| name == key && !required)
            }
            _ => false,
        });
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
            Builtin::ReadRows => Box::pin(table::read_rows(context, arguments)).await,
            Builtin::Aggregate => Box::pin(table::aggregate(context, arguments)).await,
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
        let on_table = |build: fn(&mut Table, &Arguments) -> Result<Sql>| {
            let mut table = Table::new(context.permit, arguments)?;
            Result::<_>::Ok((vec![build(&mut table, arguments)?], Some(table)))
        };
        let (statements, table) = match &self.action {
            Action::Reviewed(tool) => (vec![reviewed::statement(tool, context, arguments)?], None),
            Action::Builtin(Builtin::InsertRows) => on_table(table::insert)?,
            Action::Builtin(Builtin::UpdateRows) => on_table(table::update)?,
            Action::Builtin(Builtin::DeleteRows) => on_table(table::delete)?,
            Action::Builtin(Builtin::ExecuteBatch) => (free_sql::batch(arguments)?, None),
            Action::Builtin(_) => (vec![free_sql::statement(arguments)?], None),
        };
        let is_ddl = matches!(self.action, Action::Builtin(Builtin::ExecuteDdl));
        let has_returning = !arguments.items("returning", arguments::name)?.is_empty();
        let intent = match table {
            Some(_) => Intent::Table { has_returning },
            None if is_ddl => Intent::Structure,
            None => Intent::Rows,
        };
        let objection = table.as_ref().and_then(table::misread_interval);
        Ok(WritePlan { write: Write { statements, intent, objection }, table })
    }

    /// Adds what an agent needs to get the next call right after `plan` failed.
    pub async fn advise(
        &self,
        context: &Context<'_>,
        plan: &WritePlan,
        error: ToolError,
    ) -> ToolError {
        match &plan.table {
            Some(table) => table.diagnose(context, error).await,
            None if self.needs_free_sql() => {
                let has_params = plan.write.statements.iter().any(|sql| !sql.params().is_empty());
                free_sql::advise(context, has_params, error).await
            }
            None => error,
        }
    }
}
