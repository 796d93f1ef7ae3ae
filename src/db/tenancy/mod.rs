//! Keeps a tenant to what row security covers, as `coverage.sql` defines it.
//!
//! Even an error can quote a row, so nothing of a tenant's may run or be planned while its login can
//! reach a closed relation. A guard is therefore a statement that fails, and takes the transaction
//! and all that is queued behind it along. It needs no reply, and so no round trip.

use adaptive_pg_wire::{Outbox, ServerError, SqlState};

use crate::base::changes::Changes;
use crate::base::error::ToolError;
use crate::base::names::SharedName;
use crate::base::refusal::Refusal;
use crate::db::pipeline::{NO_JIT, PIN_PATH, SIGNATURE, send_with};
use crate::db::sql::{Ident, Param, Sql};

const STAMP: &str = include_str!("stamp.sql");

/// The rules for a call whose context keeps tenants apart.
#[derive(Clone, Copy)]
pub struct Tenancy<'a> {
    pub shared: &'a [SharedName],
    /// What the tool may change, if the caller writes its SQL. Such SQL can reach whatever the login can.
    pub free_sql: Option<Changes>,
}

impl Tenancy<'_> {
    /// Lists the schema and name of each closed relation and function that free SQL could reach.
    pub fn closed(self) -> Sql {
        let mut sql = self.with_closed();
        sql.text("SELECT DISTINCT schema, name FROM closed ORDER BY 1, 2");
        sql
    }

    /// Lists each relation's name, whether it is open, and whether the login has a privilege on it.
    pub fn listing(self) -> Sql {
        self.query(include_str!("listing.sql"))
    }

    /// Gives a stamp for [`Tenancy::table_guard`], if this is a covered table. The stamp holds for any
    /// caller.
    pub fn stamp(self, names: [&Ident; 2]) -> Sql {
        let mut sql = self.about_one(names);
        sql.text("SELECT (").text(STAMP).text(") FROM one WHERE coverage = 'covered'");
        sql
    }

    /// Statements that fail if this one relation may be closed. Planning `coverage.sql` takes several
    /// times as long as a small read, so a table with a stamp is only held to that.
    pub fn table_guard(self, names: [&Ident; 2], stamp: Option<&str>) -> Vec<Sql> {
        const FAIL: &str = "SELECT concat('apm_closed<', name, '>apm_closed')::int4 FROM one";
        let [schema, table] = names.map(Ident::as_str);
        if self.shared.iter().any(|it| it.schema == schema && it.name.as_deref() == Some(table)) {
            return Vec::new();
        }
        let mut sql;
        if let Some(stamp) = stamp {
            const ONE: &str =
                "WITH one (schema, name) AS MATERIALIZED (SELECT $1::name, $2::name) ";
            sql = Sql::with(ONE, [schema.into(), table.into(), stamp.into()]);
            sql.text(FAIL).text(" WHERE $3 IS DISTINCT FROM (").text(STAMP).text(")");
        } else {
            sql = self.about_one(names);
            sql.text(FAIL).text(" WHERE coverage = 'closed'");
        }
        pinned(sql).into()
    }

    /// Queues the guard that stands before a free statement.
    pub(in crate::db) fn queue_guard(self, outbox: &mut Outbox) {
        if self.free_sql.is_some() {
            let mut sql = self.with_closed();
            sql.text("SELECT concat('apm_closed<', schema, '.', name, '>apm_closed')::int4");
            sql.text(" FROM closed");
            queue(outbox, sql);
        }
    }

    /// Queues the guards that follow a write's last statement. A change of structure must not leave
    /// a closed relation behind, which would stop the free SQL of all tenants.
    pub(in crate::db) fn queue_after_write(self, outbox: &mut Outbox, is_structural: bool) {
        if is_structural {
            self.queue_guard(outbox);
        }
        if !self.shared.is_empty() {
            queue(outbox, self.query(include_str!("written.sql")));
        }
    }

    /// Opens a query with `closed`.
    fn with_closed(self) -> Sql {
        let writes = self.free_sql > Some(Changes::Nothing);
        let mut sql = self.query(", free_sql (writes) AS (SELECT ");
        sql.bind(Param::Text(writes.to_string())).text("::bool)");
        sql.text(include_str!("closed.sql"));
        sql
    }

    /// Opens a query with `one`: this relation as the login sees it.
    fn about_one(self, [schema, table]: [&Ident; 2]) -> Sql {
        let mut sql =
            self.query(", one AS MATERIALIZED (SELECT schema, name, coverage FROM relations");
        sql.text(" WHERE role = current_user AND schema = ").bind(schema.as_str().into());
        sql.text(" AND name = ").bind(table.as_str().into()).text(") ");
        sql
    }

    fn query(self, last_part: &'static str) -> Sql {
        let schemas = Param::array(self.shared.iter().map(|it| &it.schema));
        let names = Param::array(self.shared.iter().map(|it| it.name.as_deref().unwrap_or("")));
        let mut sql = Sql::with(include_str!("coverage.sql"), [schemas, names]);
        sql.text(last_part);
        sql
    }
}

/// The savepoint gives the caller its path back. The savepoint has a name of its own, since the steps that
/// recover from an error roll back to `apm`, and must not revive a transaction that a guard has failed.
fn pinned(mut guard: Sql) -> [Sql; 6] {
    guard.text(SIGNATURE);
    [
        Sql::new("SAVEPOINT apm_tenancy"),
        Sql::new(PIN_PATH),
        Sql::new(NO_JIT),
        guard,
        Sql::new("ROLLBACK TO apm_tenancy"),
        Sql::new("RELEASE apm_tenancy"),
    ]
}

fn queue(outbox: &mut Outbox, guard: Sql) {
    for sql in pinned(guard) {
        let values = sql.params().iter().map(|param| match param {
            Param::Text(text) => Some(text.as_str()),
            _ => None,
        });
        send_with(outbox, sql.as_str(), &Vec::from_iter(values));
    }
}

/// The refusal that an error stands for, if a guard has raised it by reading a name as a number.
pub(in crate::db) fn refusal(error: &ServerError) -> Option<ToolError> {
    let named = |mark: &str| {
        let (_, rest) = error.message.split_once(&format!("{mark}<"))?;
        let (name, _) = rest.rsplit_once(&format!(">{mark}"))?;
        (error.code == SqlState::INVALID_TEXT_REPRESENTATION).then_some(name)
    };
    if let Some(name) = named("apm_shared") {
        let why = format!("{name} is shared by all tenants, so you may only read it.");
        return Some(ToolError::refused(Refusal::NotYourTable, why));
    }
    let why = format!(
        "row security does not cover {}, so it could show other tenants' rows. No free SQL runs while this \
         login can use it. The operator sees what to do with adaptive-pg-mcp check.",
        named("apm_closed")?
    );
    Some(ToolError::refused(Refusal::ClosedRelation, why))
}
