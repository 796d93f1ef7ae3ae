//! The names of types: the common built-in ones by heart, the others from `pg_type`.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use adaptive_pg_wire::Column;
use serde::Serialize;

/// How long a renamed type may show its old name.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);

/// OIDs that are the same in every Postgres.
pub mod oid {
    pub const BOOL: u32 = 16;
    pub const INT8: u32 = 20;
    pub const INT2: u32 = 21;
    pub const INT4: u32 = 23;
    pub const JSON: u32 = 114;
    pub const JSON_ARRAY: u32 = 199;
    pub const FLOAT4: u32 = 700;
    pub const FLOAT8: u32 = 701;
    pub const TIMESTAMP: u32 = 1114;
    pub const TIMESTAMPTZ: u32 = 1184;
    pub const NUMERIC: u32 = 1700;
    pub const JSONB: u32 = 3802;
    pub const JSONB_ARRAY: u32 = 3807;
}

/// Each type's OID, that of its array, and the array's name, which is the type's behind `_`.
const BUILT_IN: [(u32, u32, &str); 21] = [
    (oid::BOOL, 1000, "_bool"),
    (17, 1001, "_bytea"),
    (19, 1003, "_name"),
    (oid::INT8, 1016, "_int8"),
    (oid::INT2, 1005, "_int2"),
    (oid::INT4, 1007, "_int4"),
    (25, 1009, "_text"),
    (26, 1028, "_oid"),
    (oid::JSON, oid::JSON_ARRAY, "_json"),
    (oid::FLOAT4, 1021, "_float4"),
    (oid::FLOAT8, 1022, "_float8"),
    (1042, 1014, "_bpchar"),
    (1043, 1015, "_varchar"),
    (1082, 1182, "_date"),
    (1083, 1183, "_time"),
    (oid::TIMESTAMP, 1115, "_timestamp"),
    (oid::TIMESTAMPTZ, 1185, "_timestamptz"),
    (1186, 1187, "_interval"),
    (oid::NUMERIC, 1231, "_numeric"),
    (2950, 2951, "_uuid"),
    (oid::JSONB, oid::JSONB_ARRAY, "_jsonb"),
];

pub const LOOKUP: &str = "SELECT oid::pg_catalog.int8, typname, typcategory = 'A'
    FROM pg_catalog.pg_type WHERE oid OPERATOR(pg_catalog.=) ANY ($1::pg_catalog.oid[])";

/// A row of [`LOOKUP`]: OID, name, and whether it is an array.
pub type Found = (u32, String, bool);

/// A column as a result shows it.
#[derive(Debug, Serialize)]
pub struct Heading {
    pub name: String,
    pub r#type: String,
}

#[derive(Default)]
pub struct Types(Mutex<HashMap<u32, (String, bool, Instant)>>);

impl Types {
    /// The argument for [`LOOKUP`], unless all of `oids` are known.
    pub fn unknown(&self, oids: impl Iterator<Item = u32>) -> Option<String> {
        let mut learnt = self.0.lock().unwrap();
        learnt.retain(|_, (.., since)| since.elapsed() < REMEMBERED_FOR);
        let unknown = oids.filter(|oid| built_in(*oid).is_none() && !learnt.contains_key(oid));
        let unknown: Vec<_> = unknown.map(|oid| oid.to_string()).collect();
        (!unknown.is_empty()).then(|| format!("{{{}}}", unknown.join(",")))
    }

    pub fn learn(&self, found: Vec<Found>) {
        let entry = |(oid, name, is_array)| (oid, (name, is_array, Instant::now()));
        self.0.lock().unwrap().extend(found.into_iter().map(entry));
    }

    pub fn forget(&self) {
        self.0.lock().unwrap().clear();
    }

    pub fn is_array(&self, oid: u32) -> bool {
        self.find(oid).is_some_and(|(_, is_array)| is_array)
    }

    /// A type that could not be looked up shows its OID.
    pub fn heading(&self, column: &Column) -> Heading {
        let name = self.find(column.type_oid).map(|(name, _)| name);
        let r#type = name.unwrap_or_else(|| column.type_oid.to_string());
        Heading { name: column.name.clone(), r#type }
    }

    fn find(&self, oid: u32) -> Option<(String, bool)> {
        match built_in(oid) {
            Some((name, is_array)) => Some((name.into(), is_array)),
            None => self.0.lock().unwrap().get(&oid).map(|(name, array, _)| (name.clone(), *array)),
        }
    }
}

fn built_in(oid: u32) -> Option<(&'static str, bool)> {
    let (_, array, name) = BUILT_IN.iter().find(|entry| entry.0 == oid || entry.1 == oid)?;
    Some(if oid == *array { (name, true) } else { (&name[1..], false) })
}
