//! Checks for later work that an undo would leave in place, and give another meaning.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::images::printed;
use super::observer::Observed;
use super::record::DataCheck;
use crate::base::text::sql_literal;
use crate::db::definitions::diff::ObjectChange;
use crate::db::definitions::object::{Kind, Object, unquoted};
use crate::db::sql::Sql;
use crate::db::write::effect::Effect;

const GRANTS: &str = "SELECT concat(attname, unnest(attacl)) FROM pg_attribute WHERE attrelid = t AND NOT attisdropped \
    UNION ALL SELECT unnest(coalesce(relacl, acldefault('r', relowner)))::text FROM pg_class WHERE oid = t";
const POLICIES: &str = " UNION ALL SELECT concat(polname, polcmd, polpermissive, polroles, pg_get_expr(polqual, t), \
    pg_get_expr(polwithcheck, t)) FROM pg_policy WHERE polrelid = t";

/// Whether a statement seems to convert a column by a formula, and not by a cast. The catalogs keep no trace of
/// that, and the rows show it only if they have a value that it changes. So the text is a further reason for caution.
pub fn seems_to_compute(statements: &[Sql]) -> bool {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let conversion = r"(?i)\btype\s[^;]{1,100}?\busing\b";
        let name = r#"[\w."]+( precision| varying| with(out)? time zone)?\s*(\([\d, ]+\))?(\[\])?"#;
        let cast = format!(r#"{conversion}[\s(]*[\w"]+\)?(::{name})*[\s)]*(,|;|$)"#);
        [conversion, &cast].map(|it| Regex::new(it).expect("the pattern is valid"))
    });
    let texts = statements.iter().map(Sql::as_str).filter(|it| it.to_lowercase().contains("using"));
    texts.into_iter().any(|text| {
        let [conversions, casts] = PATTERNS.each_ref().map(|it| it.find_iter(text).count());
        conversions > casts
    })
}

/// For a change whose undo would give later work another meaning.
pub fn of_change(observed: &Observed, effect: &Effect, change: &ObjectChange) -> Option<DataCheck> {
    let table = observed.after.get(change.object().parent.as_ref()?)?;
    observed.before.get(&table.key)?;
    of_conversion(observed, effect, table, change).or_else(|| of_row_security(table, change))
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

/// A later grant may count on the policies that the undo loosens. Once it has switched row security off, a later
/// policy would stay and protect nothing.
fn of_row_security(table: &Object, change: &ObjectChange) -> Option<DataCheck> {
    let object = change.object();
    let policies = match (object.kind, &change.before) {
        (Kind::Setting, None) if object.key.ends_with("row security") => POLICIES,
        (Kind::Policy, Some(_)) => "",
        (Kind::Policy, None) if object.definition.contains(" AS RESTRICTIVE ") => "",
        _ => return None,
    };
    let rows = format!(
        "CAST({} AS regclass) t, LATERAL ({GRANTS}{policies}) rights (item)",
        sql_literal(&table.name)
    );
    let what = format!("grants and policies of {}", table.name);
    Some(DataCheck::of_rows(table, what, "item", &rows))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cast_is_no_formula() {
        let cases = [
            (r#"ALTER a TYPE numeric(8, 2) USING "a"::numeric(8, 2), ALTER b TYPE int"#, false),
            (r#"ALTER a TYPE "Mood_new" USING ("a"::text::"Mood_new")"#, false),
            ("ALTER a TYPE int USING a * 100", true),
            ("ALTER a TYPE text USING lower(a)::text", true),
            ("ALTER a TYPE int USING a::int, ALTER b TYPE date USING b::date + 1", true),
        ];
        for (text, expected) in cases {
            assert_eq!(seems_to_compute(&[Sql::new(text)]), expected, "{text}");
        }
    }
}
