//! Runs statements under the guards. Knows Postgres, and nothing of MCP or of tools.
//!
//! A [`Target`] offers [`Target::read`], which can only roll back, and [`Target::write`], whose
//! [`Settled`] result is the only thing that can commit. Each part uses only those after it:
//! `operations`, then `read` and `write`, `capture`, `session`, `pool`, and `rows` with the small files beside it.

pub mod activity;
mod batch;
mod call_settings;
mod capture;
pub mod catalog;
mod deadline;
mod definitions;
mod fault;
mod maintenance;
mod operations;
mod optional_queries;
mod own_xids;
mod pipeline;
mod plain_read;
mod pool;
mod read;
mod replica;
mod report;
mod rows;
mod script;
pub mod secret_columns;
mod session;
mod sql;
mod status;
mod table_stats;
mod tenancy;
mod write;

pub use batch::{Answer, Batch};
pub use call_settings::CallSettings;
pub use capture::changes::{
    Author, CapturedTable, RowChange, Unseen, comparable, pair_by, pair_for_certain, pair_nearest,
    pair_replaced,
};
pub use capture::facts::WriterState;
pub use capture::locator::Locator;
pub use capture::row::{Cell, Ctid, Row, RowVersion};
pub use capture::table::{Column, Table};
pub use capture::{KnownRows, NO_WITNESS};
pub use deadline::Deadline;
pub use definitions::diff::{ObjectChange, SchemaChange};
pub use definitions::object::{Address, Definitions, Facts, Kind, Method, Object, unquoted};
pub use definitions::reading::Wanted;
pub use maintenance::{CreateIndex, Maintained, Maintenance, NewIndex, generated_names};
pub use pipeline::SIGNATURE;
pub use plain_read::PlainRead;
pub use pool::login::{ContextKey, Login, PasswordCommand};
pub use pool::{Job, Pool, PoolRegistry, PoolSettings};
pub use read::{Form, Read};
pub use report::{Report, Returned};
pub use rows::budget::{Budget, Cut};
pub use rows::file::{FileSink, Format, unwritable};
pub use rows::json::{JsonSink, LONGEST_TEXT};
pub use rows::keys::Keys;
pub use rows::reader::Rows;
pub use rows::sink::Sink;
pub use rows::types::{Heading, oid};
pub use rows::{csv, value};
pub use script::run_script;
pub use session::opening::other_database;
pub use session::target::Target;
pub use sql::{Ident, Param, Sql};
pub use status::Status;
pub use tenancy::Tenancy;
pub use write::{
    Anchor, Applied, Change, CommitStatus, CopyData, CopySource, Destroyed, Doomed, Effect, Ending,
    INSERT_FEWER, Intent, Load, Options, Reach, Rejection, Replaced, ScratchOwner, Settled,
    StepReport, Steps, StructureRecord, TableData, TransactionId, Trials, Write, error_words,
    printed,
};
