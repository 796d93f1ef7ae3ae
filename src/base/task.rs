//! Starts tasks. Tokio's own functions are compiled anew for each kind of future, at several kilobytes
//! each, so every future goes in a box first.

use std::pin::Pin;

use tokio::task::JoinHandle;

pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    tokio::spawn(Box::pin(work) as Pin<Box<dyn Future<Output = T> + Send>>)
}
