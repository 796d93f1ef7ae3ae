//! What the server tells its operator. Every layer reports an [`Event`], and only this one decides
//! where it goes. `metrics` counts what is too frequent for a line.

mod event;
mod log;
pub mod metrics;

pub use event::Event;
pub use log::{LogFormat, set_log_format};

pub fn emit(event: Event) {
    log::write(&event);
}
