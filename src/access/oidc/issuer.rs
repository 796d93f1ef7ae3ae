//! Keeps an issuer's keys, and fetches them again seldom enough that no flood of tokens can burden it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout};

use super::fetch;
use super::keys::Keys;
use super::token::{Person, Token};
use crate::access::denial::Denial;
use crate::base::calendar;
use crate::base::refusal::Refusal;
use crate::config::Oidc;
use crate::observe::{Event, emit};

const REFRESH_AFTER: Duration = Duration::from_secs(3600);
/// While the issuer is down. After that a key that it has withdrawn must no longer open the door.
const TRUSTED_FOR: Duration = Duration::from_secs(24 * 3600);
/// Between two fetches that tokens cause: while keys are known, and while none is.
const PAUSE: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(5)];
const TIME_TO_FETCH: Duration = Duration::from_secs(5);
const MOST_REMEMBERED: usize = 4096;

pub struct Issuer {
    pub settings: Oidc,
    known: Mutex<Option<Arc<Known>>>,
    /// When a token last caused a fetch. It is locked during one, so others wait for that.
    fetching: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

struct Known {
    keys: Keys,
    since: Instant,
    /// The digests of tokens whose signature holds. Checking one takes as long as a small query.
    genuine: Mutex<HashSet<[u8; 32]>>,
}

impl Issuer {
    pub(in crate::access) fn new(settings: Oidc) -> Arc<Self> {
        Arc::new(Self { settings, known: Mutex::default(), fetching: Arc::default() })
    }

    /// Returns how many keys there are.
    pub async fn fetch(&self) -> Result<usize, String> {
        let keys = timeout(TIME_TO_FETCH, Box::pin(fetch::keys(&self.settings))).await;
        let keys = keys
            .or(Err(format!("no answer within {TIME_TO_FETCH:?}")))?
            .map_err(|why| why.to_string())?;
        let count = keys.count();
        *self.known.lock().unwrap() =
            Some(Arc::new(Known { keys, since: Instant::now(), genuine: Mutex::default() }));
        Ok(count)
    }

    pub(in crate::access) async fn check(self: &Arc<Self>, text: &str) -> Result<Person, Denial> {
        let token = Token::parse(text, &self.settings)?;
        let is_signed = match self.known() {
            Some(known) if known.has_signed(text, &token) => {
                if known.since.elapsed() > REFRESH_AFTER
                    && let Ok(turn) = self.fetching.clone().try_lock_owned()
                {
                    self.refresh(turn);
                }
                true
            }
            // The issuer may have a new key.
            _ => {
                if let Some(fetch) = self.refresh(self.fetching.clone().lock_owned().await) {
                    let _ = fetch.await;
                }
                let why = "the issuer's keys cannot be fetched, so no token of it can be checked";
                self.known().ok_or(Denial::new(Refusal::NoKeys, why))?.has_signed(text, &token)
            }
        };
        if !is_signed {
            return Err(Denial::bad_token("no key of the issuer has signed the token"));
        }
        token.into_person(&self.settings, calendar::seconds())
    }

    /// Whether no token can be checked. It then starts a fetch, since a server that is out of service
    /// gets no token that would cause one.
    pub fn lacks_keys(self: &Arc<Self>) -> bool {
        let lacks_keys = self.known().is_none();
        if lacks_keys && let Ok(turn) = self.fetching.clone().try_lock_owned() {
            self.refresh(turn);
        }
        lacks_keys
    }

    fn known(&self) -> Option<Arc<Known>> {
        self.known.lock().unwrap().clone().filter(|known| known.since.elapsed() < TRUSTED_FOR)
    }

    /// Starts a fetch, unless it is too soon. That goes on if the request which caused it is dropped.
    fn refresh(
        self: &Arc<Self>,
        mut last: tokio::sync::OwnedMutexGuard<Option<Instant>>,
    ) -> Option<tokio::task::JoinHandle<()>> {
        let (issuer, pause) = (self.clone(), PAUSE[usize::from(self.known().is_none())]);
        last.is_none_or(|last| last.elapsed() >= pause).then(|| {
            tokio::spawn(async move {
                if let Err(why) = issuer.fetch().await {
                    emit(Event::NoKeys(&why));
                }
                *last = Some(Instant::now());
            })
        })
    }
}

impl Known {
    fn has_signed(&self, text: &str, token: &Token) -> bool {
        let digest = Sha256::digest(text).into();
        if self.genuine.lock().unwrap().contains(&digest) {
            return true;
        }
        let is_signed = self.keys.have_signed(token);
        if is_signed {
            let mut genuine = self.genuine.lock().unwrap();
            if genuine.len() >= MOST_REMEMBERED {
                genuine.clear();
            }
            genuine.insert(digest);
        }
        is_signed
    }
}
