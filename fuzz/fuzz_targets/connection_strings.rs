//! A refusal is one line and never quotes a password, even one that was pasted in unescaped.
//! Escaped values come through unchanged, and alike in both forms. Nothing connects.
//!
//! Input: text that serves as a whole string, as a password, and, split at `|`, as a user,
//! a database and options.
#![no_main]

use adaptive_pg_fuzz::no_files;
use adaptive_pg_wire::Config;

/// Stands for each `*` in a password. No message has a reason of its own to say it.
const CANARY: &str = "canary";

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err(refusal) = parse(text) {
        assert!(!refusal.contains(char::is_control), "{refusal:?}");
    }

    let password = text.replace('*', CANARY);
    for dsn in [
        format!("postgres://app:{password}@db.invalid/shop"),
        format!("postgres://db.invalid/shop?password={password}"),
        format!("host=db.invalid password={password} user=app"),
        format!("host=db.invalid password='{password}' user=app"),
    ] {
        assert!(!parse(&dsn).is_err_and(|refusal| refusal.contains(CANARY)), "{dsn}");
    }

    if let [user, database, options] = text.splitn(3, '|').collect::<Vec<_>>()[..] {
        both_forms_agree(user, database, options);
    }
});

fn both_forms_agree(user: &str, database: &str, options: &str) {
    let [u, d, o] = [user, database, options]
        .map(|value| value.bytes().map(|byte| format!("%{byte:02x}")).collect::<String>());
    let url = parse(&format!("postgres://{u}@db.invalid/{d}?options={o}"));
    let [u, d, o] =
        [user, database, options].map(|value| value.replace('\\', r"\\").replace('\'', r"\'"));
    let pairs = parse(&format!("host=db.invalid user='{u}' dbname='{d}' options='{o}'"));
    assert_eq!(format!("{url:?}"), format!("{pairs:?}"));
    match url {
        Ok(config) => {
            assert!(user.is_empty() || config.user() == user);
            assert!(database.is_empty() || config.database() == database);
        }
        // A NUL cannot be sent, and the others may be settings that slipped into a value.
        Err(_) => assert!([user, database, options].concat().contains(['\0', '=', ':'])),
    }
}

fn parse(dsn: &str) -> Result<Config, String> {
    Config::parse_with(dsn, no_files).map_err(|error| error.to_string())
}
