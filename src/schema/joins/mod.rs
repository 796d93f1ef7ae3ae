//! Finds the ways to join some tables, and puts first the one that a person would mean.
//!
//! `guesses` adds keys between the named tables, `schema` is the graph of all keys, and `paths` picks
//! trees in it, most of which come from `smallest_trees`.

pub mod guesses;
pub mod paths;
pub mod schema;
mod smallest_trees;
