//! The decoder gives the same messages however the bytes are chunked and whichever fields are
//! left unread, and it does not wait for a value over the limit.
//!
//! Input: a byte for the limit, three for the sizes of the chunks, then what a server sends.
#![no_main]

use adaptive_pg_wire::{Decoder, Error, Field, Message};

#[derive(Debug, PartialEq)]
enum Event {
    Message(Message),
    Null,
    Value(Vec<u8>),
    TooLarge(usize),
    Refused(String),
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [limit, a, b, c, stream @ ..] = input else { return };
    let limit = usize::from(*limit);
    let whole = decode(stream, &[usize::MAX], Some(limit));
    let sizes = [a, b, c].map(|&size| usize::from(size) + 1);
    assert_eq!(decode(stream, &sizes, Some(limit)), whole);

    // Without the fields, a broken one goes unnoticed and more messages may follow.
    let mut messages = whole;
    messages.retain(|event| matches!(event, Event::Message(_)));
    assert!(decode(stream, &sizes, None).starts_with(&messages));
});

/// Reads fields only if there is a `limit` for them.
fn decode(mut stream: &[u8], sizes: &[usize], limit: Option<usize>) -> Vec<Event> {
    let (mut decoder, mut events, mut fields) = (Decoder::default(), Vec::new(), 0);
    let mut sizes = sizes.iter().cycle();
    loop {
        match next(&mut decoder, &mut fields, limit) {
            Ok(Some(event)) => events.push(event),
            Ok(None) if stream.is_empty() => return events,
            Ok(None) => {
                let size = stream.len().min(*sizes.next().unwrap());
                decoder.input().extend_from_slice(stream.split_off(..size).unwrap());
            }
            Err(error) => {
                events.push(Event::Refused(error.to_string()));
                return events;
            }
        }
    }
}

fn next(
    decoder: &mut Decoder,
    fields: &mut usize,
    limit: Option<usize>,
) -> Result<Option<Event>, Error> {
    let Some(limit) = limit.filter(|_| *fields > 0) else {
        let message = decoder.message()?;
        if let Some(Message::DataRow { fields: announced }) = message {
            *fields = announced;
        }
        return Ok(message.map(Event::Message));
    };
    let event = match decoder.field(limit)? {
        None => {
            assert!(decoder.input().len() < 4 + limit, "it buffers a value over the limit");
            return Ok(None);
        }
        Some(Field::Null) => Event::Null,
        Some(Field::Value(value)) => {
            assert!(value.len() <= limit);
            Event::Value(value.into())
        }
        Some(Field::Clipped(..)) => unreachable!("nothing asks for a clip"),
        Some(Field::TooLarge(length)) => {
            assert!(length > limit);
            Event::TooLarge(length)
        }
    };
    *fields -= 1;
    Ok(Some(event))
}
