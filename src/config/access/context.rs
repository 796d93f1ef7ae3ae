//! A caller's `context`: settings for row security, whose values the model never supplies.

use crate::config::yaml::reader::Field;

#[derive(Clone, Debug, PartialEq)]
pub enum ContextSource {
    /// In lower case.
    Header(String),
    /// The path to it in the token.
    Claim(Vec<String>),
    Value(String),
}

pub const NAME: &str =
    "a setting's name with a dot, such as app.tenant, that does not start with `apm.`";

/// Without a dot it could be one of Postgres's own settings. Postgres ignores the case.
pub fn name(text: &str) -> Option<String> {
    let is_word = |word: &str| {
        word.starts_with(|c: char| !c.is_ascii_digit())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let text = text.to_ascii_lowercase();
    (text.contains('.') && text.split('.').all(is_word) && !text.starts_with("apm."))
        .then_some(text)
}

pub fn read(field: &Field, signs_in: bool) -> Option<Vec<(String, ContextSource)>> {
    let mut context: Vec<(String, _)> = Vec::new();
    for (key, field) in field.entries()? {
        let name = name(key).or_else(|| field.refuse(format_args!("needs {NAME}")))?;
        if context.iter().any(|(known, _)| *known == name) {
            field.fault("is repeated in another case; keep one");
        }
        // In a fixed order, so that moving a line does not take a caller's records away.
        let place = context.partition_point(|(known, _)| *known < name);
        context.insert(place, (name, source(&field, signs_in)?));
    }
    Some(context)
}

fn source(field: &Field, signs_in: bool) -> Option<ContextSource> {
    const KEYS: [&str; 3] = ["header", "claim", "value"];
    let keys = field.keys(&KEYS)?;
    match KEYS.map(|key| keys.optional(key)) {
        [Some(header), None, None] => {
            header.parse("a header's name, such as X-Tenant, and not Authorization", |text| {
                let name = hyper::header::HeaderName::try_from(text).ok()?;
                (name != "authorization").then(|| ContextSource::Header(name.as_str().into()))
            })
        }
        [None, Some(claim), None] if signs_in => {
            claim.one_or_more(Field::text).map(ContextSource::Claim)
        }
        [None, Some(claim), None] => {
            claim.refuse("needs a caller with `oidc`; use `header` or `value`")
        }
        [None, None, Some(value)] => value.prose().map(ContextSource::Value),
        _ => field.refuse("must have one of `header`, `claim` and `value`"),
    }
}
