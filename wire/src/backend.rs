//! Decodes the messages that a server sends: headers first, then as much body as is safe. No I/O.

#[cfg(test)]
mod tests;

use bytes::{Buf, BytesMut};

use crate::{Error, ServerError};

const HEADER: usize = 5;
/// What is kept of errors, notices and settings, whose length SQL controls.
const PREFIX: usize = 8 * 1024;
/// Holds the description of 1664 columns or of 65535 parameters.
const MAX_DESCRIPTION: usize = 512 * 1024;
const MALFORMED: Error = Error::Protocol("a message is malformed");

/// One message from the server, under its name in the protocol.
#[derive(Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Message {
    Authentication(Authentication),
    BackendKeyData {
        pid: i32,
        key: Vec<u8>,
    },
    NegotiateProtocolVersion,
    ParameterStatus {
        name: String,
        value: String,
    },
    ReadyForQuery,
    ParseComplete,
    BindComplete,
    CloseComplete,
    /// The type OID of each parameter.
    ParameterDescription(Vec<u32>),
    RowDescription(Vec<Column>),
    NoData,
    /// The start of a row. Its fields are read one by one; those left unread are skipped.
    DataRow {
        fields: usize,
    },
    /// The command tag, such as `UPDATE 3`.
    CommandComplete(String),
    PortalSuspended,
    EmptyQueryResponse,
    /// Any message of the `COPY` subprotocol. Its body is skipped.
    Copy,
    /// Its body is skipped.
    NotificationResponse,
    NoticeResponse(Box<ServerError>),
    ErrorResponse(Box<ServerError>),
}

/// A step of authentication.
#[derive(Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Authentication {
    Ok,
    CleartextPassword,
    Md5Password {
        salt: [u8; 4],
    },
    Sasl {
        mechanisms: Vec<String>,
    },
    SaslContinue(Vec<u8>),
    SaslFinal(Vec<u8>),
    /// GSSAPI, SSPI or another method, by its code.
    Other(u32),
}

/// A column of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// Its name, which another column may share.
    pub name: String,
    /// The OID of its type; for a domain, of the base type.
    pub type_oid: u32,
    /// The OID of the table or view that it comes straight from, or 0 for an expression.
    pub table_oid: u32,
    /// Its number in that table, or 0 for an expression. A system column's is negative.
    pub number: i16,
}

/// A field of a row.
#[derive(Debug, PartialEq, Eq)]
pub enum Field<'a> {
    /// SQL NULL.
    Null,
    /// The value, as the server printed it.
    Value(&'a [u8]),
    /// The announced length of a value over the limit. The value is skipped, never buffered.
    TooLarge(usize),
    /// The start of a value that is longer than [`Decoder::clip`] allows, and its whole length.
    /// The rest is skipped.
    Clipped(&'a [u8], usize),
}

/// Turns bytes into messages, however they are chunked.
///
/// Call [`Decoder::message`], and after a `DataRow` [`Decoder::field`] once per field. When either
/// returns `None`, append more bytes to [`Decoder::input`] and call it again.
#[derive(Debug, Default)]
pub struct Decoder {
    input: BytesMut,
    /// Bytes of the input that are read or passed over. They need not have arrived yet.
    skip: usize,
    /// What is left of the current row, after `skip`.
    row_bytes: usize,
    row_fields: usize,
    clip: Option<usize>,
}

/// A field whose value, if it has one within the limit, is the last that was read.
#[derive(Clone, Copy)]
pub(crate) enum Arrived {
    Null,
    Value(usize),
    TooLarge(usize),
    Clipped { kept: usize, length: usize },
}

impl Decoder {
    /// The buffer to append received bytes to.
    pub fn input(&mut self) -> &mut BytesMut {
        let dropped = self.skip.min(self.input.len());
        self.input.advance(dropped);
        self.skip -= dropped;
        &mut self.input
    }

    /// From now on, only this many bytes are kept of each value.
    pub fn clip(&mut self, bytes: Option<usize>) {
        self.clip = bytes;
    }

    /// The next message, or `None` until more bytes arrive.
    pub fn message(&mut self) -> Result<Option<Message>, Error> {
        if let Some(fields) = self.row() {
            return Ok(Some(Message::DataRow { fields }));
        }
        let Some(&[tag, a, b, c, d]) = self.unread().first_chunk::<HEADER>() else {
            return Ok(None);
        };
        let length = usize::try_from(i32::from_be_bytes([a, b, c, d]))
            .ok()
            .and_then(|length| length.checked_sub(4))
            .ok_or(MALFORMED)?;
        if tag == b'D' {
            return if length < 2 { Err(MALFORMED) } else { Ok(None) };
        }
        let Some(body) = self.unread().get(HEADER..HEADER + kept(tag, length)?) else {
            return Ok(None);
        };
        let message = parse(tag, body).ok_or(MALFORMED)?;
        self.skip += HEADER + length;
        Ok(Some(message))
    }

    /// The next field of the current row, or `None` until more bytes arrive.
    /// A value longer than `limit` is not waited for.
    pub fn field(&mut self, limit: usize) -> Result<Option<Field<'_>>, Error> {
        Ok(self.advance_field(limit).map_err(Error::Protocol)?.map(|arrived| self.view(arrived)))
    }

    /// The error is a plain text, which costs the usual case nothing to drop.
    #[inline(always)]
    pub(crate) fn advance_field(&mut self, limit: usize) -> Result<Option<Arrived>, &'static str> {
        if self.row_fields == 0 || self.row_bytes < 4 {
            return Err("a row has too few fields");
        }
        let Some(&announced) = self.unread().first_chunk::<4>() else {
            return Ok(None);
        };
        let (arrived, length) = match i32::from_be_bytes(announced) {
            -1 => (Arrived::Null, 0),
            length => match usize::try_from(length) {
                Ok(length) if length > self.row_bytes - 4 => {
                    return Err("a value is longer than its row");
                }
                Ok(length)
                    if let Some(kept) =
                        self.clip.filter(|&kept| kept < length && kept <= limit) =>
                {
                    if self.unread().len() < 4 + kept {
                        return Ok(None);
                    }
                    (Arrived::Clipped { kept, length }, length)
                }
                Ok(length) if length > limit => (Arrived::TooLarge(length), length),
                Ok(length) if self.unread().len() < 4 + length => return Ok(None),
                Ok(length) => (Arrived::Value(length), length),
                Err(_) => return Err("a value has a negative length"),
            },
        };
        self.skip += 4 + length;
        self.row_bytes -= 4 + length;
        self.row_fields -= 1;
        Ok(Some(arrived))
    }

    #[inline(always)]
    pub(crate) fn view(&self, arrived: Arrived) -> Field<'_> {
        match arrived {
            Arrived::Null => Field::Null,
            Arrived::Value(length) => Field::Value(&self.input[self.skip - length..self.skip]),
            Arrived::TooLarge(length) => Field::TooLarge(length),
            Arrived::Clipped { kept, length } => {
                Field::Clipped(&self.input[self.skip - length..][..kept], length)
            }
        }
    }

    /// Leaves the current row, and starts the next message if it is a row.
    #[inline(always)]
    pub(crate) fn row(&mut self) -> Option<usize> {
        self.skip += std::mem::take(&mut self.row_bytes);
        self.row_fields = 0;
        let &[b'D', a, b, c, d, high, low] = self.unread().first_chunk()? else { return None };
        self.row_bytes = usize::try_from(i32::from_be_bytes([a, b, c, d])).ok()?.checked_sub(6)?;
        self.row_fields = u16::from_be_bytes([high, low]).into();
        self.skip += HEADER + 2;
        Some(self.row_fields)
    }

    /// Empty if some of the skipped bytes are still to come.
    #[inline(always)]
    fn unread(&self) -> &[u8] {
        self.input.get(self.skip..).unwrap_or_default()
    }
}

/// How much of a body is buffered, decided from its header alone.
fn kept(tag: u8, length: usize) -> Result<usize, Error> {
    let most = match tag {
        b'E' | b'N' | b'S' => return Ok(length.min(PREFIX)),
        b'A' | b'G' | b'H' | b'W' | b'd' | b'c' => return Ok(0),
        b'T' | b't' => MAX_DESCRIPTION,
        b'R' | b'K' | b'C' | b'v' => 2048,
        b'Z' => 1,
        b'1' | b'2' | b'3' | b'n' | b's' | b'I' => 0,
        _ => return Err(Error::Protocol("a message has an unknown type")),
    };
    if length > most {
        return Err(Error::Protocol("a message is too long for its type"));
    }
    Ok(length)
}

fn parse(tag: u8, mut body: &[u8]) -> Option<Message> {
    let body = &mut body;
    Some(match tag {
        b'R' => Message::Authentication(authentication(body)?),
        b'K' => Message::BackendKeyData { pid: body.try_get_i32().ok()?, key: body.to_vec() },
        b'v' => Message::NegotiateProtocolVersion,
        b'S' => Message::ParameterStatus {
            name: string(body)?,
            value: string(body).unwrap_or_else(|| String::from_utf8_lossy(body).into_owned()),
        },
        b'Z' => Message::ReadyForQuery,
        b'1' => Message::ParseComplete,
        b'2' => Message::BindComplete,
        b'3' => Message::CloseComplete,
        b't' => Message::ParameterDescription(list(body, |body| body.try_get_u32().ok())?),
        b'T' => Message::RowDescription(list(body, column)?),
        b'n' => Message::NoData,
        b'C' => Message::CommandComplete(string(body)?),
        b's' => Message::PortalSuspended,
        b'I' => Message::EmptyQueryResponse,
        b'G' | b'H' | b'W' | b'd' | b'c' => Message::Copy,
        b'A' => Message::NotificationResponse,
        b'N' => Message::NoticeResponse(Box::new(ServerError::parse(body))),
        b'E' => Message::ErrorResponse(Box::new(ServerError::parse(body))),
        _ => return None,
    })
}

fn authentication(body: &mut &[u8]) -> Option<Authentication> {
    Some(match body.try_get_u32().ok()? {
        0 => Authentication::Ok,
        3 => Authentication::CleartextPassword,
        5 => Authentication::Md5Password { salt: *body.first_chunk()? },
        10 => Authentication::Sasl {
            mechanisms: std::iter::from_fn(|| string(body))
                .take_while(|name| !name.is_empty())
                .collect(),
        },
        11 => Authentication::SaslContinue(body.to_vec()),
        12 => Authentication::SaslFinal(body.to_vec()),
        code => Authentication::Other(code),
    })
}

fn column(body: &mut &[u8]) -> Option<Column> {
    let name = string(body)?;
    // Table OID and column number before the type; size, modifier and format after it.
    let (mut fixed, rest) = body.split_at_checked(18)?;
    *body = rest;
    let (table_oid, number, type_oid) = (fixed.get_u32(), fixed.get_i16(), fixed.get_u32());
    Some(Column { name, type_oid, table_oid, number })
}

fn list<T>(body: &mut &[u8], item: impl Fn(&mut &[u8]) -> Option<T>) -> Option<Vec<T>> {
    (0..body.try_get_u16().ok()?).map(|_| item(body)).collect()
}

fn string(body: &mut &[u8]) -> Option<String> {
    let end = body.iter().position(|&byte| byte == 0)?;
    let text = String::from_utf8_lossy(&body[..end]).into_owned();
    body.advance(end + 1);
    Some(text)
}
