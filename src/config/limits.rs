//! Reads the caps on one call from server.yaml and from a catalog entry.

use std::time::Duration;

use crate::base::duration::parse_duration;
use crate::base::limits::Limits;
use crate::config::yaml::reader::{Field, Keys};

const KEYS: [&str; 11] = [
    "rows",
    "bytes",
    "timeout",
    "write_rows",
    "drop_rows",
    "cost",
    "blocking",
    "bulk_rows",
    "job_timeout",
    "answer_within",
    "warn_within",
];
/// Those that have a meaning for a catalog's tool.
const KEYS_OF_A_TOOL: usize = 6;

/// Reads a mapping that must give the first four keys.
pub fn read(field: &Field, answer_within: Option<Duration>) -> Option<Limits> {
    let keys = field.keys(&KEYS)?;
    for (key, example) in KEYS.into_iter().zip(["1000", "1048576", "30s", "100"]) {
        keys.required(key, &format!("it, such as `{key}: {example}`"));
    }
    Some(replace(Limits { answer_within, ..Limits::LEAST }, &keys))
}

/// Reads a mapping whose keys each replace one of `limits`.
pub fn overridden(limits: Limits, field: &Field) -> Option<Limits> {
    Some(replace(limits, &field.keys(&KEYS[..KEYS_OF_A_TOOL])?))
}

/// The same for a caller, which may give every key.
pub fn of_caller(limits: Limits, field: &Field) -> Option<Limits> {
    Some(replace(limits, &field.keys(&KEYS)?))
}

fn replace(limits: Limits, keys: &Keys) -> Limits {
    KEYS.into_iter().fold(limits, |limits, key| {
        keys.optional(key).and_then(|field| with(limits, key, field)).unwrap_or(limits)
    })
}

fn with(mut limits: Limits, key: &str, field: &Field) -> Option<Limits> {
    let count =
        || field.parse("a whole number, 0 or more, in digits only", |text| text.parse().ok());
    let time =
        || field.parse("a duration with its unit, such as 500ms, 30s or 1m30s", parse_duration);
    match key {
        "rows" => limits.rows = u32::try_from(count()?).unwrap_or(u32::MAX),
        "bytes" => limits.bytes = usize::try_from(count()?).unwrap_or(usize::MAX),
        "write_rows" => limits.write_rows = count()?,
        "drop_rows" => limits.drop_rows = Some(count()?),
        "cost" => limits.cost = Some(count()?),
        "bulk_rows" => limits.bulk_rows = count()?,
        "blocking" => limits.blocking = time()?,
        "job_timeout" => limits.job_timeout = time()?,
        "answer_within" if field.is("off") => limits.answer_within = None,
        "answer_within" => limits.answer_within = Some(time()?),
        "warn_within" if field.is("off") => limits.warn_within = None,
        "warn_within" => limits.warn_within = Some(time()?),
        _ => limits.timeout = time()?,
    }
    limits.validate().map_err(|(_, fix)| field.fault(fix)).ok()?;
    Some(limits)
}

/// A time that is longer than none.
pub fn duration(field: &Field) -> Option<Duration> {
    let what = "a duration with its unit, such as 30s, 12h or 7d";
    field.parse(what, |text| parse_duration(text).filter(|time| !time.is_zero()))
}
