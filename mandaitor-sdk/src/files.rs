//! File helpers: reading text in the encodings that editors and shells produce, writing files so
//! that a crash never leaves half of one, and locking a file against other processes.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use encoding_rs_io::DecodeReaderBytesBuilder;
#[cfg(unix)]
use rustix::io::Errno;
use tempfile::{NamedTempFile, TempPath};

/// The most that [`read_text`] reads: 1 MiB.
pub const MAX_TEXT_BYTES: u64 = 1 << 20;
const FIRST_PAUSE: Duration = Duration::from_micros(50);
const MAX_PAUSE: Duration = Duration::from_millis(20);
const RENAME_TIMEOUT: Duration = Duration::from_secs(2);

/// Wraps `reader` so that it yields UTF-8 with no byte order mark. The input may be UTF-8, or
/// UTF-16 with a byte order mark.
pub(crate) fn utf8_reader(reader: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(BufReader::new(reader))
}

/// Reads a small text, such as a key or a token, in UTF-8 or in UTF-16 with a byte order mark.
/// Fails if the text is larger than 1 MiB.
pub fn read_text(reader: impl Read) -> io::Result<String> {
    let mut text = String::new();
    let length = utf8_reader(reader).take(MAX_TEXT_BYTES + 1).read_to_string(&mut text)?;
    if length as u64 > MAX_TEXT_BYTES {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it is larger than 1 MiB"));
    }
    Ok(text)
}

/// Creates a folder and its parents, so that only their owner can use them.
///
/// On Windows they inherit the access list of the folder above, such as the user's profile.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)?;
    sync_folder_of(path)
}

/// Creates or replaces a file that only its owner can read. The change is atomic, and is on disk
/// when this returns.
pub fn replace_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    StagedFile::new(folder_of(path), contents)?.rename_to(path)?;
    sync_folder_of(path)
}

/// Creates a file as [`replace_private`] does, but fails if `path` exists.
pub fn create_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    StagedFile::new(folder_of(path), contents)?.0.persist_noclobber(path)?;
    sync_folder_of(path)
}

/// A file that has been written and synced under a temporary name. Dropping it removes the file,
/// unless it was renamed into place.
pub(crate) struct StagedFile(TempPath);

impl StagedFile {
    /// Stages a file that only its owner can read, and creates `folder` if necessary.
    pub fn new(folder: &Path, contents: &[u8]) -> io::Result<Self> {
        create_private_dir(folder)?;
        Self::write(NamedTempFile::new_in(folder)?, contents)
    }

    /// Stages a file with the default permissions, so others may be able to read it.
    pub fn with_default_permissions(folder: &Path, contents: &[u8]) -> io::Result<Self> {
        let file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        Self::write(file, contents)
    }

    fn write(mut file: NamedTempFile, contents: &[u8]) -> io::Result<Self> {
        file.write_all(contents)?;
        sync(file.as_file())?;
        Ok(Self(file.into_temp_path()))
    }

    pub fn rename_to(self, path: &Path) -> io::Result<()> {
        let staged = self.0.keep()?;
        rename(&staged, path).inspect_err(|_| _ = fs::remove_file(&staged))
    }
}

/// Renames a file, replacing `to`. On Windows it retries for a short time if access is denied.
///
/// It uses the standard library, because on Windows tempfile cannot replace a file that another
/// process is reading. Some file systems refuse even that until the reader has closed the file.
pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let may_be_in_use =
        |error: &io::Error| cfg!(windows) && error.kind() == io::ErrorKind::PermissionDenied;
    retry(RENAME_TIMEOUT, may_be_in_use, || fs::rename(from, to))
}

/// Takes an exclusive lock on the file at `path`, which is created if necessary. Returns `None` if
/// someone else holds the lock for longer than `timeout`.
///
/// The operating system releases the lock when the file is dropped or its process dies.
pub fn lock(path: &Path, timeout: Duration) -> io::Result<Option<File>> {
    let file = File::options().create(true).append(true).read(true).open(path)?;
    match retry(timeout, |error| matches!(error, TryLockError::WouldBlock), || file.try_lock()) {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Repeats `attempt`, with growing pauses, while it fails with a transient error and `timeout` has
/// not passed.
fn retry<E>(
    timeout: Duration,
    is_transient: impl Fn(&E) -> bool,
    attempt: impl Fn() -> Result<(), E>,
) -> Result<(), E> {
    let started = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        match attempt() {
            Err(error) if is_transient(&error) && started.elapsed() < timeout => {
                std::thread::sleep(pause)
            }
            outcome => return outcome,
        }
        pause = (pause * 2).min(MAX_PAUSE);
    }
}

/// Returns the folder that contains `path`, which is `.` for a bare file name.
pub(crate) fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}

/// Flushes a file to disk.
pub fn sync(file: &File) -> io::Result<()> {
    let synced = file.sync_all();
    // On macOS `sync_all` uses F_FULLFSYNC, which an SMB share refuses. A plain fsync works there.
    #[cfg(unix)]
    if synced.as_ref().is_err_and(|error| Errno::from_io_error(error) == Some(Errno::NOTSUP)) {
        return Ok(rustix::fs::fsync(file)?);
    }
    synced
}

/// Returns whether `name` is one that an operating system adds to folders by itself.
///
/// That includes `._NAME`, where macOS keeps a file's attributes on a foreign file system.
pub fn is_os_metadata_file(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"._")
        || [".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"].iter().any(|it| name == *it)
}

/// Flushes the folder that contains `path`, so that a new or renamed file survives a crash.
///
/// This does nothing on Windows, which cannot open a folder as a file. NTFS journals the rename
/// itself.
pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    if cfg!(unix) { sync(&File::open(folder_of(path))?) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_text_may_have_1_mib() {
        let read = |bytes| read_text(io::repeat(b'a').take(bytes));
        assert_eq!(read(1 << 20).unwrap().len(), 1 << 20);
        assert_eq!(read((1 << 20) + 1).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    }

    #[test]
    fn a_secret_is_replaced_whole_and_never_written_over() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        create_private(&path, b"old").unwrap();
        create_private(&path, b"other").unwrap_err();
        replace_private(&path, b"new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_file_that_stays_open_is_replaced_and_its_reader_sees_the_old_one() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        create_private(&path, b"old").unwrap();
        let opened_before = File::open(&path).unwrap();
        replace_private(&path, b"new").unwrap();
        assert_eq!(read_text(opened_before).unwrap(), "old");
    }
}
