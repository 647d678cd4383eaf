//! Cuts a stream into *pieces*, each a JSON value or a bare line, and recovers after a malformed
//! one.
//!
//! A value may span many lines, so only the caller's parser can tell where a piece ends. The
//! splitter buffers whole lines, and reads more whenever the parser reports that a value is
//! incomplete.

use std::io::{self, Read};

use memchr::{memchr, memchr_iter, memrchr};

use crate::ReceiptError;

/// The largest single JSON value, such as an array or an evidence pack: 256 MiB.
const MAX_VALUE_BYTES: usize = 256 << 20;
const READ_SIZE: usize = 64 << 10;
/// The buffer's initial capacity, which is enough for a file with one execution.
const USUAL_FILE_BYTES: usize = 4 << 10;

/// The result of parsing the piece at the start of some text.
pub(super) enum ParsedPiece<T> {
    /// A complete piece, and its length in bytes.
    Complete(T, usize),
    /// The text ends before the piece does.
    Incomplete,
    /// The piece is malformed. Holds the reason, and the offset of the line on which parsing
    /// failed.
    Malformed(String, usize),
}

pub(super) struct Splitter<R> {
    reader: R,
    buffer: Vec<u8>,
    /// The offset in `buffer` of the first byte that has not been consumed.
    start: usize,
    /// `buffer[..whole_lines]` ends with a line break, or with the input.
    whole_lines: usize,
    at_end: bool,
    /// The number of the line at `start`, counted from 1.
    line: u64,
    /// Set while recovering from a malformed value, to the line on which its parsing failed. Each
    /// line before that one is parsed by itself, so that malformed input takes linear time.
    broken_until: Option<u64>,
    /// The remaining length of a line that is parsed by itself. It is cached so that a line with
    /// many values is searched for its end only once.
    line_length: Option<usize>,
}

impl<R: Read> Splitter<R> {
    pub fn new(reader: R) -> Self {
        Self {
            reader,
            buffer: Vec::with_capacity(USUAL_FILE_BYTES),
            start: 0,
            whole_lines: 0,
            at_end: false,
            line: 1,
            broken_until: None,
            line_length: None,
        }
    }

    /// Returns the next piece, or the line and the error of a malformed one. Returns `None` at the
    /// end of the input.
    ///
    /// `parse` receives text that starts at a piece, and the number of its first line. It is called
    /// again with more text if it returns [`ParsedPiece::Incomplete`].
    pub fn next<T>(
        &mut self,
        mut parse: impl FnMut(&[u8], u64) -> ParsedPiece<T>,
    ) -> io::Result<Option<Result<T, (u64, ReceiptError)>>> {
        loop {
            let Some(indented) = self.skip_space()? else { return Ok(None) };
            let line = self.line;
            let is_recovering = self.broken_until.is_some();
            let is_line_by_line = self.broken_until.is_some_and(|until| line < until);
            let text = &self.buffer[self.start..self.whole_lines.max(self.start)];
            // The first line is needed only for recovery, so its end is not searched for otherwise.
            let first_line = match self.line_length {
                _ if !is_recovering => &[],
                Some(length) => &text[..length],
                None => &text[..memchr(b'\n', text).unwrap_or(text.len())],
            };
            let text = if is_line_by_line { first_line } else { text };
            self.line_length = if is_line_by_line { Some(first_line.len()) } else { None };
            if is_recovering && !text.is_empty() && continues_broken_value(first_line, indented) {
                self.skip_line()?;
                continue;
            }

            let (error, error_offset) = if text.is_empty() {
                // `skip_space` gave up before it found the end of the line.
                (too_large(), 0)
            } else {
                match parse(text, line) {
                    ParsedPiece::Complete(piece, length) => {
                        self.consume(length);
                        if !is_line_by_line {
                            self.broken_until = None;
                        }
                        return Ok(Some(Ok(piece)));
                    }
                    ParsedPiece::Malformed(why, offset) => (ReceiptError::Malformed(why), offset),
                    ParsedPiece::Incomplete if is_line_by_line || self.at_end => {
                        (ReceiptError::Malformed("the JSON is cut short".into()), text.len())
                    }
                    ParsedPiece::Incomplete if self.unconsumed_length() > MAX_VALUE_BYTES => {
                        (too_large(), text.len())
                    }
                    ParsedPiece::Incomplete => {
                        // Doubling the text keeps the total cost of parsing it again linear.
                        self.fill((2 * self.unconsumed_length()).min(MAX_VALUE_BYTES) + 1)?;
                        continue;
                    }
                }
            };
            let error_line =
                line + line_breaks(&self.buffer[self.start..self.start + error_offset]);
            self.broken_until = self.broken_until.max(Some(error_line));
            self.skip_line()?;
            return Ok(Some(Err((line, error))));
        }
    }

    /// Skips white space up to the next piece, and buffers its whole first line unless that is too
    /// long. Returns whether the piece is indented, or `None` at the end of the input.
    fn skip_space(&mut self) -> io::Result<Option<bool>> {
        let mut indented = false;
        loop {
            match self.buffer[self.start..] {
                [byte @ (b'\n' | b' ' | b'\t' | b'\r'), ..] => {
                    indented = byte != b'\n';
                    self.consume(1);
                }
                // Each of several files joined by `cat` may bring its own byte order mark.
                [0xEF, 0xBB, 0xBF, ..] => self.consume(3),
                [] if self.at_end => return Ok(None),
                _ if self.start < self.whole_lines
                    || self.unconsumed_length() > MAX_VALUE_BYTES =>
                {
                    return Ok(Some(indented));
                }
                _ => self.fill(self.unconsumed_length() + 1)?,
            }
        }
    }

    fn skip_line(&mut self) -> io::Result<()> {
        self.line_length = None;
        loop {
            let line_break = memchr(b'\n', &self.buffer[self.start..]);
            self.consume(line_break.unwrap_or(self.unconsumed_length()));
            if line_break.is_some() || self.at_end {
                return Ok(());
            }
            self.fill(1)?;
        }
    }

    /// Reads until the buffer has `wanted` unconsumed bytes, or the input ends.
    fn fill(&mut self, wanted: usize) -> io::Result<()> {
        self.buffer.drain(..self.start);
        self.whole_lines = self.whole_lines.saturating_sub(self.start);
        self.start = 0;
        while self.buffer.len() < wanted && !self.at_end {
            let before = self.buffer.len();
            self.reader.by_ref().take(READ_SIZE as u64).read_to_end(&mut self.buffer)?;
            self.at_end = self.buffer.len() < before + READ_SIZE;
            if self.at_end {
                self.whole_lines = self.buffer.len();
            } else if let Some(line_break) = memrchr(b'\n', &self.buffer[before..]) {
                self.whole_lines = before + line_break + 1;
            }
        }
        Ok(())
    }

    fn consume(&mut self, length: usize) {
        self.line += line_breaks(&self.buffer[self.start..self.start + length]);
        self.start += length;
        self.line_length = self.line_length.and_then(|left| left.checked_sub(length));
    }

    fn unconsumed_length(&self) -> usize {
        self.buffer.len() - self.start
    }
}

/// Whether a line after a malformed value looks like more of that value, which has been reported
/// already. A whole object or a token (whose base64 starts with `ey`) counts as a new piece.
fn continues_broken_value(line: &[u8], indented: bool) -> bool {
    match line.trim_ascii_end() {
        [b'{', .., b'}'] | [b'e', b'y', ..] => false,
        [b'}' | b']', ..] => true,
        _ => indented,
    }
}

fn too_large() -> ReceiptError {
    ReceiptError::TooLarge("this one value is larger than 256 MiB (JSON Lines have no limit)")
}

pub(super) fn line_breaks(text: &[u8]) -> u64 {
    memchr_iter(b'\n', text).count() as u64
}
