//! Makes sure that a backend is gone: by a Terminate message, by cancels, or from another connection.

use std::time::Duration;

use adaptive_pg_wire::{self as wire, Canceller, Connection, Field, Message};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::db::deadline::GRACE;
use crate::db::pipeline::{PIN_PATH, ask, send};
use crate::db::pool::backend::connection::BackendConnection;
use crate::db::pool::capacity::registry::SharedLimit;
use crate::db::pool::login::Destination;
use crate::db::pool::timeouts::{BACKGROUND_TIMEOUT, TRY_NEXT_AFTER};

/// How long a statement gets to end by itself, which is cheaper than a cancel.
pub(in crate::db) const CANCEL_DELAY: Duration = Duration::from_millis(10);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a call's answer waits for the first attempt to terminate its backend.
const FIRST_ATTEMPT: Duration = Duration::from_millis(1500);
const BETWEEN_ATTEMPTS: Duration = Duration::from_secs(1);
/// After this many attempts that learnt nothing, the backend's own timeouts are trusted to end it.
const BLIND_ATTEMPTS: usize = 60;

/// These queries match the start of the transaction too, because behind a pooler the pid may by now serve
/// someone else.
const IS_ACTIVE: &str =
    "SELECT state = 'active' FROM pg_stat_activity WHERE pid = $1 AND xact_start = $2";
const TERMINATE: &str = "SELECT pg_terminate_backend(pid, 1000) FROM pg_stat_activity WHERE pid = $1 AND xact_start = $2";

/// What another connection found out about a backend.
enum BackendStatus {
    Gone {
        was_running: bool,
    },
    Remains,
    /// The server answers, but has no room for the connection or does not let that connection see the
    /// backend.
    Hidden,
    Unreachable,
}

/// Ends when the backend is gone, or its server cannot be reached, and frees the slot. `answered`
/// is told early whether Postgres showed any sign of life.
pub(in crate::db::pool) async fn remove(
    mut backend: Box<BackendConnection>,
    answered: Option<oneshot::Sender<bool>>,
) {
    let tell = |is_alive| answered.map(|sender| sender.send(is_alive));
    let mut drained = timeout(CANCEL_DELAY, backend.connection.drain()).await;
    let mut cancels = None;
    if drained.is_err() {
        let (wanted, unwanted) = oneshot::channel();
        cancels = Some(tokio::spawn(keep_cancelling(backend.connection.canceller(), unwanted)));
        drained = timeout(GRACE, backend.connection.drain()).await;
        drop(wanted);
    }
    if let Ok(Ok(())) = drained {
        tell(true);
        if let Some(cancels) = cancels {
            // The slot is kept until the last cancel is done. Our shutdown waits for all slots, so the
            // shutdown will not cut that cancel off.
            let _ = timeout(GRACE, cancels).await;
        }
        let _ = timeout(BACKGROUND_TIMEOUT, backend.connection.close()).await;
        return;
    }
    let mut status = terminate(&backend, FIRST_ATTEMPT).await;
    tell(!matches!(
        status,
        BackendStatus::Gone { was_running: false } | BackendStatus::Unreachable
    ));
    let mut blind_attempts = 0..BLIND_ATTEMPTS;
    while !matches!(status, BackendStatus::Gone { .. }) {
        // This also makes a pooler let go of the backend, and so have room for the next attempt.
        let has_closed = timeout(BETWEEN_ATTEMPTS, backend.connection.hang_up()).await.is_ok();
        match status {
            BackendStatus::Hidden if has_closed || blind_attempts.next().is_none() => return,
            BackendStatus::Remains if has_closed => sleep(BETWEEN_ATTEMPTS).await,
            _ => {}
        }
        status = terminate(&backend, TRY_NEXT_AFTER).await;
        if let BackendStatus::Unreachable = status {
            // Giving up is safe, since no backends pile up on a server that takes no connection. After a
            // failover, the slot is needed for a backend on the new server.
            return;
        }
    }
}

/// A cancel is lost if it arrives between two of the pipelined statements, so this sends cancels
/// repeatedly. A cancel that is under way runs to its end: PgBouncer 1.18 exits if the sender leaves before
/// it.
async fn keep_cancelling(canceller: Canceller, mut unwanted: oneshot::Receiver<()>) {
    loop {
        let _ = timeout(CANCEL_TIMEOUT, canceller.cancel()).await;
        if timeout(GRACE / 4, &mut unwanted).await.is_ok() {
            break;
        }
    }
}

/// Terminates the backend from a new connection, which takes a free slot. If every slot is held by
/// a statement that ignores cancels, only a connection beyond the limit can end them.
async fn terminate(backend: &BackendConnection, max_wait: Duration) -> BackendStatus {
    // A backend that never answered the opening has begun nothing that could be found.
    let Some((pid, started)) = &backend.transaction else { return BackendStatus::Unreachable };
    let pool = &backend.slot.pool;
    let attempt = async {
        let _permit = pool.rescue_permit().await;
        let mut other = loop {
            match pool.login().connect(Destination::Back(backend.connection.route())).await {
                Ok(other) => break other,
                Err(error) => match SharedLimit::after(pool.clone(), &error) {
                    Some(shared_limit) if shared_limit.close_one().await => {}
                    Some(_) => return BackendStatus::Hidden,
                    None => return BackendStatus::Unreachable,
                },
            }
        };
        let status = terminate_from(&mut other, &[Some(&pid.to_string()), Some(started)]).await;
        other.close().await;
        status.unwrap_or(BackendStatus::Unreachable)
    };
    timeout(max_wait, Box::pin(attempt)).await.unwrap_or(BackendStatus::Unreachable)
}

async fn terminate_from(
    other: &mut Connection,
    backend: &[Option<&str>],
) -> Result<BackendStatus, wire::Error> {
    let outbox = other.outbox();
    send(outbox, "BEGIN READ ONLY, NOT DEFERRABLE");
    // A role that the login starts in could neither see nor signal the login's backends.
    send(outbox, "SET LOCAL ROLE NONE");
    send(outbox, "SET LOCAL statement_timeout = 2000");
    send(outbox, PIN_PATH);
    // These are two statements, so that a login that may not signal still sees the backend go.
    ask(outbox, IS_ACTIVE, backend);
    ask(outbox, TERMINATE, backend);
    outbox.sync();
    send(outbox, "ROLLBACK");
    outbox.sync();
    let (mut answers, mut has_looked) = (Vec::new(), false);
    loop {
        match other.message().await? {
            Message::DataRow { .. } => answers.push(other.field(1).await? == Field::Value(b"t")),
            Message::CommandComplete(tag) => has_looked |= tag.starts_with("SELECT"),
            Message::ReadyForQuery => break,
            _ => {}
        }
    }
    other.drain().await?;
    Ok(match answers[..] {
        [] if has_looked => BackendStatus::Gone { was_running: false },
        [] => BackendStatus::Hidden,
        [was_running, true] => BackendStatus::Gone { was_running },
        _ => BackendStatus::Remains,
    })
}
