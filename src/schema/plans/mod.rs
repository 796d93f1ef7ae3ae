//! The one place where plans are read: for warnings, for the notes of `explain`, and for advice on indexes.
//!
//! All of it is advice. A plan that is misread makes a note wrong or missing, and no guard rests on it.

pub mod expression;
pub mod faults;
pub mod indexes;
pub mod join;
pub mod node;
