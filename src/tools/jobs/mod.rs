//! The big jobs, which run under `job_timeout`. Beside each tool's definition stands its work: `bulk`,
//! `bulk_batches`, `resuming` and `unfinished` for `execute_bulk`, `indexes` and `index_code` for `maintain`, and
//! `exporting` for `export`. `handles` keeps the jobs that outlast their calls.

pub mod bulk;
pub mod bulk_batches;
pub mod export_folder;
pub mod exporting;
pub mod handles;
mod index_code;
pub mod indexes;
pub mod resuming;
pub mod unfinished;
