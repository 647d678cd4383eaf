//! Parses a JSON Lines file on several threads, in bounded memory, and delivers the results in
//! order.

use std::io::{self, Read};

use memchr::{memchr, memchr_iter, memrchr};

use super::files::FileDigest;
use crate::evidence::Finding;
use crate::parallel::map_in_order;
use crate::receipt::MAX_OBJECT_BYTES;

const READ_SIZE: usize = 256 << 10;
/// Bounds the memory in use, because a parsed line can take a hundred times the size of its text.
const MAX_THREADS: usize = 8;

/// Cuts a file into chunks of whole lines for the threads, and computes its digest.
struct ChunkReader<'a, R> {
    reader: R,
    /// The start of a line whose end has not been read.
    rest: Vec<u8>,
    next_line: u64,
    digest: FileDigest,
    on_read: &'a (dyn Fn(u64) + Sync),
    /// The I/O error that ended the reading, if any.
    error: Option<io::Error>,
}

/// Calls `parse` on each line that is not blank, and passes the line's number and the result to
/// `take`. Returns the file's digest.
pub(super) fn read<T: Send>(
    reader: impl Read + Send,
    on_read: &(dyn Fn(u64) + Sync),
    parse: impl Fn(&str) -> Result<T, Finding> + Sync,
    mut take: impl FnMut(u64, Result<T, Finding>),
) -> io::Result<FileDigest> {
    let reader = crate::files::utf8_reader(reader);
    let digest = FileDigest::default();
    let mut chunks =
        ChunkReader { reader, rest: Vec::new(), next_line: 1, digest, on_read, error: None };
    map_in_order(
        std::iter::from_fn(|| chunks.next()),
        MAX_THREADS,
        |(first_line, chunk)| parse_chunk(first_line, &chunk, &parse),
        |parsed| {
            for (line, item) in parsed {
                take(line, item);
            }
        },
    );
    match chunks.error {
        Some(error) => Err(error),
        None => Ok(chunks.digest),
    }
}

impl<R: Read> ChunkReader<'_, R> {
    /// Returns the number of the next line, and a chunk of whole lines that starts with it. Returns
    /// `None` at the end of the file or on an error.
    fn next(&mut self) -> Option<(u64, Vec<u8>)> {
        let chunk = match self.read_whole_lines() {
            Ok(chunk) if chunk.is_empty() => return None,
            Ok(chunk) => chunk,
            Err(error) => {
                self.error = Some(error);
                return None;
            }
        };
        let first_line = self.next_line;
        for line in lines_of(&chunk) {
            self.digest.add_line(line);
            self.next_line += 1;
        }
        Some((first_line, chunk))
    }

    fn read_whole_lines(&mut self) -> io::Result<Vec<u8>> {
        let mut chunk = std::mem::take(&mut self.rest);
        loop {
            let before = chunk.len();
            chunk.reserve(READ_SIZE);
            let read = self.reader.by_ref().take(READ_SIZE as u64).read_to_end(&mut chunk)?;
            (self.on_read)(read as u64);
            if read == 0 {
                return Ok(chunk);
            }
            // Only the chunk's first line needs a length check, because any later one lies within a
            // single read.
            let first_line_length = before + memchr(b'\n', &chunk[before..]).unwrap_or(read);
            if first_line_length > 2 * MAX_OBJECT_BYTES {
                let why = format!("line {} is longer than 2 MiB", self.next_line);
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
            }
            if let Some(line_break) = memrchr(b'\n', &chunk[before..]) {
                self.rest = chunk.split_off(before + line_break + 1);
                return Ok(chunk);
            }
        }
    }
}

fn parse_chunk<T>(
    first_line: u64,
    chunk: &[u8],
    parse: impl Fn(&str) -> Result<T, Finding>,
) -> Vec<(u64, Result<T, Finding>)> {
    let mut parsed = Vec::new();
    for (number, line) in (first_line..).zip(lines_of(chunk)) {
        let line = line.trim_ascii();
        if line.is_empty() {
            continue;
        }
        let item = match simdutf8::basic::from_utf8(line) {
            Ok(line) => parse(line),
            Err(_) => Err(Finding::Malformed("this line is not UTF-8".to_owned())),
        };
        parsed.push((number, item));
    }
    parsed
}

/// Splits a chunk at each `\n`. The last line need not end with one.
fn lines_of(chunk: &[u8]) -> impl Iterator<Item = &[u8]> {
    let has_unterminated_line = !chunk.is_empty() && !chunk.ends_with(b"\n");
    let line_ends = memchr_iter(b'\n', chunk).chain(has_unterminated_line.then_some(chunk.len()));
    let mut start = 0;
    line_ends.map(move |end| {
        let line = &chunk[start..end];
        start = end + 1;
        line
    })
}
