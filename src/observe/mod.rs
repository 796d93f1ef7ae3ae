//! What the server tells its operator. Every layer reports an [`Event`], and only this one decides
//! where it goes.

mod event;
mod log;

pub use event::Event;

pub fn emit(event: Event) {
    log::write(&event);
}
