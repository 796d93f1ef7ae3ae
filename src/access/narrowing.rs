//! What is left of a caller's entry while a newer one has yet to pass the checks.

use crate::base::limits::Limits;
use crate::config::{Caller, Shared};

/// What both entries grant. It keeps the name of the `running` one, and so its quota and its records.
/// `usual` are the limits of server.yaml.
pub(super) fn intersection(running: &Caller, newer: &Caller, usual: Limits) -> Caller {
    let within = |entry: &Caller| Caller {
        name: running.name.clone(),
        proof: running.proof.clone(),
        tools: common(&running.tools, &newer.tools),
        databases: common(&running.databases, &newer.databases),
        tables: stricter(running.tables.clone(), newer.tables.clone(), |a, b| common(&a, &b)),
        shared: match (&running.shared, &newer.shared) {
            (Shared::Only(one), Shared::Only(other)) => Shared::Only(common(one, other)),
            (Shared::All, narrower) | (narrower, Shared::All) => narrower.clone(),
        },
        expires: stricter(running.expires, newer.expires, Ord::min),
        calls_per_minute: stricter(running.calls_per_minute, newer.calls_per_minute, Ord::min),
        approve_writes: running.approve_writes || newer.approve_writes,
        limits: running
            .limits
            .or(newer.limits)
            .map(|_| lowest(running.limits.unwrap_or(usual), newer.limits.unwrap_or(usual))),
        ..entry.clone()
    };
    let narrowed = within(running);
    // Of two logins or two contexts, neither is a part of the other. The old one may be what is being
    // taken away, and the new one is unchecked, so the caller gets neither.
    if narrowed == within(newer) { narrowed } else { Caller { tools: Vec::new(), ..narrowed } }
}

fn common<T: Clone + PartialEq>(one: &[T], other: &[T]) -> Vec<T> {
    one.iter().filter(|item| other.contains(item)).cloned().collect()
}

/// `None` sets no bound.
fn stricter<T>(one: Option<T>, other: Option<T>, of_both: impl Fn(T, T) -> T) -> Option<T> {
    one.into_iter().chain(other).reduce(of_both)
}

fn lowest(one: Limits, other: Limits) -> Limits {
    Limits {
        rows: one.rows.min(other.rows),
        bytes: one.bytes.min(other.bytes),
        timeout: one.timeout.min(other.timeout),
        write_rows: one.write_rows.min(other.write_rows),
        write_rows_from_bulk: false,
        drop_rows: one
            .drop_rows
            .or(other.drop_rows)
            .map(|_| one.drop_rows().min(other.drop_rows())),
        blocking: one.blocking.min(other.blocking),
        bulk_rows: one.bulk_rows.min(other.bulk_rows),
        job_timeout: one.job_timeout.min(other.job_timeout),
        answer_within: one.answer_within.min(other.answer_within),
        warn_within: one.warn_within.min(other.warn_within),
        cost: stricter(one.cost, other.cost, Ord::min),
    }
}
