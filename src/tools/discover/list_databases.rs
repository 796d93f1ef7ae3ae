//! `list_databases`, which names no database itself.

use std::sync::Arc;

use adaptive_pg_wire::SqlState;
use serde_json::{Value, json};

use crate::base::error::{Category, Result, ToolError};
use crate::config::FreeSql;
use crate::db::{Pool, Target};
use crate::observe::{Event, emit};
use crate::schema::database::Database;
use crate::tools::arguments::Arguments;
use crate::tools::context::Overview;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::discover::paging::{cursor, next_cursor};
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: "list_databases",
    description: "Lists the values for `database`.",
    arguments: || vec![schema::cursor()],
    instruction: None,
    needs: FreeSql::Off,
    sql_author: SqlAuthor::Server,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::Overview(|overview, arguments| Box::pin(run(overview, arguments))),
    after_refusal: |_, _| None,
    has_view: false,
    subject: |_| None,
};

const PAGE: usize = 25;

async fn run(overview: &Overview<'_>, arguments: &Arguments<'_>) -> Result<Value> {
    let Overview { databases, caller, limits, deadline, .. } = *overview;
    let listed: usize = cursor(arguments)?;
    let own = databases.iter().filter(|database| caller.grants.has_database(database.name()));
    let mut page: Vec<_> = own.collect();
    page.sort_by_key(|database| database.name());
    page.drain(..listed.min(page.len()));
    let more = page.len() > PAGE;
    page.truncate(PAGE);

    // Read anew each time, since a database made again has another id; and side by side, so that
    // one that is down holds up no other.
    let identify = |database: &&Arc<Database>| {
        let (pool, deadline, caller) = (
            database.pool(caller.grants.login("read")).cloned(),
            deadline.clone(),
            caller.id.clone(),
        );
        tokio::spawn(async move {
            let pool = pool.ok_or_else(|| ToolError::internal("no read login"))?;
            let target = Target { caller: Some(&caller), ..Target::own(&pool, limits, &deadline) };
            Pool::visit(std::slice::from_ref(&pool), target.read_identity()).await
        })
    };
    let identities: Vec<_> = page.iter().map(identify).collect();
    let (mut objects, mut notes) = (Vec::new(), Vec::new());
    for (database, identity) in page.iter().zip(identities) {
        let name = database.name();
        let mut object = json!({"value": name});
        match identity.await.map_err(|_| ToolError::internal("reading an id panicked"))? {
            Ok(identity) => object["id"] = format!("{identity}:{name}").into(),
            Err(error) => {
                emit(Event::NoDatabaseId { database: name, error: &error });
                notes.push(format!("{name} has no id now: {}.", reason(&error)));
            }
        }
        object["description"] = database.settings.description.as_deref().unwrap_or_default().into();
        objects.push(object);
    }
    let mut answer = json!({"objects": objects});
    if more {
        answer["nextCursor"] = next_cursor(listed + PAGE).into();
    }
    if !notes.is_empty() {
        answer["note"] = notes.join(" ").into();
    }
    Ok(answer)
}

/// The error itself may name the host, the port and the login, which are not the caller's to know.
fn reason(error: &ToolError) -> &'static str {
    match error.category {
        Category::ConnectionFailed => "it cannot be reached",
        _ if error.sqlstate == SqlState::INSUFFICIENT_PRIVILEGE => {
            "pg_control_system() is not granted"
        }
        _ => "it did not give one. The log has the detail",
    }
}
