//! What the reader of each file format produces: a numbered sequence of lines, each of which is a
//! row or something else.

use serde_json::{Map, Value};

pub const MAX_ROW_BYTES: usize = 256 << 10;
pub const ROW_TOO_LONG: &str = "it is longer than 256 KiB";

/// What a line that is not blank turns out to be.
pub enum ParsedLine {
    /// A row's values, by argument name.
    Row(Map<String, Value>),
    /// A row that cannot be read, and why.
    Bad(String),
    /// A title, a repeated header, a total or a comment.
    Skipped,
    /// A row that is hidden in a workbook.
    Hidden,
}

/// A file's lines, each with its line number. The first line is number 1.
pub type ParsedLines<'a> = Box<dyn Iterator<Item = (u64, ParsedLine)> + 'a>;

/// Converts byte offsets in a text to line numbers, without counting from the start each time.
pub struct LineCounter<'a> {
    text: &'a str,
    /// The offset up to which line feeds have been counted.
    counted: usize,
    line: u64,
}

impl<'a> LineCounter<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, counted: 0, line: 1 }
    }

    /// Returns the number of the line that contains `offset`. Offsets must not decrease.
    pub fn line_at(&mut self, offset: usize) -> u64 {
        let passed = self.text.as_bytes().get(self.counted..offset).unwrap_or_default();
        self.line += passed.iter().filter(|byte| **byte == b'\n').count() as u64;
        self.counted = self.counted.max(offset);
        self.line
    }
}
