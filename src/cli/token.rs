//! `token`: makes a token for a caller, and the hash that goes into the configuration.

use adaptive_pg_wire::Secret;

use super::output::print;
use crate::access;
use crate::base::random;

pub fn run() -> bool {
    let token = Secret::new(format!("apm_{}", random::id::<32>()));
    let hash = random::hex(&access::hash(&token).0);
    print(&format!("token: {}\ntoken_sha256: {hash}", token.expose()))
}
