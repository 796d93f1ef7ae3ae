//! The words of a name or a text.

/// Splits at punctuation, and inside `camelCase` and `APIKeys`, but not `URLs`.
pub fn split(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches(|next: char| !next.is_alphanumeric());
        let mut after_lowercase = false;
        let end = text.char_indices().find_map(|(at, next)| {
            let opens_word = || text[at..].chars().skip(1).take(2).filter(|it| it.is_lowercase());
            let ends = !next.is_alphanumeric()
                || next.is_uppercase() && (after_lowercase || at > 0 && opens_word().count() == 2);
            after_lowercase = next.is_lowercase();
            ends.then_some(at)
        });
        let word;
        (word, text) = text.split_at(end.unwrap_or(text.len()));
        (!word.is_empty()).then_some(word)
    })
}
