//! The `host=db user=app` form.

use super::entry::{self, Place};
use super::{DsnError, Settings};

const ADVICE: &str = "write postgres://user:password@host/database or keyword=value pairs, \
                      with single quotes around a value that holds a space";

pub(super) fn parse(text: &str, settings: &mut Settings) -> Result<(), DsnError> {
    let mut place = Place { position: 0, may_be_password: false, advice: ADVICE };
    let mut rest = text.trim_ascii_start();
    while !rest.is_empty() {
        place.position += 1;
        let (name, after) = rest
            .split_once('=')
            .filter(|(name, _)| name.split_ascii_whitespace().nth(1).is_none())
            .ok_or_else(|| DsnError::new(format!("{place} has no \"=\"; {ADVICE}")))?;
        let (value, after) = value(after.trim_ascii_start())
            .ok_or_else(|| DsnError::new(format!("{place} lacks its closing quote")))?;
        entry::store(settings, name.trim_ascii_end(), value, place)?;
        place.may_be_password |= name.contains("password");
        rest = after.trim_ascii_start();
    }
    Ok(())
}

/// The value at the start of `text`, and what follows it. `None` if a quote stays open.
fn value(text: &str) -> Option<(String, &str)> {
    let quoted = text.starts_with('\'');
    let mut rest = text[usize::from(quoted)..].chars();
    let mut value = String::new();
    loop {
        match rest.next() {
            None if quoted => return None,
            None => break,
            Some('\\') => value.extend(rest.next()),
            Some('\'') if quoted => break,
            Some(space) if space.is_ascii_whitespace() && !quoted => break,
            Some(other) => value.push(other),
        }
    }
    Some((value, rest.as_str()))
}
