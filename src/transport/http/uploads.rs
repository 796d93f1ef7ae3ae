//! Reads the bodies of requests, and caps the memory that all unfinished ones hold together.
//!
//! There are two budgets. Every unfinished request is charged for its headers and the start of its
//! body. When those charges pass their cap the oldest request is refused, so requests that never
//! end cannot keep a new one out. A body that goes on past its start then waits its turn for room,
//! and takes all that it may need at once, so that half-read bodies never wait for each other.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Limited};
use hyper::Version;
use hyper::body::{Body, Incoming};
use hyper::http::request::Parts;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use super::activity::PATIENCE;
use crate::mcp::MAX_MESSAGE;

/// How much an HTTP/2 client may send on a stream beyond what we have read.
pub const WINDOW: usize = 64 * 1024;
/// A body up to this size never waits for room.
const START: usize = 16 * 1024;
/// About what a request's task and its stream take.
const OVERHEAD: usize = 4 * 1024;
const MAX_CHARGES: usize = 32 << 20;
const ROOM: usize = 32 << 20;
const MAX_UNREAD_REFUSALS: usize = 1024;

/// Why a body was not read.
pub enum Unread {
    TooLarge,
    BrokeOff,
    TooSlow,
    NoRoom,
}

pub struct Uploads {
    ledger: Mutex<Ledger>,
    room: Semaphore,
    refusals: Arc<Semaphore>,
}

#[derive(Default)]
struct Ledger {
    /// Each request's charge, oldest first. Dropping the sender refuses the request.
    charges: BTreeMap<u64, (usize, oneshot::Sender<()>)>,
    total: usize,
    serial: u64,
}

impl Default for Uploads {
    fn default() -> Self {
        let refusals = Arc::new(Semaphore::new(MAX_UNREAD_REFUSALS));
        Self { ledger: Mutex::default(), room: Semaphore::new(ROOM), refusals }
    }
}

impl Uploads {
    /// Takes the head, so that a call does not hold its headers for as long as it runs.
    pub async fn read(&self, head: Parts, body: &mut Incoming) -> Result<Vec<u8>, Unread> {
        let declared = body.size_hint().exact();
        if declared.is_some_and(|length| length > MAX_MESSAGE as u64) {
            return Err(Unread::TooLarge);
        }
        let most = declared.map_or(MAX_MESSAGE, |length| length as usize);
        let headers = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
        // On HTTP/1 the bytes that we have not asked for stay with the system.
        let early = if head.version == Version::HTTP_2 { START + WINDOW } else { START };
        let charge = OVERHEAD + headers.sum::<usize>() + most.min(early);
        self.charged(charge, self.gather(body, most)).await.unwrap_or(Err(Unread::NoRoom))
    }

    /// Bounds the refusals that wait for their reader, each of which holds a place until it is read.
    /// A client needs no token to open hundreds of HTTP/2 streams and read none of them.
    pub fn place_for_refusal(&self) -> Option<OwnedSemaphorePermit> {
        self.refusals.clone().try_acquire_owned().ok()
    }

    /// Reads the body of a refused request and drops it. Closing a socket with bytes unread resets
    /// the connection, and the client could lose the refusal.
    pub async fn discard(self: Arc<Self>, body: Incoming) {
        let mut body = Limited::new(body, 16 * MAX_MESSAGE);
        let drain = async { while let Some(Ok(_)) = body.frame().await {} };
        self.charged(OVERHEAD, timeout(PATIENCE, drain)).await;
    }

    /// The body is copied as it comes, since a list of tiny chunks would take many times their size.
    async fn gather(&self, body: &mut Incoming, most: usize) -> Result<Vec<u8>, Unread> {
        let (mut message, mut room, deadline) = (Vec::new(), None, Instant::now() + PATIENCE);
        while let Some(frame) =
            timeout_at(deadline, body.frame()).await.map_err(|_| Unread::TooSlow)?
        {
            let piece = frame.map_err(|_| Unread::BrokeOff)?.into_data().unwrap_or_default();
            let length = message.len() + piece.len();
            if length > MAX_MESSAGE {
                return Err(Unread::TooLarge);
            }
            if length > START && room.is_none() {
                let turn = timeout_at(deadline, self.room.acquire_many(most as u32)).await;
                room = Some(turn.map_err(|_| Unread::NoRoom)?);
                message.reserve_exact(most - message.len());
            }
            message.extend_from_slice(&piece);
        }
        Ok(message)
    }

    /// Runs `work` under a charge. Returns `None` if it had to make way for newer requests.
    async fn charged<T>(&self, charge: usize, work: impl Future<Output = T>) -> Option<T> {
        let (sender, displaced) = oneshot::channel();
        let _entry = Entry(self, self.ledger.lock().unwrap().enter(charge, sender));
        tokio::select! {
            biased;
            result = work => Some(result),
            _ = displaced => None,
        }
    }
}

impl Ledger {
    fn enter(&mut self, charge: usize, sender: oneshot::Sender<()>) -> u64 {
        self.total += charge;
        while self.total > MAX_CHARGES
            && let Some((_, (oldest, _))) = self.charges.pop_first()
        {
            self.total -= oldest;
        }
        self.serial += 1;
        self.charges.insert(self.serial, (charge, sender));
        self.serial
    }
}

/// Takes a charge off the ledger when it is dropped, as it is when the client hangs up.
struct Entry<'a>(&'a Uploads, u64);

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let mut ledger = self.0.ledger.lock().unwrap();
        if let Some((charge, _)) = ledger.charges.remove(&self.1) {
            ledger.total -= charge;
        }
    }
}
