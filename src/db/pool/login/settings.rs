//! The connection string's settings that a session does not keep by itself.
//!
//! Behind a pooler, startup parameters such as `PGTZ` become plain `SET`s, which our reset erases,
//! and the pooler then forgets them. So each call makes them again, for its transaction only, which
//! leaves nothing to the pooler's other clients.

use adaptive_pg_wire::{self as wire, Outbox};

use crate::base::NAME;
use crate::db::pipeline::{SIGNATURE, send_with};
use crate::db::pool::login::probe::ServerTraits;

const SEARCH_PATH: &str = "search_path";
/// What a pooler can pass on from a startup message. It refuses or ignores the rest, for psql too.
const PASSED_ON: [&str; 6] = [
    "application_name",
    "datestyle",
    "intervalstyle",
    SEARCH_PATH,
    "standard_conforming_strings",
    "timezone",
];

pub(in crate::db) struct SessionSettings {
    direct: Vec<(&'static str, String)>,
    /// The settings to repeat behind a pooler. Of two with one name, the later wins.
    pooled: Vec<(&'static str, String)>,
    /// Whether the connection string has an `application_name` of its own.
    pub names_application: bool,
}

impl SessionSettings {
    pub fn new(config: &wire::Config) -> Self {
        let direct = Vec::from_iter(config.search_path().map(|path| (SEARCH_PATH, path.into())));
        // Postgres, too, applies `options` before the other parameters.
        let options = config.session_settings().filter(|(name, _)| *name == "options");
        let options = options.flat_map(|(_, options)| settings_in(options));
        let others = config.session_settings().map(|(name, value)| (name.into(), value.into()));
        let pooled = options.chain(others).filter_map(|(name, value)| {
            Some((*PASSED_ON.iter().find(|known| known.eq_ignore_ascii_case(&name))?, value))
        });
        let pooled = Vec::from_iter(pooled.chain(direct.clone()));
        let names_application =
            pooled.iter().any(|(name, value)| *name == "application_name" && value != NAME);
        Self { pooled, direct, names_application }
    }

    fn settings(&self, server: ServerTraits) -> &[(&'static str, String)] {
        if server.is_pooler { &self.pooled } else { &self.direct }
    }

    /// What each call sets `wanted` to, if it does.
    pub fn value_of(&self, wanted: &str, server: ServerTraits) -> Option<&str> {
        let (_, value) = self.settings(server).iter().rfind(|(name, _)| *name == wanted)?;
        Some(value)
    }

    /// Queues the settings, inside a transaction.
    pub fn queue(&self, outbox: &mut Outbox, server: ServerTraits) {
        for (name, value) in self.settings(server) {
            let sql = format!("SELECT pg_catalog.set_config('{name}', $1, true){SIGNATURE}");
            send_with(outbox, &sql, &[Some(value)]);
        }
    }
}

/// The `-c name=value` and `--name=value` of `options`, where a backslash escapes a space.
fn settings_in(options: &str) -> Vec<(String, String)> {
    let (mut words, mut word, mut letters) = (Vec::new(), String::new(), options.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => word.extend(letters.next()),
            _ if letter.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(letter),
        }
    }
    words.push(word);
    let setting = |word: &String| {
        let word = word.strip_prefix("--").or(word.strip_prefix("-c")).unwrap_or(word);
        word.split_once('=').map(|(name, value)| (name.replace('-', "_"), value.into()))
    };
    words.iter().filter_map(setting).collect()
}
