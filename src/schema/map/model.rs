//! What the map holds. All of it is visible to the login and the caller, apart from `Map::keys`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;

use super::parts::Parts;
use super::words::lowercase;
use crate::base::text::sql_name;

/// What the name of a column of codes ends in.
const CODE_WORDS: &str = "status state type kind category level priority severity role stage phase mode reason method flag code";

pub struct Map {
    /// In the order of their schemas and names.
    pub tables: Vec<Table>,
    /// The declared keys, hidden tables' too, and then the inferred ones.
    pub keys: Vec<Key>,
    pub functions: Vec<Function>,
    /// The keys whose tables and columns are all visible, in the order of `from`.
    links: Vec<Link>,
    /// For each table, those that a link joins it with.
    neighbours: Vec<Vec<usize>>,
    by_oid: HashMap<u32, usize>,
}

#[derive(Deserialize)]
pub struct Table {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    pub quoted_schema: String,
    pub quoted_name: String,
    pub kind: String,
    pub estimated_rows: Option<u64>,
    /// As last estimated, with those of its children.
    pub pages: u64,
    /// Whether its bare name leads to it, if the login's path has that name at all.
    pub is_first_on_path: Option<bool>,
    /// Policies decide which rows the login sees.
    pub has_row_security: bool,
    pub is_of_extension: bool,
    /// It is in a schema of an extension, so a search finds it only if it names that schema.
    pub is_internal: bool,
    pub is_partition: bool,
    /// For a view that shows columns of one table and does nothing else, that table.
    pub renames: Option<u32>,
    #[serde(skip)]
    pub comment: String,
    #[serde(skip)]
    pub columns: Vec<Column>,
    /// The positions in `columns` of its primary key.
    #[serde(skip)]
    pub primary_key: Vec<usize>,
    /// The tables that it is a partition of or inherits from, upwards.
    #[serde(skip)]
    pub ancestors: Vec<u32>,
    /// Its partitions and the tables that inherit from it, at any depth.
    #[serde(skip)]
    pub descendants: Vec<u32>,
    /// Reading it would reach another server.
    #[serde(skip)]
    pub has_foreign_part: bool,
}

pub struct Column {
    pub name: String,
    pub needs_quotes: bool,
    pub number: i16,
    pub r#type: Arc<Type>,
    pub is_not_null: bool,
    pub is_readable: bool,
    /// Its values are computed when they are read.
    pub is_virtual: bool,
    /// A unique index covers it alone.
    pub is_unique: bool,
    /// Unless it has the database's own.
    pub collation: Option<u32>,
    pub comment: String,
}

#[derive(Deserialize)]
pub struct Type {
    /// As a search shows it.
    pub name: String,
    /// Under any domains.
    pub base_oid: u32,
    /// The base type's `pg_type.typcategory`.
    pub category: char,
    /// The name and the labels of the enum that it is or holds.
    pub enumeration: Option<(String, Vec<String>)>,
}

#[derive(Clone, Deserialize)]
pub struct Key {
    pub from: u32,
    pub to: u32,
    /// If `from` is a partition: it and its ancestors, upwards.
    pub lineage: Option<Vec<u32>>,
    /// A referring column, an operator, the column referred to, and any `COLLATE` or cast. The
    /// columns are quoted.
    pub comparisons: Vec<[String; 4]>,
    /// At most one row refers to each row.
    pub is_unique: bool,
    #[serde(skip)]
    pub evidence: Evidence,
    /// Several rows may have the value that a row refers to.
    #[serde(skip)]
    pub matches_many: bool,
    /// Such as `created_by`, which says who acted on a row, and seldom what the row belongs to.
    #[serde(skip)]
    pub names_a_role: bool,
    /// A column of the referring table, and the value that it must have.
    #[serde(skip)]
    pub condition: Option<[String; 2]>,
}

/// Why a key is believed, the best reason first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    #[default]
    Declared,
    /// The column is named after the table or its key.
    Name,
    /// A part of a name fits, or the values do.
    Hint,
    /// A convention would explain the column, and nothing else does.
    Guess,
    /// The two columns only have the same name.
    Likeness,
}

/// A key between two of [`Map::tables`].
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub key: usize,
}

#[derive(Deserialize)]
pub struct Function {
    pub schema: String,
    pub name: String,
    pub kind: String,
    pub signature: String,
    pub comment: Option<String>,
}

impl Map {
    pub fn new(tables: Vec<Table>, keys: Vec<Key>, functions: Vec<Function>) -> Self {
        let by_oid = tables.iter().enumerate().map(|(index, table)| (table.oid, index)).collect();
        let mut map = Self {
            tables,
            keys: Vec::new(),
            functions,
            links: Vec::new(),
            neighbours: Vec::new(),
            by_oid,
        };
        map.add_keys(keys);
        map
    }

    /// A key that is declared on a partition serves the whole table, and one that is declared on the
    /// whole serves a partition that stands in for it.
    pub fn add_keys(&mut self, keys: Vec<Key>) {
        for key in keys {
            let whole = key
                .lineage
                .iter()
                .flatten()
                .rev()
                .chain([&key.from])
                .find_map(|oid| self.index_of(*oid));
            if let (Some(from), Some(to)) = (whole, self.index_of(key.to)) {
                let has = |table: usize, name| self.tables[table].column(name).is_some();
                if key.comparisons.iter().all(|[a, _, b, _]| has(from, a) && has(to, b)) {
                    self.links.push(Link { from, to, key: self.keys.len() });
                }
            }
            self.keys.push(key);
        }
        self.links.sort_by_key(|link| link.from);
        self.neighbours = vec![Vec::new(); self.tables.len()];
        for &Link { from, to, .. } in self.links.iter().filter(|link| link.from != link.to) {
            self.neighbours[from].push(to);
            self.neighbours[to].push(from);
        }
        for neighbours in &mut self.neighbours {
            neighbours.sort();
            neighbours.dedup();
        }
    }

    pub fn index_of(&self, oid: u32) -> Option<usize> {
        self.by_oid.get(&oid).copied()
    }

    pub fn links_from(&self, table: usize) -> impl Iterator<Item = &Link> {
        let start = self.links.partition_point(|link| link.from < table);
        self.links[start..].iter().take_while(move |link| link.from == table)
    }

    /// In the order of [`Map::tables`].
    pub fn neighbours(&self, table: usize) -> &[usize] {
        &self.neighbours[table]
    }

    /// Whether a parent stands for it, among the tables of `schema` or among all.
    pub fn is_folded(&self, table: &Table, schema: Option<&str>) -> bool {
        let mut parents = table.ancestors.iter().filter_map(|oid| self.index_of(*oid));
        parents.any(|parent| schema.is_none_or(|schema| self.tables[parent].schema == schema))
    }
}

impl Table {
    pub fn qualified_name(&self) -> String {
        format!("{}.{}", self.quoted_schema, self.quoted_name)
    }

    /// The column of a name as SQL writes it.
    pub fn column(&self, quoted: &str) -> Option<&Column> {
        let name = unquoted(quoted);
        self.columns.iter().find(|column| column.name == name)
    }

    /// Other tables inherit from it, and no unique index covers their rows.
    pub fn is_inherited(&self) -> bool {
        self.kind != "partitioned table" && !self.descendants.is_empty()
    }
}

impl Column {
    /// As one of [`Key::comparisons`]. Between two collations of their own, Postgres will not choose.
    pub fn compared_with(&self, other: &Self) -> [String; 4] {
        let differ = self.collation.zip(other.collation).is_some_and(|(a, b)| a != b);
        let collate = if differ { r#" COLLATE "default""# } else { "" };
        [self.quoted().into(), "=".into(), other.quoted().into(), collate.into()]
    }

    /// Whether it is a number that stands for something, such as a status.
    pub fn holds_codes(&self) -> bool {
        use crate::db::oid::{INT2, INT4, INT8};
        let names_a_code = |word: &String| CODE_WORDS.split(' ').any(|it| it == word);
        matches!(self.r#type.base_oid, INT2 | INT4 | INT8)
            && !self.is_unique
            && (lowercase(&self.name).last().is_some_and(names_a_code)
                || self.comment_explains_codes())
    }

    /// As in `1 = open, 2 = paid` or `A: active, C: closed`.
    pub fn comment_explains_codes(&self) -> bool {
        let ends_in_a_code = |text: &str| {
            let word = text.trim_end().rsplit([' ', ',', ';', '(']).next().unwrap_or_default();
            (1..=3).contains(&word.len()) && !word.contains(char::is_lowercase)
        };
        let signs = self.comment.match_indices(['=', ':', '-']);
        let codes = signs.filter(|&(at, sign)| {
            let is_a_hyphen = sign == "-" && !self.comment[at + 1..].starts_with([' ', '>']);
            !is_a_hyphen && ends_in_a_code(&self.comment[..at])
        });
        codes.count() > 1
    }

    pub fn quoted(&self) -> Cow<'_, str> {
        match self.needs_quotes {
            true => sql_name(&self.name).into(),
            false => self.name.as_str().into(),
        }
    }
}

impl Type {
    const UUID: u32 = 2950;

    pub fn is_text(&self) -> bool {
        self.category == 'S'
    }

    /// Whether keys are commonly of this type.
    pub fn can_identify(&self) -> bool {
        use crate::db::oid::{INT2, INT4, INT8, NUMERIC};
        self.is_text() || matches!(self.base_oid, INT2 | INT4 | INT8 | NUMERIC | Self::UUID)
    }

    /// Whether `=` takes one of each.
    pub fn compares_with(&self, other: &Self) -> bool {
        self.base_oid == other.base_oid
            || self.category == other.category && matches!(self.category, 'S' | 'N')
    }
}

impl Key {
    pub fn inferred(
        (from, column): (&Table, &Column),
        (to, target): (&Table, &Column),
        evidence: Evidence,
    ) -> Self {
        Self {
            from: from.oid,
            to: to.oid,
            lineage: None,
            comparisons: vec![column.compared_with(target)],
            is_unique: column.is_unique,
            evidence,
            matches_many: !target.is_unique,
            names_a_role: Parts::of(&column.name).names_a_role_towards(&to.name),
            condition: None,
        }
    }

    pub fn is_inferred(&self) -> bool {
        self.evidence != Evidence::Declared
    }
}

/// The name that `quote_ident` was given.
pub fn unquoted(name: &str) -> Cow<'_, str> {
    match name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) {
        Some(inner) => inner.replace("\"\"", "\"").into(),
        None => name.into(),
    }
}
