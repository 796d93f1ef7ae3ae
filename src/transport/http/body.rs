//! A response's body: one message, a stream of events when something precedes the answer, or a file.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use tokio::fs::File;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::{Instant, Sleep, sleep};

use super::activity::OpenRequest;
use crate::mcp::{Payload, Reply};

/// A person may think for minutes, and proxies and clients give up on a stream that stays silent.
const KEEP_ALIVE: Duration = Duration::from_secs(5);
const PIECE_OF_A_FILE: usize = 64 << 10;

#[derive(Default)]
pub struct Content {
    /// hyper gets this in pieces, so that the request counts as open while a slow client reads.
    unsent: Payload,
    /// The length of a lone message. A stream of events has none.
    length: usize,
    /// When the client hangs up, hyper drops this receiver, which cancels the call.
    events: Option<Events>,
    file: Option<File>,
    in_flight: Vec<OwnedSemaphorePermit>,
}

struct Events {
    replies: mpsc::Receiver<Reply>,
    silence: Pin<Box<Sleep>>,
}

impl Content {
    pub fn message(reply: Reply) -> Self {
        let Reply { json, in_flight, .. } = reply;
        Self { length: json.measure(), unsent: json, in_flight, ..Self::default() }
    }

    pub fn file(file: File, length: usize) -> Self {
        Self { length, file: Some(file), ..Self::default() }
    }

    pub fn events(first: Option<Reply>, rest: mpsc::Receiver<Reply>) -> Self {
        let events = Events { replies: rest, silence: Box::pin(sleep(KEEP_ALIVE)) };
        Self {
            unsent: first.map(|it| event(it.json)).unwrap_or_default(),
            events: Some(events),
            ..Self::default()
        }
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
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, io::Error>>> {
        let Self { content: Content { unsent, events, in_flight, file, .. }, request } = &mut *self;
        if let Some(file) = file {
            let mut piece = vec![0; PIECE_OF_A_FILE];
            let mut buffer = ReadBuf::new(&mut piece);
            ready!(Pin::new(file).poll_read(context, &mut buffer))?;
            let length = buffer.filled().len();
            piece.truncate(length);
            request.waits_for_client(true);
            return Poll::Ready((length > 0).then(|| Ok(Frame::data(piece.into()))));
        }
        if unsent.is_empty()
            && let Some(events) = events
        {
            request.waits_for_client(false);
            match events.replies.poll_recv(context) {
                Poll::Ready(Some(reply)) => {
                    (*unsent, *in_flight) = (event(reply.json), reply.in_flight);
                }
                Poll::Ready(None) => {}
                Poll::Pending => {
                    ready!(events.silence.as_mut().poll(context));
                    events.silence.as_mut().reset(Instant::now() + KEEP_ALIVE);
                    // A line that starts with a colon is a comment, which clients skip.
                    *unsent = Payload::default().with(": keep-alive\n\n");
                }
            }
        }
        request.waits_for_client(true);
        Poll::Ready(unsent.piece().map(|piece| Ok(Frame::data(piece.into()))))
    }

    fn is_end_stream(&self) -> bool {
        self.content.length == 0 && self.content.events.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.content.events {
            Some(_) => SizeHint::default(),
            None => SizeHint::with_exact(self.content.length as u64),
        }
    }
}
