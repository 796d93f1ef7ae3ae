//! Runs commands that cannot be in a transaction, such as a concurrent index build. No rollback covers
//! them, so what a failed one leaves is looked up and dropped.

mod command;
mod create_index;
mod leftovers;

use self::command::Command;
pub use self::command::Maintained;
pub use self::create_index::{CreateIndex, NewIndex, generated_names};
use self::leftovers::Leftovers;
use super::session::target::Target;
use super::sql::Sql;
use crate::base::error::Result;

/// `table` is the OID of the table whose indexes the command changes.
pub enum Maintenance {
    /// `VACUUM`, `ANALYZE` or `REPACK`, which leave nothing behind.
    Vacuum(Sql),
    CreateIndex(CreateIndex),
    /// Without `index`, the command rebuilds all of the table's indexes.
    Reindex {
        sql: Sql,
        table: u32,
        index: Option<u32>,
    },
    DropIndex {
        sql: Sql,
        table: u32,
        index: u32,
        is_valid: bool,
    },
    /// Postgres cannot drop a partitioned index concurrently.
    DropPartitionedIndex(Sql),
}

impl Maintenance {
    /// The commands as an approval and the audit log show them.
    pub fn commands(&self) -> Vec<Sql> {
        match self {
            Self::CreateIndex(create) => create.commands(),
            Self::Vacuum(sql)
            | Self::Reindex { sql, .. }
            | Self::DropIndex { sql, .. }
            | Self::DropPartitionedIndex(sql) => vec![sql.clone()],
        }
    }
}

pub async fn run(target: Target<'_>, maintenance: &Maintenance) -> Result<Maintained> {
    let notices = match maintenance {
        Maintenance::CreateIndex(create) => return create.run(target).await,
        Maintenance::Vacuum(sql) => Command::new(sql.clone()).run(target).await?,
        Maintenance::DropPartitionedIndex(sql) => {
            Command::blocking(sql.clone()).run(target).await?
        }
        Maintenance::Reindex { sql, table, index } => {
            command::wait_for_other_builds(target, *table).await?;
            let leftovers = Leftovers::before_reindex(target, *table, *index).await?;
            match Command::new(sql.clone()).run(target).await {
                Ok(notices) => notices,
                Err(error) => return Err(leftovers.remove(target).await.added_to(error)),
            }
        }
        Maintenance::DropIndex { sql, table, index, is_valid } => {
            command::wait_for_other_builds(target, *table).await?;
            match Command::new(sql.clone()).run(target).await {
                Ok(notices) => notices,
                // A drop that stops halfway has made the index invalid, and is then finished.
                Err(error) if *is_valid => match Leftovers::of_drop(*index).remove(target).await {
                    leftovers::DropOutcome::Removed => Vec::new(),
                    removal => return Err(removal.added_to(error)),
                },
                Err(error) => return Err(error),
            }
        }
    };
    Ok(Maintained { commands: maintenance.commands(), notices })
}
