//! Checks for later work that an undo would leave in place, and give another meaning.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::images::printed;
use super::observer::Observed;
use super::record::DataCheck;
use crate::base::text::sql_literal;
use crate::db::definitions::diff::ObjectChange;
use crate::db::definitions::object::{Kind, Object, unquoted};
use crate::db::sql::Sql;
use crate::db::write::effect::Effect;

/// Who may use the relation or function `t`, and which rows they get.
const RIGHTS: &str = "SELECT concat(attname, unnest(attacl)) FROM pg_attribute WHERE attrelid = t AND NOT attisdropped \
    UNION ALL SELECT unnest(coalesce(relacl, acldefault('r', relowner)))::text FROM pg_class WHERE oid = t \
    UNION ALL SELECT unnest(coalesce(proacl, acldefault('f', proowner)))::text FROM pg_proc WHERE oid = t \
    UNION ALL SELECT concat(polname, polcmd, polpermissive, polroles, pg_get_expr(polqual, t), \
    pg_get_expr(polwithcheck, t)) FROM pg_policy WHERE polrelid = t";

/// Whether a statement seems to convert a column by a formula, and not by a cast. The catalogs keep no trace of
/// that, and the rows show it only if they have a value that it changes. So the text is a further reason for caution.
pub fn seems_to_compute(statements: &[Sql]) -> bool {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let conversion = r#"(?i)\balter\s+(column\s+)?(?<column>[\w"]+)\s+(set\s+data\s+)?type\s[^;]*?\busing\b"#;
        let name = r#"[\w."]+( precision| varying| with(out)? time zone)?\s*(\([\d, ]+\))?(\[\])?"#;
        let cast = format!(
            r#"(?i)^[\s(]*(cast\s*\(\s*)?(?<column>[\w"]+)\)?((::|\s+as\s+){name})*[\s)]*(,|;|$)"#
        );
        [r"--.*", conversion, &cast].map(|it| Regex::new(it).expect("the pattern is valid"))
    });
    let texts = statements.iter().map(Sql::as_str).filter(|it| it.to_lowercase().contains("using"));
    texts.into_iter().any(|text| {
        let [comments, conversions, cast] = &*PATTERNS;
        let (text, column) = (comments.replace_all(text, ""), |it: Captures| {
            it["column"].replace('"', "").to_lowercase()
        });
        conversions.captures_iter(&text).any(|conversion| {
            let expression = &text[conversion.get(0).map_or(0, |it| it.end())..];
            cast.captures(expression).map(column) != Some(column(conversion))
        })
    })
}

/// For a change whose undo would give later work another meaning.
pub fn of_change(observed: &Observed, effect: &Effect, change: &ObjectChange) -> Option<DataCheck> {
    let owner = observed.after.top(change.object());
    let owner = observed.after.get(&owner.key)?;
    match observed.before.get(&owner.key) {
        Some(_) => {
            of_conversion(observed, effect, owner, change).or_else(|| of_rights(owner, change))
        }
        None => of_successor(observed, owner),
    }
}

/// After `USING price * 100`, a cast would not take a later price back. The check covers all partitions, also those
/// that were empty or have come since.
fn of_conversion(
    observed: &Observed,
    effect: &Effect,
    table: &Object,
    change: &ObjectChange,
) -> Option<DataCheck> {
    let (old, new) = change.before.as_ref().zip(change.after.as_ref())?;
    let is_lossy = table.table().is_none()
        && effect.destroyed.iter().any(|it| it.column == Some(unquoted(&old.own)));
    let is_needed = old.column()?.r#type != new.column()?.r#type
        && (observed.seems_to_compute || is_lossy)
        && !observed.after.has_parent_table(table);
    let rows = format!("{} t WHERE num_nulls(t.{}) = 0", table.name, new.own);
    is_needed.then(|| DataCheck::of_rows(table, new.title(), &printed(&[new]), &rows))
}

/// A later grant or policy may count on what the change has tightened: row security, a policy, a view or a function.
fn of_rights(owner: &Object, change: &ObjectChange) -> Option<DataCheck> {
    let (object, is_new) = (change.object(), change.before.is_none());
    let may_loosen = match object.kind {
        Kind::Setting => owner.kind == Kind::View || is_new && object.key.ends_with("row security"),
        Kind::Policy => !is_new || object.definition.contains(" AS RESTRICTIVE "),
        kind => matches!(kind, Kind::View | Kind::Function),
    };
    let r#type = if owner.kind == Kind::Function { "regprocedure" } else { "regclass" };
    let rows =
        format!("CAST({} AS {type}) t, LATERAL ({RIGHTS}) rights (item)", sql_literal(&owner.name));
    may_loosen.then(|| {
        DataCheck::of_rows(owner, format!("grants and policies of {}", owner.name), "item", &rows)
    })
}

/// A new sequence may have taken the place of a dropped one, which would give out the same numbers again.
fn of_successor(observed: &Observed, new: &Object) -> Option<DataCheck> {
    let is_dropped = |it: &ObjectChange| it.after.is_none() && it.object().kind == Kind::Sequence;
    (new.kind == Kind::Sequence && observed.changes.iter().any(is_dropped))
        .then(|| DataCheck::of_rows(new, new.title(), "last_value, is_called", &new.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cast_is_no_formula() {
        let cases = [
            (r#"ALTER a TYPE numeric(8, 2) USING "a"::numeric(8, 2), ALTER b TYPE int"#, false),
            (r#"ALTER a TYPE "Mood_new" USING ("a"::text::"Mood_new")"#, false),
            ("ALTER COLUMN a SET DATA TYPE int USING CAST(a AS int)", false),
            ("ALTER a TYPE int -- cents; at last\n USING b", true),
            ("ALTER a TYPE int USING a * 100", true),
            ("ALTER a TYPE text USING lower(a)::text", true),
            ("ALTER a TYPE int USING a::int, ALTER b TYPE date USING b::date + 1", true),
        ];
        for (text, expected) in cases {
            assert_eq!(seems_to_compute(&[Sql::new(text)]), expected, "{text}");
        }
    }
}
