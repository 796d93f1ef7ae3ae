//! What the system catalogs say about one table, and a cheap way to ask whether it still holds.

use adaptive_pg_wire::SqlState;
use serde::Deserialize;

use crate::base::error::{Result, ToolError};
use crate::db::{Ident, Param, SIGNATURE, Sql, Target, oid};

/// The guard fails by reading this word as a number.
const STALE: &str = "apm_stale";

/// A text that changes when the name comes to mean another table. The guard runs on the login's
/// own path, so the stamps qualify every name.
#[rustfmt::skip]
macro_rules! name_stamp {
    ($bare:literal, $qualified:literal) => {
        concat!(
            "pg_catalog.concat(pg_catalog.to_regclass(", $bare, ")::pg_catalog.oid, ' ',
              pg_catalog.to_regclass(", $qualified, ")::pg_catalog.oid)"
        )
    };
}

/// A text that changes when the table loses its primary key or gains a child. `xmin` moves with
/// each change of a row in the catalogs.
#[rustfmt::skip]
macro_rules! key_stamp {
    ($table:literal, $index:literal) => {
        concat!(
            "pg_catalog.concat(pg_catalog.pg_get_indexdef(", $index, "),
              (SELECT xmin FROM pg_catalog.pg_class WHERE oid OPERATOR(pg_catalog.=) ", $table, "))"
        )
    };
}

/// A text that changes with any column's name, type, nullability or grants, and with any index.
#[rustfmt::skip]
macro_rules! column_stamp {
    ($table:literal) => {
        concat!(
            "pg_catalog.md5(pg_catalog.concat(
              ARRAY(SELECT pg_catalog.concat(xmin,
                  pg_catalog.has_column_privilege(attrelid, attnum, 'SELECT'))
                FROM pg_catalog.pg_attribute
                WHERE attrelid OPERATOR(pg_catalog.=) ", $table, " ORDER BY attnum),
              ARRAY(SELECT pg_catalog.concat(xmin, indisvalid) FROM pg_catalog.pg_index
                WHERE indrelid OPERATOR(pg_catalog.=) ", $table, " ORDER BY indexrelid)))"
        )
    };
}

/// `$1` is the schema, or null for a bare name, and `$2` is the name. Postgres itself says which
/// table is first on the path.
///
/// A key has to tell all rows apart in the order that `ORDER BY` uses. So it is none if it has a
/// predicate, an expression, or an operator class or collation of its own, if a column can hold
/// nulls (as under `NOT NULL NOT VALID`), or if other tables inherit from this one.
///
/// `chain` follows a column's type through domains, and into the items of an array.
const FACTS: &str = concat!(
    "SELECT t.oid::int8, t.nspname, has_table_privilege(t.oid, 'SELECT'),
      (SELECT coalesce(json_agg(json_build_array(a.attname, a.attnum < 0,
          has_column_privilege(t.oid, a.attnum, 'SELECT, INSERT, UPDATE'),
          has_column_privilege(t.oid, a.attnum, 'SELECT'),
          (WITH RECURSIVE chain AS (
              SELECT oid, typtype, typcategory, typbasetype, typelem, 0 AS depth
              FROM pg_type WHERE oid = a.atttypid
              UNION ALL SELECT y.*, depth + 1 FROM chain c, LATERAL (
                SELECT oid, typtype, typcategory, typbasetype, typelem FROM pg_type
                WHERE oid = coalesce(nullif(c.typbasetype, 0), c.typelem) LIMIT 1) y
              WHERE c.typtype = 'd' OR c.typcategory = 'A')
            SELECT json_build_array(oid::int8, typcategory, depth > 0,
              (SELECT oid::int8 FROM chain ORDER BY depth DESC LIMIT 1), a.atttypmod,
              a.attcollation IN (0, 100))
            FROM chain WHERE typtype <> 'd' ORDER BY depth LIMIT 1)) ORDER BY a.attnum), '[]')
        FROM pg_attribute a WHERE a.attrelid = t.oid AND NOT a.attisdropped),
      CASE WHEN k.indexrelid IS NOT NULL
        THEN json_build_array(k.indexrelid::int8, k.indisprimary, k.names) END,
      CASE WHEN has_schema_privilege(t.relnamespace, 'USAGE') THEN ",
    name_stamp!("CASE WHEN $1 IS NULL THEN quote_ident($2) END", "format('%I.%I', t.nspname, $2)"),
    " END, ",
    key_stamp!("t.oid", "k.indexrelid"),
    ", ",
    column_stamp!("t.oid"),
    ", t.relkind IN ('r', 'p') AND NOT t.relhasrules, row_security_active(t.oid)
    FROM (SELECT c.oid, c.relnamespace, n.nspname, c.relkind, c.relhassubclass, c.relhasrules
      FROM pg_class c, LATERAL (SELECT nspname FROM pg_namespace WHERE oid = relnamespace LIMIT 1) n
      WHERE c.relname = $2::name AND (n.nspname = coalesce($1::name, 'public')
        OR $1 IS NULL AND pg_table_is_visible(c.oid))
      ORDER BY pg_table_is_visible(c.oid) DESC LIMIT 1) t
    LEFT JOIN LATERAL (
      SELECT i.indexrelid, i.indisprimary, parts.names FROM pg_index i, LATERAL (
        SELECT array_agg(a.attname ORDER BY n) AS names, count(*) AS fitting
        FROM generate_series(0, i.indnkeyatts - 1) n, LATERAL (
          SELECT * FROM pg_attribute WHERE attrelid = t.oid AND attnum = i.indkey[n] LIMIT 1) a
        WHERE a.attnotnull AND a.attcollation = i.indcollation[n]
          AND has_column_privilege(t.oid, a.attnum, 'SELECT')
          AND (SELECT opcdefault AND opcmethod = 403 FROM pg_opclass WHERE oid = i.indclass[n])
          AND a.attnum <> ALL (ARRAY(SELECT conkey[1] FROM pg_constraint
            WHERE conrelid = t.oid AND contype = 'n' AND NOT convalidated))) parts
      WHERE i.indrelid = t.oid AND i.indisunique AND i.indisvalid AND i.indpred IS NULL
        AND parts.fitting = i.indnkeyatts AND (t.relkind = 'p' OR NOT t.relhassubclass)
      ORDER BY i.indisprimary DESC, i.indnkeyatts, i.indexrelid LIMIT 1) k ON true"
);

const BYTEA: u32 = 17;
const CHAR: u32 = 18;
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
pub enum Reliance {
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
    column_stamp: String,
    /// It is a table, and has no rule.
    pub is_ordinary: bool,
    /// Row security applies to the login.
    pub has_policies: bool,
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
        Ok(target.fetch(Sql::with(FACTS, params)).await?.pop())
    }

    /// Whether the login may read `ctid`, `xmin` and the other system columns, by which rows are found again.
    pub fn shows_row_versions(&self) -> bool {
        self.columns.iter().filter(|column| column.is_system).all(|column| column.is_readable)
    }

    /// A statement that fails if the facts that a read relies on no longer hold. It travels with
    /// the read, and each scan of a catalog costs about as much as a small read does.
    pub fn guard(&self, name: &Name, reliance: Reliance) -> Option<Sql> {
        if reliance == Reliance::Name && name.schema.is_some() {
            return None;
        }
        const EQUALS: &str = " OPERATOR(pg_catalog.=) ";
        let quote = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
        let table = quote(name.table.as_str());
        let mut params = vec![
            name.schema.is_none().then_some(&table).into(),
            Param::Text(format!("{}.{table}", quote(&self.schema))),
        ];
        let mut stamps = vec![(name_stamp!("$1", "$2"), self.name_stamp.as_ref())];
        if reliance >= Reliance::PrimaryKey {
            params.push(Param::Text(self.oid.to_string()));
            params.push(self.key.as_ref().map(|key| key.index.to_string()).into());
            stamps.push((key_stamp!("$3", "$4"), Some(&self.key_stamp)));
        }
        if reliance == Reliance::Columns {
            stamps.push((column_stamp!("$3"), Some(&self.column_stamp)));
        }
        let mut sql = Sql::with("SELECT CASE", params);
        sql.each([" WHEN ", " AND "], stamps, |sql, (now, then)| {
            sql.text(now).text(EQUALS).bind(then.into())
        });
        sql.text(" THEN '0' ELSE '").text(STALE).text("' END::pg_catalog.int4").text(SIGNATURE);
        Some(sql)
    }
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
        self.is_string() || matches!(self.oid, BYTEA | CHAR | TSVECTOR)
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
