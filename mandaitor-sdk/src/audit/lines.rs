//! Reading a file of JSON Lines on all cores, in order and in bounded memory.

use std::io::{self, Read};

use memchr::{memchr, memchr_iter, memrchr};

use super::files::FileDigest;
use crate::evidence::Finding;
use crate::parallel::map_in_order;
use crate::receipt::MAX_OBJECT_BYTES;

const READ_SIZE: usize = 256 << 10;
/// Parsed, a line can take a hundred times the room of its text.
const MOST_THREADS: usize = 8;

struct Chunks<'a, R> {
    reader: R,
    /// The start of a line whose end has not been read.
    rest: Vec<u8>,
    next_line: u64,
    digest: FileDigest,
    on_read: &'a (dyn Fn(u64) + Sync),
    error: Option<io::Error>,
}

/// Gives `take` what `parse` makes of each line that is not blank, with the line's number.
pub(super) fn read<T: Send>(
    reader: impl Read + Send,
    on_read: &(dyn Fn(u64) + Sync),
    parse: impl Fn(&str) -> Result<T, Finding> + Sync,
    mut take: impl FnMut(u64, Result<T, Finding>),
) -> io::Result<FileDigest> {
    let reader = crate::files::decoded(reader);
    let digest = FileDigest::default();
    let mut chunks =
        Chunks { reader, rest: Vec::new(), next_line: 1, digest, on_read, error: None };
    map_in_order(
        std::iter::from_fn(|| chunks.next()),
        MOST_THREADS,
        |(first_line, chunk)| parse_chunk(first_line, &chunk, &parse),
        |parsed| {
            for (line, item) in parsed {
                take(line, item);
            }
        },
    );
    chunks.error.map_or(Ok(chunks.digest), Err)
}

impl<R: Read> Chunks<'_, R> {
    /// Whole lines, and the number of the first. `None` at the end, or after an error.
    fn next(&mut self) -> Option<(u64, Vec<u8>)> {
        let chunk = self.read_whole_lines().map_err(|error| self.error = Some(error)).ok()?;
        let first_line = self.next_line;
        for line in lines_of(&chunk) {
            self.digest.add_line(line);
            self.next_line += 1;
        }
        (!chunk.is_empty()).then_some((first_line, chunk))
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
            // Only the first line can be longer than one read.
            let first_line = before + memchr(b'\n', &chunk[before..]).unwrap_or(read);
            if first_line > 2 * MAX_OBJECT_BYTES {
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
    let lines = (first_line..).zip(lines_of(chunk).map(<[u8]>::trim_ascii));
    let parse = |line| match simdutf8::basic::from_utf8(line) {
        Ok(line) => parse(line),
        Err(_) => Err(Finding::Malformed("this line is not UTF-8".to_owned())),
    };
    lines.filter(|(_, line)| !line.is_empty()).map(|(number, line)| (number, parse(line))).collect()
}

fn lines_of(chunk: &[u8]) -> impl Iterator<Item = &[u8]> {
    let unended = (!chunk.ends_with(b"\n") && !chunk.is_empty()).then_some(chunk.len());
    let mut start = 0;
    memchr_iter(b'\n', chunk)
        .chain(unended)
        .map(move |end| &chunk[std::mem::replace(&mut start, end + 1)..end])
}
