//! Keeps count of what a backend still has to answer.

use adaptive_pg_wire::{self as wire, Connection, Message};

use crate::db::fault::Fault;
use crate::db::pipeline::RESET;

pub(super) const UNEXPECTED: wire::Error = wire::Error::Protocol("a reply is out of order");

/// This borrows nothing from the call, so a background task can go on reading the cleanup's replies.
#[derive(Default)]
pub(super) struct Outstanding {
    /// The Syncs that have not been answered.
    pub syncs: usize,
    pub reset: Reset,
}

/// How far the reset of the session has come.
#[derive(Default, PartialEq, Eq)]
pub(super) enum Reset {
    #[default]
    NotQueued,
    Queued,
    Done,
}

impl Outstanding {
    /// Reads the next message. An error of Postgres becomes a fault.
    pub async fn next(&mut self, connection: &mut Connection) -> Result<Message, Fault> {
        let message = connection.message().await?;
        match message {
            Message::ErrorResponse(error) => {
                // The cleanup goes on after the reset, and has to succeed whole.
                if self.reset == Reset::Done {
                    self.reset = Reset::Queued;
                }
                return Err(raised(error));
            }
            Message::ReadyForQuery => self.syncs = self.syncs.checked_sub(1).ok_or(UNEXPECTED)?,
            Message::CommandComplete(ref tag) if tag == RESET && self.reset == Reset::Queued => {
                self.reset = Reset::Done;
            }
            _ => {}
        }
        Ok(message)
    }

    /// Reads on until every Sync is answered.
    pub async fn catch_up(&mut self, connection: &mut Connection) -> Result<(), Fault> {
        while self.syncs > 0 {
            self.next(connection).await?;
        }
        Ok(())
    }
}

pub(super) fn raised(error: Box<wire::ServerError>) -> Fault {
    if error.is_fatal() { Fault::Terminated(error) } else { Fault::Server(error) }
}
