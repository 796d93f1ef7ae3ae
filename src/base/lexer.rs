//! Divides SQL text into tokens as Postgres does, as far as it takes to tell code from quotes and comments.
//!
//! It serves to cut a script and to give advice. No guard may rest on it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A keyword, or a name without quotes.
    Word,
    QuotedName,
    /// A string in single quotes or dollar quotes.
    Text,
    /// Any other single character.
    Symbol,
    /// A psql command: a backslash and the rest of its line.
    PsqlCommand,
    /// A quote or comment that lasts to the end of the text. This holds what to call it.
    Unclosed(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'t> {
    pub kind: Kind,
    pub text: &'t str,
    /// The byte of the whole text at which it starts.
    pub start: usize,
}

impl Token<'_> {
    /// Whether it is this keyword or symbol.
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// The name that it is, without its quotes.
    pub fn name(&self) -> Option<String> {
        match self.kind {
            Kind::Word => Some(self.text.into()),
            Kind::QuotedName => Some(self.text[1..self.text.len() - 1].replace("\"\"", "\"")),
            _ => None,
        }
    }

    /// The value of a string in plain single quotes.
    pub fn string(&self) -> Option<String> {
        let inner = self.text.strip_prefix('\'')?.strip_suffix('\'')?;
        (self.kind == Kind::Text).then(|| inner.replace("''", "'"))
    }
}

/// The tokens of `text`, without its spaces and comments.
pub fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        while end < text.len() {
            let (start, (kind, length)) = (end, first(&text[end..]));
            end += length;
            if let Some(kind) = kind {
                return Some(Token { kind, text: &text[start..end], start });
            }
        }
        None
    })
}

/// The kind and the length of what `text` starts with. A space or a comment has no kind.
fn first(text: &str) -> (Option<Kind>, usize) {
    let closed = |kind, length: Option<usize>, name| match length {
        Some(length) => (kind, length),
        None => (Some(Kind::Unclosed(name)), text.len()),
    };
    match text.as_bytes() {
        [byte, ..] if is_space(*byte) => (None, 1),
        [b'-', b'-', ..] => (None, line_length(text)),
        [b'/', b'*', ..] => closed(None, comment_length(text), "comment"),
        [b'"', ..] => closed(Some(Kind::QuotedName), quote_length(text, false), "quoted name"),
        [b'\'', ..] => closed(Some(Kind::Text), quote_length(text, false), "string"),
        [b'e' | b'E', b'\'', ..] => closed(Some(Kind::Text), escape_string_length(text), "string"),
        [b'$', ..] => dollar_tag(text).map_or((Some(Kind::Symbol), 1), |tag| {
            let length = text[tag.len()..].find(tag).map(|body| body + 2 * tag.len());
            closed(Some(Kind::Text), length, "dollar quote")
        }),
        [b'\\', ..] => (Some(Kind::PsqlCommand), line_length(text)),
        [byte, ..] if is_letter(*byte) => {
            let is_in_word = |byte: &u8| is_letter(*byte) || matches!(byte, b'0'..=b'9' | b'$');
            (Some(Kind::Word), text.bytes().take_while(is_in_word).count())
        }
        _ => (Some(Kind::Symbol), 1),
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Postgres takes every character outside ASCII for a letter.
fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || !byte.is_ascii()
}

fn line_length(text: &str) -> usize {
    text.find(['\n', '\r']).unwrap_or(text.len())
}

/// Comments nest, so `/* a /* b */ c */` is one.
fn comment_length(text: &str) -> Option<usize> {
    let (mut depth, mut at) = (1_usize, 2);
    while depth > 0 {
        (depth, at) = match text.as_bytes().get(at..at + 2)? {
            b"/*" => (depth + 1, at + 2),
            b"*/" => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    Some(at)
}

/// `text` starts with the quote, which stands for itself where it is doubled.
fn quote_length(text: &str, has_escapes: bool) -> Option<usize> {
    let (bytes, mut at) = (text.as_bytes(), 1);
    loop {
        at += match *bytes.get(at)? {
            b'\\' if has_escapes => 2,
            byte if byte != bytes[0] => 1,
            _ if bytes.get(at + 1) == Some(&bytes[0]) => 2,
            _ => return Some(at + 1),
        };
    }
}

/// A string may go on in a further pair of quotes on a later line, where the `E` still holds.
fn escape_string_length(text: &str) -> Option<usize> {
    let mut quote = 1;
    loop {
        let end = quote + quote_length(&text[quote..], true)?;
        quote = end;
        loop {
            quote += match text.as_bytes()[quote..] {
                [byte, ..] if is_space(byte) => 1,
                [b'-', b'-', ..] => line_length(&text[quote..]),
                [b'\'', ..] if text[end..quote].contains(['\n', '\r']) => break,
                _ => return Some(end),
            };
        }
    }
}

/// The `$$` or `$name$` that `text` starts with. `$1` is a parameter.
fn dollar_tag(text: &str) -> Option<&str> {
    let is_in_name = |&(at, byte): &(usize, u8)| is_letter(byte) || at > 0 && byte.is_ascii_digit();
    let length = text.bytes().skip(1).enumerate().take_while(is_in_name).count();
    text[1 + length..].starts_with('$').then(|| &text[..length + 2])
}
