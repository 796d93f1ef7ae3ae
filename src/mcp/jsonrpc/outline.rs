//! Finds the id of a request that is too large or too broken to parse. A client waits for ever on a
//! request whose error does not name it.

use super::id::Id;
use super::message::Message;
use crate::base::json::Json;

/// An envelope without its `params` is far shorter.
const LONGEST: usize = 4096;

/// The top level of a message that arrives in pieces, with everything inside its members left out.
#[derive(Default)]
pub struct Outline {
    kept: Vec<u8>,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl Outline {
    pub fn of(start: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.extend(start);
        outline
    }

    pub fn extend(&mut self, piece: &[u8]) {
        for &byte in piece {
            let depth_before = self.depth;
            match (self.is_in_string, byte) {
                (true, _) if self.is_escaped => self.is_escaped = false,
                (true, b'\\') => self.is_escaped = true,
                (_, b'"') => self.is_in_string = !self.is_in_string,
                (false, b'{' | b'[') => self.depth += 1,
                (false, b'}' | b']') => self.depth = self.depth.saturating_sub(1),
                (false, _) if byte.is_ascii_whitespace() => continue,
                _ => {}
            }
            if depth_before.min(self.depth) <= 1 && self.kept.len() <= LONGEST {
                self.kept.push(byte);
            }
        }
    }

    /// `None` unless the envelope is whole and a request's. The id of a response is one of ours, and an
    /// error under it could end another call of the client's.
    pub fn request_id(&self) -> Option<Id> {
        match Message::read(Json::parse(&self.kept).ok()?).ok()? {
            Message::Request(request) => Some(request.id),
            _ => None,
        }
    }
}
