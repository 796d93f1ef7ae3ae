//! The big jobs, which run under `job_timeout`. Beside each tool's definition stands its work: `bulk`
//! and `resuming` for `execute_bulk`, `indexes` for `maintain`, and `exporting` for `export`.

pub mod bulk;
pub mod export_folder;
pub mod exporting;
pub mod indexes;
pub mod resuming;
