//! Reads the names of tables and columns.

use crate::base::names::TableName;
use crate::config::findings::is_credential;

/// Case is kept, as in the tools' arguments.
pub fn table_name(text: &str) -> Option<TableName> {
    if is_credential(text) {
        return None;
    }
    match name_part(text)? {
        (table, "") => Some(TableName::new("public", table)),
        (schema, rest) => {
            let (table, rest) = name_part(rest.strip_prefix('.')?)?;
            rest.is_empty().then(|| TableName::new(schema, table))
        }
    }
}

/// The schema of `schema.*`.
pub fn schema_wildcard(text: &str) -> Option<String> {
    name_part(text).filter(|(_, rest)| *rest == ".*").map(|(schema, _)| schema)
}

/// A table and its column, from `schema.table.column` or `table.column`.
pub fn column_name(text: &str) -> Option<(TableName, String)> {
    text.match_indices('.').find_map(|(dot, _)| {
        let (column, _) = name_part(&text[dot + 1..]).filter(|(_, rest)| rest.is_empty())?;
        Some((table_name(&text[..dot])?, column))
    })
}

/// Splits a name, quoted or not, from what follows it.
fn name_part(text: &str) -> Option<(String, &str)> {
    let Some(mut rest) = text.strip_prefix('"') else {
        let (name, rest) = text.split_at(text.find('.').unwrap_or(text.len()));
        return (!name.is_empty() && !name.contains('*')).then(|| (name.to_owned(), rest));
    };
    let mut name = String::new();
    loop {
        let (part, after) = rest.split_once('"')?;
        name.push_str(part);
        let Some(more) = after.strip_prefix('"') else {
            return (!name.is_empty()).then_some((name, after));
        };
        name.push('"');
        rest = more;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn table_names_split_at_the_dot_outside_quotes() {
        let cases = [
            ("public.books", Some(("public", "books"))),
            ("books", Some(("public", "books"))),
            ("Sales.Order Lines", Some(("Sales", "Order Lines"))),
            (r#"public."Order""#, Some(("public", "Order"))),
            (r#""a.b"."c""d""#, Some(("a.b", "c\"d"))),
            ("library.public.books", None),
            ("public.*", None),
            ("public.", None),
            (".books", None),
            (r#""open"#, None),
            (r#""a"b"#, None),
            (r#""""#, None),
        ];
        for (text, expected) in cases {
            let expected = expected.map(|(schema, table)| super::TableName::new(schema, table));
            assert_eq!(super::table_name(text), expected, "{text}");
        }
    }
}
