//! What makes a client start the server on a new login.

use adaptive_pg_wire::Secret;
use serde_json::json;

use crate::base::NAME;

/// A variable keeps the password out of the list of processes.
const VARIABLE: &str = "AGENT_DSN";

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

    pub fn introduction(self) -> String {
        let file = match self {
            Self::ClaudeCode => return "This line adds the database to Claude Code:".into(),
            Self::ClaudeDesktop => "claude_desktop_config.json",
            Self::Cursor => "~/.cursor/mcp.json",
            Self::VsCode => "the mcp.json of your VS Code profile",
        };
        format!("Add this to {file}, and keep it out of version control:")
    }

    pub fn entry(self, name: &str, dsn: &Secret, writes: bool) -> String {
        // An app that is started from the desktop lacks the shell's PATH.
        let program =
            std::env::current_exe().map_or(NAME.into(), |path| path.display().to_string());
        let arguments = &["serve", "-dsn-env", VARIABLE, "-write"][..3 + usize::from(writes)];
        let mut server =
            json!({"command": program, "args": arguments, "env": {VARIABLE: dsn.expose()}});
        match self {
            Self::ClaudeCode => {
                let [dsn, program] = [dsn.expose(), &program].map(for_shell);
                format!(
                    "claude mcp add {name} --env {VARIABLE}={dsn} -- {program} {}",
                    arguments.join(" ")
                )
            }
            Self::ClaudeDesktop | Self::Cursor => json!({"mcpServers": {name: server}}).to_string(),
            Self::VsCode => {
                server["type"] = "stdio".into();
                json!({"servers": {name: server}}).to_string()
            }
        }
    }
}

/// One word of a POSIX shell.
pub fn for_shell(text: &str) -> String {
    match text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte)) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
