//! Who is calling, and what they may use.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use adaptive_pg_wire::Secret;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::base::error::{Result, ToolError};
use crate::base::names::PrincipalId;
use crate::base::names::TableName;
use crate::base::nearest::nearest;
use crate::base::refusal::Refusal;
use crate::base::text::quoted;
use crate::config::{self, Mode, TokenHash};
use crate::tools::builtin::Builtin;

pub const MAX_IN_FLIGHT: usize = 256;
const MINUTE: Duration = Duration::from_secs(60);

pub fn hash(token: &Secret) -> TokenHash {
    TokenHash(Sha256::digest(token.expose()).into())
}

pub struct Access(Vec<Arc<Principal>>);

impl Access {
    pub fn new(mode: &Mode) -> Self {
        let callers = match mode {
            Mode::Standalone { callers } => callers.iter().map(Principal::configured).collect(),
            Mode::Straza { gateway_tokens, listing_tokens } => {
                let tools = Some(vec![Builtin::ListDatabases.name().into()]);
                let listing =
                    Principal { tools, ..Principal::open("straza-listing", listing_tokens) };
                let callers = [Principal::open("straza", gateway_tokens), listing].into_iter();
                callers.filter(|caller| !caller.tokens.is_empty()).collect::<Vec<_>>()
            }
        };
        Self(callers.into_iter().map(Arc::new).collect())
    }

    /// One caller with no token, for a server without files.
    pub fn local() -> Self {
        Self(vec![Arc::new(Principal::open("local", &[]))])
    }

    pub fn callers(&self) -> &[Arc<Principal>] {
        &self.0
    }

    /// Compares with every hash, in constant time.
    pub fn authenticate(&self, token: &Secret) -> Option<Arc<Principal>> {
        let presented = hash(token);
        let mut found = None;
        for caller in &self.0 {
            for known in &caller.tokens {
                if bool::from(known.0.ct_eq(&presented.0)) {
                    found = Some(caller);
                }
            }
        }
        found.cloned()
    }
}

pub struct Principal {
    pub id: PrincipalId,
    pub name: String,
    pub approve_writes: bool,
    tokens: Vec<TokenHash>,
    /// For these three, `None` is all.
    tools: Option<Vec<String>>,
    databases: Option<Vec<String>>,
    tables: Option<Vec<TableName>>,
    calls_per_minute: Option<u32>,
    /// When each call of the last minute came.
    recent: Mutex<VecDeque<Instant>>,
    in_flight: Arc<Semaphore>,
}

/// Why a call has to come again later.
pub struct Busy {
    pub retry_after_seconds: u64,
    pub message: String,
}

impl Principal {
    fn open(name: &str, tokens: &[TokenHash]) -> Self {
        Self {
            id: PrincipalId::new(name),
            name: name.into(),
            approve_writes: false,
            tokens: tokens.to_vec(),
            tools: None,
            databases: None,
            tables: None,
            calls_per_minute: None,
            recent: Mutex::default(),
            in_flight: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
        }
    }

    fn configured(caller: &config::Caller) -> Self {
        Self {
            approve_writes: caller.approve_writes,
            tools: Some(caller.tools.clone()),
            databases: Some(caller.databases.clone()),
            tables: caller.tables.clone(),
            calls_per_minute: caller.calls_per_minute,
            ..Self::open(&caller.name, &[caller.token])
        }
    }

    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(|tool| tool == name))
    }

    pub fn has_database(&self, name: &str) -> bool {
        self.databases.as_ref().is_none_or(|names| names.iter().any(|known| known == name))
    }

    /// Counts a call against the caller's limits. It is in flight until the result is dropped.
    pub fn admit(&self) -> Result<OwnedSemaphorePermit, Busy> {
        let busy = |retry_after_seconds, why| Busy {
            retry_after_seconds,
            message: format!("{why}. Retry in {retry_after_seconds} s."),
        };
        let permit = self.in_flight.clone().try_acquire_owned();
        let permit = permit.map_err(|_| busy(1, format!("{MAX_IN_FLIGHT} calls are in flight")))?;
        if let Some(limit) = self.calls_per_minute {
            let mut recent = self.recent.lock().unwrap();
            while recent.pop_front_if(|call| call.elapsed() >= MINUTE).is_some() {}
            if recent.len() >= limit as usize {
                let wait = MINUTE.saturating_sub(recent[0].elapsed()).as_secs_f32().ceil() as u64;
                return Err(busy(wait, format!("the rate limit is {limit} calls per minute")));
            }
            recent.push_back(Instant::now());
        }
        Ok(permit)
    }

    /// Lets the caller use `database`, if it is among those that a tool `offers`.
    /// A forbidden database reads the same as a missing one.
    pub fn permit<'a>(&'a self, database: &str, offers: &'a [String]) -> Result<Permit<'a>> {
        let mut usable = offers.iter().filter(|name| self.has_database(name));
        match usable.clone().find(|name| *name == database) {
            Some(database) => Ok(Permit { caller: self, database }),
            None => Err(ToolError::invalid(format!(
                "this tool has no database {}. Choose from: {}.",
                quoted(database),
                usable.by_ref().take(25).map(String::as_str).collect::<Vec<_>>().join(", ")
            ))),
        }
    }
}

/// Proof that a caller may use a database. No tool runs without one.
#[derive(Clone, Copy)]
pub struct Permit<'a> {
    caller: &'a Principal,
    database: &'a str,
}

impl<'a> Permit<'a> {
    pub fn database(self) -> &'a str {
        self.database
    }

    pub fn principal(self) -> &'a PrincipalId {
        &self.caller.id
    }

    /// The only tables that the caller may see, if it is narrowed to some.
    pub fn tables(self) -> Option<&'a [TableName]> {
        self.caller.tables.as_deref()
    }

    /// Whether the caller may use the table `name` in `schema`, which is `None` for a bare name
    /// that leads nowhere.
    pub fn has_table(self, schema: Option<&str>, name: &str) -> bool {
        let is_it = |table: &TableName| Some(&*table.schema) == schema && table.table == name;
        self.tables().is_none_or(|tables| tables.iter().any(is_it))
    }

    /// Whether the caller may use a table of this name in any schema.
    pub fn has_table_named(self, name: &str) -> bool {
        self.tables().is_none_or(|tables| tables.iter().any(|table| table.table == name))
    }

    /// The refusal of a table outside the caller's. It repeats only what the call gave, so it
    /// reads alike for a table that exists and one that does not.
    pub fn refuse_table(self, schema: Option<&str>, name: &str) -> ToolError {
        let tables = self.tables().unwrap_or_default();
        let near = nearest(name, tables.iter().map(|table| table.table.as_str()));
        let shown = tables.iter().filter(|table| near.is_empty() || near.contains(&&*table.table));
        let shown: Vec<_> = shown.take(10).map(TableName::to_string).collect();
        let place =
            schema.map_or("without schema".into(), |it| format!("in schema {}", quoted(it)));
        ToolError::refused(
            Refusal::NotYourTable,
            format!(
                "{} {place} is not among your tables, which include: {}.",
                quoted(name),
                shown.join(", ")
            ),
        )
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_rate_limit_counts_the_admitted_calls_of_the_last_minute() {
        let caller = Principal { calls_per_minute: Some(2), ..Principal::open("caller", &[]) };
        let steps = [(0, None), (20, None), (0, Some(40)), (39, Some(1)), (1, None), (0, Some(20))];
        for (seconds, retry_after) in steps {
            advance(Duration::from_secs(seconds)).await;
            assert_eq!(caller.admit().err().map(|busy| busy.retry_after_seconds), retry_after);
        }
    }
}
