//! Reads and writes the files that are named on the command line, with errors that name the file.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use mandaitor_sdk::internal::files::read_text;

use crate::failure::{Exit, Failure, Result};
use crate::values::json_object;

/// Reads a small text file, or stdin if the path is `-`.
pub fn read_text_from(path: &Path) -> Result<String> {
    let text = if path == Path::new("-") {
        read_text(std::io::stdin())
    } else {
        File::open(path).and_then(read_text)
    };
    text.map_err(|error| {
        Failure::io(format_args!("cannot read {}", path.display()), &error).exit(Exit::Usage)
    })
}

pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    let object = json_object(&read_text_from(path)?, path.display())?;
    T::deserialize(object).map_err(|error| Failure::usage(format!("{}: {error}", path.display())))
}

pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |file| file.write_all(contents.as_ref()))
}

/// Creates the file and lets `write` fill it, for contents that are too large to build in memory.
pub fn write_with(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<File>) -> std::io::Result<()>,
) -> Result<()> {
    let create_and_write = || {
        create_folder_of(path)?;
        let mut file = BufWriter::new(File::create(path)?);
        write(&mut file)?;
        file.flush()
    };
    create_and_write().map_err(|error| Failure::cannot_write(path, &error))
}

fn create_folder_of(path: &Path) -> std::io::Result<&Path> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    Ok(folder)
}

/// Checks that `path` can be written, without changing the file. It does create any missing
/// folders. A command calls this first, so that it does no work whose result it cannot save.
pub fn check_writable(path: &Path) -> Result<()> {
    let opened = if path.exists() {
        File::options().append(true).open(path)
    } else {
        create_folder_of(path).and_then(tempfile::tempfile_in)
    };
    opened.map(drop).map_err(|error| Failure::cannot_write(path, &error).exit(Exit::Usage))
}
