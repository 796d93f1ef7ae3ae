//! Runs a table of cases.

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Checks every case, then fails with the list of those that panicked.
#[track_caller]
pub fn each<T: Debug>(cases: impl IntoIterator<Item = T>, mut check: impl FnMut(T)) {
    let mut failed = String::new();
    for case in cases {
        let name = format!("{case:?}");
        if catch_unwind(AssertUnwindSafe(|| check(case))).is_err() {
            failed += &format!("\n  {name:.300}");
        }
    }
    assert!(failed.is_empty(), "these cases failed:{failed}");
}
