//! The tables that are open to a tenant. For one call they take the place of its caller's `tables`,
//! so whatever keeps to those keeps away from closed relations too.

use std::collections::HashMap;
use std::sync::Arc;

use crate::base::error::Result;
use crate::base::names::TableName;
use crate::db::Target;
use crate::schema::DatabaseContext;

/// Asks Postgres, since a relation can be made or lose its policy at any time. `None` unless the
/// caller is a tenant. A write's rows are shown as the login `read` sees them, so a table has to be
/// open on that login too.
pub async fn find(context: &DatabaseContext<'_>) -> Result<Option<Vec<TableName>>> {
    let Some(tenancy) = context.target.tenancy else { return Ok(None) };
    let list = async |target: Target<'_>| {
        Box::pin(target.fetch::<(TableName, bool, bool)>(tenancy.listing())).await
    };
    let on_reader = async {
        let reader = context.pool("read").filter(|_| context.visibility.rows);
        match reader.filter(|pool| !Arc::ptr_eq(pool, context.target.pool)) {
            Some(pool) => list(Target { pool, ..context.target }).await,
            None => Ok(Vec::new()),
        }
    };
    let (own, on_reader) = tokio::join!(list(context.target), on_reader);
    let readable = on_reader?.into_iter().filter(|(.., is_granted)| *is_granted);
    let readable: HashMap<_, _> = readable.map(|(name, is_open, _)| (name, is_open)).collect();
    let usable = own?.into_iter().filter(|(name, is_open, is_granted)| {
        *is_open
            && *readable.get(name).unwrap_or(is_granted)
            && context.permit.has_table(Some(&name.schema), &name.table)
    });
    Ok(Some(usable.map(|(name, ..)| name).collect()))
}
