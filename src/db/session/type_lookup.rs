//! Asks Postgres about the types that the pool does not know yet.

use crate::db::fault::Fault;
use crate::db::pipeline::{BEGIN_READ, send};
use crate::db::rows::types::LOOKUP;
use crate::db::session::exchange::Exchange;
use crate::db::session::outstanding::Reset;
use crate::db::session::reply;

impl Exchange<'_> {
    /// Looks up the types that are not known yet, at the cost of a round trip if there are any.
    pub async fn learn_types(&mut self, oids: Vec<u32>) -> Result<(), Fault> {
        let types = &self.target.pool.types;
        if let Some(unknown) = types.unknown(oids) {
            self.catch_up().await?;
            let has_ended = self.outstanding.reset != Reset::NotQueued;
            if has_ended {
                send(self.outbox(), BEGIN_READ);
            }
            let found = reply::pinned_rows(self.outbox(), LOOKUP, &[Some(&unknown)]);
            if has_ended {
                send(self.outbox(), "ROLLBACK");
            }
            self.sync();
            types.learn(found.read(self).await?);
        }
        Ok(())
    }
}
