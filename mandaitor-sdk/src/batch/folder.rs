//! Reads and writes the files in a batch's folder, and holds the lock that keeps two runs apart.
//!
//! A `RowFile` is the journal's `IntentCopy` for its row, so each key is on disk here before its
//! request is sent.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::row::{RowContents, RowParseError};
use crate::files::{self, StagedFile};
use crate::journal::{Attempt, Intent, IntentCopy};
use crate::model::{ToolRequest, large_integer_digits, normalize_arguments};
use crate::sync::lock;
use crate::text::value::format_value;
use crate::wait::ExecutionSource;
use crate::{AgentClient, BatchError, digest};

/// The subfolder of a batch that contains its lock and the files being written. A verifier skips
/// it.
pub const WORK_FOLDER: &str = ".mandaitor";
/// How long a run waits for the lock, which the last writes of a dropped run may still hold.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
/// The longest readable part of a file's name, in characters.
const MAX_LABEL_LENGTH: usize = 40;

type Result<T> = std::result::Result<T, BatchError>;

/// A batch's folder, which stays locked for as long as this value lives.
pub(super) struct BatchFolder {
    path: PathBuf,
    base_url: String,
    agent_did: String,
    opened_at: Timestamp,
    _lock: File,
}

/// One row, and its file.
pub(super) struct RowFile {
    folder: Arc<BatchFolder>,
    path: PathBuf,
    /// The contents as they are on disk.
    row: Arc<Mutex<RowContents>>,
}

impl BatchFolder {
    /// Creates and locks the folder, and removes the staged files that an earlier run left behind.
    pub async fn open(path: &Path, agent: &AgentClient) -> Result<Self> {
        let base_url = agent.base_url();
        let agent_did = agent.did().to_owned();
        let folder = path.to_owned();
        let opened_at = agent.clock().now();
        run_blocking(path, move || {
            let staging = staging_folder(&folder);
            fs::create_dir_all(&staging).map_err(io_error_at(&folder))?;
            let lock = files::lock(&folder.join(WORK_FOLDER).join("lock"), LOCK_TIMEOUT);
            let Some(_lock) = lock.map_err(io_error_at(&folder))? else {
                return Err(BatchError::Busy { path: folder });
            };
            for abandoned in fs::read_dir(staging).into_iter().flatten().flatten() {
                fs::remove_file(abandoned.path()).ok();
            }
            files::sync_folder_of(&folder).map_err(io_error_at(&folder))?;
            Ok(Self { path: folder, base_url, agent_did, opened_at, _lock })
        })
        .await
    }

    /// Reads the file of `request`. Returns `None` if there is no file, or if it belongs to another
    /// agent or service but records no attempt, so that it can be replaced.
    ///
    /// Fails if the file is damaged, has a newer format, or records another agent's attempts.
    fn read(&self, path: &Path, request: &ToolRequest) -> Result<Option<RowContents>> {
        let text = match File::open(path).and_then(files::read_text) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            // An empty string fails to parse below, so the file is reported as damaged.
            Err(error) if error.kind() == io::ErrorKind::InvalidData => String::new(),
            text => text.map_err(io_error_at(path))?,
        };
        let path = path.to_owned();
        let row = match RowContents::from_json(&text) {
            Ok(row) => row,
            Err(RowParseError::Damaged) => return Err(BatchError::Damaged { path }),
            Err(RowParseError::NewerFormat(format)) => {
                return Err(BatchError::NewerFormat { path, format });
            }
        };
        // A file that records any other request counts as damaged.
        let name = file_name(request);
        if file_name_from_parts(&row.batch.tool, &row.arguments) != name
            || row.batch.attempts.iter().any(|attempt| file_name(&attempt.request) != name)
        {
            return Err(BatchError::Damaged { path });
        }
        if row.batch.base_url == self.base_url && row.batch.agent_did == self.agent_did {
            return Ok(Some(row));
        }
        if row.batch.attempts.is_empty() {
            return Ok(None);
        }
        Err(BatchError::Foreign {
            path,
            base_url: row.batch.base_url,
            agent_did: row.batch.agent_did,
        })
    }

    /// Replaces a row's file atomically. The caller must sync the folder afterwards.
    fn write(&self, path: &Path, row: &RowContents) -> Result<()> {
        let write = || {
            StagedFile::with_default_permissions(&staging_folder(&self.path), &row.to_json()?)?
                .rename_to(path)
        };
        write().map_err(io_error_at(path))
    }

    /// Syncs the folder once for all the files that [`RowFile::open`] has created.
    pub async fn sync(&self) -> Result<()> {
        // `sync_folder_of` syncs the parent of the path that it is given.
        let inside = self.path.join(WORK_FOLDER);
        run_blocking(&self.path, move || {
            files::sync_folder_of(&inside).map_err(io_error_at(&inside))
        })
        .await
    }
}

impl RowFile {
    /// Reads the row's file, or creates it. Creating it before any send lets a verifier notice a
    /// row that was never sent.
    pub async fn open(folder: &Arc<BatchFolder>, request: &ToolRequest) -> Result<Self> {
        let path = folder.path.join(file_name(request));
        let folder = folder.clone();
        let request = request.clone();
        run_blocking(&path.clone(), move || {
            let row = match folder.read(&path, &request)? {
                Some(row) => row,
                None => {
                    let row = RowContents::new(
                        &folder.base_url,
                        &folder.agent_did,
                        &request,
                        folder.opened_at,
                    );
                    folder.write(&path, &row)?;
                    row
                }
            };
            Ok(Self { folder, path, row: Arc::new(Mutex::new(row)) })
        })
        .await
    }

    pub fn listed_at(&self) -> Timestamp {
        lock(&self.row).batch.listed_at
    }

    pub fn latest_attempt(&self) -> Option<Attempt> {
        lock(&self.row).batch.attempts.last().cloned()
    }
}

impl IntentCopy for RowFile {
    fn open_attempts(&self) -> Vec<Attempt> {
        let row = lock(&self.row);
        row.batch.attempts.iter().filter(|attempt| attempt.is_open()).cloned().collect()
    }

    fn save(&self, intent: &Intent, own_key: &str) -> BoxFuture<'static, crate::Result<()>> {
        let folder = self.folder.clone();
        let path = self.path.clone();
        let saved = self.row.clone();
        let mut row = lock(&saved).clone();
        row.update(intent, own_key);
        Box::pin(async move {
            if row == *lock(&saved) {
                return Ok(());
            }
            let save = run_blocking(&path.clone(), move || {
                folder.write(&path, &row)?;
                files::sync_folder_of(&path).map_err(io_error_at(&path))?;
                *lock(&saved) = row;
                Ok(())
            });
            Ok(save.await?)
        })
    }
}

/// Returns the name of the request's file, such as `10000123-5f3a9c0d1e2b4a67.json`: a label from
/// the arguments' values, and a hash. The arguments are normalized first, so two spellings of one
/// record get the same name.
pub(super) fn file_name(request: &ToolRequest) -> String {
    file_name_from_parts(request.tool(), request.arguments())
}

fn file_name_from_parts(tool: &str, arguments: &Map<String, Value>) -> String {
    let arguments = normalize_arguments(tool, arguments);
    let mut sorted: Vec<_> = arguments.iter().collect();
    sorted.sort_by_key(|(name, _)| *name);
    let values: Vec<_> = sorted.into_iter().map(|(_, value)| format_value(value)).collect();
    let full_label = values.join("_");
    let make_safe = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
    let label: String = full_label.chars().take(MAX_LABEL_LENGTH).map(make_safe).collect();
    let mut identity = digest::canonical_json(&json!([tool, arguments]));
    // Canonical JSON rounds an integer above 2^53. The label normally tells such integers apart,
    // but a truncated label may not.
    if label.len() < full_label.chars().count() {
        identity.extend(large_integer_digits(&arguments).into_bytes());
    }
    let digest = digest::short_hex(&identity);
    format!("{label}-{}.json", &digest[..16])
}

fn staging_folder(folder: &Path) -> PathBuf {
    folder.join(WORK_FOLDER).join("staging")
}

/// Runs `work` on a blocking thread. Once started, it finishes even if the future is dropped.
/// `path` is for the error if the thread fails.
fn run_blocking<T: Send + 'static, F: FnOnce() -> Result<T> + Send + 'static>(
    path: &Path,
    work: F,
) -> impl Future<Output = Result<T>> + use<T, F> {
    let path = path.to_owned();
    async move {
        match tokio::task::spawn_blocking(work).await {
            Ok(result) => result,
            Err(join_error) => Err(io_error_at(&path)(io::Error::other(join_error))),
        }
    }
}

fn io_error_at(path: &Path) -> impl FnOnce(io::Error) -> BatchError {
    move |error| BatchError::Io { path: path.to_owned(), source: Arc::new(error) }
}
