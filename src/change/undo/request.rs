//! One call's request to undo writes: which records it means, and whether the caller may have them undone.

use super::rules::ledger::TableRows;
use crate::base::error::{Result, ToolError};
use crate::base::limits::Limits;
use crate::base::names::TableName;
use crate::base::text::quoted;
use crate::change::journal::Journal;
use crate::change::journal::format::{Header, Record};
use crate::change::journal::records::{self, Part, State, WriteId, refused};
use crate::change::journal::store::{FileLock, LockMode};
use crate::change::transact::{Grant, Policy};
use crate::db::Target;
use crate::schema::DatabaseContext;

pub const OTHER_DATABASE: &str = "that write was made in another database of this name.";
const MOST_IDS: usize = 1000;
/// An undo may change so many times the rows of its write, with those that its triggers add.
const ROWS_FOR_A_RECORDED_ROW: u64 = 10;

pub struct UndoRequest {
    /// The newest first.
    pub writes: Vec<WriteToUndo>,
    pub accept: Vec<String>,
    pub remove: Vec<String>,
    /// Keeps a bulk change from going on while it is undone.
    _job_lock: Option<FileLock>,
}

pub struct WriteToUndo {
    pub id: WriteId,
    /// Those that are left to undo, from the last to the first.
    pub parts: Vec<PartToUndo>,
    /// It has committed batch by batch.
    pub is_bulk: bool,
}

pub struct PartToUndo {
    pub part: Part,
    /// The number of the claim to make on it. `None` while it is in doubt whether the part has committed.
    pub claim: Option<u32>,
}

impl UndoRequest {
    /// Names every id that cannot be used. Another caller's id reads like one that does not exist.
    pub async fn find(
        journal: &Journal<'_>,
        ids: &[String],
        accept: Vec<String>,
        remove: Vec<String>,
    ) -> Result<Self> {
        if ids.len() > MOST_IDS {
            return Err(ToolError::invalid(format!(
                "ids: one undo takes at most {MOST_IDS}. Start with the newest."
            )));
        }
        if let Some((_, twice)) = ids.iter().enumerate().find(|(at, id)| ids[..*at].contains(id)) {
            return Err(ToolError::invalid(format!("ids: {} is given twice.", quoted(twice))));
        }
        let (mut listed, mut job_lock) = (wanted(journal, ids).await?, None);
        if let [(id, parts)] = &listed[..]
            && is_bulk(parts)
        {
            let why = "that job is still running, or another call is undoing it. Wait for its end, or cancel it.";
            job_lock =
                Some(id.lock_job(journal, LockMode::Exclusive).await.ok_or_else(|| refused(why))?);
            // It may have committed more batches before it ended.
            listed = wanted(journal, ids).await?;
        }
        let (mut writes, mut used) = (Vec::new(), Vec::new());
        for (id, all) in listed {
            let (is_bulk, mut parts, mut is_undone) = (is_bulk(&all), Vec::new(), false);
            for part in all {
                match part.state(journal).await {
                    State::Absent => {}
                    State::Undone => is_undone = true,
                    State::Committed(claim) => parts.push(PartToUndo { part, claim: Some(claim) }),
                    State::Forgotten if is_bulk => parts.push(PartToUndo { part, claim: None }),
                    State::Doubtful => {
                        return Err(refused(&format!(
                            "it is not yet known whether {} has committed. Call again once Postgres answers.",
                            id.id
                        )));
                    }
                    State::Forgotten => {
                        return Err(refused(&format!(
                            "Postgres cannot tell whether {} has committed.",
                            id.id
                        )));
                    }
                }
            }
            match parts.is_empty() {
                true => used.extend(is_undone.then_some(id.id)),
                false => writes.push(WriteToUndo { id, parts, is_bulk }),
            }
        }
        let is_unknown =
            |id: &&String| !used.contains(id) && writes.iter().all(|write| write.id.id != **id);
        let unknown = Vec::from_iter(ids.iter().filter(is_unknown).map(String::as_str));
        let used = (!used.is_empty()).then(|| {
            format!("{} has been undone already, or another call is undoing it.", used.join(", "))
        });
        if !unknown.is_empty() {
            return Err(used
                .iter()
                .fold(records::unknown(journal, &unknown), |error, used| error.and(used)));
        }
        if let Some(used) = used {
            return Err(refused(&used));
        }
        match writes.iter().find(|write| write.is_bulk).filter(|_| writes.len() > 1) {
            Some(bulk) => Err(ToolError::invalid(format!(
                "ids: {} is a bulk change, which needs an undo of its own.",
                bulk.id.id
            ))),
            None => Ok(Self { writes, accept, remove, _job_lock: job_lock }),
        }
    }

    pub fn accepts(&self, rows: &TableRows, column: usize) -> bool {
        let (table, column) = (&rows.shown_as, &rows.table.columns[column].name);
        let forms =
            [column.clone(), format!("{}.{column}", table.table), format!("{table}.{column}")];
        let is_other = |name: &String| *table == TableName::others() && *name == table.table;
        self.accept.iter().any(|name| forms.contains(name) || is_other(name))
    }

    pub fn removes_log(&self, rows: &TableRows) -> bool {
        self.remove.iter().any(|name| is_name_of(name, &rows.shown_as))
    }

    /// Refuses a name in `remove` that is none of the tables of the `records`.
    pub fn check_remove(&self, records: &[Record]) -> Result<()> {
        let tables = records.iter().flat_map(|record| &record.tables).map(|it| &it.shown_as);
        let is_foreign = |name: &&String| !tables.clone().any(|table| is_name_of(name, table));
        self.remove.iter().find(is_foreign).map_or(Ok(()), |name| {
            Err(ToolError::invalid(format!(
                "remove: {} is none of your tables that the write changed.",
                quoted(name)
            )))
        })
    }
}

/// The caller's writes with these `ids`, the newest first.
async fn wanted(journal: &Journal<'_>, ids: &[String]) -> Result<Vec<(WriteId, Vec<Part>)>> {
    let mut writes = records::list(journal).await?;
    // A job that was still running when it lost its first batches to newer records is only partly there.
    writes.retain(|(id, parts)| {
        ids.contains(&id.id) && parts.last().is_some_and(|it| it.number == 0)
    });
    Ok(writes)
}

fn is_bulk(parts: &[Part]) -> bool {
    parts.len() > 1 || parts.iter().any(Part::is_of_job)
}

fn is_name_of(name: &str, table: &TableName) -> bool {
    *table != TableName::others() && (name == table.table || name == table.to_string())
}

/// Reads a part's record, if the caller could make such a write now.
pub async fn load(journal: &Journal<'_>, policy: &Policy<'_>, part: &Part) -> Result<Record> {
    let record = part.load(journal).await?;
    let Header { id, undoable, .. } = &record.header;
    if !undoable {
        return Err(refused(&format!("{id} cannot be undone, as its result said.")));
    }
    let has_ddl =
        ["migrate", "execute_ddl"].iter().any(|tool| (policy.grant_of)(tool) == Grant::Builtin);
    if !record.structure.is_empty() {
        let why = format!("{id} has changed structure, so its undo needs migrate or execute_ddl.");
        return if has_ddl { Ok(record) } else { Err(refused(&why)) };
    }
    let mut is_reviewed = true;
    for tool in record.header.tools() {
        match (policy.grant_of)(tool) {
            Grant::Catalog => {}
            Grant::Builtin => is_reviewed = false,
            // Whoever has free SQL could make any change of rows.
            Grant::None if (policy.grant_of)("execute_sql") == Grant::Builtin => {
                is_reviewed = false
            }
            Grant::None => {
                return Err(refused(&format!(
                    "{id} was made with {tool}, which you no longer have."
                )));
            }
        }
    }
    // A catalog tool may change any table. The others were reached by cascades and triggers, as they are again.
    let mut own = record
        .tables
        .iter()
        .map(|it| &it.shown_as)
        .filter(|it| !is_reviewed && **it != TableName::others());
    match own.any(|name| !journal.db.permit.has_table(Some(&name.schema), &name.table)) {
        true => Err(refused(&format!("{id} has changed a table that is no longer among yours."))),
        false => Ok(record),
    }
}

/// The login of the writes themselves, with a cap that their number of rows can never reach.
pub fn target<'c>(
    context: &DatabaseContext<'c>,
    headers: &'c [Header],
    recorded_rows: u64,
) -> Result<Target<'c>> {
    let first = &headers[0];
    if let Some(other) = headers.iter().find(|it| it.login != first.login) {
        let why = format!(
            "ids: {} and {} were made on different logins, so they need an undo each.",
            first.id, other.id
        );
        return Err(ToolError::invalid(why));
    }
    let pool =
        context.pool(&first.login).ok_or_else(|| refused("the login of that write is gone."))?;
    let mut identities = headers.iter().filter_map(|it| it.database_id.as_deref());
    let identity = context.target.identity.or(identities.clone().next());
    if identities.any(|own| Some(own) != identity) {
        return Err(refused(OTHER_DATABASE));
    }
    let allowance = headers
        .iter()
        .map(|it| it.write_rows.saturating_add(it.rehearsed_rows.unwrap_or(0).saturating_mul(2)));
    let write_rows = allowance.fold(ROWS_FOR_A_RECORDED_ROW * recorded_rows, u64::saturating_add);
    Ok(Target {
        identity,
        pool,
        limits: Limits { write_rows, cost: None, ..context.target.limits },
        ..context.target
    })
}
