//! The question shows what will run, also where a client renders it as Markdown.

use serde_json::json;

use super::asker::{Asker, Era, Pipe};
use super::config;
use crate::harness::{Database, tool_call};

/// The text outside and inside code fences. As in the most lenient of renderers, a fence ends at
/// any line that holds as many backticks as opened it.
fn prose_and_code(message: &str) -> (Vec<&str>, String) {
    let (mut prose, mut code, mut fence) = (Vec::new(), String::new(), None);
    for line in message.lines() {
        match fence {
            Some(marks) if line.contains(marks) => fence = None,
            Some(_) => code.extend([line.trim_start(), "\n"]),
            None if line.starts_with("```") => fence = Some(line),
            None => prose.push(line),
        }
    }
    (prose, code)
}

#[test]
fn nothing_that_the_agent_or_the_database_wrote_is_rendered() {
    let db = Database::new(r#"CREATE TABLE "<!--```" AS SELECT 42 AS id, '' AS note"#);
    let mut asker = Asker::new(&config(&db), (Pipe::Stdio, Era::Modern), true);
    let sql = "UPDATE \"<!--```\" SET note = $1 WHERE id = 1 /*[](a \"*/ + 41 /*\")\n````\n*/";
    let call = tool_call(1, "execute_sql", json!({"sql": sql, "params": ["*a*\n`````"]}));
    let question = asker.ask(call);
    let (prose, code) = prose_and_code(question.params["message"].as_str().unwrap());
    assert_eq!(
        prose,
        ["Approve execute_sql on db? A dry run gave:", "Rows:", "Statement:", "Values:"]
    );
    for part in [sql, r"$1 = '*a*\n`````'", "1 updated"] {
        assert!(code.contains(part), "{code}");
    }
}

#[test]
fn invisible_characters_are_spelled_out_in_the_question_and_the_audit_log() {
    let db = Database::new("CREATE TABLE t (id int)");
    let config = config(&db).set("audit", "audit.log");
    let mut asker = Asker::new(&config, (Pipe::Stdio, Era::Modern), true);
    let sql = "DELETE FROM t -- a\u{61c}\u{2060}\u{feff}\u{e0100}b می\u{200c}خواهم";
    let question = asker.ask(tool_call(1, "execute_sql", json!({"sql": sql})));
    let message = question.params["message"].as_str().unwrap();
    let shown = "a\\u{61c}\\u{2060}\\u{feff}\\u{e0100}b می\u{200c}خواهم";
    assert!(message.contains(shown), "{message}");
    let line = config.folder.read("audit.log");
    assert!(line.contains(r"a\u061c\u2060\ufeff\udb40\udd00b"), "{line}");
    assert_eq!(line.parse::<serde_json::Value>().unwrap()["sql"], sql);
}
