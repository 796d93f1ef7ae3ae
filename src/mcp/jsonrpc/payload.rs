//! A message's JSON on its way out. It is kept in parts and put together piece by piece, so a
//! large result is held once, and is quoted while the client reads the piece before.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::base::escape::quote;

/// Half of what a pipe holds, so that the writer and the reader work at the same time.
const PIECE: usize = 32 * 1024;

#[derive(Default)]
pub struct Payload(VecDeque<Part>);

struct Part {
    json: Bytes,
    /// It goes out as the inside of a JSON string.
    is_quoted: bool,
}

impl Payload {
    pub fn with(mut self, json: impl Into<Bytes>) -> Self {
        self.0.push_back(Part { json: json.into(), is_quoted: false });
        self
    }

    /// `json` must be compact: of all that a string escapes, it holds only `"` and `\`.
    pub fn with_quoted(mut self, json: Bytes) -> Self {
        self.0.push_back(Part { json, is_quoted: true });
        self
    }

    pub fn then(mut self, mut rest: Self) -> Self {
        self.0.append(&mut rest.0);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bytes of all pieces together, which takes a pass over the quoted parts.
    pub fn measure(&self) -> usize {
        let escapes = |json: &[u8]| json.iter().filter(|&&b| b == b'"' || b == b'\\').count();
        let len = |Part { json, is_quoted }: &Part| match is_quoted {
            true => json.len() + escapes(json),
            false => json.len(),
        };
        self.0.iter().map(len).sum()
    }

    /// Takes the next piece. A small message is one.
    pub fn piece(&mut self) -> Option<Vec<u8>> {
        let mut piece = Vec::new();
        while piece.len() < PIECE
            && let Some(Part { json, is_quoted }) = self.0.front_mut()
        {
            let next = json.split_to(json.len().min(PIECE - piece.len()));
            match is_quoted {
                true => quote(&next, &mut piece),
                false => piece.extend_from_slice(&next),
            }
            self.0.pop_front_if(|part| part.json.is_empty());
        }
        (!piece.is_empty()).then_some(piece)
    }

    pub fn into_vec(mut self) -> Vec<u8> {
        std::iter::from_fn(|| self.piece()).collect::<Vec<_>>().concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_survives_being_quoted_in_pieces() {
        for repeats in [0, 1, 2, 3, 4, PIECE] {
            let json = serde_json::json!(["\"".repeat(repeats), "é\n".repeat(repeats)]).to_string();
            let payload = Payload::default().with("\"").with_quoted(json.clone().into()).with("\"");
            let (len, bytes) = (payload.measure(), payload.into_vec());
            assert_eq!(serde_json::from_slice::<String>(&bytes).unwrap(), json);
            assert_eq!(len, bytes.len());
        }
    }
}
