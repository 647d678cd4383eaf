//! Reading files as people save them, and writing files that must survive a crash.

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
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
const RENAME_PATIENCE: Duration = Duration::from_secs(2);

/// Turns UTF-8, or UTF-16 with a byte order mark, into UTF-8 without one.
pub(crate) fn decoded(reader: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(BufReader::new(reader))
}

/// Reads a small text, such as a key or a token, in UTF-8 or in UTF-16 with a byte order mark.
pub fn read_text(reader: impl Read) -> io::Result<String> {
    let mut text = String::new();
    let read = decoded(reader).take(MAX_TEXT_BYTES + 1).read_to_string(&mut text)?;
    if read as u64 > MAX_TEXT_BYTES {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it is larger than 1 MiB"));
    }
    Ok(text)
}

/// Creates a folder and its parents, for their owner alone.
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

/// Replaces `path` whole or not at all, on disk before it returns, readable by its owner alone.
pub fn replace_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    StagedFile::new(folder_of(path), contents)?.rename_to(path)?;
    sync_folder_of(path)
}

/// As [`replace_private`], but fails if `path` exists.
pub fn create_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    StagedFile::new(folder_of(path), contents)?.0.persist_noclobber(path)?;
    sync_folder_of(path)
}

/// A file that is on disk under a temporary name. It is removed unless it is renamed.
pub(crate) struct StagedFile(TempPath);

impl StagedFile {
    pub fn new(folder: &Path, contents: &[u8]) -> io::Result<Self> {
        create_private_dir(folder)?;
        Self::of(NamedTempFile::new_in(folder)?, contents)
    }

    /// One that others may read, like any file that a program writes for its user.
    pub fn shared(folder: &Path, contents: &[u8]) -> io::Result<Self> {
        let file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        Self::of(file, contents)
    }

    fn of(mut file: NamedTempFile, contents: &[u8]) -> io::Result<Self> {
        file.write_all(contents)?;
        sync(file.as_file())?;
        Ok(Self(file.into_temp_path()))
    }

    pub fn rename_to(self, path: &Path) -> io::Result<()> {
        let staged = self.0.keep()?;
        rename(&staged, path).inspect_err(|_| _ = fs::remove_file(&staged))
    }
}

/// On Windows the standard library's rename, unlike tempfile's, replaces a file that another process
/// is reading, but only where the file system can do so. Elsewhere it is refused until the reader has
/// closed the file, so this waits for that.
pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let may_be_in_use =
        |error: &io::Error| cfg!(windows) && error.kind() == io::ErrorKind::PermissionDenied;
    retry(RENAME_PATIENCE, may_be_in_use, || fs::rename(from, to))
}

/// `None` if someone else keeps it for longer than `patience`. The operating system releases the
/// lock when the file is dropped or its process dies.
pub fn lock(path: &Path, patience: Duration) -> io::Result<Option<File>> {
    let file = File::options().create(true).append(true).read(true).open(path)?;
    match retry(patience, |error| matches!(error, TryLockError::WouldBlock), || file.try_lock()) {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Repeats `attempt`, with growing pauses, while it fails in a way that `may_pass`.
fn retry<E>(
    patience: Duration,
    may_pass: impl Fn(&E) -> bool,
    attempt: impl Fn() -> Result<(), E>,
) -> Result<(), E> {
    let started = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        match attempt() {
            Err(error) if may_pass(&error) && started.elapsed() < patience => {
                std::thread::sleep(pause)
            }
            outcome => return outcome,
        }
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Returns once the file is on disk.
pub fn sync(file: &File) -> io::Result<()> {
    let synced = file.sync_all();
    // On macOS that call is F_FULLFSYNC, which an SMB share refuses. It does take a plain fsync.
    #[cfg(unix)]
    if synced.as_ref().is_err_and(|error| Errno::from_io_error(error) == Some(Errno::NOTSUP)) {
        return Ok(rustix::fs::fsync(file)?);
    }
    synced
}

/// Whether an operating system puts such a name into folders by itself. On a disk that is not its
/// own, macOS keeps each file's attributes in a file `._NAME` beside it.
pub fn is_made_by_the_system(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"._")
        || [".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"].iter().any(|it| name == *it)
}

/// Windows cannot open a folder as a file; NTFS journals the rename itself.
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
