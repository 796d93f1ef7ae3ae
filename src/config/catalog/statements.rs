//! Splits a `.sql` file of the catalog at its `-- name:` lines.
//!
//! This looks at lines, not at SQL. A script of several statements, a psql command and the
//! like are left for Postgres to refuse in the start checks.

use crate::config::findings::is_credential;

pub const TOOL_NAME: &str = "a name of 1 to 128 ASCII letters, digits, `_`, `-` or `.`";

/// MCP's rule for the names of tools.
pub fn is_tool_name(name: &str) -> bool {
    (1..=128).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        && !is_credential(name)
}

pub struct Statement {
    pub name: String,
    pub sql: String,
    /// The line of the file on which `sql` starts.
    pub line: usize,
}

/// The name and text of each statement, which do not depend on the file's layout.
pub fn split_statements(sql_file: &str) -> Result<Vec<(String, String)>, String> {
    Ok(statements(sql_file)?.into_iter().map(|one| (one.name, one.sql)).collect())
}

/// The error gives a line and the fix, and quotes no SQL.
pub fn statements(sql_file: &str) -> Result<Vec<Statement>, String> {
    let mut statements = Vec::new();
    let mut name = None;
    let mut text = String::new();
    for (line, number) in sql_file.lines().zip(1..) {
        let Some(next_name) = announced_name(line) else {
            text.extend([line, "\n"]);
            continue;
        };
        // Taking a remark about a column for a new statement could cut off a WHERE clause.
        let is_plain = line.strip_prefix("--").is_some_and(|rest| rest.trim().starts_with("name"));
        if !is_plain && has_sql(&text) && !text.trim_end().ends_with(';') {
            return Err(format!(
                "line {number} is an indented or capitalised `-- name:` inside a statement; write \
                 it in lowercase at the margin to open a new one, or reword the comment"
            ));
        }
        if !is_tool_name(next_name) {
            return Err(format!("line {number} must hold `-- name:` and then only {TOOL_NAME}"));
        }
        statements.extend(close(name.replace((next_name, number)), &text)?);
        text.clear();
    }
    statements.extend(close(name, &text)?);
    Ok(statements)
}

fn announced_name(line: &str) -> Option<&str> {
    let (label, name) = line.trim_start().strip_prefix("--")?.split_once(':')?;
    label.trim().eq_ignore_ascii_case("name").then(|| name.trim())
}

fn close(name: Option<(&str, usize)>, text: &str) -> Result<Option<Statement>, String> {
    match (name, has_sql(text)) {
        (Some((name, number)), true) => {
            let blank = &text[..text.len() - text.trim_start().len()];
            let line = number + 1 + blank.matches('\n').count();
            Ok(Some(Statement { name: name.into(), sql: text.trim().into(), line }))
        }
        (Some((name, number)), false) => Err(format!(
            "line {number} opens `{name}`, but no SQL follows; add it or remove the line"
        )),
        (None, true) => Err("starts with SQL that has no name, so it would never run; put a \
                             `-- name: NAME` line above it"
            .into()),
        (None, false) => Ok(None),
    }
}

/// Whether anything follows the leading comments.
fn has_sql(mut text: &str) -> bool {
    loop {
        text = text.trim_start_matches(|next: char| next.is_whitespace() || next == ';');
        let after_comment = match text.split_at_checked(2) {
            Some(("--", comment)) => comment.split_once(['\n', '\r']).map(|(_, rest)| rest),
            Some(("/*", comment)) => after_block_comment(comment),
            _ => return !text.is_empty(),
        };
        match after_comment {
            Some(rest) => text = rest,
            None => return false,
        }
    }
}

/// What follows a comment that has just been opened. Comments nest in Postgres, so
/// `/* a /* b */ c */` is one comment, and `c` is no SQL.
fn after_block_comment(mut text: &str) -> Option<&str> {
    let mut depth = 1_usize;
    while depth > 0 {
        text = if let Some(rest) = text.strip_prefix("*/") {
            depth -= 1;
            rest
        } else if let Some(rest) = text.strip_prefix("/*") {
            depth += 1;
            rest
        } else {
            &text[text.chars().next()?.len_utf8()..]
        };
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::split_statements;

    #[test]
    fn a_statement_lasts_until_the_next_name() {
        let cases: [(&str, &[(&str, &str)]); _] = [
            ("-- name: a\nSELECT '\r\r\n\\d'", &[("a", "SELECT '\r\n\\d'")]),
            ("", &[]),
            ("-- Notes only.", &[]),
            ("/* a /* b */ c */\n-- name: a\n/*/**/*/TABLE t", &[("a", "/*/**/*/TABLE t")]),
            (
                "-- name: a\nSELECT 1;\n\n-- name: b\nSELECT 2",
                &[("a", "SELECT 1;"), ("b", "SELECT 2")],
            ),
            ("-- name: a\r\nSELECT 'x\r\ny'\r\n", &[("a", "SELECT 'x\ny'")]),
            ("/* Licence\n */\n-- Notes\n--Name :a \n-- Why\nTABLE t", &[("a", "-- Why\nTABLE t")]),
            (
                "  -- name: a\n  TABLE t;\n  -- name: b\n  TABLE u",
                &[("a", "TABLE t;"), ("b", "TABLE u")],
            ),
            ("-- name: a\nSELECT '\\d' -- name: b", &[("a", "SELECT '\\d' -- name: b")]),
        ];
        for (file, expected) in cases {
            let statements = split_statements(file).unwrap();
            let statements: Vec<_> = statements.iter().map(|(a, b)| (&**a, &**b)).collect();
            assert_eq!(statements, expected, "{file}");
        }
    }

    #[test]
    fn a_refusal_names_the_line_and_the_cause() {
        let cases = [
            ("SET search_path = app;\n-- name: a\nTABLE t", "has no name"),
            ("-- name: a\n-- Later.\n-- name: b\nTABLE t", "line 1 opens `a`"),
            ("-- name: a\n/* Later /* é */ TABLE t */", "line 1 opens `a`"),
            ("-- name: a\n-- Later.\n;", "line 1 opens `a`"),
            ("-- name: a\nTABLE t\n-- name: b", "line 3 opens `b`"),
            ("-- name:\nTABLE t", "line 1 must hold"),
            ("-- name: a :many\nTABLE t", "line 1 must hold"),
            (
                "-- name: a\nDELETE FROM t\n  -- name: exact\n  WHERE name = $1",
                "line 3 is an indented",
            ),
            ("-- name: a\nDELETE FROM t\n-- Name: exact\nWHERE name = $1", "line 3 is an"),
        ];
        for (file, expected) in cases {
            let problem = split_statements(file).unwrap_err();
            assert!(problem.contains(expected), "{file}: {problem}");
        }
    }
}
