//! A tool as one snapshot serves it: with its limits, and the databases that it offers.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::access::Principal;
use crate::base::changes::Changes;
use crate::base::error::{Category, Result, ToolError};
use crate::base::json::Object;
use crate::base::limits::Limits;
use crate::change::Transactor;
use crate::config::{CatalogTool, FreeSql, IGNORED_ARGUMENTS};
use crate::db::Intent;
use crate::tools::arguments::Arguments;
use crate::tools::context::{Context, Overview};
use crate::tools::definition::{Definition, Subject, TenantGuard, Work};
use crate::tools::output::{Answer, Output};
use crate::tools::response::{self, Response};
use crate::tools::schema::Argument;
use crate::tools::table::facts_cache::FactsCache;
use crate::tools::table::writing::about_no_match;
use crate::tools::toolbox::Toolbox;
use crate::tools::{advice, reviewed, schema, stated_limits};

pub(super) const BULK_TOOL: &str = "execute_bulk";
const IMPORT_TOOL: &str = "import";

pub struct Tool {
    pub name: String,
    pub writes: bool,
    /// The databases that it offers.
    pub databases: Vec<String>,
    pub login: String,
    /// Those of the server. A catalog tool has its own besides.
    limits: Limits,
    /// It is `migrate`, and the built-in `execute_bulk` is served too.
    follows_bulk_rows: bool,
    /// Present if it comes with any of these tools, and needs no grant of its own.
    comes_with: Option<Vec<&'static str>>,
    source: Source,
    /// Each argument but `database`.
    arguments: Vec<Argument>,
    pub recent: FactsCache,
}

enum Source {
    Builtin(&'static Definition),
    Reviewed(Box<CatalogTool>),
}

impl Tool {
    /// `served` are all the built-in tools of its snapshot.
    pub fn builtin(
        tool: &'static Definition,
        limits: Limits,
        databases: Vec<String>,
        served: &[&Definition],
    ) -> Self {
        let mut arguments = (tool.arguments)();
        if tool.can_roll_back() {
            arguments.push(schema::optional("dry_run", schema::boolean("Run, report, roll back.")));
        }
        if tool.changes() == Changes::Rows {
            let mut rows = schema::count();
            rows["description"] = "Roll back unless rowsAffected is this.".into();
            arguments.push(schema::optional("expect_rows", rows));
        }
        if matches!(tool.work, Work::WriteRows(_) | Work::WriteStructure(_) | Work::Migration(_)) {
            arguments.push(schema::no_undo());
        }
        if served.iter().all(|other| other.name != IMPORT_TOOL) {
            arguments.retain(|it| it.name != "file");
        }
        let jobs = served.iter().filter(|it| it.is_job()).map(|it| it.name);
        Self {
            comes_with: matches!(tool.work, Work::AboutJobs(_)).then(|| jobs.collect()),
            name: tool.name.into(),
            writes: tool.writes(),
            databases,
            login: tool.login().into(),
            limits,
            follows_bulk_rows: matches!(tool.work, Work::Migration(_))
                && served.iter().any(|other| other.name == BULK_TOOL),
            source: Source::Builtin(tool),
            arguments,
            recent: FactsCache::default(),
        }
    }

    /// `types` are those of its parameters, unless none of its databases could be reached.
    pub fn reviewed(tool: CatalogTool, limits: Limits, types: Option<&[String]>) -> Self {
        Self {
            name: tool.name.clone(),
            writes: tool.writes,
            databases: tool.databases.clone(),
            login: tool.login.clone(),
            limits,
            follows_bulk_rows: false,
            comes_with: None,
            arguments: reviewed::arguments(&tool, types),
            source: Source::Reviewed(Box::new(tool)),
            recent: FactsCache::default(),
        }
    }

    /// A caller's own limits replace the server's. Those of a catalog tool were reviewed with its
    /// statement, so they can only be lowered.
    pub fn limits(&self, caller: &Principal) -> Limits {
        let tool = match &self.source {
            Source::Builtin(tool) => tool,
            Source::Reviewed(tool) => {
                let own = caller.grants.limits();
                return own.map_or(tool.limits, |(own, usual)| tool.limits.lowered(own, usual));
            }
        };
        let mut limits = self.general_limits(caller);
        // Only a gateway knows which of its agents it lets make a bulk change.
        let has_bulk_tool = caller.grants.has_tool(BULK_TOOL) && !caller.is_gateway();
        if self.follows_bulk_rows && has_bulk_tool || tool.name == IMPORT_TOOL {
            limits = limits.raised_to_bulk_rows();
        }
        Limits {
            timeout: if tool.is_job() { limits.job_timeout } else { limits.timeout },
            ..limits
        }
    }

    /// The limits of a caller on any tool that has none of its own.
    pub(super) fn general_limits(&self, caller: &Principal) -> Limits {
        caller.grants.limits().map_or(self.limits, |(own, _)| own)
    }

    /// Its name, for people: `execute_sql` is "Execute SQL".
    pub fn title(&self) -> String {
        let word = |word: &str| {
            if matches!(word, "sql" | "ddl") { word.to_uppercase() } else { word.into() }
        };
        let mut title = Vec::from_iter(self.name.split(['_', '-']).map(word)).join(" ");
        title.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
        title
    }

    pub fn has_view(&self) -> bool {
        self.definition().is_none_or(|tool| tool.has_view)
    }

    pub fn description(&self, caller: &Principal) -> String {
        let tool = match &self.source {
            Source::Builtin(tool) => return tool.description.into(),
            Source::Reviewed(tool) => tool,
        };
        let general = self.general_limits(caller);
        let own = stated_limits::of_catalog_tool(&self.limits(caller), &general, tool.writes);
        Vec::from_iter([tool.description.to_string()].into_iter().chain(own)).join(" ")
    }

    /// A text that changes with whatever decides what a call by `caller` does.
    pub fn version(&self, caller: &Principal) -> String {
        let sql = if let Source::Reviewed(tool) = &self.source { &tool.sql } else { "" };
        let (login, limits) =
            (caller.grants.login(&self.login), format!("{:?}", self.limits(caller)));
        json!([
            caller.id.folder_name(&[]),
            self.name,
            self.input_schema(caller, true),
            sql,
            login,
            limits
        ])
        .to_string()
    }

    pub(super) fn definition(&self) -> Option<&'static Definition> {
        match self.source {
            Source::Builtin(definition) => Some(definition),
            Source::Reviewed(_) => None,
        }
    }

    pub fn is_builtin(&self) -> bool {
        self.definition().is_some()
    }

    /// How long a call by `caller` may take before it answers with a handle, if it ever does.
    pub fn answer_within(&self, caller: &Principal) -> Option<Duration> {
        self.is_job().then(|| self.limits(caller).answer_within)?
    }

    pub fn is_job(&self) -> bool {
        self.definition().is_some_and(Definition::is_job)
    }

    pub fn reviewed_sql(&self) -> Option<&str> {
        if let Source::Reviewed(tool) = &self.source { Some(&tool.sql) } else { None }
    }

    pub fn takes_database(&self) -> bool {
        self.definition().is_none_or(Definition::takes_database)
    }

    /// What it may change, if the caller writes its SQL.
    pub fn free_sql(&self) -> Option<Changes> {
        self.definition()?.free_sql()
    }

    pub fn needs_free_sql(&self) -> bool {
        self.definition().is_some_and(|tool| tool.needs > FreeSql::Off)
    }

    /// A tool that a caller cannot use on any database does not exist for it.
    pub fn is_for(&self, caller: &Principal) -> bool {
        if let Some(tools) = &self.comes_with {
            return self.limits(caller).answer_within.is_some()
                && tools.iter().any(|it| caller.grants.has_tool(it));
        }
        caller.grants.has_tool(&self.name)
            && (self.is_builtin() || caller.grants.may_have_catalog_tools())
            && (!self.takes_database()
                || self.databases.iter().any(|name| caller.grants.has_database(name)))
    }

    pub(super) fn takes(&self, argument: &str) -> bool {
        self.arguments.iter().any(|own| own.name == argument)
    }

    pub fn input_schema(&self, caller: &Principal, requires_database: bool) -> Value {
        let (mut properties, mut required) = (Map::new(), Vec::new());
        if self.takes_database() {
            let names: Vec<_> =
                self.databases.iter().filter(|name| caller.grants.has_database(name)).collect();
            properties.insert("database".into(), json!({"type": "string", "enum": names}));
            required.extend(requires_database.then_some("database"));
        }
        for Argument { name, is_required, schema } in &self.arguments {
            properties.insert(name.clone(), schema.clone());
            required.extend(is_required.then_some(name.as_str()));
        }
        let mut schema = json!({"type": "object", "properties": properties});
        if !required.is_empty() {
            schema["required"] = required.into();
        }
        schema
    }

    /// Whether `key` is one that clients add by themselves, and no argument of this tool.
    pub fn ignores(&self, key: &str) -> bool {
        IGNORED_ARGUMENTS.contains(&key) && self.arguments.iter().all(|own| own.name != key)
    }

    /// The arguments that it knows, and the error if there are others.
    pub fn read_arguments<'a>(&self, mut object: Object<'a>) -> (Arguments<'a>, Option<ToolError>) {
        object.retain(|key, _| !self.ignores(key));
        let own = self.arguments.iter().map(|own| own.name.as_str());
        let known = self.takes_database().then_some("database").into_iter().chain(own);
        let (mut arguments, fault) = Arguments::new(object, "argument", known);
        let is_optional = |key: &str| match self.source {
            _ if key == "database" => true,
            // An empty guard is more likely a slip than a wish to write unguarded, and an empty
            // `remove` means to remove from no table.
            Source::Builtin(_) if !matches!(key, "dry_run" | "expect_rows" | "remove") => {
                self.arguments.iter().any(|own| own.name == key && !own.is_required)
            }
            _ => false,
        };
        arguments.drop_empty(is_optional);
        // In `params` an empty string is a value.
        arguments.drop_blank_lists(|key| key != "params" && is_optional(key));
        (arguments, fault)
    }

    /// A catalog tool's parameter of this name is a parameter like any other.
    pub fn takes_no_undo(&self) -> bool {
        self.is_builtin() && self.takes("no_undo")
    }

    /// The table or the SQL that a call is about, for the audit log.
    pub fn subject(&self, arguments: &Arguments) -> Option<Subject> {
        match &self.source {
            Source::Builtin(tool) => (tool.subject)(arguments),
            Source::Reviewed(tool) => Some(Subject::Sql(tool.sql.clone())),
        }
    }

    pub async fn overview(
        &self,
        overview: &Overview<'_>,
        arguments: &Arguments<'_>,
    ) -> Result<Answer> {
        match self.definition().map(|tool| &tool.work) {
            Some(Work::Overview(run)) => run(overview, arguments).await.map(Answer::Objects),
            Some(Work::AboutJobs(run)) => run(overview, arguments).await,
            _ => Err(ToolError::internal(format!("{} needs a database", self.name))),
        }
    }

    pub async fn read(&self, context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
        match &self.source {
            Source::Reviewed(tool) => reviewed::read(tool, context, arguments).await,
            Source::Builtin(Definition { work: Work::Read(run), .. }) => {
                run(context, arguments).await
            }
            Source::Builtin(_) => {
                Err(ToolError::internal(format!("{} is no read tool", self.name)))
            }
        }
    }

    /// Whether a call leaves a trace, and so goes through [`Tool::act`].
    pub fn acts(&self) -> bool {
        self.writes || self.definition().is_some_and(|tool| matches!(tool.work, Work::Action(_)))
    }

    pub fn can_roll_back(&self) -> bool {
        self.definition().map_or(self.writes, Definition::can_roll_back)
    }

    /// A catalog tool is reviewed SQL, and may use whatever its author has let it.
    pub fn lists_open_tables(&self) -> bool {
        self.definition().is_some_and(|tool| tool.tenant_guard == TenantGuard::ListsOpenTables)
    }

    pub async fn act(
        &self,
        context: &Context<'_>,
        arguments: &Arguments<'_>,
        transactor: &mut Transactor<'_>,
    ) -> Result<Response> {
        let (write, writing) = match &self.source {
            Source::Reviewed(tool) => (reviewed::plan(tool, context, arguments), None),
            Source::Builtin(tool) => match &tool.work {
                Work::Action(action) => return (action.run)(context, arguments, transactor).await,
                Work::WriteRows(writing)
                | Work::WriteStructure(writing)
                | Work::Migration(writing) => {
                    ((writing.plan)(context, arguments).await, Some(writing))
                }
                Work::Overview(_) | Work::AboutJobs(_) | Work::Read(_) => {
                    return Err(ToolError::internal(format!("{} is no write tool", self.name)));
                }
            },
        };
        let planned = transactor.plan(write.map_err(ToolError::unapplied)?);
        // The arguments have only the name of a file.
        if planned.write.input.is_some() {
            transactor.audit.note_sql(response::script(&planned.write.statements));
        }
        match (transactor.run(&planned).await, writing) {
            // The table has changed since the statement was built, so that has not run.
            (Err(error), _) if error.is_of_guard && error.category == Category::QueryFailed => {
                self.recent.clear();
                Box::pin(self.act(context, arguments, transactor)).await
            }
            (Ok(mut outcome), _) => {
                let has_where = matches!(planned.write.intent, Intent::Table { .. })
                    && arguments.get("where").is_some();
                if has_where && outcome.effect.rows_affected == 0 {
                    outcome
                        .returned
                        .report
                        .remarks
                        .extend(about_no_match(context, arguments).await);
                }
                Ok(Response::of(context, transactor, outcome).await)
            }
            (Err(error), Some(it)) => Err((it.advise)(context, &planned.write, error).await),
            (Err(error), None) => Err(error),
        }
    }

    /// What to try after a guard has refused a call.
    pub fn after_refusal(&self, error: &ToolError, toolbox: &Toolbox) -> Option<String> {
        let refusal = error.refusal.filter(|_| !error.has_advice)?;
        let own = self.definition().and_then(|tool| (tool.after_refusal)(refusal, toolbox));
        own.or_else(|| advice::for_any_tool(error, toolbox))
    }
}
