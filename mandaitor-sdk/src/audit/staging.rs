//! An export's files on their way to disk.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use serde_json::Value;
use serde_json::value::RawValue;

use super::files::{ExportDigest, FileDigest};
use crate::files::{folder_of, sync_folder_of};

const BUFFER_BYTES: usize = 256 << 10;

/// The folder in which the files gather until all are there. It is removed when it is dropped.
pub(super) struct Staging {
    folder: tempfile::TempDir,
    digest: ExportDigest,
    rows: BTreeMap<&'static str, u64>,
}

pub(super) struct Output {
    name: &'static str,
    file: BufWriter<File>,
    digest: FileDigest,
    rows: u64,
}

/// Rows that wait on disk to be written in the order of their ids. An id is kept once.
pub(super) struct Sorted {
    spool: BufWriter<File>,
    length: u64,
    /// Each row's offset and length.
    pub places: BTreeMap<String, (u64, usize)>,
}

impl Staging {
    pub fn beside(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder_of(folder))?;
        let folder =
            tempfile::Builder::new().prefix(".unfinished-export-").tempdir_in(folder_of(folder))?;
        Ok(Self { folder, digest: ExportDigest::default(), rows: BTreeMap::new() })
    }

    /// A file with no name, which goes when it is closed.
    pub fn spool(&self) -> io::Result<BufWriter<File>> {
        Ok(BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile_in(self.folder.path())?))
    }

    pub fn create(&self, name: &'static str) -> io::Result<Output> {
        let file =
            BufWriter::with_capacity(BUFFER_BYTES, File::create(self.folder.path().join(name))?);
        Ok(Output { name, file, digest: FileDigest::default(), rows: 0 })
    }

    pub fn finish(&mut self, output: Output) -> io::Result<()> {
        crate::files::sync(&output.file.into_inner()?)?;
        self.digest.add(output.name, output.digest);
        self.rows.insert(output.name, output.rows);
        Ok(())
    }

    pub fn write_json(&mut self, name: &'static str, json: &Value) -> io::Result<()> {
        let mut output = self.create(name)?;
        for line in format!("{json:#}").lines() {
            output.write_line(line.as_bytes())?;
        }
        self.finish(output)?;
        self.rows.remove(name);
        Ok(())
    }

    /// Gives the rows of each list, and the digest.
    pub fn publish(self, folder: &Path) -> io::Result<(BTreeMap<&'static str, u64>, String)> {
        sync_folder_of(&self.folder.path().join("any"))?;
        // Not every system renames onto an empty folder. This removes no other.
        if folder.exists() {
            fs::remove_dir(folder)?;
        }
        fs::rename(self.folder.path(), folder)?;
        drop(self.folder.keep());
        sync_folder_of(folder)?;
        Ok((self.rows, self.digest.finish()))
    }
}

impl Output {
    pub fn write_line(&mut self, line: &[u8]) -> io::Result<()> {
        self.digest.add_line(line);
        self.rows += 1;
        self.file.write_all(line)?;
        self.file.write_all(b"\n")
    }
}

impl Sorted {
    pub fn new(staging: &Staging) -> io::Result<Self> {
        Ok(Self { spool: staging.spool()?, length: 0, places: BTreeMap::new() })
    }

    pub fn add(&mut self, id: String, json: &RawValue) -> io::Result<()> {
        let line = one_line(json);
        self.places.insert(id, (self.length, line.len()));
        self.length += line.len() as u64;
        self.spool.write_all(line.as_bytes())
    }

    pub fn save(self, staging: &mut Staging, name: &'static str) -> io::Result<()> {
        let mut spool = self.spool.into_inner()?;
        let mut output = staging.create(name)?;
        let mut line = Vec::new();
        for (offset, length) in self.places.into_values() {
            line.resize(length, 0);
            spool.seek(SeekFrom::Start(offset))?;
            spool.read_exact(&mut line)?;
            output.write_line(&line)?;
        }
        staging.finish(output)
    }
}

/// In JSON, a line break can only be white space between tokens.
pub(super) fn one_line(json: &RawValue) -> Cow<'_, str> {
    match memchr::memchr2(b'\n', b'\r', json.get().as_bytes()) {
        Some(_) => json.get().replace(['\n', '\r'], "").into(),
        None => json.get().into(),
    }
}
