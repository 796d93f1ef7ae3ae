//! Cuts a script, as psql would take it, into statements.
//!
//! No guard rests on this. Postgres parses each piece alone, so a wrong cut makes the call fail. The refusals here
//! only come sooner than those of the guards, and say more.

use crate::base::error::{Result, ToolError};
use crate::base::lexer::{Kind, Token, tokens};
use crate::base::refusal::Refusal;
use crate::base::text::quoted;
use crate::db::Sql;

const MOST_STATEMENTS: usize = 10_000;

/// The statements of `script`, each with its line, and without the comments and semicolons between them. A script
/// of comments has none.
pub fn cut_script(script: &str) -> Result<Vec<Sql>> {
    let script = script.strip_prefix('\u{feff}').unwrap_or(script);
    if script.trim().is_empty() {
        return Err(ToolError::invalid("line 1: the script is empty."));
    }
    let mut lines = Lines { script, at: 0, line: 1 };
    let (mut tokens, mut statements) = (tokens(script).peekable(), Vec::new());
    while let Some(first) = tokens.peek().copied() {
        let line = lines.of(first.start);
        let mut about = |(at, error): Mistake| error.about(&format!("line {}", lines.of(at)));
        let Some(Statement { head, end }) = next_statement(&mut tokens).map_err(&mut about)? else {
            continue;
        };
        if is_to_run(&head).map_err(|error| about((first.start, error)))? {
            statements.push(Sql::free(script[first.start..end].into(), Vec::new()).on_line(line));
        }
        if statements.len() > MOST_STATEMENTS {
            let why = format!("a script has at most {MOST_STATEMENTS} statements. Split it here.");
            return Err(about((first.start, ToolError::invalid(why))));
        }
    }
    Ok(statements)
}

/// Counts lines in one pass, for bytes that are asked for in their order.
struct Lines<'s> {
    script: &'s str,
    at: usize,
    line: usize,
}

impl Lines<'_> {
    fn of(&mut self, byte: usize) -> usize {
        self.line += self.script[self.at..byte].matches('\n').count();
        self.at = byte;
        self.line
    }
}

/// An error, and the byte of the script that it is about.
type Mistake = (usize, ToolError);

struct Statement {
    /// The first tokens, in capitals.
    head: Vec<String>,
    /// The byte after the last token.
    end: usize,
}

/// Enough tokens for any form of `BEGIN`.
const HEAD: usize = 16;

/// Reads up to the semicolon that ends a statement. There is none if only a semicolon or a psql command was there.
fn next_statement<'s>(
    tokens: &mut impl Iterator<Item = Token<'s>>,
) -> Result<Option<Statement>, Mistake> {
    let mistake = |at, why: &str| Err((at, ToolError::invalid(why)));
    let (mut head, mut last) = (Vec::new(), None::<Token>);
    // Semicolons stand inside the parentheses of `CREATE RULE`, and in a body after `BEGIN ATOMIC`.
    let (mut parentheses, mut body) = (Vec::new(), None);
    for token in tokens {
        let follows = |word| last.is_some_and(|last| last.is(word));
        match token.kind {
            Kind::Unclosed(what) => {
                return mistake(token.start, &format!("the {what} that starts here never ends."));
            }
            Kind::PsqlCommand => {
                check_psql_command(token.text).map_err(|error| (token.start, error))?;
                return match last {
                    Some(_) => mistake(token.start, "a semicolon is missing before this command."),
                    None => Ok(None),
                };
            }
            _ if token.is("(") => parentheses.push(token.start),
            _ if token.is(")") => drop(parentheses.pop()),
            _ if !parentheses.is_empty() => {}
            _ if token.is(";") && body.is_none() => break,
            _ if token.is("ATOMIC") && follows("BEGIN") && is_routine(&head) => {
                body = body.or(Some(token.start));
            }
            // Each statement of a body has its semicolon, so any other `END` is that of a `CASE`, or a label.
            _ if token.is("END") && (follows(";") || body == last.map(|it| it.start)) => {
                body = None;
            }
            _ => {}
        }
        if head.len() < HEAD {
            head.push(token.text.to_ascii_uppercase());
        }
        last = Some(token);
    }
    match (parentheses.last(), body) {
        (Some(&at), _) => mistake(at, "the parenthesis that opens here is never closed."),
        (_, Some(at)) => {
            mistake(at, "BEGIN ATOMIC needs a semicolon and END after its statements.")
        }
        _ => Ok(last.map(|last| Statement { head, end: last.end() })),
    }
}

fn words(head: &[String]) -> Vec<&str> {
    head.iter().map(String::as_str).collect()
}

fn is_routine(head: &[String]) -> bool {
    matches!(
        words(head)[..],
        ["CREATE", "FUNCTION" | "PROCEDURE", ..]
            | ["CREATE", "OR", "REPLACE", "FUNCTION" | "PROCEDURE", ..]
    )
}

/// Lets pass the commands that change nothing here: a call stops at its first error, and runs no command of psql.
fn check_psql_command(line: &str) -> Result<()> {
    let words = Vec::from_iter(line.split_ascii_whitespace());
    let is_known = matches!(
        words[..],
        ["\\set", "ON_ERROR_STOP"]
            | ["\\set", "ON_ERROR_STOP", _]
            | ["\\restrict" | "\\unrestrict", _]
    );
    // A further backslash starts another command, and backticks run a shell.
    if is_known && !line[1..].contains(['\\', '`']) {
        return Ok(());
    }
    Err(ToolError::invalid(format!(
        "{} is a command of psql, which the server does not run. Leave it out, or write it as SQL.",
        quoted(words[0]).replace("\\\\", "\\")
    )))
}

/// Whether a statement goes to Postgres. The call has a transaction of its own, in place of the script's.
fn is_to_run(head: &[String]) -> Result<bool> {
    let refused =
        |refusal, why: &str| Err(ToolError::refused(refusal, why).with(|it| it.has_advice = true));
    let mut words = words(head);
    if let [_, "WORK" | "TRANSACTION", ..] = words[..]
        && matches!(words[0], "BEGIN" | "COMMIT" | "END")
    {
        words.remove(1);
    }
    match &words[..] {
        ["BEGIN", modes @ ..] | ["START", "TRANSACTION", modes @ ..] => match modes {
            [] | ["READ", "WRITE"] | ["ISOLATION", "LEVEL", "READ", "COMMITTED"] => Ok(false),
            ["ISOLATION" | "READ" | "DEFERRABLE" | "NOT", ..] => refused(
                Refusal::TransactionControl,
                "transaction control is not allowed: the server begins the transaction, and cannot give it \
                 these modes. Write a plain BEGIN if the script can do without them.",
            ),
            // Postgres will name the mistake, such as a missing semicolon.
            _ => Ok(true),
        },
        ["COMMIT" | "END"]
        | ["COMMIT" | "END", "AND", "CHAIN"]
        | ["COMMIT" | "END", "AND", "NO", "CHAIN"] => Ok(false),
        ["ROLLBACK" | "ABORT" | "SAVEPOINT" | "RELEASE", ..]
        | ["COMMIT", "PREPARED", ..]
        | ["PREPARE", "TRANSACTION", _] => refused(
            Refusal::TransactionControl,
            "transaction control is not allowed, but for BEGIN and COMMIT: the whole script is one \
             transaction. To roll it back, pass dry_run. To go on after an error, use a DO block with EXCEPTION.",
        ),
        ["COPY", ..] => refused(
            Refusal::Copy,
            "COPY is not allowed. Write rows with INSERT, as pg_dump does with --inserts.",
        ),
        _ => Ok(true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_semicolon_outside_quotes_comments_parentheses_and_bodies_ends_a_statement() {
        let statements = [
            r"SELECT ';''\', U&';\0061', B'1', date';\'",
            r"SELECT E'\';''\\', e';' -- it's",
            "SELECT E'a' -- ;\n '\\';'",
            r#"SELECT 1 AS ";""'", 2 AS U&";""#,
            "SELECT $$;'$$, $a1$ $$; $a$ $a1$, $é$;$é$, $1, a$b$",
            "SELECT /* ; /* ; */ ' */ 1 +-- ;\r 2",
            "CREATE RULE r AS ON INSERT TO t DO (NOTIFY a; NOTIFY b;)",
            "create or replace function begin() returns int begin /**/ atomic
                select case when a then 1 end; select t.end, 1 AS case, 2 end; end",
            "CREATE PROCEDURE p() BEGIN ATOMIC END",
            "CREATE FUNCTION f(begin atomic) RETURNS int RETURN CASE WHEN a THEN 1 END",
            "SELECT begin atomic",
            "BEGIN UPDATE t SET a = 1",
            "SELECT 1)",
        ];
        for statement in statements {
            let cut = cut_script(&format!("{statement}\n;TABLE t")).unwrap();
            let expected = [statement.trim_end_matches(" -- it's"), "TABLE t"];
            assert_eq!(Vec::from_iter(cut.iter().map(Sql::as_str)), expected);
        }
    }

    #[test]
    fn what_the_call_does_itself_is_passed_over() {
        let script = "\u{feff}\\restrict k\n\\set ON_ERROR_STOP on\nbegin work;;\n-- One\nTABLE a; COMMIT AND CHAIN;
            END TRANSACTION; START TRANSACTION READ WRITE; /*\n*/ TABLE b;\ncommit;\n\\unrestrict k\n";
        for script in [script.into(), script.replace('\n', "\r\n")] {
            let cut = cut_script(&script).unwrap();
            let cut = Vec::from_iter(cut.iter().map(|sql| (sql.as_str(), sql.line())));
            assert_eq!(cut, [("TABLE a", Some(5)), ("TABLE b", Some(7))]);
        }
    }

    #[test]
    fn a_refusal_gives_the_line_of_its_cause() {
        let too_many = "TABLE t;".repeat(MOST_STATEMENTS);
        let cases = [
            ("SELECT\n'a;\n", "line 3: the string"),
            ("SELECT E'\\'", "line 2: the string"),
            ("SELECT \"a", "line 2: the quoted name"),
            ("DO $a$\n$A$", "line 2: the dollar quote"),
            ("/* /* */", "line 2: the comment"),
            ("SELECT\n(1, (2);\nTABLE t;", "line 3: the parenthesis"),
            ("CREATE PROCEDURE p()\nBEGIN ATOMIC TABLE t END;", "line 3: BEGIN ATOMIC"),
            ("SELECT 1\n\\gexec", r#"line 3: "\gexec" is a command of psql"#),
            ("\\set ON_ERROR_STOP on \\\\ TABLE t", "line 2: \"\\set\" is"),
            ("\\set ON_ERROR_STOP `id`", "line 2: \"\\set\" is"),
            ("\\set name 1", "line 2: \"\\set\" is"),
            ("TABLE t\n\\unrestrict k", "line 3: a semicolon"),
            ("BEGIN READ ONLY", "line 2: transaction control"),
            ("COMMIT PREPARED 'a'", "line 2: transaction control"),
            ("COPY t FROM stdin;\nit's\n\\.", "line 2: COPY"),
            (&too_many, "line 2: a script has at most"),
        ];
        for (rest, expected) in cases {
            let error = cut_script(&format!("TABLE t;\n{rest}")).unwrap_err();
            assert!(error.message.starts_with(expected), "{rest:.80}: {error}");
        }
    }
}
