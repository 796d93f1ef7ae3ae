//! The entry points of this layer: everything that a call can ask of a database.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::batch::{self, Answer, Batch};
use super::maintenance::{self, Maintained, Maintenance};
use super::optional_queries;
use super::plain_read::{self, PlainRead};
use super::pool::Pool;
use super::read::{self, Read};
use super::replica;
use super::report::{Report, Returned};
use super::rows::reader::Rows;
use super::rows::sink::Sink;
use super::rows::types::Heading;
use super::session::target::Target;
use super::sql::Sql;
use super::write::{self, CommitStatus, Options, Settled, TransactionId, Write};
use crate::base::error::Result;

impl<'a> Target<'a> {
    /// Runs a read under the caps.
    pub async fn read(&self, read: impl Into<Read>) -> Result<Returned> {
        read::for_caller(*self, &read.into()).await
    }

    /// Whether [`Target::read_plain`] can take a statement, provided that its table is plain.
    pub fn may_read_plain(&self, statement: &Sql) -> bool {
        plain_read::is_open_to(self, statement)
    }

    /// Runs a read of a plain table under the caps, with fewer statements.
    pub async fn read_plain(&self, read: &PlainRead<'_>) -> Result<Returned> {
        plain_read::run(*self, read).await
    }

    /// Runs a read into a sink of the caller's choice, under that sink's budget.
    pub async fn read_into(&self, read: &Read, rows: &mut Rows<impl Sink>) -> Result<Report> {
        read::into_sink(*self, read, rows).await
    }

    /// Runs commands that cannot be in a transaction.
    pub async fn maintain(&self, maintenance: &Maintenance) -> Result<Maintained> {
        maintenance::run(*self, maintenance).await
    }

    /// Says what the call is doing, if anybody listens.
    pub fn announce(&self, what: &str) {
        self.status.inspect(|status| status.doing(what));
    }

    /// Runs a query of our own on the system catalogs. Each row becomes a tuple, or a struct
    /// whose fields stand in the order of the columns.
    pub async fn fetch<T: DeserializeOwned>(&self, statement: Sql) -> Result<Vec<T>> {
        read::fetch(*self, statement).await
    }

    /// Runs queries of our own that the call can do without, in one round trip. One that fails, meets
    /// a lock or takes long gives `None`.
    pub async fn fetch_optional<T: DeserializeOwned>(
        &self,
        queries: &[Sql],
    ) -> Result<Vec<Option<Vec<T>>>> {
        optional_queries::run(*self, queries).await
    }

    /// Runs queries for advice in one round trip.
    pub async fn ask_all(&self, batch: Batch<'_>) -> Result<Vec<Answer>> {
        let (answers, outcome) = batch::run(*self, batch).await;
        outcome.map(|()| answers)
    }

    /// Like [`Target::ask_all`], but makes do with the answers that have come by the deadline.
    pub async fn ask_in_time(&self, batch: Batch<'_>) -> Vec<Answer> {
        batch::run(*self, batch).await.0
    }

    /// Runs a write, whose transaction is left open only if it may commit.
    pub async fn write(&self, write: &Write, options: Options) -> Result<Settled<'a>> {
        write::run(*self, write, options).await
    }

    /// Whether the login is on a standby that lacks the caller's last write through any of `logins`.
    pub async fn is_behind(&self, logins: &[Arc<Pool>]) -> bool {
        replica::is_behind(*self, logins).await
    }

    /// Asks what became of a write that was about to commit.
    pub async fn commit_status(&self, transaction: &TransactionId) -> CommitStatus {
        transaction.commit_status(*self).await
    }

    /// Waits until a write would find a second connection to capture its rows with. The room stays reserved
    /// until the result is dropped.
    pub async fn room_to_capture(&self) -> Result<OwnedSemaphorePermit> {
        self.wait_for(&self.pool.capturing).await
    }

    /// Whether a capture that got no second connection may get one if its write runs again, alone.
    pub fn may_capture_alone(&self) -> bool {
        (self.pool.login.server().is_pooler || self.pool.is_server_full())
            && self.pool.has_room_for_two()
    }

    /// Waits until no other write is running again for its capture.
    pub async fn turn_to_capture_alone(&self) -> Result<OwnedSemaphorePermit> {
        self.wait_for(&self.pool.capturing_again).await
    }

    async fn wait_for(&self, permits: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit> {
        let permit = permits.clone().acquire_owned();
        let permit = self.deadline.guard(Duration::ZERO, async { Ok(permit.await) }).await;
        let permit = permit.map_err(|fault| self.explain(self.in_queue(fault)))?;
        Ok(permit.expect("the pool never closes a semaphore"))
    }

    /// The database's `SYSTEM_IDENTIFIER:DATABASE_OID`.
    pub async fn read_identity(&self) -> Result<String> {
        read::identity(*self).await
    }

    /// The type OID of each parameter of a statement, which is not run.
    pub async fn parameter_types(&self, sql: &str) -> Result<Vec<u32>> {
        read::parameter_types(*self, sql).await
    }

    /// Names the columns and their types. This cannot fail, since it also runs after a commit.
    pub async fn headings(&self, rows: &Rows) -> Vec<Heading> {
        read::headings(*self, rows).await
    }

    /// Runs `work`, which mostly waits to connect, within the call's timeout.
    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.connecting(work).await.map_err(|fault| self.explain(fault))
    }

    /// Runs `work`, which computes and yields, until the call is cancelled or its timeout passes.
    pub async fn computing<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let outcome = self.deadline.guard(Duration::ZERO, async { Ok(work.await) }).await;
        outcome.map_err(|fault| self.explain(fault))
    }
}
