//! The map of a database: its tables, columns and keys as one login and one caller's `tables` see
//! them, with the keys that names suggest and an index of its words.
//!
//! `load` reads the `model` from the catalogs, `inference` adds keys and `index` the words. `cache`
//! keeps the result while the catalogs stay the same, and hands a call its `view`, through which it
//! also gets `samples` of the values.

pub mod cache;
pub mod index;
pub mod inference;
mod json_paths;
mod load;
pub mod model;
mod namesakes;
pub mod parts;
pub mod samples;
pub mod view;
pub mod words;
