//! What Postgres said along the way, besides its result.

use adaptive_pg_wire::ServerError;

use crate::base::text::shortened;
use crate::db::session::exchange::Exchange;

const LONGEST_NOTICE: usize = 500;

/// Takes the notices and warnings since they were last taken. Postgres passes over a `REVOKE` that
/// it may not do with a mere warning, and a `DO` block has no other way to answer. Any of them can
/// speak of a table that a narrowed caller may not see, so such a caller gets none.
pub fn take(exchange: &mut Exchange) -> Vec<String> {
    let mut notices = exchange.connection().take_notices();
    notices.sort_by_key(|notice| notice.severity != "WARNING");
    let text = |ServerError { message, detail, .. }: &ServerError| match detail.is_empty() {
        true => shortened(message, LONGEST_NOTICE),
        false => shortened(&format!("{message} ({})", detail.replace('\n', ", ")), LONGEST_NOTICE),
    };
    notices.iter().filter(|_| exchange.target.tables.is_none()).map(text).collect()
}
