//! Tells a running call that nobody wants its answer.

use tokio_util::sync::CancellationToken;

/// The listening end of a token: whoever holds it can notice a cancellation, and not cause one.
#[derive(Clone)]
pub struct Cancel(Option<CancellationToken>);

impl Cancel {
    /// For work that has to run to its end, such as restoring a sequence.
    pub const NEVER: Self = Self(None);

    pub fn by(token: CancellationToken) -> Self {
        Self(Some(token))
    }

    pub async fn fired(&self) {
        match &self.0 {
            Some(token) => token.cancelled().await,
            None => std::future::pending().await,
        }
    }

    pub fn has_fired(&self) -> bool {
        self.0.as_ref().is_some_and(CancellationToken::is_cancelled)
    }
}
