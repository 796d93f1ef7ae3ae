//! Tells a running call that nobody wants its answer.

use tokio::sync::watch;

/// Fires when its sender sends or is dropped.
#[derive(Clone)]
pub struct Cancel(Option<watch::Receiver<()>>);

impl Cancel {
    pub const NEVER: Self = Self(None);

    pub fn channel() -> (watch::Sender<()>, Self) {
        let (sender, receiver) = watch::channel(());
        (sender, Self(Some(receiver)))
    }

    pub async fn fired(&self) {
        match self.0.clone() {
            Some(mut receiver) => drop(receiver.changed().await),
            None => std::future::pending().await,
        }
    }

    pub fn has_fired(&self) -> bool {
        self.0.as_ref().is_some_and(|receiver| receiver.has_changed().unwrap_or(true))
    }
}
