//! Locates the profiles, keys and sign-ins on disk, and reads and writes their JSON files.

use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::path::PathBuf;

use mandaitor_sdk::BaseUrl;
use mandaitor_sdk::internal::{Folders, files, jws};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Profile;
use crate::failure::{Exit, Failure, Result};

/// The version of the file format of profiles and sign-ins.
const FORMAT_VERSION: u32 = 1;

/// The folder that has `profiles/`, `keys/` and `sign-ins/` in it.
pub struct Home {
    config: PathBuf,
}

impl Home {
    pub fn find() -> Result<Self> {
        match Folders::find() {
            Some(folders) => Ok(Self { config: folders.config }),
            None => Err(Failure::usage("there is no home folder: set MANDAITOR_HOME")),
        }
    }

    pub fn profile(&self, name: &str) -> Result<StoredFile<Profile>> {
        Ok(StoredFile::at(
            self.config.join("profiles").join(format!("{}.json", check_profile_name(name)?)),
        ))
    }

    /// Returns the names of the stored profiles, sorted. Whatever cannot be read is left out.
    pub fn profile_names(&self) -> Vec<String> {
        let Ok(entries) = std::fs::read_dir(self.config.join("profiles")) else {
            return Vec::new();
        };
        let mut names = Vec::new();
        for entry in entries.flatten() {
            let file_name = entry.file_name();
            if files::is_os_metadata_file(&file_name) {
                continue;
            }
            if let Some(name) = file_name.to_str().and_then(|name| name.strip_suffix(".json")) {
                names.push(name.to_owned());
            }
        }
        names.sort();
        names
    }

    /// Returns the default path of the agent's key for the profile `name`.
    pub fn key_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.config.join("keys").join(format!("{}.pem", check_profile_name(name)?)))
    }

    /// Returns the file for a profile's sign-in. The file's name includes a hash of the base URL,
    /// so that a token is never found for another service.
    pub fn sign_in<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        base_url: &BaseUrl,
    ) -> Result<StoredFile<T>> {
        let service = &jws::sha256_base64url(base_url.canonical().as_bytes())[..16];
        Ok(StoredFile::at(
            self.config
                .join("sign-ins")
                .join(format!("{}.{service}.json", check_profile_name(name)?)),
        ))
    }
}

/// Checks that a profile's name is safe to use as a file name, and returns it.
fn check_profile_name(name: &str) -> Result<&str> {
    let is_plain = (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if !is_plain {
        let message = format!("{name:?} is not a profile's name: use letters, digits, - and _");
        return Err(Failure::usage(message));
    }
    Ok(name)
}

/// A JSON file with a format version. It is always replaced as a whole, and only its owner can read
/// it.
pub struct StoredFile<T> {
    path: PathBuf,
    content: PhantomData<T>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

impl<T: Serialize + DeserializeOwned> StoredFile<T> {
    fn at(path: PathBuf) -> Self {
        Self { path, content: PhantomData }
    }

    /// Reads the file, or returns `None` if it does not exist. Fails if it is damaged or has
    /// another format version.
    pub fn load(&self) -> Result<Option<T>> {
        let text = match File::open(&self.path).and_then(files::read_text) {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) =>
            {
                return Ok(None);
            }
            read => read.map_err(|error| self.io_failure("read", &error))?,
        };
        let unusable = |why: String| {
            Failure::new(Exit::Other, "STORED_FILE", format!("{} {why}", self.path.display()))
        };
        // The parser's own message could quote a token.
        let damaged = |error: serde_json::Error| {
            unusable(format!("is damaged at line {}: correct or delete it", error.line()))
        };
        match serde_json::from_str::<Versioned<()>>(&text).map_err(damaged)?.format {
            FORMAT_VERSION => serde_json::from_str(&text).map(Some).map_err(damaged),
            format => Err(unusable(format!("has format {format}: use a newer release"))),
        }
    }

    pub fn save(&self, content: &T) -> Result<()> {
        let write = || {
            files::replace_private(
                &self.path,
                &serde_json::to_vec_pretty(&Versioned { format: FORMAT_VERSION, content })?,
            )
        };
        write().map_err(|error| self.io_failure("write", &error))
    }

    /// Removes the file, and returns whether it existed.
    pub fn remove(&self) -> Result<bool> {
        match std::fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(|error| self.io_failure("remove", &error)),
        }
    }

    /// Takes an exclusive lock, and waits while another process has it. The lock lasts until the
    /// returned file is dropped.
    pub fn lock(&self) -> Result<File> {
        let lock = || -> io::Result<File> {
            let file = File::create(self.path.with_extension("lock"))?;
            file.lock()?;
            Ok(file)
        };
        lock().map_err(|error| self.io_failure("lock", &error))
    }

    fn io_failure(&self, verb: &str, error: &io::Error) -> Failure {
        Failure::io(format_args!("cannot {verb} {}", self.path.display()), error)
    }
}
