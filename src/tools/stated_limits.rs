//! Words for limits. The instructions state a caller's, and a catalog tool states those that differ.

use crate::base::limits::Limits;

/// A sentence on those of a catalog tool's `own` limits that are not the `general` ones, if any.
pub fn of_catalog_tool(own: &Limits, general: &Limits, writes: bool) -> Option<String> {
    let differing = [
        (own.rows != general.rows).then(|| format!("{} rows", own.rows)),
        (own.bytes != general.bytes).then(|| format!("{} bytes", own.bytes)),
        (own.timeout != general.timeout).then(|| format!("{:?}", own.timeout)),
        (writes && own.write_rows != general.write_rows)
            .then(|| format!("rolled back {}", past_cap(own.write_rows))),
    ];
    let differing = Vec::from_iter(differing.into_iter().flatten());
    (!differing.is_empty()).then(|| format!("Limits: {}.", differing.join(", ")))
}

pub fn past_cap(write_rows: u64) -> String {
    format!("if over {write_rows} rows change, triggers and cascades included")
}
