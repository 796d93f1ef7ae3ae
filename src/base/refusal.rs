//! The rules by which this server refuses a call.

use serde::Serialize;

/// Which rule refused. The audit log records it as `reason`, and the layer that knows the caller's
/// tools turns it into advice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    /// The text holds more than one statement.
    TwoStatements,
    /// `BEGIN`, `COMMIT`, `SAVEPOINT` and their kind.
    TransactionControl,
    /// A write in a read.
    ReadOnly,
    /// A change of structure in a tool that changes rows.
    ChangesStructure,
    /// No change of structure in the tool for them.
    NoStructure,
    /// A statement such as `VACUUM`, which cannot run in a transaction.
    NeedsNoTransaction,
    /// A command such as `SET`, in a write.
    SessionCommand,
    /// `COPY`, in either direction.
    Copy,
    /// The statement has moved `client_encoding` off UTF8.
    Encoding,
    /// A change to a role or its stored settings.
    ChangesRole,
    /// More changed rows than `write_rows`.
    WriteRows,
    /// More destroyed data than `drop_rows`.
    DropRows,
    /// Destroyed data that the login cannot count.
    UncountableLoss,
    /// Changed rows in a foreign table, which cannot be counted.
    ForeignTable,
    /// Changed rows in the shards of a distributed table, which cannot be counted.
    RemoteShards,
    /// Postgres counts no rows.
    TrackCountsOff,
    /// Deferred triggers keep deferring more work.
    NeverSettles,
    /// Another session has changed the tables that were being counted.
    ConcurrentChange,
    /// `rowsAffected` is not `expect_rows`.
    ExpectRows,
    /// The call has passed its timeout.
    Timeout,
    /// Another transaction has held a lock for too long.
    LockTimeout,
    /// All of `max_connections` stayed in use.
    NoFreeConnection,
    /// The client has cancelled the call, or the server is stopping.
    Cancelled,
    /// The object id is that of another database.
    OtherDatabase,
    /// The system catalogs hold too much for one answer.
    CatalogTooLarge,
    /// A table outside the caller's `tables`.
    NotYourTable,
    /// A tenant's login can reach something that row security does not cover.
    ClosedRelation,
    /// A system schema, on a login with a superuser's reach.
    SystemSchema,
    /// Free SQL on a login that could escape the guards.
    FreeSqlRefused,
    /// A start check of the call's database has failed, or its login no longer passes `must_not_read`.
    StartCheck,
    /// The call needs an extension that the database lacks.
    MissingExtension,
    /// The person has not approved the write, or could not be asked.
    NotApproved,
    /// The write no longer does what was approved.
    ApprovalOutdated,
    /// An undo would not give back what was there, or would harm later work.
    Undo,
    /// A write could not be undone, and the operator requires that or the call lacks `no_undo`.
    Irreversible,
    /// A change of structure has kept another session waiting for `blocking`.
    Blocking,
    /// More rows than `bulk_rows`.
    BulkRows,
    /// A bulk change on a table without a key, or to that key.
    BulkKey,
    /// A bulk change without a cursor repeats one that has not finished.
    UnfinishedJob,
    /// A partition's invalid index would make a new index invalid too.
    InvalidIndex,
    /// A concurrent index build would run a function that no rollback covers.
    UnguardedFunction,
    /// The login lacks a privilege that an import needs, besides those on its table.
    Privilege,
    /// An export is larger than `exports.bytes`.
    ExportBytes,
    /// A file of the server's could not be read or written.
    Disk,
    /// The caller is over a rate limit, or the server is shutting down.
    NotAdmitted,
    /// The planner's estimate is over `cost`.
    Cost,
    /// A part of the caller's context is missing.
    NoContext,
    /// The request has no token.
    NoToken,
    /// The token is unknown, forged, expired or for another server.
    BadToken,
    /// No key of the issuer is known, so its token could not be checked.
    NoKeys,
    /// The token lacks a scope.
    Scope,
    /// No caller's entry matches the person who has signed in.
    NoCaller,
    /// A web page outside `allowed_origins`.
    Origin,
    /// A tool that does not exist for the caller.
    UnknownTool,
}
