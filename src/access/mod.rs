//! Who is calling, and what they may use.
//!
//! [`Access`] finds the [`Principal`] of a token, with the help of `oidc` if a person has signed in. A
//! principal has grants, which belong to one snapshot, and a quota, which outlives it. A [`Permit`] proves
//! that it may use one database.

mod credential;
mod denial;
mod directory;
mod grants;
mod narrowing;
pub mod oidc;
mod permit;
mod principal;
mod quota;

pub use denial::{Denial, Sender};
pub use directory::{Access, hash};
pub use permit::Permit;
pub use principal::Principal;
pub use quota::{MAX_IN_FLIGHT, Quotas};
