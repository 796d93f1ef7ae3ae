//! A spare is a backend that is opened ahead of the call that will use it.

pub(super) mod recent_load;
pub(super) mod warm_up;
