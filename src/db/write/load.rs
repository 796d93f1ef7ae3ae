//! Streams a file's rows to Postgres by `COPY`.

use std::sync::Arc;

use adaptive_pg_wire::Message;
use tokio::sync::mpsc;

use crate::base::error::{Result, ToolError};
use crate::db::fault::Fault;
use crate::db::pipeline::send;
use crate::db::session::exchange::Exchange;
use crate::db::sql::Sql;

/// So many pieces wait between the file's reader and the socket.
const PIECES_AHEAD: usize = 4;

#[derive(Clone)]
pub struct Load {
    /// It makes a temporary table, which is filled before the write's statements and their count. Without it, the
    /// rows go to their table after those statements.
    pub staging: Option<Sql>,
    pub copy: Sql,
    /// The name of the table that the rows are meant for, without its schema.
    pub table: String,
    pub rows: u64,
    pub source: Arc<dyn CopySource>,
    /// The sequences that have to be past these keys once the write commits.
    pub sequences: Vec<(u32, i64)>,
    /// What a list of writes shows in place of a statement.
    pub label: String,
}

/// It is read on a thread of its own, once for each attempt.
pub trait CopySource: Send + Sync {
    /// Hands all rows to `send`, and stops when that returns false.
    fn read(&self, send: &mut dyn FnMut(CopyData) -> bool) -> Result<()>;
}

pub struct CopyData {
    /// Whole rows in the text format.
    pub text: String,
    /// How many there have been with these.
    pub rows: u64,
}

impl Load {
    /// Every reply that has a handle must have been read. Gives the number of rows that Postgres has stored.
    pub(super) async fn run(&self, exchange: &mut Exchange<'_>) -> Result<u64, Fault> {
        exchange.catch_up().await?;
        self.staging
            .iter()
            .chain([&self.copy])
            .for_each(|sql| send(exchange.outbox(), sql.as_str()));
        // Postgres passes over a Sync that arrives during a `COPY`, so there is none until that has ended.
        exchange.outbox().flush();
        exchange.target.announce("Loading");
        exchange.begin_copy().await?;
        let (sender, mut pieces) = mpsc::channel(PIECES_AHEAD);
        let source = self.source.clone();
        let reading = tokio::task::spawn_blocking(move || {
            source.read(&mut |piece| sender.blocking_send(piece).is_ok())
        });
        while let Some(CopyData { text, rows }) = pieces.recv().await {
            exchange.copy(text.as_bytes()).await?;
            exchange.target.status.inspect(|status| status.rows(rows, Some(self.rows)));
        }
        reading.await.map_err(|_| ToolError::internal("reading the file panicked"))??;
        let Message::CommandComplete(tag) = exchange.end_copy().await? else {
            return Err(ToolError::internal("COPY has ended without a tag").into());
        };
        exchange.catch_up().await?;
        Ok(tag.rsplit(' ').next().and_then(|it| it.parse().ok()).unwrap_or(0))
    }
}

/// Moves a sequence to a key unless it is past that already. Only its next value tells that to a login that may not read it.
pub(super) const ADVANCE: &str = "SELECT pg_catalog.setval(seqrelid, $2::pg_catalog.int8) FROM pg_catalog.pg_sequence
    WHERE CASE WHEN seqrelid OPERATOR(pg_catalog.=) $1::pg_catalog.oid THEN CASE WHEN seqincrement OPERATOR(pg_catalog.>) 0
      THEN pg_catalog.nextval(seqrelid) OPERATOR(pg_catalog.<) $2 ELSE pg_catalog.nextval(seqrelid) OPERATOR(pg_catalog.>) $2 END END";
