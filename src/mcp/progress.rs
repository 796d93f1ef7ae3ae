//! Tells a client what its call is doing, once each second after the first.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::jsonrpc::{Id, Outlet, Reply, ReplyKind};
use crate::db::{Status, activity};

const EVERY: Duration = Duration::from_secs(1);

/// Never ends. `token` is the request's `progressToken`.
pub async fn report(token: &Id, status: &Status, outlet: &Outlet) -> Infallible {
    let mut progress = 0;
    loop {
        sleep(EVERY).await;
        let activity = activity::of(status).await;
        // It has to rise each time, also while no row gets done.
        progress = activity.rows.map_or(0, |(done, _)| done).max(progress + 1);
        let mut params = json!({"progress": progress, "message": activity.message});
        if let Some((_, Some(total))) = activity.rows {
            params["total"] = total.max(progress).into();
        }
        // A client that is slow to read misses one, and the call is not held up.
        let _ = outlet.try_send(Reply::new(token.progress(&params), ReplyKind::Progress));
    }
}
