//! Learns whether a standby has replayed the caller's own last write.

use std::sync::Arc;

use crate::db::pool::Pool;
use crate::db::read;
use crate::db::session::target::Target;
use crate::db::sql::{Param, Sql};

const IS_BEHIND: &str = include_str!("standby_is_behind.sql");

/// Whether the call's login is on a standby that lacks the caller's last write through any of `logins`.
/// Postgres is asked only if there is such a standby and such a write, and only until the standby has
/// replayed the write.
pub async fn is_behind(target: Target<'_>, logins: &[Arc<Pool>]) -> bool {
    let Some(caller) = target.caller.filter(|_| target.pool.login.server().is_standby) else {
        return false;
    };
    let writes =
        Vec::from_iter(logins.iter().filter_map(|it| Some((it, it.last_writes.of(caller)?))));
    let Some(last) = writes.iter().map(|(_, write)| *write).max() else { return false };
    let question = Sql::with(IS_BEHIND, [Param::Text(last.xid.to_string())]);
    // After a failure the read goes ahead, and reports its own error.
    let answer = Box::pin(read::fetch::<(bool,)>(target, question)).await.unwrap_or_default();
    if answer == [(false,)] {
        writes.iter().for_each(|(pool, write)| pool.last_writes.forget(caller, *write));
    }
    answer == [(true,)]
}
