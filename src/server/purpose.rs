//! What the process was started for.

use super::checks::Finding;
use crate::observe::{Event, emit};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// More calls will follow the first, so spare connections are worth opening.
    Serve,
    /// One call, or only the checks.
    Once,
}

impl Purpose {
    /// One call's output should not drown in the reports, which `check` is there to show.
    pub(crate) fn log(self, findings: &[Finding]) {
        for finding in findings {
            match finding {
                Finding::Refusal(text) | Finding::CatalogRefusal(text) => {
                    emit(Event::CheckFailed(text))
                }
                Finding::Report(text) if self == Self::Serve => emit(Event::Report(text)),
                Finding::Report(_) => {}
            }
        }
    }
}
