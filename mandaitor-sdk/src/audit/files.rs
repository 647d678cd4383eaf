//! Names and opens the files of an export, and computes the export's digest.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::digest;

pub(super) const EVENTS: &str = "events.jsonl";
pub(super) const EXECUTIONS: &str = "executions.jsonl";
pub(super) const ISSUER: &str = "issuer.json";
pub(super) const MANDATE_EVENTS: &str = "mandate-events.jsonl";
pub(super) const MANDATES: &str = "mandates.jsonl";
pub(super) const MANIFEST: &str = "manifest.json";
pub(super) const PROOFS: &str = "proofs.jsonl";

/// The SHA-256 of a file's lines. It ignores blank lines and trailing white space, so that a copy
/// with other line endings has the same digest.
#[derive(Default)]
pub(super) struct FileDigest(Sha256);

/// The digest of a whole export. It is the SHA-256 of what `sha256sum` prints for the files as they
/// were exported, in the order of their names.
#[derive(Default)]
pub(super) struct ExportDigest(BTreeMap<&'static str, FileDigest>);

pub(super) fn open(folder: &Path, name: &str) -> io::Result<Box<dyn Read + Send>> {
    let path = folder.join(name);
    // A pipe or a device may never end.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    Ok(Box::new(File::open(path)?))
}

impl FileDigest {
    pub fn add_line(&mut self, line: &[u8]) {
        let line = line.trim_ascii_end();
        if !line.is_empty() {
            self.0.update(line);
            self.0.update(b"\n");
        }
    }
}

impl ExportDigest {
    pub fn add(&mut self, name: &'static str, file: FileDigest) {
        self.0.insert(name, file);
    }

    pub fn finish(self) -> String {
        let mut listing = String::new();
        for (name, file) in self.0 {
            listing += &format!("{}  {name}\n", digest::hex(&file.0.finalize()));
        }
        digest::of_bytes(listing.as_bytes())
    }
}
