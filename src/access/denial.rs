//! Why a token lets nobody in.

use crate::base::refusal::Refusal;

#[derive(Clone, Debug)]
pub struct Denial {
    pub reason: Refusal,
    /// Its words are fixed, so they can hold nothing of the token.
    pub why: &'static str,
    pub sender: Option<Box<Sender>>,
}

/// Whose token it was, for the audit log. Only a token that is known, or whose signature holds, has one.
#[derive(Clone, Debug, Default)]
pub struct Sender {
    pub caller: String,
    pub person: Option<String>,
    pub client: Option<String>,
}

impl Denial {
    pub const fn new(reason: Refusal, why: &'static str) -> Self {
        Self { reason, why, sender: None }
    }

    pub const fn bad_token(why: &'static str) -> Self {
        Self::new(Refusal::BadToken, why)
    }

    pub(super) fn of(self, sender: Sender) -> Self {
        Self { sender: Some(sender.into()), ..self }
    }
}
