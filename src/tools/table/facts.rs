//! What the system catalogs say about one table, and a cheap way to ask whether it still holds.

use std::sync::LazyLock;

use adaptive_pg_wire::SqlState;
use serde::Deserialize;

use crate::base::error::{Result, ToolError};
use crate::base::text::sql_name;
use crate::db::{Ident, Param, SIGNATURE, Sql, Target, catalog, oid};

/// The guard fails by reading this word as a number.
const STALE: &str = "apm_stale";

/// A text that changes when the name comes to mean another table. Each stamp reads a row `facts`. The
/// guard runs on the login's own path, so the stamps qualify every name.
const NAME_STAMP: &str =
    "pg_catalog.concat(pg_catalog.to_regclass(facts.bare_name)::pg_catalog.oid, ' ',
    pg_catalog.to_regclass(facts.qualified_name)::pg_catalog.oid)";

/// A text that changes when the table loses its primary key, or gains a child, a rule or row security. `xmin` moves
/// with each change of a row in the catalogs.
const KEY_STAMP: &str = "pg_catalog.concat(pg_catalog.pg_get_indexdef(facts.index_oid),
    pg_catalog.row_security_active(facts.table_oid),
    (SELECT xmin FROM pg_catalog.pg_class WHERE oid OPERATOR(pg_catalog.=) facts.table_oid))";

const COLUMN_STAMP: &str = include_str!("column_stamp.sql");

static FACTS: LazyLock<String> =
    LazyLock::new(|| catalog::expand(include_str!("facts.sql")) + "\n");
static IS_PLAIN: LazyLock<String> = LazyLock::new(|| catalog::expand("(:is_plain)"));

const BYTEA: u32 = 17;
const BOX: u32 = 603;
const VARCHAR: u32 = 1043;
const DATE: u32 = 1082;
const INTERVAL: u32 = 1186;
const UUID: u32 = 2950;
const TSVECTOR: u32 = 3614;

/// A table as a call names it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub schema: Option<Ident>,
    pub table: Ident,
}

/// How much of the facts must still hold for a read to be right. Each includes those before it.
/// What Postgres would refuse, such as a column that has gone, needs no check.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum GuardScope {
    Name,
    PrimaryKey,
    /// Their types and grants, and any other key or the lack of one.
    Columns,
}

/// They depend on the login, and never on the caller.
#[derive(Deserialize, PartialEq)]
pub struct Facts {
    pub oid: u32,
    pub schema: String,
    /// The login has `SELECT` on the table, and so on any column that it gains.
    pub is_all_readable: bool,
    pub columns: Vec<Column>,
    pub key: Option<Key>,
    name_stamp: Option<String>,
    key_stamp: String,
    pub column_stamp: String,
    /// It is a table, and has no rule.
    pub is_ordinary: bool,
    /// Row security applies to the login.
    pub has_policies: bool,
    /// A read of it runs nobody's code.
    pub is_plain: bool,
    /// Present once a tenant's read has found it to be a covered table.
    #[serde(skip)]
    pub coverage_stamp: Option<String>,
}

#[derive(Deserialize, PartialEq)]
pub struct Column {
    pub name: String,
    /// Such as `ctid`, which a call may name but no list shows.
    pub is_system: bool,
    /// The login has some privilege on it.
    pub is_usable: bool,
    pub is_readable: bool,
    pub r#type: Type,
}

/// Columns that the login may read, and in which no two rows agree.
#[derive(Deserialize, PartialEq)]
pub struct Key {
    index: u32,
    pub is_primary: bool,
    pub columns: Vec<String>,
}

/// A column's type, under any domains.
#[derive(Clone, Copy, Deserialize, PartialEq)]
pub struct Type {
    oid: u32,
    /// `pg_type.typcategory`.
    category: char,
    is_domain: bool,
    /// The type of an array's items, and otherwise `oid` again.
    innermost: u32,
    modifier: i32,
    has_default_collation: bool,
}

impl Facts {
    /// The facts of the table that `name` means in SQL on this login, or else of that in `public`.
    pub async fn look_up(target: &Target<'_>, name: &Name) -> Result<Option<Self>> {
        let params = [name.schema.as_ref().map(Ident::as_str).into(), name.table.as_str().into()];
        let mut sql = Sql::with(&FACTS, params);
        sql.text("SELECT table_oid::int8, schema, is_all_readable, columns, key, ");
        sql.text("CASE WHEN has_usage THEN ").text(NAME_STAMP).text(" END, ");
        sql.text(KEY_STAMP).text(", ").text(COLUMN_STAMP);
        sql.text(", is_ordinary, has_policies, is_plain FROM facts");
        Ok(target.fetch(sql).await?.pop())
    }

    /// Whether the login may read `ctid`, `xmin` and the other system columns, by which rows are found again.
    pub fn shows_row_versions(&self) -> bool {
        self.columns.iter().filter(|column| column.is_system).all(|column| column.is_readable)
    }

    /// A statement that fails if the facts that a read relies on no longer hold. It travels with
    /// the read, and each scan of a catalog costs about as much as a small read does.
    pub fn guard(&self, name: &Name, guard_scope: GuardScope) -> Option<Sql> {
        let is_needed = guard_scope > GuardScope::Name || name.schema.is_none();
        is_needed.then(|| self.check(name, guard_scope, |sql| sql))
    }

    /// The [`PlainRead::sentinel`](crate::db::PlainRead), which also guards the name. Naming the table in a constant makes
    /// Postgres watch it, and plans nothing on it.
    pub fn sentinel(&self, name: &Name) -> Sql {
        self.check(name, GuardScope::Name, |sql| {
            sql.text(" AND '").number(self.oid.into()).text("'::pg_catalog.regclass IS NOT NULL");
            sql.text(" AND 'now'::pg_catalog.timestamptz OPERATOR(pg_catalog.<>) pg_catalog.now()")
        })
    }

    /// The [`PlainRead::proof`](crate::db::PlainRead).
    pub fn proof(&self, name: &Name) -> [Sql; 2] {
        let mut is_plain = Sql::with("SELECT CASE WHEN ", [Param::Text(self.oid.to_string())]);
        or_fail(is_plain.text(&IS_PLAIN)).text(" FROM CAST($1 AS oid) t").text(SIGNATURE);
        [self.check(name, GuardScope::Columns, |sql| sql), is_plain]
    }

    /// A statement that fails unless the stamps are as they were, and the conditions hold that `more` appends.
    fn check(
        &self,
        name: &Name,
        guard_scope: GuardScope,
        more: impl Fn(&mut Sql) -> &mut Sql,
    ) -> Sql {
        const EQUALS: &str = " OPERATOR(pg_catalog.=) ";
        let table = sql_name(name.table.as_str());
        let mut params = vec![
            name.schema.is_none().then_some(&table).into(),
            Param::Text(format!("{}.{table}", sql_name(&self.schema))),
        ];
        let mut stamps = vec![(NAME_STAMP, self.name_stamp.as_ref())];
        if guard_scope >= GuardScope::PrimaryKey {
            params.push(Param::Text(self.oid.to_string()));
            params.push(self.key.as_ref().map(|key| key.index.to_string()).into());
            stamps.push((KEY_STAMP, Some(&self.key_stamp)));
        }
        if guard_scope == GuardScope::Columns {
            stamps.push((COLUMN_STAMP, Some(&self.column_stamp)));
        }
        let mut sql = Sql::with("SELECT CASE", params);
        sql.each([" WHEN ", " AND "], stamps, |sql, (now, then)| {
            sql.text(now).text(EQUALS).bind(then.into())
        });
        or_fail(more(&mut sql)).text(
            " FROM (SELECT $1::pg_catalog.text AS bare_name, $2::pg_catalog.text AS qualified_name",
        );
        if guard_scope >= GuardScope::PrimaryKey {
            sql.text(", $3::pg_catalog.oid AS table_oid, $4::pg_catalog.oid AS index_oid");
        }
        sql.text(") facts").text(SIGNATURE);
        sql
    }
}

/// Ends a `CASE` so that it fails unless its condition holds.
fn or_fail(sql: &mut Sql) -> &mut Sql {
    sql.text(" THEN '0' ELSE '").text(STALE).text("' END::pg_catalog.int4")
}

/// Whether a [`Facts::guard`] raised the error.
pub fn is_stale(error: &ToolError) -> bool {
    error.sqlstate == SqlState::INVALID_TEXT_REPRESENTATION && error.message.contains(STALE)
}

impl Type {
    pub fn holds_integers(self) -> bool {
        matches!(self.innermost, oid::INT2 | oid::INT4 | oid::INT8)
    }

    /// `LIKE` and `ILIKE` take it as it is.
    pub fn is_string(self) -> bool {
        self.category == 'S'
    }

    pub fn is_bytea(self) -> bool {
        self.oid == BYTEA
    }

    /// `json`, which unlike `jsonb` has no comparisons.
    pub fn is_plain_json(self) -> bool {
        self.oid == oid::JSON
    }

    pub fn is_composite(self) -> bool {
        self.category == 'C'
    }

    /// Postgres finds no operator or aggregate for a domain over an enum.
    pub fn hides_its_operators(self) -> bool {
        self.is_domain && matches!(self.category, 'E' | 'C')
    }

    /// Postgres would take the text of a list for one value of it, without an error.
    pub fn takes_any_text(self) -> bool {
        self.is_string() || matches!(self.oid, BYTEA | oid::CHAR | TSVECTOR)
    }

    /// Many values of it can be bound as one array, with commas between them.
    pub fn fits_in_an_array(self) -> bool {
        !matches!(self.category, 'A' | 'C') && self.oid != BOX
    }

    /// Such as `interval month`.
    pub fn is_restricted_interval(self) -> bool {
        self.oid == INTERVAL && self.modifier != -1
    }

    /// It has an order, in which only values that print alike are equal. That rules out `json`,
    /// which has none, and `numeric`, where 1.0 ties with 1.00.
    pub fn sorts_exactly(self) -> bool {
        use oid::{BOOL, INT2, INT4, INT8, TEXT, TIMESTAMP, TIMESTAMPTZ};
        match self.oid {
            TEXT | VARCHAR => self.has_default_collation,
            BOOL | INT2 | INT4 | INT8 | DATE | TIMESTAMP | TIMESTAMPTZ | UUID | BYTEA => true,
            _ => self.category == 'E',
        }
    }
}
