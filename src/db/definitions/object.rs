//! One object or one part of it, as a row of `objects.sql` describes it. An undo record holds these as they are.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::base::names::TableName;
use crate::base::text::sql_literal;

/// A catalog's OID, and an object's OID in that catalog.
pub type Address = (u32, u32);

pub const PG_CLASS: u32 = 1259;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Object {
    /// Its address with a slash between, and then a column's number or a part's name. It survives a rename.
    pub key: String,
    /// The key of the object that it is a part of, or that has brought it along.
    pub parent: Option<String>,
    pub kind: Kind,
    /// It tells the object from all others of its kind.
    pub name: String,
    /// The last part of that, quoted.
    pub own: String,
    /// Quoted, if the object can move to another.
    pub schema: Option<String>,
    pub definition: String,
    /// No statement is here or in `remove` if only its parent can make or drop it, or nothing can.
    pub make: Vec<String>,
    pub change: Method,
    pub remove: Vec<String>,
    /// These two want a name after them.
    pub rename: Option<String>,
    pub r#move: Option<String>,
    pub facts: Option<Facts>,
    /// The transaction that has written its catalog row.
    #[serde(default, skip_serializing)]
    pub xmin: u32,
    #[serde(default, skip_serializing)]
    pub is_ours: bool,
}

/// In the order in which objects are best made. Those from `NotNull` on come after the data.
#[derive(Clone, Copy, Debug, Deserialize, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Schema,
    Extension,
    Type,
    /// A value of an enum.
    Label,
    Sequence,
    Other,
    Function,
    Table,
    #[serde(rename = "foreign table")]
    ForeignTable,
    Column,
    /// A table's place as a partition or child.
    Parent,
    Default,
    View,
    #[serde(rename = "not null")]
    NotNull,
    Constraint,
    Index,
    #[serde(rename = "foreign key")]
    ForeignKey,
    Identity,
    #[serde(rename = "materialized view")]
    MaterializedView,
    Trigger,
    Rule,
    Policy,
    Setting,
    Owner,
    Grant,
    Comment,
    /// A relation that only holds another object's data, such as a TOAST table.
    Storage,
}

/// How an object gets another definition.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// By its `make` statements.
    Set,
    /// By its present `remove` and its new `make` statements, with nothing between.
    Reset,
    /// It is dropped and made again.
    Recreate,
    /// The same, together with whatever depends on it.
    Rebuild,
    /// It is a column, whose values are converted.
    Convert,
    Never,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Facts {
    Table(TableFacts),
    Column(ColumnFacts),
    /// The last value that it has given out, or the one before that at which it was restarted.
    Sequence(Option<String>),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TableFacts {
    pub bytes: u64,
    /// The quoted names of its key's columns, if it has a key.
    pub key: Vec<String>,
    /// The login may read all its rows, and write them without its triggers.
    pub is_open: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ColumnFacts {
    pub table: String,
    pub r#type: String,
    pub type_oid: u32,
    pub is_generated: bool,
    /// As JSON, the value of the rows that were there when it was added, unless that is null.
    pub missing: Option<String>,
}

/// One reading.
#[derive(Clone, Default)]
pub struct Definitions {
    objects: Vec<Object>,
    by_key: HashMap<String, usize>,
    parts: HashMap<String, Vec<usize>>,
}

impl Kind {
    /// Whether such an object has a place of its own in the database, and is no part of another.
    pub fn is_top(self) -> bool {
        use Kind::*;
        matches!(
            self,
            Schema
                | Extension
                | Type
                | Sequence
                | Other
                | Function
                | Table
                | ForeignTable
                | View
                | MaterializedView
        )
    }

    /// The word by which Postgres's manual knows it.
    pub fn word(self) -> String {
        let usual = match self {
            Self::ForeignKey => Self::Constraint,
            kind => kind,
        };
        serde_json::json!(usual).as_str().unwrap_or_default().into()
    }
}

impl Object {
    /// Its address, and a column's number or 0. A part without an address has that of its parent.
    pub fn address(&self) -> (Address, u32) {
        let mut numbers = self.key.split('/').map(|part| part.parse().unwrap_or(0));
        let [class, id, column] = [(); 3].map(|()| numbers.next().unwrap_or(0));
        ((class, id), column)
    }

    pub fn table(&self) -> Option<&TableFacts> {
        if let Some(Facts::Table(facts)) = &self.facts { Some(facts) } else { None }
    }

    pub fn column(&self) -> Option<&ColumnFacts> {
        if let Some(Facts::Column(facts)) = &self.facts { Some(facts) } else { None }
    }

    /// For a column: the condition for the rows `t` in which it has another value than the JSON `blank`.
    pub fn differs_from(&self, blank: Option<&str>) -> String {
        let blank = blank.map_or("NULL".into(), sql_literal);
        format!("to_jsonb(t.{}) IS DISTINCT FROM {blank}::jsonb", self.own)
    }

    /// Whether this sequence gives out `value` before `other`.
    pub fn is_behind(&self, value: i64, other: i64) -> bool {
        if self.definition.contains("INCREMENT -") { value > other } else { value < other }
    }

    /// Its schema and its own name as the catalogs have them.
    pub fn plain_name(&self) -> TableName {
        TableName::new(
            self.schema.as_deref().map(unquoted).unwrap_or_default(),
            unquoted(&self.own),
        )
    }

    /// For a message.
    pub fn title(&self) -> String {
        match self.kind {
            Kind::Other => self.name.clone(),
            kind if kind.is_top() || matches!(kind, Kind::Column | Kind::Index) => {
                format!("{} {}", kind.word(), self.name)
            }
            kind => format!("{} ({})", kind.word(), self.name),
        }
    }
}

impl Definitions {
    pub fn new(objects: Vec<Object>) -> Self {
        let by_key = objects.iter().map(|object| object.key.clone()).zip(0..).collect();
        let mut parts = HashMap::<_, Vec<_>>::new();
        for (at, object) in objects.iter().enumerate() {
            object
                .parent
                .iter()
                .for_each(|parent| parts.entry(parent.clone()).or_default().push(at));
        }
        Self { objects, by_key, parts }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Object> + Clone {
        self.objects.iter().filter(|object| object.kind != Kind::Storage)
    }

    pub fn get(&self, key: &str) -> Option<&Object> {
        self.by_key.get(key).map(|&at| &self.objects[at])
    }

    pub fn table(&self, oid: u32) -> Option<&Object> {
        self.get(&key_of((PG_CLASS, oid))).filter(|it| it.table().is_some())
    }

    pub fn by_name(&self) -> HashMap<(Kind, &str), &Object> {
        self.iter().map(|it| ((it.kind, it.name.as_str()), it)).collect()
    }

    pub fn parts(&self, key: &str) -> impl Iterator<Item = &Object> {
        self.parts.get(key).into_iter().flatten().map(|&at| &self.objects[at])
    }

    /// The object that this one is a part of, however deep, or else this one.
    pub fn top<'d>(&'d self, mut object: &'d Object) -> &'d Object {
        while let Some(parent) =
            object.parent.as_deref().filter(|_| !object.kind.is_top()).and_then(|it| self.get(it))
        {
            object = parent;
        }
        object
    }

    /// Whether the table is a partition, or inherits from another.
    pub fn has_parent_table(&self, table: &Object) -> bool {
        self.get(&format!("{}/parent/1", table.key)).is_some()
    }

    /// The names and types of a relation's columns, in no order that an undo could change.
    pub fn shape(&self, key: &str) -> BTreeSet<(String, String)> {
        let columns = self.parts(key).filter(|it| it.kind == Kind::Column);
        columns.map(|it| (it.own.clone(), it.definition.clone())).collect()
    }

    /// The columns of a table that hold values of their own, in their order.
    pub fn stored_columns(&self, table: &str) -> Vec<&Object> {
        let mut columns = Vec::from_iter(
            self.parts(table).filter(|it| it.column().is_some_and(|it| !it.is_generated)),
        );
        columns.sort_by_key(|column| column.address());
        columns
    }
}

pub fn key_of((class, id): Address) -> String {
    format!("{class}/{id}")
}

/// Reverses `quote_ident`.
pub fn unquoted(name: &str) -> String {
    name.strip_prefix('"')
        .and_then(|it| it.strip_suffix('"'))
        .map_or_else(|| name.into(), |it| it.replace("\"\"", "\""))
}
