//! Who is calling, and what they may use.
//!
//! [`Access`] finds the [`Principal`] of a token. A principal has grants, which belong to one
//! snapshot, and a quota, which outlives it. A [`Permit`] proves that it may use one database.

mod directory;
mod grants;
mod permit;
mod principal;
mod quota;

pub use directory::{Access, hash};
pub use permit::Permit;
pub use principal::Principal;
pub use quota::{MAX_IN_FLIGHT, Quotas};
