//! What makes a client start the server on a new login.

use std::path::Path;

use adaptive_pg_wire::Secret;
use serde_json::json;

use crate::base::NAME;
use crate::base::changes::Changes;

/// A variable keeps the password out of the list of processes.
const VARIABLE: &str = "AGENT_DSN";

/// How the server gets its connection string.
#[derive(Clone, Copy)]
pub enum EntryDsn<'a> {
    File(&'a Path),
    Inline(&'a Secret),
}

#[derive(Clone, Copy, Default)]
pub enum ClientKind {
    #[default]
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    VsCode,
}

impl ClientKind {
    pub const NAMES: &str = "claude-code, claude-desktop, cursor or vscode";

    pub fn named(name: &str) -> Option<Self> {
        match name {
            "claude-code" => Some(Self::ClaudeCode),
            "claude-desktop" => Some(Self::ClaudeDesktop),
            "cursor" => Some(Self::Cursor),
            "vscode" => Some(Self::VsCode),
            _ => None,
        }
    }

    pub fn introduction(self, dsn: EntryDsn) -> String {
        let file = match self {
            Self::ClaudeCode => return "This line adds the database to Claude Code:".into(),
            Self::ClaudeDesktop => "claude_desktop_config.json",
            Self::Cursor => "~/.cursor/mcp.json",
            Self::VsCode => "the mcp.json of your VS Code profile",
        };
        match dsn {
            EntryDsn::File(_) => format!("Add this to {file}:"),
            EntryDsn::Inline(_) => {
                format!("Add this to {file}, and keep it out of version control:")
            }
        }
    }

    pub fn entry(self, name: &str, dsn: EntryDsn, may_change: Changes) -> String {
        // An app that is started from the desktop lacks the shell's PATH.
        let program =
            std::env::current_exe().map_or(NAME.into(), |path| path.display().to_string());
        let (mut server, mut variable) = (json!({"command": program}), String::new());
        let mut arguments = match dsn {
            EntryDsn::File(path) => {
                vec!["serve".into(), "-dsn-file".into(), path.display().to_string()]
            }
            EntryDsn::Inline(dsn) => {
                server["env"] = json!({VARIABLE: dsn.expose()});
                variable = format!(" --env {VARIABLE}={}", for_shell(dsn.expose()));
                vec!["serve".into(), "-dsn-env".into(), VARIABLE.into()]
            }
        };
        let flags: &[&str] = match may_change {
            Changes::Nothing => &[],
            Changes::Rows => &["-write"],
            Changes::Structure => &["-ddl", "-bulk-rows", "100000"],
        };
        arguments.extend(flags.iter().map(ToString::to_string));
        server["args"] = json!(arguments);
        match self {
            Self::ClaudeCode => {
                let words = [&program].into_iter().chain(&arguments).map(|word| for_shell(word));
                format!("claude mcp add {name}{variable} -- {}", Vec::from_iter(words).join(" "))
            }
            Self::ClaudeDesktop | Self::Cursor => json!({"mcpServers": {name: server}}).to_string(),
            Self::VsCode => {
                server["type"] = "stdio".into();
                json!({"servers": {name: server}}).to_string()
            }
        }
    }
}

/// One word of a POSIX shell, or on Windows of cmd.exe and PowerShell, which have only double quotes in common.
pub fn for_shell(text: &str) -> String {
    match text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte)) {
        true => text.into(),
        false if cfg!(windows) => format!("\"{}\"", text.replace('"', "\"\"")),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
