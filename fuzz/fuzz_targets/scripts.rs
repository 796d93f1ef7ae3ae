//! Each statement that is cut from a script stands in it, in order and on its line, and is one statement when cut
//! again. A byte-order mark and CRLF move no cut. A refusal is one line, and names a line of the script.
//!
//! Input: the script.
#![no_main]

use adaptive_pg_mcp::tools::cut_script;

libfuzzer_sys::fuzz_target!(|script: &str| {
    let outcome = cut(script);
    if !script.starts_with('\u{feff}') {
        assert_eq!(cut(&format!("\u{feff}{script}")), outcome);
    }
    if !script.contains('\r') {
        let with_returns = |(line, text): (usize, String)| (line, text.replace('\n', "\r\n"));
        let expected = outcome.clone().map(|all| all.into_iter().map(with_returns).collect());
        assert_eq!(cut(&script.replace('\n', "\r\n")), expected);
    }
    let statements = match outcome {
        Ok(statements) => statements,
        Err(refusal) => {
            let (line, _) = refusal.strip_prefix("line ").unwrap().split_once(':').unwrap();
            assert!((1..=script.split('\n').count()).contains(&line.parse().unwrap()));
            return assert!(!refusal.contains(char::is_control), "{refusal:?}");
        }
    };
    let breaks = script.match_indices('\n').map(|(at, _)| at + 1);
    let line_starts = Vec::from_iter([0].into_iter().chain(breaks));
    let mut end = 0;
    for (line, text) in statements {
        let from = end.max(line_starts[line - 1]);
        let start = from + script[from..].find(&text).unwrap();
        assert!(line_starts.get(line).is_none_or(|next| start < *next));
        end = start + text.len();
        assert_eq!(cut(&format!(";{text}")), Ok(vec![(1, text)]));
    }
});

fn cut(script: &str) -> Result<Vec<(usize, String)>, String> {
    let statements = cut_script(script).map_err(|error| error.message.clone())?;
    Ok(statements.iter().map(|sql| (sql.line().unwrap(), sql.as_str().into())).collect())
}
