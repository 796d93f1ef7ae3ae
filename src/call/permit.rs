//! Finds the database of a call, and checks that the call may run there.

use tokio::time::timeout;

use crate::access::Permit;
use crate::base::error::{Result, ToolError};
use crate::base::limits::Limits;
use crate::base::names::TableName;
use crate::base::refusal::Refusal;
use crate::call::request::Request;
use crate::change::journal::store::RecordStore;
use crate::change::show::readable::PATIENCE_FOR_READER;
use crate::db;
use crate::db::{Deadline, Target, Tenancy};
use crate::schema::{DatabaseContext, open_tables};
use crate::tools::{Context, Tool, arguments};

/// Checks that the caller may use the database, and that the database has passed its checks.
pub async fn context<'c>(
    request: &'c Request<'_>,
    limits: Limits,
    deadline: &'c Deadline,
) -> Result<Context<'c>> {
    let Request { snapshot, tool, resolved_table, .. } = request;
    let permit = of(request)?;
    let name = permit.database();
    let database = snapshot.database(name);
    let login = permit.login(&tool.login);
    let Some((database, pool)) = database.and_then(|found| Some((found, found.pool(login)?)))
    else {
        return Err(ToolError::internal(format!("{name} has no login {login}")));
    };
    let identity = |id: &'c str| id.strip_suffix(name)?.strip_suffix(':');
    // A catalog tool is reviewed SQL, and may use whatever its author has let it.
    let shared = permit.shared_among_tenants().filter(|_| tool.is_builtin());
    let target = Target {
        pool,
        caller: Some(permit.principal()),
        call_id: Some(&request.id),
        limits,
        deadline,
        identity: request
            .object_id
            .map(|id| identity(id).ok_or_else(db::other_database))
            .transpose()?,
        tables: permit.tables(),
        tenancy: shared.map(|shared| Tenancy { shared, free_sql: tool.free_sql() }),
        status: Some(request.status),
        job: None,
    };
    if database.verified.get().is_none() && tool.free_sql().is_some() {
        pool.expect_call();
    }
    let verified = match database.verified.get() {
        Some(verified) => verified,
        None => match Box::pin(target.in_time(snapshot.verify(database))).await {
            Err(error) if tool.writes => return Err(error.unapplied()),
            verified => verified?,
        },
    };
    if let Some(check) = snapshot.recheck(database, login) {
        let passed = Box::pin(target.in_time(check)).await;
        passed.map_err(|error| error.with(|it| it.is_unapplied = tool.writes))?;
    }
    // The login that reads decides what a write's diff shows, so without it there is no diff.
    let is_reader_stopped =
        match tool.writes.then(|| snapshot.recheck(database, permit.login("read"))) {
            Some(Some(check)) => !matches!(timeout(PATIENCE_FOR_READER, check).await, Ok(Ok(()))),
            _ => false,
        };
    if let Some(why) = verified.free_sql_refusal.as_ref().filter(|_| tool.needs_free_sql()) {
        return Err(ToolError::refused(Refusal::FreeSqlRefused, why));
    }
    let mut visibility = request.toolbox.visibility(verified.free_sql_refusal.is_none());
    // A gateway may give an agent a catalog tool and no tool that reads.
    visibility.rows &= !is_reader_stopped && (tool.is_builtin() || !request.caller.is_gateway());
    visibility.values &= snapshot.shows_values;
    Ok(Context {
        db: DatabaseContext { permit, target, database, verified, visibility },
        toolbox: &request.toolbox,
        recent: &tool.recent,
        resolved_table,
        store: RecordStore { place: &snapshot.records, memory: &request.server.records, database },
        exports: snapshot.exports.as_ref(),
        imports: snapshot.imports.as_deref(),
        origin: request.origin,
    })
}

/// The tables that a tenant's call is narrowed to, unless its tool guards each statement itself.
pub async fn open_tables(tool: &Tool, context: &Context<'_>) -> Result<Option<Vec<TableName>>> {
    match context.target.tenancy {
        Some(_) if tool.lists_open_tables() => Box::pin(open_tables::find(context)).await,
        _ => Ok(None),
    }
}

/// The permit for the database that a call names, or else for its caller's only one.
pub fn of<'a>(request: &Request<'a>) -> Result<Permit<'a>> {
    let (caller, offers) = (request.caller, &request.tool.databases);
    if let Some(name) = request.arguments.optional("database", arguments::text)? {
        return Permit::new(caller, &name, offers);
    }
    match request.snapshot.default_database(caller) {
        Some(only) => Permit::new(caller, only, offers),
        None => {
            Err(ToolError::invalid("database is required. The tool's schema lists the choices."))
        }
    }
}
