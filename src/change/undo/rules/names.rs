//! What a column's name suggests. A name only decides what the triggers' behaviour leaves open.

use crate::base::words;
use crate::db::Column;

/// Such as `updated_at`, `lastModified` or `updated_by_id`, but not `status_changed_at`.
pub fn is_named_for_updates(column: &Column) -> bool {
    const VERBS: [&str; 10] = [
        "updated",
        "update",
        "modified",
        "modification",
        "changed",
        "touched",
        "edited",
        "mtime",
        "updater",
        "modifier",
    ];
    const FILLERS: [&str; 15] = [
        "last",
        "at",
        "on",
        "by",
        "date",
        "time",
        "timestamp",
        "datetime",
        "ts",
        "dt",
        "utc",
        "row",
        "sys",
        "user",
        "id",
    ];
    let is_known = |word: &String| VERBS.contains(&&**word) || FILLERS.contains(&&**word);
    has_word(column, &VERBS) && words_of(column).iter().all(is_known) || column.name == "sys_period"
}

/// Such as `paid_at` or `approved_by`.
pub fn is_named_for_an_event(column: &Column) -> bool {
    has_word(column, &["at", "on", "by", "date"]) && !is_named_for_activity(column)
}

/// Such as `created_at`.
pub fn is_named_for_creation(column: &Column) -> bool {
    has_word(column, &["created", "creation", "inserted"])
}

/// Such as `last_comment_at`.
pub fn is_named_for_activity(column: &Column) -> bool {
    has_word(column, &["last", "latest", "bumped", "activity"])
}

/// Such as `valid_to` or `is_current`, by which a history closes a period.
pub fn is_named_for_periods(column: &Column) -> bool {
    has_word(
        column,
        &["to", "until", "end", "ended", "valid", "validity", "period", "superseded", "current"],
    )
}

/// Such as `lock_version`.
pub fn is_named_for_versions(column: &Column) -> bool {
    has_word(column, &["version", "revision", "rev"])
}

/// Such as `updated_by`.
pub fn is_named_for_actors(column: &Column) -> bool {
    has_word(column, &["by", "user", "updater", "modifier"])
}

/// Such as `changed_at`, which a history sets once and another table on every update.
pub fn is_named_for_histories(column: &Column) -> bool {
    has_word(column, &["changed"])
}

/// Such as `is_current`.
pub fn is_named_for_the_present(column: &Column) -> bool {
    has_word(column, &["current"])
}

/// Whether a stamp is what such a column usually is.
pub fn is_named_for_stamps(column: &Column) -> bool {
    is_named_for_updates(column) || is_named_for_versions(column)
}

fn has_word(column: &Column, wanted: &[&str]) -> bool {
    words_of(column).iter().any(|word| wanted.contains(&&**word))
}

fn words_of(column: &Column) -> Vec<String> {
    words::split(&column.name).map(str::to_lowercase).collect()
}
