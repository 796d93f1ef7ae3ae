//! Where the operating system expects this program to keep a user's files.
//!
//! Only the environment says where those are. A service that is started without a home has none.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use super::NAME;

/// How each system names one kind of folder.
struct Convention {
    /// Whoever sets this is heeded on every system.
    xdg_variable: &'static str,
    windows_variable: &'static str,
    under_windows_profile: &'static str,
    under_unix_home: &'static str,
}

const CONFIG: Convention = Convention {
    xdg_variable: "XDG_CONFIG_HOME",
    windows_variable: "APPDATA",
    under_windows_profile: r"AppData\Roaming",
    under_unix_home: ".config",
};

const STATE: Convention = Convention {
    xdg_variable: "XDG_STATE_HOME",
    windows_variable: "LOCALAPPDATA",
    under_windows_profile: r"AppData\Local",
    under_unix_home: ".local/state",
};

/// For settings, such as `~/.config/adaptive-pg-mcp`. It may not exist yet.
pub fn config() -> Option<PathBuf> {
    CONFIG.folder(env::consts::OS, |name| env::var_os(name))
}

/// For what has to outlive the process, such as `~/.local/state/adaptive-pg-mcp`. It may not exist yet.
pub fn state() -> Option<PathBuf> {
    STATE.folder(env::consts::OS, |name| env::var_os(name))
}

impl Convention {
    fn folder(&self, system: &str, variable: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
        let path = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
        // A system account's home is often `/nonexistent`, which must not be made.
        let under = |home, rest| Some(path(home).filter(|home| home.is_dir())?.join(rest));
        let usual = || match system {
            // A client passes only some of its variables on to a server.
            "windows" => path(self.windows_variable)
                .or_else(|| under("USERPROFILE", self.under_windows_profile)),
            "macos" => under("HOME", "Library/Application Support"),
            _ => under("HOME", self.under_unix_home),
        };
        Some(path(self.xdg_variable).or_else(usual)?.join(NAME))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_system_has_its_own_state_folder() {
        let home = env::temp_dir();
        for (system, set, expected) in [
            ("linux", &["HOME"][..], Some(".local/state")),
            ("macos", &["HOME"], Some("Library/Application Support")),
            ("macos", &["HOME", "XDG_STATE_HOME"], Some("")),
            ("windows", &["USERPROFILE", "LOCALAPPDATA"], Some("")),
            ("windows", &["USERPROFILE", "APPDATA"], Some(r"AppData\Local")),
            ("windows", &["HOME"], None),
        ] {
            let found = STATE.folder(system, |name| set.contains(&name).then(|| (&home).into()));
            assert_eq!(found, expected.map(|it| home.join(it).join(NAME)), "{system} {set:?}");
        }
    }
}
