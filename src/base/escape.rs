//! Text as the inside of a JSON string. Every byte of a result passes here.

/// Appends `text` as the inside of a JSON string. It works byte by byte, so text may come in
/// pieces and be checked for UTF-8 once, as a whole.
#[inline]
pub fn escape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = first_to_escape(text) {
        out.extend_from_slice(&text[..at]);
        match text[at] {
            byte @ (b'"' | b'\\') => out.extend_from_slice(&[b'\\', byte]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            byte => {
                let low = b"0123456789abcdef"[usize::from(byte % 16)];
                out.extend_from_slice(&[b'\\', b'u', b'0', b'0', b'0' + byte / 16, low]);
            }
        }
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

#[inline(always)]
fn first_to_escape(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    while text[at..].first_chunk().is_some_and(|word| first_in_word(word).is_none()) {
        at += 8;
    }
    let rest = text[at..].iter().position(|&byte| byte < b' ' || byte == b'"' || byte == b'\\');
    Some(at + rest?)
}

/// [`escape`] for compact JSON. It runs after Postgres has finished, so the caller waits for it,
/// and quotes are dense there: hence each step copies eight bytes, and keeps those before a quote.
pub fn quote(json: &[u8], out: &mut Vec<u8>) {
    let (mut read, mut written, mut room) = (0, 0, vec![0; 2 * json.len()]);
    while let Some(word) = json[read..].first_chunk()
        && let Some(copy) = room[written..].first_chunk_mut()
    {
        *copy = *word;
        let Some(plain) = first_in_word(word) else {
            (read, written) = (read + 8, written + 8);
            continue;
        };
        (copy[plain], room[written + plain + 1]) = (b'\\', word[plain]);
        (read, written) = (read + plain + 1, written + plain + 2);
    }
    out.extend_from_slice(&room[..written]);
    escape(&json[read..], out);
}

/// The first of eight bytes that a JSON string must escape.
#[inline(always)]
fn first_in_word(word: &[u8; 8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    let word = u64::from_le_bytes(*word);
    // Subtracting borrows from a byte's high bit if the byte is smaller.
    let control = word.wrapping_sub(ONES * 0x20);
    let quote = (word ^ (ONES * b'"' as u64)).wrapping_sub(ONES);
    let backslash = (word ^ (ONES * b'\\' as u64)).wrapping_sub(ONES);
    let marks = (control | quote | backslash) & !word & (ONES << 7);
    (marks != 0).then(|| marks.trailing_zeros() as usize / 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_survives_escaping() {
        let text: String = ('\0'..'\u{100}').collect();
        let mut out = vec![b'"'];
        escape(text.as_bytes(), &mut out);
        out.push(b'"');
        assert_eq!(serde_json::from_slice::<String>(&out).unwrap(), text);
    }
}
