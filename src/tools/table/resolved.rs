//! The table that a call names: which one it is, whether the caller may use it, and its columns.

use std::sync::Arc;

use adaptive_pg_wire::SqlState;

use super::facts::{self, Column, Facts, GuardScope, Name, Type};
use crate::base::error::{Category, Result, ToolError};
use crate::base::names::is_system_schema;
use crate::base::nearest::nearest;
use crate::base::refusal::Refusal;
use crate::db::{Ident, Param, PlainRead, Read, Returned, Sql, Target};
use crate::schema::open_tables;
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::definition::Subject;
use crate::tools::discover::hints;
use crate::tools::discover::lookup::{MOST_NAMES, missing_table};

/// What each statement calls its table.
pub const ALIAS: &str = "target table";

const NAME_ALONE: &str = "table takes the name alone, and schema the schema.";

/// A table that exists and that the caller may use.
pub struct Table {
    name: Name,
    schema: Ident,
    pub facts: Arc<Facts>,
    guard_scope: GuardScope,
    /// The read picks one row by the key, so its order does not matter. Should it be cut all the
    /// same, the key may have gone.
    expects_one_row: bool,
}

impl Table {
    /// Looks the table up afresh.
    pub async fn find(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Self> {
        let name = name_in(arguments)?;
        // What can be refused by its name alone is, so that not even the time of the answer shows
        // whether it exists.
        if let Some(schema) = &name.schema {
            check(context, &name, Some(schema.as_str()))?;
        } else if !context.permit.has_table_named(name.table.as_str()) {
            check(context, &name, None)?;
        }
        match Facts::look_up(&context.target, &name).await? {
            Some(facts) => Self::new(context, name, Arc::new(facts)),
            None => {
                check(context, &name, name.schema.as_ref().map(Ident::as_str))?;
                Err(missing(context, &name).await)
            }
        }
    }

    fn new(context: &Context, name: Name, facts: Arc<Facts>) -> Result<Self> {
        context.resolved_table.set(format!("{}.{}", facts.schema, name.table.as_str()));
        check(context, &name, Some(&facts.schema))?;
        let schema = Ident::new(facts.schema.clone())?;
        Ok(Self { name, schema, facts, guard_scope: GuardScope::Name, expects_one_row: false })
    }

    /// Notes that the statement would be wrong, yet not fail, if these facts had changed.
    pub fn rely_on(&mut self, guard_scope: GuardScope) {
        self.guard_scope = self.guard_scope.max(guard_scope);
    }

    /// Notes that the order of pages rests on the key, or on the lack of one. `fixed` are columns
    /// that have one value in all of the result.
    pub fn rely_on_key(&mut self, fixed: &[Ident]) {
        let is_fixed = |column: &String| fixed.iter().any(|fixed| fixed.as_str() == column);
        match &self.facts.key {
            Some(key) if key.columns.iter().all(is_fixed) => self.expects_one_row = true,
            Some(key) if key.is_primary => self.rely_on(GuardScope::PrimaryKey),
            _ => self.rely_on(GuardScope::Columns),
        }
    }

    /// Runs the read that `build` makes. It takes one round trip if the table is among the
    /// recent ones and has not changed, since the check of that travels with it. A read `is_simple`
    /// if it calls no function.
    pub async fn read(
        context: &Context<'_>,
        target: &Target<'_>,
        arguments: &Arguments<'_>,
        is_simple: bool,
        build: impl Fn(&mut Self) -> Result<Sql>,
    ) -> Result<(Self, Returned)> {
        let (clip, mut failed) = (arguments::amount(arguments, "clip")?, None);
        // A refusal may come from facts that are out of date, so only fresh ones can give it.
        if let Some(mut table) = Self::recall(context, arguments)
            && let Ok(statement) = build(&mut table)
        {
            match table.read_guarded(target, statement, clip, is_simple).await {
                Ok(returned) if table.expects_one_row && returned.rows.cut.is_some() => {}
                Ok(returned) => return Ok((table, returned)),
                Err(error) if facts::is_stale(&error) => {}
                Err(error) if error.refusal == Some(Refusal::ClosedRelation) => {}
                Err(error) if error.category == Category::QueryFailed => {
                    failed = Some((table.facts, error));
                }
                Err(error) => return Err(error),
            }
        }
        let open = Box::pin(open_tables::find(context)).await?;
        let context = &Context { db: context.within(open.as_deref()), ..*context };
        let mut table = Box::pin(Self::find(context, arguments)).await?;
        if let Some(tenancy) = target.tenancy {
            let stamp = Box::pin(target.fetch::<(Option<String>,)>(tenancy.stamp(table.names())))
                .await?
                .pop();
            let facts = Arc::get_mut(&mut table.facts).expect("fresh facts are not shared yet");
            facts.coverage_stamp = stamp.and_then(|(stamp,)| stamp);
        }
        table.remember(context);
        let rows = match failed {
            // The same statement would fail in the same way.
            Some((facts, error)) if facts == table.facts => Err(error),
            _ => Box::pin(target.read(Read { clip, ..build(&mut table)?.into() })).await,
        };
        match rows {
            Ok(rows) => Ok((table, rows)),
            Err(error) => Err(Box::pin(advise(context, error)).await),
        }
    }

    /// Runs a statement that was built from remembered facts, unless those no longer hold.
    async fn read_guarded(
        &self,
        target: &Target<'_>,
        statement: Sql,
        clip: Option<usize>,
        is_simple: bool,
    ) -> Result<Returned> {
        let Self { name, facts, .. } = self;
        // `LOCK` needs the privilege on the whole table.
        if is_simple && facts.is_plain && facts.is_all_readable && target.may_read_plain(&statement)
        {
            match self.read_plain(target, &statement, clip).await {
                // Only the long path can tell who holds a lock.
                Err(error) if error.sqlstate == SqlState::LOCK_NOT_AVAILABLE => {}
                outcome => return outcome,
            }
        }
        let mut before = self.tenant_guard(target);
        before.extend(facts.guard(name, self.guard_scope));
        Box::pin(target.read(Read { before, clip, ..statement.into() })).await
    }

    async fn read_plain(
        &self,
        target: &Target<'_>,
        statement: &Sql,
        clip: Option<usize>,
    ) -> Result<Returned> {
        let Self { name, facts, .. } = self;
        let mut lock = Sql::new("LOCK ONLY ");
        lock.each(["", "."], self.names(), Sql::ident).text(" IN ACCESS SHARE MODE");
        let read = PlainRead {
            lock,
            sentinel: facts.sentinel(name),
            proof: &|| facts.proof(name),
            statement,
            version: &facts.column_stamp,
            is_lookup: self.expects_one_row,
            clip,
        };
        target.read_plain(&read).await
    }

    /// The table as a recent call has found it, if the caller may use that. A statement that is built from it needs
    /// a guard.
    pub fn recall(context: &Context<'_>, arguments: &Arguments<'_>) -> Option<Self> {
        let name = name_in(arguments).ok()?;
        let facts = context.recent.get(login(context), &name)?;
        Self::new(context, name, facts).ok()
    }

    pub fn remember(&self, context: &Context<'_>) {
        context.recent.keep(login(context), &self.name, self.facts.clone());
    }

    /// A statement that fails if any of its facts no longer holds.
    pub fn guard(&self) -> Option<Sql> {
        self.facts.guard(&self.name, GuardScope::Columns)
    }

    /// Facts are kept for all callers of a login, so the table may be closed to this one, or have become so.
    fn tenant_guard(&self, target: &Target) -> Vec<Sql> {
        let stamp = self.facts.coverage_stamp.as_deref();
        target.tenancy.map(|it| it.table_guard(self.names(), stamp)).unwrap_or_default()
    }

    /// For the audit log of a call that ends before its table is resolved. A bare name stands under
    /// `public`, where the search ends.
    pub fn subject(arguments: &Arguments) -> Option<Subject> {
        let Name { schema, table } = name_in(arguments).ok()?;
        let schema = schema.as_ref().map_or("public", Ident::as_str);
        Some(Subject::Table(format!("{schema}.{}", table.as_str())))
    }

    /// The error for a table that the login has no privilege on, as for one that does not exist.
    pub async fn missing(&self, context: &Context<'_>) -> ToolError {
        missing(context, &self.name).await
    }

    /// Under an alias, or a column with the table's name would mean the whole row once it is gone.
    pub fn append(&self, sql: &mut Sql) {
        sql.ident(&self.schema)
            .text(".")
            .ident(&self.name.table)
            .text(" AS \"")
            .text(ALIAS)
            .text("\"");
    }

    /// Its schema and name.
    pub fn names(&self) -> [&Ident; 2] {
        [&self.schema, &self.name.table]
    }

    pub fn quoted(&self) -> String {
        self.names().map(Ident::quoted).join(".")
    }

    pub fn params(&self) -> [Param; 2] {
        self.names().map(|name| name.as_str().into())
    }

    /// The type of a column. Postgres never sees an unknown name, since its hint could show a
    /// column that is hidden from the login.
    pub fn column(&self, name: &Ident) -> Result<Type> {
        let found = self.facts.columns.iter().find(|column| column.name == name.as_str());
        found.map(|column| column.r#type).ok_or_else(|| self.no_column(name.as_str()))
    }

    /// An argument that lists columns.
    pub fn columns(&self, arguments: &Arguments, key: &str) -> Result<Vec<Ident>> {
        let columns = arguments.items(key, arguments::name)?;
        columns.iter().try_for_each(|column| self.column(column).map(drop))?;
        Ok(columns)
    }

    pub fn readable_columns(&self) -> Result<Vec<Ident>> {
        let readable = self.listed_columns().filter(|column| column.is_readable);
        readable.map(|column| Ident::new(column.name.clone())).collect()
    }

    fn listed_columns(&self) -> impl Iterator<Item = &Column> {
        self.facts.columns.iter().filter(|column| column.is_usable && !column.is_system)
    }

    fn no_column(&self, unknown: &str) -> ToolError {
        let known: Vec<_> = self.listed_columns().map(|column| column.name.as_str()).collect();
        let advice = match nearest(unknown, known.iter().copied()) {
            _ if known.is_empty() => "This login may use none of its columns".into(),
            near if near.is_empty() => {
                format!("It has: {}", known[..known.len().min(MOST_NAMES)].join(", "))
            }
            near => format!("Nearest: {}", near.join(", ")),
        };
        let table = self.name.table.as_str();
        let error = ToolError::invalid(format!("{table:?} has no column {unknown:?}. {advice}."));
        match unknown {
            "*" => error.and("read_rows without columns reads all, and count needs no column."),
            _ => error,
        }
    }
}

/// Adds to Postgres's error what it means for a table tool.
pub async fn advise(context: &Context<'_>, error: ToolError) -> ToolError {
    let error = hints::with_choices(context, error).await;
    match error.sqlstate {
        SqlState::INVALID_TEXT_REPRESENTATION | SqlState::INVALID_DATETIME_FORMAT => {
            error.and("A value is a literal, never an expression.")
        }
        _ => error,
    }
}

/// The names of the database and of the call's login.
fn login<'c>(context: &'c Context<'_>) -> [&'c str; 2] {
    [context.permit.database(), &context.login().names[0]]
}

fn name_in(arguments: &Arguments) -> Result<Name> {
    let schema = arguments.optional("schema", arguments::name)?;
    Ok(Name { schema, table: arguments.required("table", arguments::name)? })
}

/// Refuses a table that the call may not use. `schema` is where the name leads, if anywhere.
fn check(context: &Context, name: &Name, schema: Option<&str>) -> Result<()> {
    let (given, table) = (name.schema.as_ref().map(Ident::as_str), name.table.as_str());
    if !context.permit.has_table(schema, table) {
        return Err(with_form(context.permit.refuse_table(given, table), name));
    }
    match schema.filter(|schema| is_system_schema(schema)) {
        Some(schema) if context.verified.hides_system_schemas => Err(ToolError::refused(
            Refusal::SystemSchema,
            format!(
                "{schema} is a system schema, where a login with a superuser's reach would find \
             secrets such as password hashes. The operator can use a login with fewer rights, or \
             set allow_superuser (-allow-superuser without a file)."
            ),
        )),
        _ => Ok(()),
    }
}

async fn missing(context: &Context<'_>, name: &Name) -> ToolError {
    let schema = name.schema.as_ref().map(Ident::as_str);
    let written = Vec::from_iter(schema.into_iter().chain([name.table.as_str()])).join(".");
    with_form(missing_table(context, schema, &written).await, name)
}

fn with_form(error: ToolError, name: &Name) -> ToolError {
    if name.table.as_str().contains('.') { error.and(NAME_ALONE) } else { error }
}
