//! Writes an export's files to a temporary folder, and moves them into place once all are complete.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Lines, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;
use serde_json::value::RawValue;

use super::error::{ExportError, Result};
use crate::audit::files::{ExportDigest, FileDigest, MANIFEST};
use crate::files::{folder_of, is_os_metadata_file, sync_folder_of};

const BUFFER_BYTES: usize = 256 << 10;
const STAGING_PREFIX: &str = ".unfinished-export-";

/// The temporary folder of an unfinished export. Dropping it removes the folder.
pub(super) struct Staging {
    folder: tempfile::TempDir,
    target: PathBuf,
    /// Whether the temporary folder is inside the target rather than beside it. A target that
    /// exists may be a mount point or the working directory, which a rename cannot replace.
    is_inside_target: bool,
    names: Vec<&'static str>,
    digest: ExportDigest,
    rows: BTreeMap<&'static str, u64>,
}

/// A file of the export that is being written. Pass it to [`Staging::finish`] when it is complete.
pub(super) struct ExportFile {
    name: &'static str,
    file: BufWriter<File>,
    digest: FileDigest,
    rows: u64,
}

/// Rows that are buffered on disk, to be saved in the order of their ids. If an id is added twice,
/// the later row is kept.
pub(super) struct SortedRows {
    spool: BufWriter<File>,
    length: u64,
    /// Each row's offset and length in `spool`, by id.
    spans: BTreeMap<String, (u64, usize)>,
}

impl Staging {
    pub fn for_folder(target: &Path) -> Result<Self> {
        let is_inside_target = target.exists();
        if is_inside_target {
            check_is_empty(target)?;
        }
        let parent = if is_inside_target { target } else { folder_of(target) };
        fs::create_dir_all(parent)?;
        Ok(Self {
            folder: tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(parent)?,
            target: target.to_owned(),
            is_inside_target,
            names: Vec::new(),
            digest: ExportDigest::default(),
            rows: BTreeMap::new(),
        })
    }

    /// Creates a scratch file, which has no name and is deleted when it is closed.
    pub fn spool(&self) -> io::Result<BufWriter<File>> {
        Ok(BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile_in(self.folder.path())?))
    }

    pub fn create(&self, name: &'static str) -> io::Result<ExportFile> {
        let file =
            BufWriter::with_capacity(BUFFER_BYTES, File::create(self.folder.path().join(name))?);
        Ok(ExportFile { name, file, digest: FileDigest::default(), rows: 0 })
    }

    /// Syncs a file to disk, and adds it to the digest and the row counts.
    pub fn finish(&mut self, output: ExportFile) -> io::Result<()> {
        crate::files::sync(&output.file.into_inner()?)?;
        self.names.push(output.name);
        self.digest.add(output.name, output.digest);
        self.rows.insert(output.name, output.rows);
        Ok(())
    }

    /// Writes a whole file of indented JSON, which gets no row count.
    pub fn write_json(&mut self, name: &'static str, json: &Value) -> io::Result<()> {
        let mut output = self.create(name)?;
        for line in format!("{json:#}").lines() {
            output.write_line(line.as_bytes())?;
        }
        self.finish(output)?;
        self.rows.remove(name);
        Ok(())
    }

    /// Moves the files to the target. Returns the row count of each JSON Lines file, and the
    /// export's digest.
    pub fn publish(self) -> Result<(BTreeMap<&'static str, u64>, String)> {
        if self.is_inside_target {
            check_is_empty(&self.target)?;
            if let Err(error) = self.move_files() {
                for name in &self.names {
                    fs::remove_file(self.target.join(name)).ok();
                }
                return Err(error.into());
            }
        } else {
            sync_folder_of(&self.folder.path().join(MANIFEST))?;
            fs::rename(self.folder.path(), &self.target)?;
            // The folder has been renamed, so there is nothing left to clean up.
            drop(self.folder.keep());
            sync_folder_of(&self.target)?;
        }
        Ok((self.rows, self.digest.finish()))
    }

    /// Moves the manifest last, because a folder without one does not count as an export.
    fn move_files(&self) -> io::Result<()> {
        let manifest = self.target.join(MANIFEST);
        for name in self.names.iter().filter(|name| **name != MANIFEST) {
            fs::rename(self.folder.path().join(name), self.target.join(name))?;
        }
        sync_folder_of(&manifest)?;
        fs::rename(self.folder.path().join(MANIFEST), &manifest)?;
        sync_folder_of(&manifest)
    }
}

/// Fails unless `folder` is an empty folder. The staging folders of exports, even of killed ones,
/// are ignored, and so are system files such as `lost+found`.
fn check_is_empty(folder: &Path) -> Result<()> {
    let not_empty = || ExportError::NotEmpty(folder.to_owned());
    if !folder.is_dir() {
        return Err(not_empty());
    }
    for entry in folder.read_dir()? {
        let name = entry?.file_name();
        let is_staging = name.as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes());
        if !is_staging && !is_os_metadata_file(&name) {
            return Err(not_empty());
        }
    }
    Ok(())
}

/// Reads a spool from its start.
pub(super) fn read_spool(spool: BufWriter<File>) -> io::Result<Lines<BufReader<File>>> {
    let mut file = spool.into_inner()?;
    file.rewind()?;
    Ok(BufReader::with_capacity(BUFFER_BYTES, file).lines())
}

impl ExportFile {
    pub fn write_line(&mut self, line: &[u8]) -> io::Result<()> {
        self.digest.add_line(line);
        self.rows += 1;
        self.file.write_all(line)?;
        self.file.write_all(b"\n")
    }
}

impl SortedRows {
    pub fn new(staging: &Staging) -> io::Result<Self> {
        Ok(Self { spool: staging.spool()?, length: 0, spans: BTreeMap::new() })
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn has(&self, id: &str) -> bool {
        self.spans.contains_key(id)
    }

    pub fn add(&mut self, id: String, json: &RawValue) -> io::Result<()> {
        let line = one_line(json);
        self.spans.insert(id, (self.length, line.len()));
        self.length += line.len() as u64;
        self.spool.write_all(line.as_bytes())
    }

    pub fn save(self, staging: &mut Staging, name: &'static str) -> io::Result<()> {
        let mut spool = self.spool.into_inner()?;
        let mut output = staging.create(name)?;
        let mut line = Vec::new();
        for (offset, length) in self.spans.into_values() {
            line.resize(length, 0);
            spool.seek(SeekFrom::Start(offset))?;
            spool.read_exact(&mut line)?;
            output.write_line(&line)?;
        }
        staging.finish(output)
    }
}

/// Removes the line breaks from JSON text. That is safe, because they can occur only between
/// tokens.
pub(super) fn one_line(json: &RawValue) -> Cow<'_, str> {
    match memchr::memchr2(b'\n', b'\r', json.get().as_bytes()) {
        Some(_) => json.get().replace(['\n', '\r'], "").into(),
        None => json.get().into(),
    }
}
