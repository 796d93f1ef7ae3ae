//! What a caller is shown of a change. `diff` lays the rows out, and `readable` decides who may see which.
//! `stored` and `listed` show committed writes from their records.

pub mod diff;
pub mod listed;
pub mod readable;
mod readable_queries;
pub mod stored;
mod values;
