//! The steps by which an undo puts structure back. Their statements come from a record, which others may have been
//! able to write. So they are screened like a migration's, and held to the same rules on what a write may change.

use std::collections::HashSet;

use serde::de::DeserializeOwned;

use super::guard::counters::{COUNT, CountReplies};
use super::guard::deferred;
use super::guard::screen::ends_no_transaction;
use super::intent::Intent;
use super::rejection::Rejection;
use super::steps::{Steps, Trials, guarded, queue_recoverable, read_recoverable};
use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::db::capture::queries::PRINTING;
use crate::db::definitions::object::{Address, Definitions, key_of};
use crate::db::definitions::reading::{self, DEPENDENTS, Wanted};
use crate::db::pipeline::send;
use crate::db::sql::{Param, Sql};
use crate::db::table_stats::TableStats;

/// So many tasks travel together, so that neither side's buffers fill up.
const TASKS_AT_ONCE: usize = 100;

impl Steps<'_, '_> {
    pub async fn definitions(&mut self, wanted: &Wanted) -> Result<Definitions> {
        let read =
            guarded!(self, reading::definitions(&mut self.settled.exchange, wanted, false, &[]))?;
        read.ok_or_else(|| ToolError::refused(Refusal::Undo, "cannot undo, since the present definitions cannot be read: another session may hold a lock."))
    }

    /// For each object, which has a column's number or 0, the addresses and keys of all that depend on it.
    pub async fn dependents(
        &mut self,
        objects: &[(Address, u32)],
    ) -> Result<Vec<HashSet<(Address, String)>>> {
        let params = [0, 1, 2].map(|at| {
            Param::array(objects.iter().map(|&((class, id), column)| [class, id, column][at]))
        });
        let rows = self
            .ask::<(usize, u32, u32, u32)>(&[Sql::with(DEPENDENTS, params)])
            .await?
            .pop()
            .flatten();
        let mut dependents = vec![HashSet::new(); objects.len()];
        for (position, class, id, column) in rows.ok_or_else(|| {
            ToolError::refused(Refusal::Undo, "cannot undo without reading pg_depend.")
        })? {
            let key = key_of((class, id))
                + &if column == 0 { String::new() } else { format!("/{column}") };
            dependents[position - 1].insert(((class, id), key));
        }
        Ok(dependents)
    }

    /// The `queries` run read-only. One that fails, or from which a policy would hide rows, gives `None`.
    pub async fn ask<T: DeserializeOwned + Send>(
        &mut self,
        queries: &[Sql],
    ) -> Result<Vec<Option<Vec<T>>>> {
        guarded!(self, async {
            let exchange = &mut self.settled.exchange;
            ends_no_transaction(exchange, queries, &mut None).await?;
            reading::ask(
                exchange,
                queries,
                &["SET LOCAL row_security = off", "SET LOCAL transaction_read_only = on"],
            )
            .await
        })
    }

    /// From here on, values are read and printed as they were for the record.
    pub fn pin_printing(&mut self) {
        // The first of these pins the search path, which the application's functions need as it is.
        PRINTING[1..].iter().for_each(|setting| send(self.settled.exchange.outbox(), setting));
    }

    /// Runs each task's statements together or not at all. A task that passes gives the first value of each
    /// statement that has returned one. The second result has the tables whose rows have changed.
    pub async fn run_tasks(
        &mut self,
        tasks: &[&[Sql]],
    ) -> Result<(Vec<Result<Vec<String>, Rejection>>, Vec<TableStats>)> {
        guarded!(self, async {
            let (exchange, mut outcomes) = (&mut self.settled.exchange, Vec::new());
            for some in tasks.chunks(TASKS_AT_ONCE) {
                ends_no_transaction(exchange, &some.concat(), &mut None).await?;
                deferred::queue_timeout(exchange);
                let mut replies = Vec::new();
                for task in some {
                    replies.push(queue_recoverable(exchange, task, Trials::InTurn).await?);
                }
                for replies in replies {
                    outcomes.push(read_recoverable(exchange, replies).await?);
                }
            }
            let count = CountReplies::<TableStats>::queue(exchange.outbox(), &COUNT, &[]);
            exchange.sync();
            let counts = count.read(exchange).await?;
            exchange.catch_up().await?;
            Ok((outcomes, self.judge(counts, Intent::Migration).await?))
        })
    }
}
