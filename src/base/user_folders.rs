//! Where the operating system expects this program to keep a user's files.
//!
//! Only the environment says where those are. A service that is started without a home has none.

use std::env;
use std::path::PathBuf;

use super::NAME;

/// For settings, such as `~/.config/adaptive-pg-mcp`. It may not exist yet.
pub fn config() -> Option<PathBuf> {
    folder("XDG_CONFIG_HOME", "APPDATA", ".config")
}

/// For what has to outlive the process, such as `~/.local/state/adaptive-pg-mcp`. It may not exist yet.
pub fn state() -> Option<PathBuf> {
    folder("XDG_STATE_HOME", "LOCALAPPDATA", ".local/state")
}

fn folder(xdg_variable: &str, windows_variable: &str, under_home: &str) -> Option<PathBuf> {
    let path = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let usual = || match cfg!(windows) {
        true => path(windows_variable),
        // A system account's home is often `/nonexistent`, which must not be made.
        false => Some(path("HOME").filter(|home| home.is_dir())?.join(under_home)),
    };
    Some(path(xdg_variable).or_else(usual)?.join(NAME))
}
