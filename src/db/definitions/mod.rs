//! The definitions of a database's objects, as `objects.sql` reads them from the catalogs, and how two
//! readings differ.

pub mod diff;
pub mod object;
pub(in crate::db) mod reading;
