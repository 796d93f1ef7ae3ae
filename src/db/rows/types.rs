//! The names of types: the common built-in ones from a fixed list, the others from `pg_type`.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use adaptive_pg_wire::Column;
use serde::{Deserialize, Serialize};

use crate::db::pipeline::oid_array;

/// How long a renamed type may show its old name.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);

/// OIDs that are the same in every Postgres.
pub mod oid {
    /// Objects with a lower OID are the system's.
    pub const FIRST_USER_OID: u32 = 16384;
    pub const BOOL: u32 = 16;
    pub const CHAR: u32 = 18;
    pub const NAME: u32 = 19;
    pub const INT8: u32 = 20;
    pub const INT2: u32 = 21;
    pub const INT4: u32 = 23;
    pub const TEXT: u32 = 25;
    pub const JSON: u32 = 114;
    pub const XML: u32 = 142;
    pub const FLOAT4: u32 = 700;
    pub const FLOAT8: u32 = 701;
    pub const MONEY: u32 = 790;
    pub const DATE: u32 = 1082;
    pub const TIME: u32 = 1083;
    pub const TIMESTAMP: u32 = 1114;
    pub const TIMESTAMPTZ: u32 = 1184;
    pub const TIMETZ: u32 = 1266;
    pub const NUMERIC: u32 = 1700;
    pub const UUID: u32 = 2950;
    pub const JSONB: u32 = 3802;
    pub const TSRANGE: u32 = 3908;
    pub const TSTZRANGE: u32 = 3910;
    pub const DATERANGE: u32 = 3912;
}

/// Each type's OID, that of its array, and the array's name, which is the type's behind `_`.
const BUILT_IN: [(u32, u32, &str); 21] = [
    (oid::BOOL, 1000, "_bool"),
    (17, 1001, "_bytea"),
    (19, 1003, "_name"),
    (oid::INT8, 1016, "_int8"),
    (oid::INT2, 1005, "_int2"),
    (oid::INT4, 1007, "_int4"),
    (oid::TEXT, 1009, "_text"),
    (26, 1028, "_oid"),
    (oid::JSON, 199, "_json"),
    (oid::FLOAT4, 1021, "_float4"),
    (oid::FLOAT8, 1022, "_float8"),
    (1042, 1014, "_bpchar"),
    (1043, 1015, "_varchar"),
    (oid::DATE, 1182, "_date"),
    (1083, 1183, "_time"),
    (oid::TIMESTAMP, 1115, "_timestamp"),
    (oid::TIMESTAMPTZ, 1185, "_timestamptz"),
    (1186, 1187, "_interval"),
    (oid::NUMERIC, 1231, "_numeric"),
    (oid::UUID, 2951, "_uuid"),
    (oid::JSONB, 3807, "_jsonb"),
];

pub const LOOKUP: &str = include_str!("types.sql");

/// A row of [`LOOKUP`].
pub type Found = (u32, String, Option<Input>);

/// What a type takes, where that matters to a list or a number.
#[derive(Clone, Copy, Deserialize)]
pub enum Input {
    Array(Array),
    /// The type takes one value, for which it might mistake a list's JSON.
    Single,
    /// The type takes one value, which has to be written as digits alone.
    Integer,
}

/// How an array type writes its items.
#[derive(Clone, Copy, Deserialize)]
pub struct Array {
    pub delimiter: char,
    /// Whether the items are JSON. A list inside the list is then an item, not a dimension.
    pub holds_json: bool,
    pub holds_integers: bool,
}

/// A column as a result shows it.
#[derive(Debug, Serialize)]
pub struct Heading {
    pub name: String,
    pub r#type: String,
}

/// A type's name, what it takes, and since when that is known.
type Learnt = (String, Option<Input>, Instant);

#[derive(Default)]
pub struct Types(Mutex<HashMap<u32, Learnt>>);

impl Types {
    /// The argument for [`LOOKUP`], unless all of `oids` are known.
    pub fn unknown(&self, mut oids: Vec<u32>) -> Option<String> {
        let mut learnt = self.0.lock().unwrap();
        learnt.retain(|_, (.., since)| since.elapsed() < REMEMBERED_FOR);
        oids.retain(|oid| built_in(*oid).is_none() && !learnt.contains_key(oid));
        (!oids.is_empty()).then(|| oid_array(&oids))
    }

    pub fn learn(&self, found: Vec<Found>) {
        let entry = |(oid, name, input)| (oid, (name, input, Instant::now()));
        self.0.lock().unwrap().extend(found.into_iter().map(entry));
    }

    pub fn forget(&self) {
        self.0.lock().unwrap().clear();
    }

    pub fn input(&self, oid: u32) -> Option<Input> {
        self.find(oid)?.1
    }

    /// A type that could not be looked up shows its OID.
    pub fn heading(&self, column: &Column) -> Heading {
        let name = self.find(column.type_oid).map(|(name, _)| name);
        let r#type = name.unwrap_or_else(|| column.type_oid.to_string());
        Heading { name: column.name.clone(), r#type }
    }

    fn find(&self, oid: u32) -> Option<(String, Option<Input>)> {
        match built_in(oid) {
            Some((name, input)) => Some((name.into(), input)),
            None => self.0.lock().unwrap().get(&oid).map(|(name, input, _)| (name.clone(), *input)),
        }
    }
}

/// The most bytes that the name of this type can have.
pub fn longest_name(oid: u32) -> usize {
    built_in(oid).map_or(63, |(name, _)| name.len())
}

fn built_in(oid: u32) -> Option<(&'static str, Option<Input>)> {
    let (item, _, name) = BUILT_IN.iter().find(|entry| entry.0 == oid || entry.1 == oid)?;
    let holds_json = matches!(*item, oid::JSON | oid::JSONB);
    let holds_integers = matches!(*item, oid::INT2 | oid::INT4 | oid::INT8);
    let array = Array { delimiter: ',', holds_json, holds_integers };
    Some(match oid == *item {
        true if holds_integers => (&name[1..], Some(Input::Integer)),
        true => (&name[1..], (!holds_json).then_some(Input::Single)),
        false => (name, Some(Input::Array(array))),
    })
}
