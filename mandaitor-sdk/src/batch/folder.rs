//! A batch's files, and the lock that keeps two runs apart.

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
use crate::model::{ToolRequest, large_integers, normalize_arguments};
use crate::sync::lock;
use crate::text::value::plain;
use crate::wait::ExecutionSource;
use crate::{AgentClient, BatchError, digest};

/// Holds the lock and the files that are being written. A verifier passes over it.
pub const WORK_FOLDER: &str = ".mandaitor";
/// The last writes of a run that was dropped may still hold the lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_LABEL_LENGTH: usize = 40;

type Result<T> = std::result::Result<T, BatchError>;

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
    /// As it is on disk.
    row: Arc<Mutex<RowContents>>,
}

impl BatchFolder {
    pub async fn open(path: &Path, agent: &AgentClient) -> Result<Self> {
        let (base_url, agent_did) = (agent.base_url(), agent.did().to_owned());
        let (folder, opened_at) = (path.to_owned(), agent.clock().now());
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

    /// `None` if there is no such file, or it records nothing that was asked for.
    fn read(&self, path: &Path, request: &ToolRequest) -> Result<Option<RowContents>> {
        let text = match File::open(path).and_then(files::read_text) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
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
        let name = file_name(request);
        if file_name_from_parts(&row.batch.tool, &row.arguments) != name
            || row.batch.attempts.iter().any(|attempt| file_name(&attempt.request) != name)
        {
            return Err(BatchError::Damaged { path });
        }
        if (&row.batch.base_url, &row.batch.agent_did) == (&self.base_url, &self.agent_did) {
            return Ok(Some(row));
        }
        if row.batch.attempts.is_empty() {
            return Ok(None);
        }
        let (base_url, agent_did) = (row.batch.base_url, row.batch.agent_did);
        Err(BatchError::Foreign { path, base_url, agent_did })
    }

    /// The caller syncs the folder afterwards.
    fn write(&self, path: &Path, row: &RowContents) -> Result<()> {
        let write =
            || StagedFile::shared(&staging_folder(&self.path), &row.to_json()?)?.rename_to(path);
        write().map_err(io_error_at(path))
    }

    /// Makes the names of the files that [`RowFile::open`] has made durable, all at once.
    pub async fn sync(&self) -> Result<()> {
        let inside = self.path.join(WORK_FOLDER);
        run_blocking(&self.path, move || {
            files::sync_folder_of(&inside).map_err(io_error_at(&inside))
        })
        .await
    }
}

impl RowFile {
    /// Makes the file if there is none, so that a row which is never sent is seen to be missing.
    pub async fn open(folder: &Arc<BatchFolder>, request: &ToolRequest) -> Result<Self> {
        let path = folder.path.join(file_name(request));
        let (folder, request) = (folder.clone(), request.clone());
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
        let (folder, path, saved) = (self.folder.clone(), self.path.clone(), self.row.clone());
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

/// Such as `10000123-5f3a9c0d1e2b4a67.json`. Two spellings of one record have one name.
pub(super) fn file_name(request: &ToolRequest) -> String {
    file_name_from_parts(request.tool(), request.arguments())
}

fn file_name_from_parts(tool: &str, arguments: &Map<String, Value>) -> String {
    let arguments = normalize_arguments(tool, arguments);
    let mut values = Vec::from_iter(&arguments);
    values.sort_by_key(|(name, _)| *name);
    let values = Vec::from_iter(values.into_iter().map(|(_, value)| plain(value))).join("_");
    let safe = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
    let label = String::from_iter(values.chars().take(MAX_LABEL_LENGTH).map(safe));
    let mut identity = digest::canonical_json(&json!([tool, arguments]));
    // Canonical JSON rounds an integer above 2^53, and a label that is cut may lack it too.
    if label.len() < values.chars().count() {
        identity.extend(large_integers(&arguments).into_bytes());
    }
    let digest = digest::short_hex(&identity);
    format!("{label}-{}.json", &digest[..16])
}

fn staging_folder(folder: &Path) -> PathBuf {
    folder.join(WORK_FOLDER).join("staging")
}

/// Once begun, `work` runs to its end, even if the future is dropped.
fn run_blocking<T: Send + 'static, F: FnOnce() -> Result<T> + Send + 'static>(
    path: &Path,
    work: F,
) -> impl Future<Output = Result<T>> + use<T, F> {
    let path = path.to_owned();
    async move {
        let done = tokio::task::spawn_blocking(work).await;
        done.unwrap_or_else(|stopped| Err(io_error_at(&path)(io::Error::other(stopped))))
    }
}

fn io_error_at(path: &Path) -> impl FnOnce(io::Error) -> BatchError {
    move |error| BatchError::Io { path: path.to_owned(), source: Arc::new(error) }
}
