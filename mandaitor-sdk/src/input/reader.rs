//! Iterates over the inputs in a stream of text.

use std::fmt;
use std::io::{self, Read};

use super::parse::{parse_piece, unreadable};
use super::splitter::Splitter;
use super::verify::Input;
use crate::files;

/// Reads executions and bare receipts from text: alone, as JSON Lines, in an array, in a page of
/// the tenant's list, or in an evidence pack.
///
/// It is an iterator of [`Input`]s. Pass the evidence of each to
/// [`ReceiptVerifier::verify_evidence`](crate::ReceiptVerifier::verify_evidence).
///
/// It streams, so JSON Lines of any length take little memory. A bad line becomes an
/// [`Evidence::Unreadable`](super::Evidence::Unreadable), and reading continues after it. Only I/O
/// errors are returned as errors.
pub struct InputReader<'a> {
    splitter: Splitter<Box<dyn Read + Send + 'a>>,
    /// The inputs of the latest piece that have not been returned yet.
    ready: std::vec::IntoIter<Input>,
    saw_cursor: bool,
    is_blank: bool,
}

impl<'a> InputReader<'a> {
    /// Creates a reader for UTF-8 text, or for UTF-16 text with a byte order mark.
    pub fn new(reader: impl Read + Send + 'a) -> Self {
        let splitter = Splitter::new(Box::new(files::utf8_reader(reader)) as Box<dyn Read + Send>);
        Self { splitter, ready: Default::default(), saw_cursor: false, is_blank: true }
    }

    /// Whether nothing but white space has been read so far.
    pub fn is_blank(&self) -> bool {
        self.is_blank
    }

    /// Whether the last page read so far has a `next_cursor`, which means that the list has more
    /// pages.
    pub fn list_goes_on(&self) -> bool {
        self.saw_cursor
    }
}

impl Iterator for InputReader<'_> {
    type Item = io::Result<Input>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(input) = self.ready.next() {
                return Some(Ok(input));
            }
            let saw_cursor = &mut self.saw_cursor;
            let piece =
                self.splitter.next(|text, line| parse_piece(text, line, saw_cursor)).transpose()?;
            self.is_blank = false;
            match piece {
                Ok(Ok(inputs)) => self.ready = inputs.into_iter(),
                Ok(Err((line, error))) => {
                    return Some(Ok(Input { line, index: None, evidence: unreadable(error) }));
                }
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

impl fmt::Debug for InputReader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InputReader").finish_non_exhaustive()
    }
}
