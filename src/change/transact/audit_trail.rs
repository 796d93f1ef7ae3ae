//! What a change tells the audit log, which a layer above keeps.

use std::pin::Pin;

use crate::base::error::Result;
use crate::base::refusal::Refusal;
use crate::db::Effect;

pub trait AuditTrail: Send + Sync {
    /// Replaces the counts that the next line shows.
    fn note_effect(&mut self, effect: &Effect);
    /// For a tool whose SQL is not among its arguments.
    fn note_sql(&mut self, sql: String);
    fn note_undo_id(&mut self, id: Option<String>);
    /// The rule that has stopped a job part of the way.
    fn note_refusal(&mut self, refusal: Option<Refusal>);
    /// Writes the `committing` line. If that fails, the change must not be made.
    fn log_committing(&mut self) -> Pin<Box<dyn Future<Output = Result<()>> + Send + '_>>;
}
