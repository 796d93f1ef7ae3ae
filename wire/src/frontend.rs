//! Encodes the messages that a client sends. No I/O.

use std::collections::VecDeque;

use bytes::{BufMut, BytesMut};

use crate::Error;

/// Postgres drops a session that sends a longer message.
const MAX_MESSAGE: usize = (1 << 30) - 2;
/// Version 3.0. PgBouncer refuses a later one.
const PROTOCOL: u32 = 3 << 16;
const CANCEL_CODE: u32 = 1234 << 16 | 5678;
/// How many texts [`Outbox::prepare_recurring`] remembers, and how many it prepares.
const MOST_RECURRING: usize = 64;
/// The whole message: its length, and 1234 and 5679 in place of a version.
pub(crate) const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

/// Messages waiting to be sent. Values are text. Portals are unnamed, and so are statements, apart
/// from those of [`Outbox::prepare`].
#[derive(Debug, Default)]
pub struct Outbox {
    pub(crate) bytes: BytesMut,
    /// The Syncs that no ReadyForQuery has answered yet, each as the number of Describes before it.
    pub(crate) unanswered: VecDeque<u64>,
    describes: u64,
    /// The texts that [`Outbox::prepare`] has parsed, each named after its position.
    prepared: Vec<String>,
    /// Present while texts that recur are prepared. It holds the latest of those that have come once.
    seen: Option<VecDeque<String>>,
    /// The name of the statement that the next Bind refers to.
    current: String,
}

impl Outbox {
    /// Parse, Bind and Execute: runs one statement to its end, without describing its columns.
    pub fn statement(&mut self, sql: &str, params: &[Option<&str>]) -> Result<(), Error> {
        self.parse(sql)?;
        self.bind(params)?;
        self.execute(0);
        Ok(())
    }

    /// Parse. The server infers the types of the parameters, and refuses two statements.
    ///
    /// It first closes whatever [`Outbox::prepare`] has made. SQL can see and replace a named
    /// statement, so none outlives the first text that is not known to be harmless.
    pub fn parse(&mut self, sql: &str) -> Result<(), Error> {
        self.close_prepared();
        self.parse_as(String::new(), sql)
    }

    /// Closes the named statements, and ends [`Outbox::prepare_recurring`].
    pub fn close_prepared(&mut self) {
        for index in 0..self.prepared.len() {
            self.message(b'C', |body| put_string(body, &format!("S{index}")));
        }
        self.forget_prepared();
    }

    /// From now on [`Outbox::parse_trusted`] prepares a text when it meets it for the second time. When it has
    /// prepared many, this starts afresh. After an error, which can make the server skip a Parse, the caller has
    /// to close them.
    pub fn prepare_recurring(&mut self) {
        if self.prepared.len() >= MOST_RECURRING {
            self.close_prepared();
        }
        self.seen.get_or_insert_default();
    }

    /// Whether [`Outbox::parse_trusted`] would find the text among the named statements.
    pub fn is_prepared(&self, sql: &str) -> bool {
        self.prepared.iter().any(|prepared| prepared == sql)
    }

    /// Parses a statement ahead of its use, for [`Outbox::parse_trusted`] to find.
    pub fn prepare(&mut self, sql: &str) -> Result<(), Error> {
        self.parse_as(self.prepared.len().to_string(), sql)?;
        self.prepared.push(sql.into());
        Ok(())
    }

    /// Parse, for a text that leaves named statements alone. One that was prepared is used as it is.
    pub fn parse_trusted(&mut self, sql: &str) -> Result<(), Error> {
        if let Some(index) = self.prepared.iter().position(|prepared| prepared == sql) {
            self.current = index.to_string();
            return Ok(());
        }
        match &mut self.seen {
            Some(seen) if seen.iter().any(|seen| seen == sql) => return self.prepare(sql),
            Some(seen) => {
                seen.truncate(MOST_RECURRING);
                seen.push_front(sql.into());
            }
            None => {}
        }
        self.parse_once(sql)
    }

    /// Parse, for a text that leaves named statements alone and has to be planned anew each time.
    pub fn parse_once(&mut self, sql: &str) -> Result<(), Error> {
        self.parse_as(String::new(), sql)
    }

    /// Tells it that the server no longer has the prepared statements, as after `DISCARD ALL`.
    pub fn forget_prepared(&mut self) {
        self.prepared.clear();
        self.seen = None;
    }

    fn parse_as(&mut self, name: String, sql: &str) -> Result<(), Error> {
        if sql.contains('\0') {
            return Err(Error::Unsendable("a statement cannot hold a NUL character"));
        }
        fits(name.len() + sql.len() + 8)?;
        self.message(b'P', |body| {
            put_string(body, &name);
            put_string(body, sql);
            body.put_u16(0);
        });
        self.current = name;
        Ok(())
    }

    /// Bind. `None` is NULL.
    pub fn bind(&mut self, params: &[Option<&str>]) -> Result<(), Error> {
        let count = u16::try_from(params.len())
            .map_err(|_| Error::Unsendable("a statement takes at most 65535 values"))?;
        fits(params.iter().map(|param| 4 + param.map_or(0, str::len)).sum::<usize>() + 12)?;
        let name = self.current.clone();
        self.message(b'B', |body| {
            // The portal has no name, and no parameter has a format.
            body.put_u8(0);
            put_string(body, &name);
            body.put_u16(0);
            body.put_u16(count);
            for param in params {
                body.put_i32(param.map_or(-1, |text| text.len() as i32));
                body.put_slice(param.unwrap_or_default().as_bytes());
            }
            body.put_u16(0);
        });
        Ok(())
    }

    /// Describe, for the parameter types and columns of the parsed statement.
    pub fn describe_statement(&mut self) {
        let name = format!("S{}", self.current);
        self.describes += 1;
        self.message(b'D', |body| put_string(body, &name));
    }

    /// Describe, for the columns of the bound statement.
    pub fn describe_portal(&mut self) {
        self.describes += 1;
        self.message(b'D', |body| body.put_slice(b"P\0"));
    }

    /// How many Describes have been queued so far, which is also the number of the last one.
    pub fn describes(&self) -> u64 {
        self.describes
    }

    /// Execute. The server stops after `max_rows` rows, unless that is 0.
    pub fn execute(&mut self, max_rows: u32) {
        self.message(b'E', |body| {
            body.put_u8(0);
            body.put_i32(i32::try_from(max_rows).unwrap_or(i32::MAX));
        });
    }

    /// Flush: the server sends the replies that it has so far.
    pub fn flush(&mut self) {
        self.message(b'H', |_| {});
    }

    /// Sync: the server answers ReadyForQuery, and after an error resumes here.
    pub fn sync(&mut self) {
        self.unanswered.push_back(self.describes);
        self.message(b'S', |_| {});
    }

    /// CopyData, once the server has answered a `COPY FROM STDIN`.
    pub fn copy_data(&mut self, data: &[u8]) -> Result<(), Error> {
        fits(data.len() + 4)?;
        self.message(b'd', |body| body.put_slice(data));
        Ok(())
    }

    /// CopyDone.
    pub fn copy_done(&mut self) {
        self.message(b'c', |_| {});
    }

    /// CopyFail: ends a `COPY FROM STDIN`, and is ignored when none has begun.
    pub fn copy_fail(&mut self) {
        self.message(b'f', |body| put_string(body, "the client has given up"));
    }

    pub(crate) fn startup<'a>(&mut self, parameters: impl Iterator<Item = (&'a str, &'a str)>) {
        self.untagged(|body| {
            body.put_u32(PROTOCOL);
            for (name, value) in parameters {
                put_string(body, name);
                put_string(body, value);
            }
            body.put_u8(0);
        });
    }

    pub(crate) fn password(&mut self, password: &str) {
        self.message(b'p', |body| put_string(body, password));
    }

    pub(crate) fn sasl_initial_response(&mut self, mechanism: &str, data: &str) {
        self.message(b'p', |body| {
            put_string(body, mechanism);
            body.put_u32(data.len() as u32);
            body.put_slice(data.as_bytes());
        });
    }

    pub(crate) fn sasl_response(&mut self, data: &str) {
        self.message(b'p', |body| body.put_slice(data.as_bytes()));
    }

    pub(crate) fn cancel_request(&mut self, pid: i32, key: &[u8]) {
        self.untagged(|body| {
            body.put_u32(CANCEL_CODE);
            body.put_i32(pid);
            body.put_slice(key);
        });
    }

    pub(crate) fn terminate(&mut self) {
        self.message(b'X', |_| {});
    }

    fn message(&mut self, tag: u8, write_body: impl FnOnce(&mut BytesMut)) {
        self.bytes.put_u8(tag);
        self.untagged(write_body);
    }

    fn untagged(&mut self, write_body: impl FnOnce(&mut BytesMut)) {
        let start = self.bytes.len();
        self.bytes.put_u32(0);
        write_body(&mut self.bytes);
        let length = (self.bytes.len() - start) as u32;
        self.bytes[start..start + 4].copy_from_slice(&length.to_be_bytes());
    }
}

fn fits(length: usize) -> Result<(), Error> {
    if length > MAX_MESSAGE {
        return Err(Error::Unsendable("a message cannot exceed 1 GiB"));
    }
    Ok(())
}

fn put_string(body: &mut BytesMut, text: &str) {
    body.put_slice(text.as_bytes());
    body.put_u8(0);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_is_unnamed_and_its_values_are_text() {
        let mut outbox = Outbox::default();
        outbox.statement("q", &[Some("é"), None]).unwrap();
        outbox.execute(u32::MAX);
        let expected = b"P\0\0\0\x09\0q\0\0\0\
            B\0\0\0\x16\0\0\0\0\0\x02\0\0\0\x02\xc3\xa9\xff\xff\xff\xff\0\0\
            E\0\0\0\x09\0\0\0\0\0\
            E\0\0\0\x09\0\x7f\xff\xff\xff";
        assert_eq!(outbox.bytes[..], expected[..]);
    }

    #[test]
    fn a_prepared_statement_serves_until_an_untrusted_text_is_parsed() {
        let mut outbox = Outbox::default();
        outbox.prepare("p").unwrap();
        outbox.bytes.clear();
        outbox.parse_trusted("p").unwrap();
        outbox.bind(&[]).unwrap();
        outbox.parse("q").unwrap();
        outbox.parse_trusted("p").unwrap();
        let expected = b"B\0\0\0\x0d\0\x30\0\0\0\0\0\0\0\
            C\0\0\0\x07S0\0\
            P\0\0\0\x09\0q\0\0\0\
            P\0\0\0\x09\0p\0\0\0";
        assert_eq!(outbox.bytes[..], expected[..]);
    }

    #[test]
    fn a_text_is_prepared_when_it_recurs() {
        let mut outbox = Outbox::default();
        outbox.prepare_recurring();
        ["p", "q", "p", "p"].iter().for_each(|sql| outbox.parse_trusted(sql).unwrap());
        let expected = b"P\0\0\0\x09\0p\0\0\0P\0\0\0\x09\0q\0\0\0P\0\0\0\x0a\x30\0p\0\0\0";
        assert_eq!(outbox.bytes[..], expected[..]);
    }

    #[test]
    fn a_message_that_cannot_be_sent_queues_nothing() {
        let mut outbox = Outbox::default();
        let megabyte = "x".repeat(1 << 20);
        assert!(outbox.parse("SELECT 1\0; DROP TABLE t").is_err());
        assert!(outbox.bind(&vec![None; 65_536]).is_err());
        assert!(outbox.bind(&vec![Some(megabyte.as_str()); 1024]).is_err());
        assert!(outbox.bytes.is_empty());
    }
}
