//! A file's bytes as a stream of UTF-8.

use std::fs::File;
use std::hash::{BuildHasher, DefaultHasher, Hasher, RandomState};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;

const PIECE: usize = 128 << 10;
/// How the files of Excel and LibreOffice start: the new ones are ZIP archives.
const WORKBOOKS: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

/// Two readings of one text have the same digest within a process, and nobody outside can foresee it.
static DIGEST_KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);

pub struct Text {
    reader: BufReader<DecodeReaderBytes<File, Vec<u8>>>,
    file: File,
    is_unchanged: Box<dyn Fn(&File) -> bool + Send>,
    /// The bytes are converted from this.
    encoding: Option<&'static Encoding>,
    hasher: DefaultHasher,
}

impl Text {
    /// A byte-order mark overrules the `encoding`.
    pub(super) fn new(
        mut file: File,
        encoding: Option<&'static Encoding>,
        is_unchanged: Box<dyn Fn(&File) -> bool + Send>,
    ) -> Result<Self> {
        let mut start = Vec::new();
        (&file).take(4).read_to_end(&mut start).and_then(|_| file.rewind()).map_err(unreadable)?;
        if WORKBOOKS.contains(&&start[..]) {
            return Err(ToolError::invalid(
                "the file is a workbook or an archive. Save the sheet as CSV (UTF-8), and import that.",
            ));
        }
        let encoding =
            Encoding::for_bom(&start).map(|it| it.0).or(encoding).filter(|it| *it != UTF_8);
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(file.try_clone().map_err(unreadable)?);
        let reader = BufReader::with_capacity(PIECE, decoded);
        Ok(Self { reader, file, is_unchanged, encoding, hasher: DIGEST_KEY.build_hasher() })
    }

    /// The next bytes, which are none only at the end.
    #[inline]
    pub fn start(&mut self) -> Result<&[u8]> {
        if self.reader.buffer().is_empty() {
            self.hasher.write(self.reader.fill_buf().map_err(unreadable)?);
            if !(self.is_unchanged)(&self.file) {
                return Err(changed());
            }
        }
        Ok(self.reader.buffer())
    }

    #[inline]
    pub fn consume(&mut self, bytes: usize) {
        self.reader.consume(bytes);
    }

    pub fn digest(&self) -> u64 {
        self.hasher.finish()
    }

    /// Checks bytes that have been read. The decoder has put U+FFFD for what it could not convert.
    pub fn decoded<'b>(&self, bytes: &'b [u8]) -> Result<&'b str, String> {
        match (str::from_utf8(bytes), self.encoding) {
            (Ok(text), Some(encoding)) if text.contains('\u{fffd}') => {
                Err(format!("it is not valid {}, or is cut short.", encoding.name()))
            }
            (Ok(text), _) => Ok(text),
            (Err(_), _) => Err("it is not UTF-8. Save the file as UTF-8, or give import its \
                encoding, such as windows-1252."
                .into()),
        }
    }

    /// For a file that is known to be small.
    pub fn read_whole(&mut self) -> Result<String> {
        let mut bytes = Vec::new();
        while let piece @ [_, ..] = self.start()? {
            let length = piece.len();
            bytes.extend(piece);
            self.consume(length);
        }
        self.decoded(&bytes).map(String::from).map_err(|why| ToolError::invalid(why).about("file"))
    }
}

/// Counts lines that end in LF, CRLF or CR.
#[derive(Default)]
pub struct LineCounter {
    ends: u64,
    follows_cr: bool,
}

impl LineCounter {
    #[inline]
    pub fn pass(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.ends += u64::from(byte == b'\r' || byte == b'\n' && !self.follows_cr);
            self.follows_cr = byte == b'\r';
        }
    }

    /// Passes over the bytes that are `blank`. Gives the next one, and whether any stood before it.
    #[inline]
    pub fn skip(&mut self, text: &mut Text, blank: fn(&u8) -> bool) -> Result<(Option<u8>, bool)> {
        let mut has_skipped = false;
        loop {
            let bytes = text.start()?;
            match bytes.iter().take_while(|it| blank(it)).count() {
                0 => return Ok((bytes.first().copied(), has_skipped)),
                length => {
                    self.pass(&bytes[..length]);
                    text.consume(length);
                    has_skipped = true;
                }
            }
        }
    }

    pub fn line(&self) -> u64 {
        self.ends + 1
    }
}

pub fn changed() -> ToolError {
    ToolError::invalid("the file has changed while it was read. Call again once it is complete.")
}

/// The operating system's message reveals no path.
pub fn unreadable(error: io::Error) -> ToolError {
    ToolError::refused(Refusal::Disk, format!("the file cannot be read: {error}."))
}
