//! The work of `import`. docs/import.md says what it reads.
//!
//! A file is read twice, and never held in memory. The `survey` checks every value against its column in
//! `destination`, and settles how dates and numbers are meant. Then the `feed` converts the rows again for the `COPY`
//! of `statements`. For a new table, `inference` reads the file once more beforehand.

pub mod destination;
pub mod feed;
pub mod file;
pub mod inference;
pub mod mapping;
pub mod statements;
pub mod survey;
pub mod value;
