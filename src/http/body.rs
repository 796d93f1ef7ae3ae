//! A response's body: one message, or a stream of events when a question precedes the answer.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::activity::OpenRequest;
use crate::mcp::{Payload, Reply};

#[derive(Default)]
pub struct Content {
    /// Handed over in pieces, so that it counts as unfinished while the client is slow.
    unsent: Payload,
    /// Of a lone message.
    length: usize,
    /// Dropping it, as a client that hangs up does, cancels the call.
    events: Option<mpsc::Receiver<Reply>>,
    in_flight: Vec<OwnedSemaphorePermit>,
}

impl Content {
    pub fn message(reply: Reply) -> Self {
        let Reply { json, in_flight, .. } = reply;
        Self { length: json.measure(), unsent: json, events: None, in_flight }
    }

    pub fn events(first: Reply, rest: mpsc::Receiver<Reply>) -> Self {
        Self { unsent: event(first.json), events: Some(rest), ..Self::default() }
    }
}

fn event(json: Payload) -> Payload {
    Payload::default().with("data: ").then(json).with("\n\n")
}

pub struct Body {
    content: Content,
    request: OpenRequest,
}

impl Body {
    pub fn new(content: Content, request: OpenRequest) -> Self {
        request.waits_for_client(true);
        Self { content, request }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let Self { content: Content { unsent, events, in_flight, .. }, request } = &mut *self;
        if unsent.is_empty()
            && let Some(events) = events
        {
            request.waits_for_client(false);
            if let Some(reply) = ready!(events.poll_recv(context)) {
                (*unsent, *in_flight) = (event(reply.json), reply.in_flight);
            }
        }
        request.waits_for_client(true);
        Poll::Ready(unsent.piece().map(|piece| Ok(Frame::data(piece.into()))))
    }

    fn size_hint(&self) -> SizeHint {
        match self.content.events {
            Some(_) => SizeHint::default(),
            None => SizeHint::with_exact(self.content.length as u64),
        }
    }
}
