//! What the reader of each file format produces: a numbered sequence of lines, each of which is a
//! row or something else.

use serde_json::{Map, Value};

pub const MOST_ROW_BYTES: usize = 256 << 10;
pub const ROW_TOO_LONG: &str = "it is longer than 256 KiB";

/// What a line that is not blank turns out to be.
pub enum Line {
    /// A row's values, by the names of the arguments.
    Row(Map<String, Value>),
    /// A row that cannot be read, and why.
    Bad(String),
    PassedOver,
    Hidden,
}

/// Each with its number.
pub type Lines<'a> = Box<dyn Iterator<Item = (u64, Line)> + 'a>;

/// Counts the lines of a text while its reader moves forward.
pub struct LineCounter<'a> {
    text: &'a str,
    counted: usize,
    line: u64,
}

impl<'a> LineCounter<'a> {
    pub fn of(text: &'a str) -> Self {
        Self { text, counted: 0, line: 1 }
    }

    pub fn at(&mut self, offset: usize) -> u64 {
        let passed = self.text.as_bytes().get(self.counted..offset).unwrap_or_default();
        self.line += passed.iter().filter(|byte| **byte == b'\n').count() as u64;
        self.counted = self.counted.max(offset);
        self.line
    }
}
