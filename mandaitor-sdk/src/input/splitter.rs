//! Cuts a stream into JSON values and bare lines, and finds its way on after a bad one.

use std::io::{self, Read};

use memchr::{memchr, memchr_iter, memrchr};

use crate::ReceiptError;

/// The largest single JSON value, such as an array or an evidence pack: 256 MiB.
const MAX_VALUE_BYTES: usize = 256 << 20;
const READ_SIZE: usize = 64 << 10;
/// Room for a file that holds one execution.
const USUAL_FILE_BYTES: usize = 4 << 10;

/// What a parser made of the start of some text.
pub(super) enum Parsed<T> {
    /// A whole piece, of this many bytes.
    Whole(T, usize),
    /// The text ends inside it.
    Cut,
    /// It is broken, at this offset.
    Broken(String, usize),
}

pub(super) struct Splitter<R> {
    reader: R,
    buffer: Vec<u8>,
    /// `buffer[start..]` has not been handed out.
    start: usize,
    /// `buffer[..whole_lines]` ends with a line break, or with the input.
    whole_lines: usize,
    at_end: bool,
    line: u64,
    /// After a broken value: the line on which its parser gave up. Before that line, each line is
    /// tried alone, so that a broken input takes linear time.
    broken_until: Option<u64>,
    /// What is left of a line that is tried alone, so that its end is not sought for each value.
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

    /// The next piece with its line. `parse` gets text that starts at a piece.
    pub fn next<T>(
        &mut self,
        mut parse: impl FnMut(&[u8], u64) -> Parsed<T>,
    ) -> io::Result<Option<Result<T, (u64, ReceiptError)>>> {
        loop {
            let Some(indented) = self.skip_space()? else { return Ok(None) };
            let line = self.line;
            let alone = self.broken_until.is_some_and(|until| line < until);
            let text = &self.buffer[self.start..self.whole_lines.max(self.start)];
            let first_line = match (self.broken_until, self.line_length) {
                (None, _) => 0,
                (Some(_), Some(length)) => length,
                (Some(_), None) => memchr(b'\n', text).unwrap_or(text.len()),
            };
            let text = if alone { &text[..first_line] } else { text };
            let is_debris = self.broken_until.is_some() && is_debris(&text[..first_line], indented);
            self.line_length = Some(first_line).filter(|_| alone);

            let (error, reached) = match (text.is_empty(), is_debris) {
                (false, true) => {
                    self.skip_line()?;
                    continue;
                }
                (true, _) => (too_large(), 0),
                (false, false) => match parse(text, line) {
                    Parsed::Whole(piece, length) => {
                        self.consume(length);
                        self.broken_until = self.broken_until.filter(|_| alone);
                        return Ok(Some(Ok(piece)));
                    }
                    Parsed::Broken(why, at) => (ReceiptError::Malformed(why), at),
                    Parsed::Cut if alone || self.at_end => {
                        (ReceiptError::Malformed("the JSON is cut short".into()), text.len())
                    }
                    Parsed::Cut if self.unread() > MAX_VALUE_BYTES => (too_large(), text.len()),
                    Parsed::Cut => {
                        // Doubling keeps the repeated parsing linear in all.
                        self.fill((2 * self.unread()).min(MAX_VALUE_BYTES) + 1)?;
                        continue;
                    }
                },
            };
            let reached = line + line_breaks(&self.buffer[self.start..self.start + reached]);
            self.broken_until = self.broken_until.max(Some(reached));
            self.skip_line()?;
            return Ok(Some(Err((line, error))));
        }
    }

    /// Moves to the next piece, with its first line whole in the buffer unless that is too long.
    /// Says whether the piece is indented, or `None` at the end.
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
                _ if self.start < self.whole_lines || self.unread() > MAX_VALUE_BYTES => {
                    return Ok(Some(indented));
                }
                _ => self.fill(self.unread() + 1)?,
            }
        }
    }

    fn skip_line(&mut self) -> io::Result<()> {
        self.line_length = None;
        loop {
            let line_break = memchr(b'\n', &self.buffer[self.start..]);
            self.consume(line_break.unwrap_or(self.unread()));
            if line_break.is_some() || self.at_end {
                return Ok(());
            }
            self.fill(1)?;
        }
    }

    /// Reads until `wanted` bytes are unread, or the input ends.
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

    fn unread(&self) -> usize {
        self.buffer.len() - self.start
    }
}

/// Whether a line after a broken value is more of that value, which has been reported already.
fn is_debris(line: &[u8], indented: bool) -> bool {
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
