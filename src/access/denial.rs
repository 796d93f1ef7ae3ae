//! Why a token lets nobody in.

use crate::base::refusal::Refusal;

/// Its words are fixed, so they can hold nothing of the token.
#[derive(Clone, Copy, Debug)]
pub struct Denial {
    pub reason: Refusal,
    pub why: &'static str,
}

impl Denial {
    pub const fn bad_token(why: &'static str) -> Self {
        Self { reason: Refusal::BadToken, why }
    }
}
