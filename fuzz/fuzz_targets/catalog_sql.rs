//! Splitting a `.sql` file loses and invents no SQL, gives the same for CRLF, and gives the same
//! again for its own output. A refusal is one line.
//!
//! Input: the file.
#![no_main]

use adaptive_pg_mcp::config::split_statements;

libfuzzer_sys::fuzz_target!(|file: &str| {
    let outcome = split_statements(file);
    let has_returns = file.contains('\r');
    if !has_returns {
        assert_eq!(split_statements(&file.replace('\n', "\r\n")), outcome);
    }
    let statements = match outcome {
        Ok(statements) => statements,
        Err(refusal) => return assert!(!refusal.contains(char::is_control), "{refusal:?}"),
    };
    let block = |(name, sql): &(String, String)| format!("-- name: {name}\n{sql}\n");
    let rebuilt: String = statements.iter().map(block).collect();
    assert!(essence(file).ends_with(&essence(&rebuilt)));
    let openings = file.lines().filter(|line| essence(line).starts_with("--name:"));
    assert!(statements.len() <= openings.count());
    assert!(statements.len() >= file.lines().filter(|line| line.starts_with("-- name:")).count());
    if !has_returns {
        assert_eq!(split_statements(&rebuilt), Ok(statements));
    }
});

/// The text without what may vary in a `-- name:` line: spaces and case.
fn essence(text: &str) -> String {
    text.replace(char::is_whitespace, "").to_ascii_lowercase()
}
