//! Keeps the idle connections to one Postgres server, over all pools, under a fifth of its
//! `max_connections`. Idle connections only save us time, and the application may need the room.

use std::time::Duration;

use crate::db::pool::capacity::registry::RegisteredPool;

/// A spare takes the place only of a connection that has been unused this long. Otherwise calls that go
/// round many databases would each open spares that the next ones close.
const STALE_AFTER: Duration = Duration::from_secs(5);

/// Closes what is over the limit on the server of `pool`, the longest unused first, and makes room for
/// `wanted` spares if it can. `open` gets the number of those that fit, and no other pool counts meanwhile.
pub(in crate::db::pool) fn make_room(
    pool: &dyn RegisteredPool,
    wanted: usize,
    open: impl FnOnce(usize),
) {
    let Some((server, max_connections)) = pool.login().last_server() else { return };
    let limit = max_connections.saturating_sub(1) / 5;
    let _counting = pool.registry().counting_idle.lock().unwrap();
    let (pools, mut idle) = (pool.registry().all(), Vec::new());
    for pool in &pools {
        idle.extend(pool.idle_on(&server).into_iter().map(|since| (since, pool)));
    }
    idle.sort_by_key(|(since, _)| *since);
    let mut count = idle.len();
    for (since, pool) in idle {
        let is_in_the_way = count + wanted > limit && since.elapsed() >= STALE_AFTER;
        if count <= limit && !is_in_the_way {
            break;
        }
        pool.close_longest_idle_on(&server);
        count -= 1;
    }
    open(wanted.min(limit - count));
}

/// Applies the limit after `pool` has kept one more connection.
pub(in crate::db::pool) fn enforce(pool: &dyn RegisteredPool) {
    make_room(pool, 0, drop);
}
