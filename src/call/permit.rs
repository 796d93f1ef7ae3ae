//! Finds the database of a call, and checks that the call may run there.

use std::time::Duration;

use tokio::time::timeout;

use crate::access::Permit;
use crate::base::error::{Result, ToolError};
use crate::base::limits::Limits;
use crate::base::names::TableName;
use crate::base::refusal::Refusal;
use crate::call::request::Request;
use crate::db;
use crate::db::{Deadline, Target, Tenancy};
use crate::tools::database::{Database, Verified};
use crate::tools::history::shelf::Shelf;
use crate::tools::{Context, Sight, Tool, arguments, open_tables};

/// A write must not wait long for a login that is down.
const PATIENCE_FOR_READER: Duration = Duration::from_secs(2);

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
        status: request.status,
        job: None,
    };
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
    match &verified.free_sql_refusal {
        Some(why) if tool.needs_free_sql() => Err(ToolError::refused(Refusal::FreeSqlRefused, why)),
        _ => {
            let (recent, mut sight) = (&tool.recent, sight(request, database, verified));
            sight.rows &= !is_reader_stopped;
            Ok(Context {
                permit,
                target,
                verified,
                recent,
                resolved_table,
                database,
                sight,
                shelf: Shelf {
                    place: &snapshot.records,
                    memory: &request.server.records,
                    database,
                },
                exports: snapshot.exports.as_ref(),
                origin: request.origin,
            })
        }
    }
}

/// The tables that a tenant's call is narrowed to. The common reads are spared the round trip for
/// this list, since they send a guard along with their statement.
pub async fn open_tables(tool: &Tool, context: &Context<'_>) -> Result<Option<Vec<TableName>>> {
    let is_guarded =
        matches!(&*tool.name, "read_rows" | "aggregate" | "query_sql" | "explain" | "export");
    match context.target.tenancy {
        Some(_) if !is_guarded => Box::pin(open_tables::find(context)).await,
        _ => Ok(None),
    }
}

/// A catalog tool counts for nothing here, since only its author knows what it lets through.
fn sight(request: &Request, database: &Database, verified: &Verified) -> Sight {
    let has = |name: &str| {
        let mut tools = request.snapshot.builtins_of(request.caller);
        let is_usable = |tool: &Tool| !tool.needs_free_sql() || verified.free_sql_refusal.is_none();
        tools.any(|tool| tool.name == name && is_usable(tool))
    };
    let has_sql = has("query_sql");
    let reads = has_sql || has("read_rows") || has("aggregate");
    Sight {
        // A gateway may give an agent a catalog tool and no tool that reads.
        rows: reads && (request.tool.is_builtin() || !request.caller.is_gateway()),
        values: reads && request.snapshot.shows_values,
        functions: has_sql || has("describe_function"),
        maintains: has("maintain") && database.pool("write").is_some(),
    }
}

/// A call may leave out `database` if its caller has only one. A gateway may not, since it decides
/// on each call by that argument.
pub fn of<'a>(request: &Request<'a>) -> Result<Permit<'a>> {
    let (caller, offers) = (request.caller, &request.tool.databases);
    if let Some(name) = request.arguments.optional("database", arguments::text)? {
        return Permit::new(caller, &name, offers);
    }
    let mut own =
        request.snapshot.databases.iter().filter(|known| caller.grants.has_database(known.name()));
    match (own.next(), own.next()) {
        (Some(only), None) if !request.caller.is_gateway() => {
            Permit::new(caller, only.name(), offers)
        }
        _ => Err(ToolError::invalid("database is required. The tool's schema lists the choices.")),
    }
}
