//! Sign-in: this server as an OAuth resource server. It issues nothing, and checks an issuer's tokens.
//!
//! `token` reads a token and judges its claims, `keys` checks its signature, `fetch` gets the keys, and
//! `issuer` decides when to.

mod fetch;
mod issuer;
mod keys;
mod token;

pub use issuer::Issuer;
pub use keys::Keys;
pub use token::{Person, Token};
