//! The table that a call names, and what to say when it or one of its columns does not exist.

use std::collections::HashSet;

use crate::access::Permit;
use crate::db::{Ident, Param, Sql};
use crate::error::{Result, ToolError, quoted};
use crate::nearest::nearest;
use crate::tools::Context;
use crate::tools::arguments::{self, Arguments};

const DEFAULT_SCHEMA: &str = "public";
pub const MOST_NAMES: usize = 40;
pub const NO_PRIVILEGE: &str = "42501";
pub const NO_TABLES: &str = "No table that you may use is here. list_schemas shows the schemas.";
const NAME_ALONE: &str = "table takes the name alone, and schema the schema.";

const NAMES: &str = with_visible!(
    "SELECT nspname, relname FROM visible WHERE NOT is_system OR nspname = $3
    ORDER BY relispartition, nspname <> $3, nspname, relname"
);

const COLUMNS: &str = with_visible!(
    "SELECT a.attname, has_column_privilege(t.oid, a.attnum, 'SELECT')
    FROM visible t JOIN pg_attribute a ON",
    usable_column!(),
    "WHERE t.nspname = $3 AND t.relname = $4 ORDER BY a.attnum"
);

const EXTENSION: &str = "SELECT n.nspname FROM pg_extension e
    JOIN pg_namespace n ON n.oid = e.extnamespace WHERE e.extname = $1";

/// A query that opens with `with_visible!`. `more` are its parameters from `$3` on.
pub fn scope(context: &Context, query: &'static str, more: impl Into<Vec<Param>>) -> Sql {
    let column = |pick: fn(&(String, String)) -> &str| {
        context.permit.tables().map_or(Param::Null, |tables| Param::array(tables.iter().map(pick)))
    };
    let mut params = vec![column(|table| &table.0), column(|table| &table.1)];
    params.append(&mut more.into());
    Sql::with(query, params)
}

/// The optional `schema` of a listing, for `and_listed!`.
pub fn schema_filter(arguments: &Arguments) -> Result<Param> {
    Ok(arguments.optional("schema", arguments::name)?.as_ref().map(Ident::as_str).into())
}

pub async fn extension_schema(context: &Context<'_>, name: &str) -> Result<Option<Ident>> {
    let mut found = context.target.fetch::<(String,)>(Sql::with(EXTENSION, [name.into()])).await?;
    found.pop().map(|(schema,)| Ident::new(schema)).transpose()
}

/// Says that there is no such table, and which of `known`, by schema and name, come nearest.
pub fn no_table<'a>(
    wanted: &str,
    known: impl Iterator<Item = (&'a str, &'a str)> + Clone,
) -> ToolError {
    let advice = nearest_of(wanted, known);
    let advice = advice.as_deref().unwrap_or("search_schema and list_tables show the tables.");
    ToolError::invalid(format!("there is no table {}. {advice}", quoted(wanted)))
}

/// A sentence on the tables that come nearest to a name, if any do.
pub async fn nearest_tables(context: &Context<'_>, wanted: &str) -> Option<String> {
    let known: Vec<(String, String)> =
        context.target.fetch(scope(context, NAMES, [DEFAULT_SCHEMA.into()])).await.ok()?;
    nearest_of(wanted, known.iter().map(|(schema, name)| (schema.as_str(), name.as_str())))
}

fn nearest_of<'a>(
    wanted: &str,
    known: impl Iterator<Item = (&'a str, &'a str)> + Clone,
) -> Option<String> {
    let unqualified = wanted.rsplit('.').next().unwrap_or(wanted).trim_matches('"');
    let near = nearest(unqualified, known.clone().map(|(_, name)| name));
    let near = near.iter().flat_map(|near| known.clone().filter(move |(_, name)| name == near));
    let mut seen = HashSet::new();
    let near = near.filter(|table| seen.insert(*table)).take(5);
    let near: Vec<_> =
        near.map(|(schema, name)| format!("{name:?} in schema {schema:?}")).collect();
    (!near.is_empty()).then(|| format!("Nearest: {}.", near.join(", ")))
}

/// A table that the caller may use, and the columns that its call has named.
pub struct Table {
    schema: Ident,
    name: Ident,
    mentioned: Vec<Ident>,
    /// Each text that it would store, with its column.
    pub assigned: Vec<(Ident, String)>,
}

impl Table {
    pub fn new(permit: Permit, arguments: &Arguments) -> Result<Self> {
        let (schema, name) = Self::read(arguments)?;
        let refuse = |error: ToolError| match name.as_str().contains('.') {
            true => error.and(NAME_ALONE),
            false => error,
        };
        permit.check_table(schema.as_str(), name.as_str()).map_err(refuse)?;
        Ok(Self { schema, name, mentioned: Vec::new(), assigned: Vec::new() })
    }

    pub fn named_in(arguments: &Arguments) -> Option<String> {
        let (schema, name) = Self::read(arguments).ok()?;
        Some(format!("{}.{}", schema.as_str(), name.as_str()))
    }

    fn read(arguments: &Arguments) -> Result<(Ident, Ident)> {
        let schema = arguments.optional("schema", arguments::text)?;
        let schema = Ident::new(schema.unwrap_or_else(|| DEFAULT_SCHEMA.into()))?;
        Ok((schema, arguments.required("table", arguments::name)?))
    }

    /// Under an alias, or an unknown column with the table's name would mean the whole row.
    pub fn append(&self, sql: &mut Sql) {
        sql.ident(&self.schema).text(".").ident(&self.name).text(" AS \"target table\"");
    }

    /// Its schema and name.
    pub fn params(&self) -> [Param; 2] {
        [self.schema.as_str().into(), self.name.as_str().into()]
    }

    pub fn mention<'a>(&mut self, column: &'a Ident) -> &'a Ident {
        self.mentioned.push(column.clone());
        column
    }

    pub fn assign(&mut self, column: &Ident, value: Param) -> Param {
        if let Param::Text(text) = &value {
            self.assigned.push((column.clone(), text.clone()));
        }
        value
    }

    /// An argument that lists columns.
    pub fn columns(&mut self, arguments: &Arguments, key: &str) -> Result<Vec<Ident>> {
        let columns = arguments.items(key, arguments::name)?;
        self.mentioned.extend_from_slice(&columns);
        Ok(columns)
    }

    pub async fn readable_columns(&self, context: &Context<'_>) -> Result<Vec<Ident>> {
        let columns = self.usable_columns(context).await?.into_iter();
        columns.filter(|(_, readable)| *readable).map(|(name, _)| Ident::new(name)).collect()
    }

    /// Replaces Postgres's error for an unknown name, whose hint could show a hidden column.
    /// The error stays if the names exist, since a trigger can raise the same.
    pub async fn diagnose(&self, context: &Context<'_>, error: ToolError) -> ToolError {
        let better = match error.sqlstate.as_str() {
            "42P01" | "3F000" => self.missing(context).await,
            "42703" => self.missing_column(context).await,
            "22P02" | "22007" => return error.and("A value is a literal, never an expression."),
            _ => return error,
        };
        better.unwrap_or_else(Some).unwrap_or(error)
    }

    /// The error for this table, unless it exists.
    pub async fn missing(&self, context: &Context<'_>) -> Result<Option<ToolError>> {
        let (schema, name) = (self.schema.as_str(), self.name.as_str());
        let known: Vec<(String, String)> =
            context.target.fetch(scope(context, NAMES, [schema.into()])).await?;
        let known = known.iter().map(|(schema, name)| (schema.as_str(), name.as_str()));
        let exists = known.clone().any(|table| table == (schema, name));
        Ok((!exists).then(|| match name.contains('.') {
            true => no_table(name, known).and(NAME_ALONE),
            false => no_table(&format!("{schema}.{name}"), known),
        }))
    }

    async fn missing_column(&self, context: &Context<'_>) -> Result<Option<ToolError>> {
        let columns = self.usable_columns(context).await?;
        if columns.is_empty() {
            return self.missing(context).await;
        }
        let known: Vec<_> = columns.iter().map(|(name, _)| name.as_str()).collect();
        let mut mentioned = self.mentioned.iter().map(Ident::as_str);
        Ok(mentioned.find(|name| !known.contains(name)).map(|unknown| {
            let advice = match nearest(unknown, known.iter().copied()) {
                near if near.is_empty() => {
                    format!("It has: {}", known[..known.len().min(MOST_NAMES)].join(", "))
                }
                near => format!("Nearest: {}", near.join(", ")),
            };
            let table = self.name.as_str();
            let error =
                ToolError::invalid(format!("{table:?} has no column {unknown:?}. {advice}."));
            match unknown {
                "*" => error.and("read_rows without columns reads all, and count needs no column."),
                _ => error,
            }
        }))
    }

    /// Each with whether it may be read.
    async fn usable_columns(&self, context: &Context<'_>) -> Result<Vec<(String, bool)>> {
        context.target.fetch(scope(context, COLUMNS, self.params())).await
    }
}
