//! The async runtime that a command runs on, and the signals that stop it.

use std::pin::Pin;

use tokio::runtime::Builder;

/// Ends on SIGTERM or SIGINT.
pub type Stop = Pin<Box<dyn Future<Output = ()>>>;

pub enum Threads {
    /// Enough for one client, and the fastest to start.
    One,
    PerCore,
}

pub fn block_on<T>(threads: Threads, work: impl Future<Output = T>) -> T {
    let mut builder = match threads {
        Threads::One => Builder::new_current_thread(),
        Threads::PerCore => Builder::new_multi_thread(),
    };
    let runtime = builder.enable_all().build().expect("the runtime starts");
    let result = runtime.block_on(work);
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    result
}

/// Listens from now on, not from the first poll.
#[cfg(unix)]
pub fn stop_signal() -> impl Future<Output = ()> {
    use tokio::signal::unix::{SignalKind, signal};
    let kinds = [SignalKind::terminate(), SignalKind::interrupt()];
    let [mut terminate, mut interrupt] =
        kinds.map(|kind| signal(kind).expect("these signals can be handled"));
    async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

/// Listens from now on for Ctrl-C, for Ctrl-Break, and for the closing of the console.
#[cfg(windows)]
pub fn stop_signal() -> impl Future<Output = ()> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
    const HANDLED: &str = "these events can be handled";
    let mut interrupt = ctrl_c().expect(HANDLED);
    let mut terminate = ctrl_break().expect(HANDLED);
    let mut close = ctrl_close().expect(HANDLED);
    async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = close.recv() => {}
        }
    }
}

/// SIGHUP, which no longer ends the process once this has been made.
pub struct Hangups(#[cfg(unix)] tokio::signal::unix::Signal);

impl Hangups {
    #[cfg(unix)]
    pub fn new() -> Self {
        use tokio::signal::unix::{SignalKind, signal};
        Self(signal(SignalKind::hangup()).expect("this signal can be handled"))
    }

    #[cfg(not(unix))]
    pub fn new() -> Self {
        Self()
    }

    pub async fn next(&mut self) {
        #[cfg(unix)]
        self.0.recv().await;
        #[cfg(not(unix))]
        std::future::pending::<()>().await;
    }
}
